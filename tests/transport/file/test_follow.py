import gzip
import json
import lzma
import os
import time
from contextlib import closing

import pytest

from hullwatch.errors import HullwatchError
from hullwatch.formats.limits import MAX_LINE
from hullwatch.store import journal
from hullwatch.store.database import Database
from hullwatch.transport.file import follow
from hullwatch.transport.file.source import FileSource
from hullwatch.transport.interfaces import Age
from tests.formats.samples import ZEEK

LOOKUP = {"uid": "C", "query": "a"}
CONNECTION = {"id.orig_h": "::1", "id.resp_h": "::2", "conn_state": "SF", "proto": "tcp"}


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "ROTATION_SECONDS", 0)
    monkeypatch.setattr(follow, "SEARCH_SECONDS", 0)
    (path := tmp_path / "conn.log").touch()
    return path


class Following(FileSource):
    def __init__(self, path, db, from_now):
        super().__init__([path], ZEEK, db, from_now=from_now)
        self.db = db

    def checkpoint(self):
        if progress := self.progress(None):
            progress.store(self.db)


@pytest.fixture
def source(tmp_path, log):
    with closing(Database(tmp_path / "db", durable=False)) as db:
        yield lambda path=log, from_now=False: Following(path, db, from_now)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def read(source, age=Age.NEW):
    return [line for _ in range(40) for delivery in source.poll(0) if delivery.age is age for line in delivery.values]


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
    first.checkpoint()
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
        following.checkpoint()
    assert read(source(), Age.SCORED) == [b"title", b"#fields a", b"3", b"4"]


def test_from_now_decides_only_what_is_written_later(log, source):
    append(log, b"old\nha")
    following = source(from_now=True)
    append(log, b"lf\nnew\n")
    assert read(following) == [b"half", b"new"]


def test_a_huge_line_is_cut_and_its_neighbours_are_whole(log, source):
    append(log, b"one\n" + b"x" * (12 << 20) + b"\ntwo\n")
    assert list(map(len, read(source()))) == [3, MAX_LINE + 1, 3]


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
    first.checkpoint()
    for number, line in ((2, b"two\n"), (1, b"three\n")):
        append(log, line)
        os.utime(log.rename(f"{log}.{number}"), (0, 100 - number))
    append(log, b"four\n")
    assert read(source()) == [b"two", b"three", b"four"]


def rotate(log, name):
    """As a rotation leaves it, after which the writer starts the log anew."""
    target = log.parent / name
    target.parent.mkdir(exist_ok=True)
    if compress := {".gz": gzip.compress, ".xz": lzma.compress}.get(target.suffix):
        target.write_bytes(compress(log.read_bytes()))
        log.unlink()
    else:
        log.rename(target)
    return target


NAMES = {
    "zeek": [f"conn.2027-01-01-{hour}-00-00.log" for hour in ("08", "09", "10")],
    "older zeek": [f"conn-27-01-01_{hour}.00.00.log" for hour in ("08", "09", "10")],
    "zeekctl": [
        "../2026-12-31/conn.23:00:00-00:00:00.log.gz",
        "../2027-01-01/conn.00:00:00-01:00:00.log.gz",
        "conn.2027-01-01-01-00-00.log",
    ],
    "json streaming": ["conn.10.log", "conn.9.log", "conn.1.log"],
    "logrotate": ["conn.log.3.xz", "conn.log.2.gz", "conn.log.1"],
    "dateext": ["conn.log-20270101.gz", "conn.log-20270102.gz", "conn.log-20270103"],
}


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "frozen"])
def test_several_rotations_are_read_in_order_whatever_their_names_and_times(tmp_path, source, names, stopped):
    (log := tmp_path / "current" / "conn.log").parent.mkdir()
    append(log, b"#header\nzero\n")
    following = source(log)
    read(following)
    following.checkpoint()
    for number, name in enumerate(names):
        append(log, b"#header\n" * bool(number) + b"row %d\n" % number)
        os.utime(rotated := rotate(log, name), (0, 1e9 - number))
        for other in ("conn-summary", "conn_long", "dns"):
            rotated.with_name(rotated.name.replace("conn", other)).write_bytes(rotated.read_bytes())
    append(log, b"live\n")
    found = read(source(log) if stopped else following)
    assert found == [b"row 0", b"#header", b"row 1", b"#header", b"row 2", b"live"]


