import numpy as np

from hullwatch.learning.active_learning import choose
from tests.traffic import KNOWN, NO_TRAFFIC, baseline, connections, trained


def asked(model, batch, count):
    return [id.split("-")[0] for id in batch.ids[choose(model, batch, count)]]


def test_each_new_kind_of_traffic_is_asked_about_once_and_the_largest_first():
    kinds = asked(trained(), connections(3, **KNOWN, guess=150, leak=20, backup=20), 3)
    assert kinds[0] == "guess"
    assert set(kinds) == {"guess", "leak", "backup"}


def test_a_baseline_asks_about_departures():
    assert asked(baseline(), connections(3, web=500, scan=30), 1) == ["scan"]


def test_equal_connections_are_one_question():
    assert len(choose(trained(), connections(3, guess=1).take(np.zeros(100, int)), 10)) == 1
    assert len(choose(trained(), NO_TRAFFIC, 10)) == 0
