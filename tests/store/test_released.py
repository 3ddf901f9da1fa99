"""What users stored with a released version opens whole, and retrains."""

import fcntl
import json
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.errors import HullwatchError
from hullwatch.store.connections.recent import Selection
from hullwatch.store.models.rollback import roll_back
from hullwatch.store.state import State
from tests import toy
from tests.office import Office
from tests.rig import hullwatch


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parent / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_labels_models_and_connections_are_all_there_and_label_words_are_put_right(released):
    with Office(released / "zeek") as office:
        state = office.state
        counts = Counter((label.batch[:8], label.class_, label.status) for label in state.labels.listed())
        assert counts == {
            ("20270101", "ssh_guessing", "learned"): 51,
            ("20270101", "normal", "learned"): 1,
            ("scan", "port_scan", "learned"): 19,
            ("words", "normal", "learned"): 3,
            ("rolled-b", "beacon", "in quarantine: model 3 was rolled back"): 8,
            ("refused", "malware", "in quarantine: model 4 was refused"): 558,
            ("unmatche", "port_scan", "unmatched"): 1,
        }
        assert [version.status for version in state.models.history()] == ["refused", "rolled back", *["accepted"] * 2]
        assert sum(map(len, state.recent.select(Selection()))) == 1500 + 800
        assert len(office.daemon.learner.sample.baseline.anchor) >= 1500


def test_the_stored_model_serves_and_its_successor_keeps_the_labels(released):
    with Office(released / "zeek", seed=3) as office:
        batch, truth = office.traffic(1500, brute_force=0.06)
        guessing, normal = (batch.take(np.flatnonzero(truth == name)[20:]) for name in ("brute_force", "normal"))
        for number in (2, 5):
            assert office.daemon.engine.model.version == number
            assert office.share(guessing, "ssh_guessing") > 0.9
            assert office.share(normal, "normal") > 0.95
            office.daemon.settle()
        assert office.daemon.engine.model.classes == ("normal", "port_scan", "ssh_guessing")

        office.state.labels.release("rolled-back")
        office.daemon.settle()
        assert "beacon" in office.daemon.engine.model.classes
        assert roll_back(office.state, 1).number == 1
        office.daemon.settle()
        assert (office.daemon.engine.model.classes, office.status("scan")) == (("normal",), {"in quarantine"})


def test_a_label_that_was_retracted_stays_so_through_a_rollback_and_a_release(released):
    with Office(released / "zeek") as office:
        roll_back(office.state, 1)
        office.state.labels.release("scan")
        assert len(list(office.state.labels.listed(batch="scan"))) == 19


def test_without_its_recent_connections_the_baseline_comes_from_the_model(released):
    shutil.rmtree(released / "zeek" / "recent")
    with Office(released / "zeek", seed=3) as office:
        assert office.daemon.settle()[-1].summary["presumed_normal"] > 1400
        assert office.share(office.traffic(1500)[0], "normal") > 0.98


@pytest.mark.slow
def test_a_joined_pipeline_opens_and_retrains(released):
    pipeline, state = released / "toy.toml", released / "joined"
    table = toy.write_table(released / "new.csv", rows := toy.connections(50) + toy.connections(10, "worm"))
    expected = [row["label"].replace("flood", "dos") for row in rows]
    assert "current" in hullwatch("models", "list", "--state", state).stdout
    for model in (2, 3):
        lines = hullwatch("classify", pipeline, table, "--state", state).stdout.splitlines()
        verdicts = [json.loads(line)["hullwatch"] for line in lines]
        assert ([each["class"] for each in verdicts], verdicts[0]["model"]) == (expected, model)
        if model == 2:
            assert "from 340 records" in hullwatch("train", pipeline, "--state", state).stdout


def test_a_pipeline_may_gain_a_number(released):
    (wider := released / "wider.toml").write_text(toy.PIPELINE.replace('["rate"]', '["extra", "rate"]'))
    with State(released / "joined", pipeline := load_pipeline(str(wider))) as state:
        examples = state.labels.changes(pipeline, 0).learned.examples
        assert np.isnan(examples.batch.numbers).all(axis=0).tolist() == [False, False, True, False, False]
        assert np.mean(state.models.load(pipeline).classify(examples.batch).classes == examples.classes) > 0.98


def test_a_folder_is_not_upgraded_under_a_running_daemon(released):
    with (released / "zeek" / "format").open() as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        with pytest.raises(HullwatchError, match="Stop that daemon first"):
            State(released / "zeek")
        assert stamp.read() == "1\n"
