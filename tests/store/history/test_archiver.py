import errno
import random
import shutil
import time
from contextlib import suppress

import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.backup_file import restore_backup, write_backup
from hullwatch.store.history import archiver, parts
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.history.ecs_columns import to_flows
from hullwatch.store.history.parts import Place
from hullwatch.store.history.spool import Spool
from hullwatch.store.state import State
from tests import planting
from tests.histories import found_ids, ids_in_files, searched, store
from tests.planting import DAY, MIDNIGHT, ZEEK


class Killed(BaseException):
    pass


@pytest.fixture
def state(tmp_path):
    with State(tmp_path / "state", ZEEK, create=True) as state:
        yield state


def files(folder):
    return sorted(folder.glob("*/*/*"))


def later(monkeypatch, seconds):
    now = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: now)


def test_files_are_by_site_and_day_and_only_the_owner_reads_them(state):
    batch = planting.browsing(5, 300, length=2 * DAY).with_flows(site=["", "../east", "west"] * 100)
    store(state, batch)
    Archiver(state.history).step()
    folder = state.path / "history"
    assert {str(path.parent.relative_to(folder)) for path in files(folder)} == {
        f"site={site}/day=2026-01-0{day}" for site in ("default", "..%2Feast", "west") for day in (5, 6)
    }
    assert ids_in_files(folder) == sorted(batch.ids.tolist())
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))
    assert not state.history.spool.parts()


def test_a_connection_comes_back_as_it_went_in(state):
    ends = ["10.0.0.1", "2001:db8::1", "printer", ""]
    batch = planting.connections("c", [1.000001, 2, 3, 4], ends, ends[::-1], [0, 65535, np.nan, 1], [2**40, 0, 1, 1])
    store(state, batch := batch.with_flows(domain=["é.example", "", "", "=1"], ongoing=[0, 1, 0, 0]))
    Archiver(state.history).step()
    (table,) = searched(state).tables()
    for name in ("start", "end", "destination_port", "source_bytes", "ongoing"):
        np.testing.assert_allclose(getattr(to_flows(table), name), getattr(batch.flows, name), rtol=0, atol=1e-6)
    for name in ("source_ip", "destination_ip", "domain", "transport"):
        assert getattr(to_flows(table), name).tolist() == getattr(batch.flows, name).tolist()


def test_a_checkpoint_that_is_rolled_back_leaves_nothing_and_a_repeated_record_is_left_out(state):
    store(state, planting.connections("repeated", [1], "10.0.0.1", "10.0.0.2", repeated=[1]))
    assert found_ids(state) == []
    with suppress(Killed), state.recent_db.transaction():
        store(state, planting.browsing(5, 10, name="lost"))
        raise Killed
    store(state, planting.connections("c", [1, 2], "10.0.0.1", "10.0.0.2", repeated=[0, 1]))
    assert found_ids(state) == ["c-0"]


def test_a_connection_is_stored_once_and_reaches_the_files_though_the_labels_budget_drops_it_first(state):
    store(state, batch := planting.browsing(50, 60_000, length=2 * DAY), 2000, megabytes=1)
    kept, copied = state.recent.holds(batch.ids).sum(), "SELECT sum(rows) FROM history_spool WHERE copy NOT NULL"
    assert 0 < kept == len(batch) - state.recent_db.value(copied) < len(batch)
    assert found_ids(state) == sorted(batch.ids.tolist())
    Archiver(state.history).step()
    assert ids_in_files(state.path / "history") == sorted(batch.ids.tolist())


@pytest.mark.parametrize("seed", range(3))
def test_each_connection_is_there_once_whichever_step_is_killed_or_finds_the_disk_full(state, monkeypatch, seed):
    dice, stored, faults = random.Random(seed), [], []
    monkeypatch.setattr(archiver, "MIN_MERGED_FILES", 3)
    for module in (archiver, parts):
        monkeypatch.setattr(module, "FULL_ROWS", 150)

    def faulty(step):
        def run(*arguments):
            if (roll := dice.random()) > 0.05:
                step(*arguments)
            if roll < 0.1:
                faults.append(step)
                raise dice.choice([Killed(), OSError(errno.ENOSPC, "No space left on device")])

        return run

    with monkeypatch.context() as faulting:
        for owner, name in ((Place, "write"), (Place, "delete"), (Spool, "remove")):
            faulting.setattr(owner, name, faulty(getattr(owner, name)))
        running = Archiver(state.history)
        for number in range(40):
            store(state, batch := planting.browsing(5, 30, length=2 * DAY, seed=number, name=f"c{number}"), 20)
            stored = sorted(stored + batch.ids.tolist())
            search = searched(state)  # Its listing is from before the step.
            try:
                running.step()
            except OSError:
                pass
            except Killed:
                running = Archiver(state.history)
            assert sorted(id_ for table in search.tables() for id_ in table["event.id"].to_pylist()) == stored
            assert found_ids(state) == stored
            assert search.talkers(1).records == len(stored)
    Archiver(state.history).step()
    assert len(set(faults)) == 3
    assert ids_in_files(state.path / "history") == stored