def test_a_restart_at_every_step_of_a_rotated_backlog_reads_each_line_once(log, source, monkeypatch):
    monkeypatch.setattr(follow, "READ_BYTES", 16)
    source().checkpoint()
    lines, found = [b"line %d" % number for number in range(20)], []
    time.sleep(0.02)  # File times are coarser than the clock.
    for hour in range(4):
        append(log, b"\n".join(lines[5 * hour : 5 * hour + 5]) + b"\n")
        rotate(log, f"conn.2027-01-01-0{hour}-00-00.log" + ".gz" * (hour % 2))
    for _ in range(30):
        with closing(source()) as following:
            found += [
                line for _ in range(3) for each in following.poll(0) if each.age is Age.NEW for line in each.values
            ]
            following.checkpoint()
    assert found == lines


def test_a_file_and_its_compressed_copy_are_read_once(log, source):
    following = source()
    append(log, b"one\n")
    read(following)
    following.checkpoint()
    for hour, line in (("08", b"two\n"), ("09", b"three\n")):
        append(log, line)
        plain = rotate(log, f"conn.2027-01-01-{hour}-00-00.log")
        plain.with_suffix(".log.gz").write_bytes(gzip.compress(plain.read_bytes()))
    append(log, b"four\n")
    assert read(source()) == [b"two", b"three", b"four"]


def test_a_deleted_file_and_a_damaged_one_are_reported_and_cost_only_themselves(log, source, caplog):
    following = source()
    append(log, b"one\n")
    os.utime(log, (0, 100))
    read(following)
    following.checkpoint()
    log.unlink()
    for number, data in ((2, gzip.compress(os.urandom(99_999).hex().encode())[:-5000]), (1, gzip.compress(b"three\n"))):
        (path := log.with_name(f"conn.log.{number}.gz")).write_bytes(data)
        os.utime(path, (0, 200 - number))
    with caplog.at_level("WARNING"):
        assert read(source()) == [b"three"]
    assert "lines after 1 are lost" in caplog.text
    assert "conn.log.2.gz is damaged" in caplog.text


@pytest.mark.parametrize("hole", [b"", bytes(3 << 20)], ids=["appending", "with a hole"])
def test_lines_that_copytruncate_took_away_unread_are_read_from_the_copy(log, source, hole):
    following = source()
    append(log, b"one\n")
    read(following)
    append(log, b"two\n")
    log.with_name("conn.log.1").write_bytes(log.read_bytes())
    log.write_bytes(hole + b"three\n")
    assert read(following) == [b"two", b"three"]


def test_an_empty_rotated_file_is_passed(log, source):
    following = source()
    for name, data in (("conn.log.2", b"one\n"), ("conn.log.1", b"")):
        append(log, data)
        rotate(log, name)
    append(log, b"two\n")
    assert read(following) == [b"one", b"two"]


def test_another_sites_log_beside_it_is_no_rotation(log, source):
    following = source()
    append(log, b"one\n")
    read(following)
    append(log.with_name("conn-2.log"), b"theirs\n")
    rotate(log, "conn.log.1")
    append(log, b"two\n")
    assert read(following) == [b"two"]


def test_zeeks_folder_is_read_from_its_archive_on_with_names_ahead_of_their_connections(tmp_path, source, monkeypatch):
    monkeypatch.setattr(follow, "READ_BYTES", 200)
    (current := tmp_path / "logs" / "current").mkdir(parents=True)
    expected, found = [], []
    for hour in range(3):
        for start in range(3600 * hour, 3600 * hour + 100, 20):
            for name, record in (("dns", LOOKUP | {"ts": start}), ("conn", CONNECTION | {"ts": start})):
                expected.append(line := json.dumps(record).encode())
                append(current / f"{name}.log", line + b"\n")
        for name in ("conn", "dns") if hour < 2 else ():
            rotate(current / f"{name}.log", f"../2027-01-01/{name}.0{hour}:00:00-0{hour + 1}:00:00.log.gz")
    for _ in range(20):
        with closing(source(current.parent)) as following:
            found += [
                line for _ in range(5) for each in following.poll(0) if each.age is Age.NEW for line in each.values
            ]
            following.checkpoint()
    assert found == expected


