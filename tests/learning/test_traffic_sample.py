import pytest

from hullwatch.data.batch import Batch
from hullwatch.learning.traffic_sample import TrafficSample
from tests.arrivals import interleaved, shifted
from tests.planting import DAY, HOUR, ZEEK, browsing


def periods(batch):
    sample, count = TrafficSample.empty(ZEEK), 0
    while len(batch):
        batch = batch.take(slice(sample.observe(ZEEK, batch.take(slice(5000)), 0), None))
        count, sample.closed = count + len(sample.closed), []
    return count


@pytest.mark.parametrize("seconds", [1.5 * HOUR, 3 * HOUR, -365 * DAY])
@pytest.mark.parametrize("block", [1, 500])
def test_two_clocks_refresh_the_baseline_as_often_as_one(seconds, block):
    here, there = (browsing(20, 40_000, length=4 * ZEEK.baseline.every, seed=n, name=f"web{n}") for n in range(2))
    expected = periods(interleaved(here, there, block=block))
    assert expected in (4, 5)
    assert periods(interleaved(here, shifted(there, seconds), block=block)) == pytest.approx(expected, abs=1)


def test_periods_go_on_when_the_clock_that_was_ahead_falls_silent():
    behind, ahead = (browsing(20, n * 10_000, length=n * ZEEK.baseline.every, name=f"web{n}") for n in (6, 2))
    both = interleaved(behind.take(slice(20_000)), shifted(ahead, 365 * DAY))
    assert periods(Batch.concatenate([both, behind.take(slice(20_000, None))])) in (6, 7)
