"""Which model scores a connection follows from the records alone."""

from contextlib import closing
from threading import Event

import numpy as np
import pytest

from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.formats.files.file_reader import read_files
from hullwatch.learning.traffic_sample import SWAP_AFTER
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.service.metrics import Metrics
from hullwatch.service.roles import on_files
from hullwatch.service.scoring import refresh_barrier
from hullwatch.service.scoring.refresh_barrier import RefreshBarrier
from hullwatch.service.scoring.serving import Serving
from hullwatch.service.training.trainer import Trainer
from hullwatch.store.engine_store import moves
from hullwatch.store.state import State
from tests.planting import HOUR, ZEEK, browsing, zeek_lines
from tests.rig import Daemon, until


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Its hours are longer than `SWAP_AFTER`."""
    path = tmp_path_factory.mktemp("site") / "conn.log"
    path.write_bytes(b"\n".join([*zeek_lines(browsing(20, 42_000, length=3.5 * HOUR)), b""]))
    return path


def connections_of(log):
    return Batch.concatenate([chunk.batch for _, chunk in read_files(ZEEK, [log])])


def test_a_backlog_gets_the_models_that_one_thread_gives_it(log, tmp_path):
    batch = connections_of(log)
    with State(tmp_path / "simulated", ZEEK, create=True) as state:
        simulated = SimulatedDaemon(ZEEK, state)
        parts = [simulated.score(batch.take(slice(at, at + 7000))).verdicts.model for at in range(0, len(batch), 7000)]
    with Daemon("zeek", tmp_path / "state", "--follow", log, "--set=output.publish=all") as daemon:
        daemon.reaches("verdicts_total", len(batch), 200)
    assert [each["hullwatch"]["model"] for each in daemon.verdicts()] == np.concatenate(parts).tolist()
    assert parts[-1][-1] >= 4


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [False, True])
def test_a_refreshed_baseline_waits_for_more_connections_but_a_label_does_not(log, tmp_path, labelled):
    batch = connections_of(log)
    with State(tmp_path / "state", ZEEK, create=True) as state:
        daemon, at = SimulatedDaemon(ZEEK, state), 0
        while not daemon.learner.sample.closed:
            daemon.score(batch.take(slice(at, at := at + 1000)))
        before = daemon.engine.model.version
        if labelled:
            daemon.label([Label(batch.ids[0], "normal")], batch.take(slice(1)))
            assert [each.reason.startswith("The baseline") for each in daemon.settle()] == [True, False]
        else:
            assert daemon.settle() == []
            left = SWAP_AFTER - daemon.learner.sample.count
            models = daemon.score(batch.take(slice(at, at + left + 1))).verdicts.model.tolist()
            assert models == [before] * left + [before + 1]


@pytest.fixture
def early(log, tmp_path):
    """A state folder with a refresh of the baseline that may train, and is not due yet."""
    batch = connections_of(log)
    with State(tmp_path / "state", ZEEK, create=True) as state:
        daemon, at = SimulatedDaemon(ZEEK, state), 0
        while not daemon.learner.sample.closed:
            daemon.score(batch.take(slice(at, at := at + 1000)))
        daemon.stored.save()
        yield state


@pytest.mark.slow
def test_a_refresh_that_fails_is_reported_before_it_is_due(early, caplog):
    metrics = Metrics((), ZEEK.classes)
    with closing(Trainer(ZEEK, early, Serving(ZEEK, metrics), lambda kind, data: None, metrics)) as trainer:
        trainer.start_job()
        trainer._worker._child.kill()
        until(lambda: trainer.step() or "Retraining failed" in caplog.text, 20)
        assert not trainer._learner.sample.due


@pytest.mark.slow
def test_a_backlog_does_not_wait_for_ever_for_a_refresh(early, log, monkeypatch, caplog):
    metrics, batch = Metrics((), ZEEK.classes), connections_of(log).take(slice(-SWAP_AFTER - 10, None))
    with closing(Trainer(ZEEK, early, Serving(ZEEK, metrics), lambda kind, data: None, metrics)) as trainer:
        barrier = RefreshBarrier(trainer, early.recent_db)
        barrier.add([batch])
        before = sum(map(len, barrier.release(has_model=True, wait=True)))
        assert (barrier.release(has_model=True, wait=True), barrier.closed) == ([], True)
        monkeypatch.setattr(refresh_barrier, "MOST_WAIT_SECONDS", 0)
        caplog.set_level("WARNING", refresh_barrier.__name__)
        assert barrier.release(has_model=False, wait=True) == []
        assert before + sum(map(len, barrier.release(has_model=True, wait=True))) == len(batch)
    assert caplog.text.count("Scoring on with the last one") == 1


@pytest.mark.slow
@pytest.mark.parametrize("has_moved", [False, True])
def test_held_connections_that_are_scored_while_a_site_moves_are_not_stored(early, log, tmp_path, has_moved):
    db, barrier = early.recent_db, RefreshBarrier(None, early.recent_db)
    barrier.add([connections_of(log).take(slice(30)).with_flows(sent=np.zeros(30))])
    barrier.save()
    (empty := tmp_path / "empty.log").touch()
    with (tmp_path / "verdicts").open("wb") as output, on_files(ZEEK, early, [empty], output.fileno()) as daemon:
        moves(db).set(int(has_moved))
        daemon.scorer.step(0)
        daemon._checkpoint(Event())
        assert len(RefreshBarrier(None, db)) == 30 * has_moved
        assert daemon.matcher.holds(connections_of(log).ids[:30]).sum() == 30 * (not has_moved)
