"""The order in which records arrive changes no incident's severity."""

import numpy as np
import pytest

from tests.arrivals import attacked_day, by_subject, each_of, interleaved, shuffled
from tests.planting import HOUR


def assert_alike(batch, day):
    found, expected = by_subject(batch), by_subject(day)
    assert len(expected) == 12
    assert each_of(found, "severity") == each_of(expected, "severity")
    for subject, incident in found.items():
        assert (incident.period or 0) == pytest.approx(expected[subject].period or 0, rel=0.1)
        assert incident.kind == "flood" or incident.connections == expected[subject].connections


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("seconds", [10, 300, HOUR, 6 * HOUR])
def test_records_may_be_shuffled_within_six_hours(seconds, seed):
    assert_alike(shuffled(day := attacked_day(seed), seconds, seed), day)


def test_each_six_hours_may_come_backwards():
    day = attacked_day()
    assert_alike(day.take(np.lexsort((-day.flows.end, day.flows.end // (6 * HOUR)))), day)


@pytest.mark.parametrize("block", [1, 500])
def test_a_backlog_may_come_between_live_records(block):
    day = attacked_day()
    backlog, live = (day.take(rows) for rows in np.array_split(np.arange(len(day)), 2))
    assert_alike(interleaved(live, backlog, block=block), day)
