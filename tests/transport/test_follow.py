import gzip
import os
import time
from contextlib import closing

import pytest

from hullwatch.errors import HullwatchError
from hullwatch.store import journal
from hullwatch.store.database import Database
from hullwatch.transport.file import follow
from hullwatch.transport.file.source import FileSource
from hullwatch.transport.interfaces import Age


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "ROTATION_SECONDS", 0)
    (path := tmp_path / "conn.log").touch()
    return path


@pytest.fixture
def source(tmp_path, log):
    with closing(Database(tmp_path / "db", durable=False)) as db:
        yield lambda from_now=False: FileSource([log], db, from_now=from_now)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def read(source, age=Age.NEW):
    return [line for _ in range(12) for delivery in source.poll(0) if delivery.age is age for line in delivery.values]


def test_a_half_written_line_waits_for_its_end(log, source):
    following = source()
    append(log, b"one\ntw")
    assert read(following) == [b"one"]
    append(log, b"o\n")
    assert read(following) == [b"two"]


def test_rotation_loses_neither_the_old_files_end_nor_the_new_files_start(log, source):
    following = source()
    append(log, b"one\n")
    assert read(following) == [b"one"]
    append(old := log.rename(log.with_suffix(".old")), b"two\n")
    assert read(following) == [b"two"]
    append(old, b"three")
    append(log, b"four\n")
    assert read(following) == [b"three", b"four"]


@pytest.mark.parametrize("after", [b"x\n", b"a longer line than before\n"])
def test_truncation_is_noticed_whatever_the_new_size(log, source, after):
    following = source()
    append(log, b"one\ntwo\n")
    read(following)
    log.write_bytes(after)
    assert read(following) == [after.strip()]


@pytest.mark.parametrize("rotation", ["none", "rename", "copy and truncate"])
def test_a_restart_resumes_after_the_last_commit(log, source, rotation):
    first = source()
    append(log, b"one\n")
    read(first)
    first.save(None)
    append(log, b"two\n")
    read(first)
    if rotation == "rename":
        log.rename(log.with_name("conn.log.1"))
    elif rotation != "none":
        log.with_name("conn.log.1").write_bytes(log.read_bytes())
        log.write_bytes(b"")
    append(log, b"three\n")
    assert read(source()) == [b"two", b"three"]
    assert read(source(), Age.SCORED) == [b"one"]


def test_the_past_is_bounded_but_keeps_its_headers(log, source, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_LINES", 2)
    following = source()
    for line in (b"title", b"#fields a", b"1", b"2", b"3", b"4"):
        append(log, line + b"\n")
        read(following)
        following.save(None)
    assert read(source(), Age.SCORED) == [b"title", b"#fields a", b"3", b"4"]


def test_from_now_decides_only_what_is_written_later(log, source):
    append(log, b"old\nha")
    following = source(from_now=True)
    append(log, b"lf\nnew\n")
    assert read(following) == [b"half", b"new"]


def test_a_huge_line_is_cut_and_its_neighbours_are_whole(log, source):
    append(log, b"one\n" + b"x" * (3 * follow.MAX_LINE_BYTES) + b"\ntwo\n")
    assert list(map(len, read(source()))) == [3, follow.MAX_LINE_BYTES, 3]


def test_a_compressed_file_is_refused(log, source):
    log.write_bytes(gzip.compress(b"one\n"))
    with pytest.raises(HullwatchError, match="compressed"):
        source()


def test_a_writer_has_time_to_finish_a_file_that_was_quiet_when_it_was_rotated(log, source, monkeypatch):
    monkeypatch.setattr(follow, "ROTATION_SECONDS", 60)
    following, later = source(), time.monotonic() + 1000
    monkeypatch.setattr(time, "monotonic", lambda: later)
    old = log.rename(log.with_suffix(".old"))
    log.touch()
    assert read(following) == []
    append(old, b"last words\n")
    assert read(following) == [b"last words"]


def test_two_rotations_during_a_stop_skip_no_file(log, source):
    first = source()
    append(log, b"one\n")
    read(first)
    first.save(None)
    for number, line in ((2, b"two\n"), (1, b"three\n")):
        append(log, line)
        os.utime(log.rename(f"{log}.{number}"), (0, 100 - number))
    append(log, b"four\n")
    assert read(source()) == [b"two", b"three", b"four"]
