"""A model follows from the traffic and the labels that stand, whatever happened on the way."""

import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from hullwatch.data.label import Label
from hullwatch.errors import HullwatchError
from hullwatch.store.models.rollback import roll_back
from tests.office import Office

pytestmark = pytest.mark.slow

SETTINGS = ("baseline.connections=400", "baseline.every=5")
ATTACKS = {"brute_force": 0.1, "flood": 0.1}
PERIOD, PERIODS = 300, 12


@cache
def traffic():
    """The first baseline, the later periods, the groups that can be labelled, and the probe."""
    with Office(Path(folder := mkdtemp()), *SETTINGS) as office:
        first, (later, truth) = office.traffic(400)[0], office.traffic(PERIOD * PERIODS, **ATTACKS)
        probe = office.traffic(1500, scan=0.1, **ATTACKS)[0]
    shutil.rmtree(folder)
    groups = [np.flatnonzero(truth == name)[part::3][:25] for name in ("normal", *ATTACKS) for part in range(3)]
    groups += [groups[3][:4], groups[0][:1]]
    return (
        first,
        [later.take(slice(at, at + PERIOD)) for at in range(0, len(later), PERIOD)],
        list(map(later.take, groups)),
        probe,
    )


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, (self.first, self.periods, self.groups, self.probe) = Path(mkdtemp()), traffic()
        self.office, self.batches, self.seen = Office(self.folder / "lived", *SETTINGS), [], 0
        self.office.daemon.score(self.first)

    @rule(group=st.integers(0, 10), name=st.sampled_from(["normal", "guessing", "flood"]), settle=st.booleans())
    def label(self, group, name, settle):
        self.batches.append(f"batch-{len(self.batches)}")
        self.office.label(self.groups[group], name, self.batches[-1])
        if settle:
            self.office.daemon.settle()

    @rule(group=st.integers(0, 10))
    def retract(self, group):
        self.office.daemon.label([Label(id_, None) for id_ in self.groups[group].ids.tolist()])

    @rule(back=st.integers(1, 3))
    def undo(self, back):
        for batch in self.batches[-back:][:1]:
            self.office.undo(batch)

    @rule(back=st.integers(1, 3))
    def release(self, back):
        for batch in self.batches[-back:][:1]:
            self.office.state.labels.release(batch)

    @rule(back=st.integers(1, 3))
    def rollback(self, back):
        with suppress(HullwatchError):
            roll_back(self.office.state, self.office.state.models.lineage(back + 1)[-1])
            # The old model brings its baseline back until the next refresh.
            self.refresh()
            self.refresh()

    @rule()
    def refresh(self):
        self.office.daemon.stored.sync(self.office.daemon.now)
        self.office.daemon.score(self.periods[self.seen % PERIODS])
        self.seen += 1

    @rule()
    def restart(self):
        self.office.restart()

    def teardown(self):
        with self.office as lived, Office(self.folder / "direct", *SETTINGS) as direct:
            lived.daemon.settle()
            labels = [label for label in lived.state.labels.listed() if not label.quarantine and label.matched]
            assert all(label.status == "learned" for label in labels)
            for batch in (self.first, *(self.periods[number % PERIODS] for number in range(self.seen))):
                direct.daemon.score(batch)
            given = [Label(label.id, label.label) for label in reversed(labels)]
            direct.daemon.label(given, lived.state.labels.records.read(lived.pipeline, [label.id for label in labels]))
            stored = direct.daemon.stored
            stored.run(stored.learner.requested_job(direct.state.models.next_number()), direct.daemon.now)
            ours, theirs = (each.state.models.load(each.pipeline).classify(self.probe) for each in (lived, direct))
        shutil.rmtree(self.folder)
        assert np.mean(ours.classes == theirs.classes) >= 0.995


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=8, stateful_step_count=12)
