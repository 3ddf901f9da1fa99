import json
import sqlite3
import threading
import zipfile
from contextlib import closing
from random import Random

import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.backup_file import DATABASES, MANIFEST, restore_backup, write_backup
from hullwatch.store.state import FORMAT, State


def content(folder):
    found = {path.name: path.read_bytes() for path in (folder / "models").iterdir()}
    for name in DATABASES:
        with closing(sqlite3.connect(folder / name)) as db:
            found[name] = list(db.iterdump())
    return found


@pytest.fixture
def backup(toy):
    write_backup(toy.state, path := toy.folder / "backup.zip")
    return path


def rewritten(backup, change, **more):
    with zipfile.ZipFile(backup) as archive:
        files = {name: archive.read(name) for name in archive.namelist()} | more
    files[MANIFEST] = json.dumps(change(json.loads(files[MANIFEST])))
    with zipfile.ZipFile(backup, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return backup


def test_a_restored_folder_equals_the_original_and_only_its_owner_reads_either(toy, backup):
    restore_backup(backup, restored := toy.folder / "new" / "state", toy.pipeline)
    assert content(restored) == content(toy.state)
    assert [path.stat().st_mode & 0o077 for path in (backup, restored, restored / "state.db")] == [0, 0, 0]


def test_a_backup_beside_a_busy_writer_holds_whole_transactions(toy):
    stopping, started = threading.Event(), threading.Event()

    def write():
        with State(toy.state) as state:
            state.recent_db.executescript("CREATE TABLE first (data); CREATE TABLE second (data)")
            while not stopping.wait(0.001):
                with state.recent_db.transaction():
                    for table in ("first", "second"):
                        state.recent_db.execute(f"INSERT INTO {table} VALUES (zeroblob(5000))")
                started.set()

    (writer := threading.Thread(target=write)).start()
    try:
        started.wait(30)
        write_backup(toy.state, toy.folder / "backup.zip")
    finally:
        stopping.set()
        writer.join()
    restore_backup(toy.folder / "backup.zip", toy.folder / "new", toy.pipeline)
    with State(toy.folder / "new") as state:
        first, second = (state.recent_db.value(f"SELECT count(*) FROM {table}") for table in ("first", "second"))
    assert first == second > 0


def test_damage_anywhere_is_refused_before_anything_is_written_or_else_harmless(toy, backup):
    whole, random, refused = backup.read_bytes(), Random(0), 0
    places = [*range(0, 60, 4), *random.sample(range(len(whole)), 20), *range(len(whole) - 400, len(whole), 9)]
    flipped = (whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in places)
    for number, data in enumerate([b"", whole[:-1], whole[: len(whole) // 2], *flipped]):
        backup.write_bytes(data)
        try:
            restore_backup(backup, folder := toy.folder / str(number) / "state", toy.pipeline)
        except HullwatchError:
            refused += 1
            assert not folder.parent.exists()
        else:
            assert content(folder) == content(toy.state)
    assert refused > 23


def test_a_newer_backup_is_refused(toy, backup):
    with pytest.raises(HullwatchError, match="Upgrade Hullwatch"):
        restore_backup(rewritten(backup, lambda old: old | {"format": FORMAT + 1}), toy.folder / "new", toy.pipeline)
    assert not (toy.folder / "new").exists()


def test_a_backup_cannot_name_a_file_outside_the_folder(toy, backup):
    with zipfile.ZipFile(backup) as archive:
        stray = {"../stray": archive.read("state.db")}
    rewritten(backup, lambda old: old | {"files": old["files"] | {"../stray": old["files"]["state.db"]}}, **stray)
    with pytest.raises(HullwatchError, match="files of a state folder"):
        restore_backup(backup, toy.folder / "new", toy.pipeline)


def test_nothing_is_overwritten_and_another_pipelines_backup_leaves_no_trace(toy, backup):
    with pytest.raises(HullwatchError, match="not empty"):
        restore_backup(backup, toy.state, toy.pipeline)
    with pytest.raises(HullwatchError, match="is no backup"):
        write_backup(toy.state, toy.file)
    with pytest.raises(HullwatchError, match=r"backup\.zip: .* other sensors"):
        restore_backup(backup, toy.folder / "new", load_pipeline("zeek"))
    assert not (toy.folder / "new").exists()
