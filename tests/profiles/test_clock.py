import pytest

from hullwatch.data.batch import Batch
from hullwatch.engine import Engine
from hullwatch.offline.hunting import Hunt
from hullwatch.profiles.clock import CLOCK
from tests.arrivals import attacked_day, by_subject, each_of, interleaved, shifted, shuffled
from tests.hunts import hunted
from tests.planting import DAY, HOUR, MIDNIGHT, ZEEK, browsing


def with_strays(batch, count, seconds, at):
    """So many of its records in a row come again with a wrong time, from other ports."""
    strays = shifted(batch.take(slice(at, at + count)), seconds).with_flows(source_port=[2000.0] * count)
    return Batch.concatenate([batch.take(slice(at)), strays, batch.take(slice(at, None))])


STRAYS = [(5, 20 * DAY), (100, -MIDNIGHT), (20, 20 * HOUR)]


@pytest.mark.parametrize("seconds", [-365 * DAY, 3 * HOUR, 365 * DAY])
def test_another_sites_clock_changes_nothing(seconds):
    day = attacked_day()
    far = shifted(browsing(20, 20_000, name="far"), seconds).with_flows(site=["far"] * 20_000)
    beside = hunted(interleaved(day, far))
    assert [each for each in beside if not each.site] == hunted(day)


@pytest.mark.parametrize(("count", "seconds"), STRAYS)
@pytest.mark.parametrize("at", [0, 3000])
def test_a_run_of_wrong_times_costs_no_incident_and_stretches_none(count, seconds, at):
    found = by_subject(with_strays(day := attacked_day(), count, seconds, at))
    assert each_of(found, "severity") == each_of(by_subject(day), "severity")
    assert max(each.end - each.start for each in found.values()) < 1.1 * DAY


@pytest.mark.parametrize(("count", "seconds"), [*STRAYS, (300, 20 * DAY), (300, -MIDNIGHT)])
def test_a_run_of_wrong_times_does_not_stop_the_hours_watched(count, seconds):
    engine = Engine(ZEEK)
    engine.observe(with_strays(browsing(20, 40_000, length=2 * DAY), count, seconds, 3000))
    assert engine.site("").memory.value("clock", CLOCK)["hours"][0] == pytest.approx(48, abs=1)


@pytest.mark.parametrize(
    ("arrival", "said"),
    [
        (lambda day: shuffled(day, 6 * HOUR), ""),
        (lambda day: shuffled(day, 12 * HOUR), "records came far out of order"),
        (lambda day: with_strays(day, 5, 20 * DAY, 3000), "The time of 5 records is days from the others'"),
        (lambda day: interleaved(day, shifted(day, 3 * HOUR)), "their clocks differ by 3 hours"),
    ],
)
def test_a_hunt_reports_what_is_wrong_with_the_times(arrival, said):
    hunt = Hunt(ZEEK)
    hunt.read([arrival(attacked_day())])
    assert [said in sentence for sentence in hunt.time_faults()] == [True] * bool(said)
