"""Find what is damaged in `recent/`. Reads do not check as they go: when one fails, this says whether damage is why."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np
import zstandard
from msgspec import DecodeError, json, msgpack

from hullwatch.detectors.finding import Finding
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import Incident
from hullwatch.store.journal import FilePosition

UNREADABLE = (ValueError, TypeError, LookupError, EOFError, MemoryError, TokenError, DecodeError, zstandard.ZstdError)
BLOB_COLUMNS = ("data", "document", "lines", "position")
"""In any table."""
READERS: dict[str, Callable[[bytes], object]] = {
    "file_positions": msgpack.Decoder(FilePosition).decode,
    "finding": json.Decoder(Finding).decode,
    "incident": json.Decoder(Incident).decode,
}
"""By table, in the present format. Any other blob need only be a whole Zstandard frame, JSON or MessagePack."""


@contextmanager
def explaining_damage(folder: Path, *, upgraded: bool = True) -> Iterator[None]:
    """An error that damage in this state folder's `recent/` does not explain passes unchanged."""
    try:
        yield
    except Exception as error:
        explain_damage(folder, error, upgraded=upgraded)
        raise


def explain_damage(folder: Path, error: BaseException | None, *, upgraded: bool = True) -> None:
    """Raise the damage, if there is some and the error is of a kind that it causes."""
    is_corrupt = getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    is_unreadable = isinstance(error, UNREADABLE)
    if not (is_corrupt or is_unreadable) or not (path := folder / "recent" / "recent.db").exists():
        return
    with closing(sqlite3.connect(path, timeout=30)) as db:
        check_recent(db, path, upgraded=upgraded)
    for index in path.parent.glob("*.npy"):
        try:
            np.load(index, mmap_mode="r")
        except UNREADABLE:
            raise damaged(index, "it is not an index") from None


def check_recent(db: sqlite3.Connection, path: Path, *, upgraded: bool) -> None:
    """Read every page and every blob. `path` is the file to name."""
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.type = 'BLOB'"
    try:
        if (fault := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(path, " ".join(fault.split()))
        for table, column in db.execute(columns).fetchall():
            for (blob,) in db.execute(f"SELECT {column} FROM {table}") if column in BLOB_COLUMNS else ():
                try:
                    (READERS.get(table, _untyped) if upgraded else _untyped)(blob)
                except UNREADABLE:
                    raise damaged(path, f"a row of its table {table} cannot be read") from None
    except sqlite3.DatabaseError as error:
        raise damaged(path, str(error)) from None


def _untyped(blob: bytes) -> object:
    if blob[:4] == zstandard.FRAME_HEADER:
        return zstandard.decompress(blob)
    return json.decode(blob) if blob[:1] in (b"{", b"[") else msgpack.decode(blob, type=dict | list)


def damaged(path: Path, cause: str) -> HullwatchError:
    return HullwatchError(
        f"{path}: damaged: {cause}. Stop the daemon and delete {path.parent}, or restore a backup."
        " Labels, decisions, rules and models are not in that folder, and traffic refills it."
    )