@pytest.mark.parametrize("first", ["conn.log", "current/conn.log", "json_streaming_conn.log", "dns.log"])
def test_a_folder_without_a_conn_log_is_waited_for(tmp_path, source, caplog, monkeypatch, first):
    monkeypatch.setattr("hullwatch.transport.file.source.SEARCH_SECONDS", 0)
    caplog.set_level("WARNING")
    (logs := tmp_path / "logs").mkdir()
    with closing(source(logs, from_now=True)) as following:
        assert following.poll(0) == []
        assert caplog.text.count("has no conn log yet") == 1
        following.checkpoint()
        (logs / first).parent.mkdir(exist_ok=True)
        for name, record in {first: LOOKUP, first.replace("dns", "conn"): CONNECTION}.items():
            append(logs / name, (line := json.dumps(record).encode()) + b"\n")
            polls = [each for _ in range(5) for each in following.poll(0)]
            assert [(each.age, list(each.values)) for each in polls] == [(Age.NEW, [line])]


def test_a_missing_file_is_refused(tmp_path, source):
    with pytest.raises(HullwatchError, match="no such file"):
        source(tmp_path / "typo.log")


def test_a_rotated_file_whose_first_lines_still_wait_for_their_turn_is_read_after_a_restart(
    tmp_path, source, monkeypatch
):
    monkeypatch.setattr(follow, "READ_BYTES", 200)
    (logs := tmp_path / "logs").mkdir()
    records = {
        "conn": [CONNECTION | {"ts": n} for n in range(10, 30)],
        "dns": [LOOKUP | {"ts": n} for n in (90, 91, 92)],
    }
    lines = {name: [json.dumps(record).encode() for record in each] for name, each in records.items()}
    for name, each in lines.items():
        (logs / f"{name}.2027-01-01-08-00-00.log").write_bytes(b"\n".join((*each, b"")))
    with closing(source(logs)) as following:
        found = [line for _ in range(3) for each in following.poll(0) for line in each.values]
        following.checkpoint()
    assert found + read(source(logs)) == lines["conn"] + lines["dns"]


def test_a_rotation_while_the_past_is_skipped_costs_no_new_line(log, source, monkeypatch):
    monkeypatch.setattr(follow, "READ_BYTES", 4)
    append(log, b"old\nold\n")
    with closing(source(from_now=True)) as following:
        following.poll(0)
        following.checkpoint()
    log.unlink()
    append(log, b"new\n")
    assert read(source()) == [b"new"]


@pytest.mark.parametrize("header", [b"#fields a", b"a," * 600], ids=["zeek", "csv"])
@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "frozen"])
def test_a_header_that_every_file_shares_is_not_taken_for_the_place_in_a_later_one(log, source, header, stopped):
    following, found = source(), []
    for hour, rows in enumerate([b"one\n", b"", b"two\n", b"three\n"]):
        append(log, header + b"\n" + rows)
        if hour < 2:
            found += read(following)
            following.checkpoint()
        rotate(log, f"conn.2027-01-01-0{hour}-00-00.log.gz")
    append(log, header + b"\nfour\n")
    found += read(source() if stopped else following)
    assert [line for line in found if line != header] == [b"one", b"two", b"three", b"four"]


def test_a_restarted_source_shows_lag_until_it_has_looked(log, source):
    """Connections that wait for a refreshed baseline go on waiting only in a backlog."""
    first = source()
    append(log, b"one\n")
    read(first)
    first.checkpoint()
    restarted = source()
    assert restarted.lag[str(log)]
    read(restarted)
    assert not restarted.lag[str(log)]


def test_a_position_keeps_no_text_of_its_log(tmp_path, log, source):
    append(log, b"GET /?key=hunter2\n")
    read(following := source())
    following.checkpoint()
    with closing(Database(tmp_path / "db", durable=False)) as db:
        (stored,) = db.values("SELECT position FROM file_positions")
    assert b"hunter2" not in stored
    append(log, b"next\n")
    assert read(source()) == [b"next"]
