"""A state folder as one zip file: snapshots of its databases, its models, and a manifest of their checksums."""

import hashlib
import os
import re
import shutil
import sqlite3
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.damage import check_recent, explaining_damage
from hullwatch.store.database import locked
from hullwatch.store.history import HISTORY_LOCK
from hullwatch.store.state import FORMAT, State

MANIFEST = "hullwatch-backup.json"
DATABASES = ("recent/recent.db", "state.db")
"""In the order of their snapshots. Labels and models may be newer than the input positions, and never older."""
MEMBER = re.compile(r"state\.db|recent/recent\.db|models/\d+\.model|history/site=[\w%.~-]+/day=[\d-]+/[\w-]+\.parquet")


class Manifest(msgspec.Struct):
    format: int
    created: float = 0.0
    files: dict[str, str] = {}
    """The SHA-256 of each."""


def write_backup(folder: Path, target: Path, *, with_history: bool = False) -> None:
    """It blocks no writer, and does not upgrade the folder. `target` is replaced only by a whole backup."""
    if not (folder / "format").is_file() or not (folder / "state.db").is_file():
        raise HullwatchError(f"{folder}: no state here to back up.")
    if not (stamp := (folder / "format").read_text(errors="replace").strip()).isdecimal() or int(stamp) > FORMAT:
        raise HullwatchError(f"{folder}: its format is {stamp[:20]!r}, and this Hullwatch reads {FORMAT}.")
    if target.is_dir() or not target.parent.is_dir():
        raise HullwatchError(f"{target}: name a file, in a folder that exists.")
    if target.exists() and target.stat().st_size and not zipfile.is_zipfile(target):
        raise HullwatchError(f"{target}: it exists and is no backup, so it is left alone. Choose another name.")
    manifest = Manifest(int(stamp), time.time())
    upgraded = manifest.format == FORMAT
    with (
        explaining_damage(folder, upgraded=upgraded),
        TemporaryDirectory(dir=target.parent, prefix=".hullwatch-") as scratch,
    ):
        (partial := Path(scratch, "backup")).touch(mode=0o600)
        with partial.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for name, source in _snapshot(folder, Path(scratch), upgraded=upgraded, with_history=with_history):
                    with archive.open(name, "w", force_zip64=True) as member:
                        manifest.files[name] = _copy(source, member)
                archive.writestr(MANIFEST, msgspec.json.encode(manifest))
            _sync(file)
        partial.replace(target)


def restore_backup(source: Path, folder: Path, pipeline: Pipeline) -> Manifest:
    """Into a folder that is new or empty. If the backup is refused, the folder stays as it was."""
    if folder.exists() and any(each.name != "lost+found" for each in folder.iterdir()):
        raise HullwatchError(f"{folder}: not empty. Restore into a new folder with --state, or move this one away.")
    with source.open("rb") as file, _verified(source, file) as (archive, manifest), ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(mode=0o700, parents=True)
            undo.callback(folder.rmdir)
        (staging := folder / ".restoring").mkdir(mode=0o700)
        undo.callback(shutil.rmtree, staging)
        _extract(archive, manifest, staging)
        try:
            with State(staging, pipeline):
                pass
        except HullwatchError as error:
            raise HullwatchError(str(error).replace(str(staging), str(source)).partition(" Choose")[0]) from None
        for entry in sorted(staging.iterdir(), key=lambda entry: entry.name == "format"):
            entry.rename(folder / entry.name)
        undo.pop_all()
    staging.rmdir()
    return manifest


def _snapshot(folder: Path, scratch: Path, *, upgraded: bool, with_history: bool) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file as it is now. Read transactions and open files keep it so while the daemon writes and prunes."""
    with ExitStack() as stack:
        databases, models = {}, {}
        if with_history:  # New rows wait in the spool meanwhile.
            stack.enter_context(locked(folder / HISTORY_LOCK))
        for name in filter(lambda name: (folder / name).exists(), DATABASES):
            db = databases[name] = stack.enter_context(closing(sqlite3.connect(folder / name, timeout=30)))
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master")
        for path in (folder / "models").glob("*.model"):
            with suppress(FileNotFoundError):
                models[f"models/{path.name}"] = stack.enter_context(path.open("rb"))
        for name, db in databases.items():
            with closing(sqlite3.connect(path := scratch / "database")) as copy, closing(db):
                db.backup(copy)
                if name != "state.db":
                    check_recent(copy, folder / name, upgraded=upgraded)
                elif (fault := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise HullwatchError(f"{folder / name}: damaged, so no backup was made: {' '.join(fault.split())}.")
            with path.open("rb") as file:
                yield name, file
            path.unlink()
        yield from ((name, file) for name, file in models.items() if MEMBER.fullmatch(name))
        for path in (folder / "history").glob("site=*/day=*/*.parquet") if with_history else ():
            if MEMBER.fullmatch(name := str(path.relative_to(folder))):
                with path.open("rb") as file:
                    yield name, file


@contextmanager
def _verified(path: Path, file: IO[bytes]) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    try:
        archive = zipfile.ZipFile(file)
        manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
        if manifest.format > FORMAT:
            raise HullwatchError(
                f"{path}: its format is {manifest.format}, and this Hullwatch reads {FORMAT}. Upgrade Hullwatch."
            )
        if "state.db" not in manifest.files or not all(map(MEMBER.fullmatch, manifest.files)):
            raise zipfile.BadZipFile("it does not list the files of a state folder")
        for name, digest in manifest.files.items():
            with archive.open(name) as member:
                if _copy(member, None) != digest:
                    raise zipfile.BadZipFile(f"{name} does not match its checksum")
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
        cause = error.args[0] if isinstance(error, KeyError) else error
        raise HullwatchError(f"{path}: damaged, or no backup of Hullwatch's ({cause}). Nothing was restored.") from None
    with archive:
        yield archive, manifest


def _extract(archive: zipfile.ZipFile, manifest: Manifest, folder: Path) -> None:
    for name in ("models", "recent"):
        (folder / name).mkdir(mode=0o700)
    for name in manifest.files:
        for parent in reversed(Path(name).parents):
            (folder / parent).mkdir(mode=0o700, exist_ok=True)
        (folder / name).touch(mode=0o600)
        with archive.open(name) as member, (folder / name).open("wb") as file:
            shutil.copyfileobj(member, file)
            _sync(file)
    (folder / "format").write_text(f"{manifest.format}\n")


def _copy(source: IO[bytes], target: IO[bytes] | None) -> str:
    """Returns the SHA-256."""
    digest = hashlib.sha256()
    while data := source.read(1 << 20):
        digest.update(data)
        if target:
            target.write(data)
    return digest.hexdigest()


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