def test_small_files_are_merged_and_a_quiet_day_is_one_file(state, monkeypatch):
    running, most = Archiver(state.history), 0
    for number in range(80):
        store(state, planting.browsing(5, 5, length=100, name=f"c{number}"))
        running.step()
        most = max(most, len(files(state.path / "history")))
    assert most < 20
    later(monkeypatch, 3600)
    running.step()
    assert (len(files(state.path / "history")), len(found_ids(state))) == (1, 400)


def test_connections_are_kept_for_30_days(state, monkeypatch):
    running = Archiver(state.history)
    for name, days in (("old", 0), ("new", 29)):
        later(monkeypatch, days * DAY)
        store(state, planting.connections(name, [days * DAY], "10.0.0.1", "10.0.0.2"))
        running.step()
    assert found_ids(state) == ["new-0", "old-0"]
    later(monkeypatch, 2 * DAY)
    running.step()
    assert found_ids(state) == ["new-0"]
    assert len(list((state.path / "history").glob("*/*"))) == 1


def test_the_oldest_leave_first_when_the_budget_is_spent_and_the_reach_says_so(tmp_path):
    with State(tmp_path, load_pipeline("zeek", ["history.megabytes=1"]), create=True) as state:
        running, batch = Archiver(state.history), planting.browsing(50, 100_000, length=20 * DAY)
        for first in range(0, len(batch), 2000):
            store(state, batch.take(slice(first, first + 2000)))
            running.step()
        assert 1 << 19 < sum(path.stat().st_size for path in files(tmp_path / "history")) <= 1 << 20
        start = state.history.listing().start
        assert MIDNIGHT + 5 * DAY < start < MIDNIGHT + 18 * DAY
        assert {*batch.ids[batch.flows.start >= start].tolist()} <= {*found_ids(state)}


def test_a_backlog_that_fits_the_budget_once_it_is_written_pushes_nothing_out(tmp_path):
    with State(tmp_path, load_pipeline("zeek", ["history.megabytes=1"]), create=True) as state:
        running = Archiver(state.history)
        store(state, planting.connections("filed", [-DAY], "10.0.0.1", "10.0.0.2"))
        running.step()
        store(state, planting.browsing(5, 30_000), 200)
        assert running.sizes()[1] > 1 << 20
        running.step()
        assert len(found_ids(state)) == 30_001


def test_a_wrong_timestamp_is_kept_and_does_not_stretch_the_reach(state):
    store(state, planting.browsing(5, 5000))
    store(state, planting.connections("stray", [-2 * MIDNIGHT, 1e15], "10.9.9.9", "10.0.0.2"))
    Archiver(state.history).step()
    assert found_ids(state, "10.9.9.9") == ["stray-0", "stray-1"]
    assert searched(state).reach().count("2026-01-05") == 2


def test_a_damaged_file_is_named_by_a_search_and_stops_no_merging(state, monkeypatch, caplog):
    running = Archiver(state.history)
    for name in "abc":
        store(state, planting.browsing(5, 100, length=100, name=name))
        running.step()
    path = files(state.path / "history")[1]
    path.write_bytes(path.read_bytes()[:200] + bytes(200) + path.read_bytes()[400:])
    with pytest.raises(HullwatchError, match=f"{path.name}: it cannot be read"):
        found_ids(state)
    later(monkeypatch, 3600)
    running.step()
    running.step()
    assert f"{path.name}: damaged" in caplog.text
    assert (len(files(state.path / "history")), len(found_ids(state))) == (1, 200)


@pytest.mark.parametrize(("with_history", "expected"), [(True, ["filed-0", "waiting-0"]), (False, ["waiting-0"])])
def test_a_backup_holds_the_files_if_asked(state, tmp_path, with_history, expected):
    store(state, planting.connections("filed", [1], "10.0.0.1", "10.0.0.2", site="/logs/east"))
    Archiver(state.history).step()
    store(state, planting.connections("waiting", [2], "10.0.0.1", "10.0.0.2"))
    write_backup(state.path, tmp_path / "backup.zip", with_history=with_history)
    restore_backup(tmp_path / "backup.zip", tmp_path / "restored", ZEEK)
    with State(tmp_path / "restored", ZEEK) as restored:
        assert found_ids(restored) == expected
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "restored").glob("history/**/*"))


def test_the_files_outlast_the_folder_of_recent_connections(state):
    store(state, planting.connections("before", [1], "10.0.0.1", "10.0.0.2"))
    Archiver(state.history).step()
    shutil.rmtree(state.path / "recent")
    with State(state.path, ZEEK) as reopened:
        store(reopened, planting.connections("after", [2], "10.0.0.1", "10.0.0.2"))
        Archiver(reopened.history).step()
        assert found_ids(reopened) == ["after-0", "before-0"]
