"""The numbers in an incident are exact, wherever they are shown."""

import numpy as np
import pytest

from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt
from hullwatch.store.state import State
from tests import planting
from tests.arrivals import SERVERS, attacked_day
from tests.hunts import raised
from tests.planting import DAY, HOUR, ZEEK, connections, scan

HOST = "10.1.0.7"


def hosts(count):
    return [f"10.{20 + n // 62_500}.{n // 250 % 250}.{n % 250 + 1}" for n in range(count)]


@pytest.mark.parametrize("count", [27_771, 60_000])
def test_a_large_scan_counts_each_host_and_connection(count):
    (incident,) = raised(scan(HOST, hosts(count), [445], 0.01))
    assert f"scanned {count:,} hosts on port 445" in incident.message
    assert incident.connections == count


@pytest.mark.parametrize("pause", [HOUR, 20 * HOUR, 30 * HOUR])
def test_a_repeated_scan_keeps_its_hosts(pause):
    rounds = (scan(HOST, hosts(110), [445], 1, start=n * pause, name=f"round{n}") for n in range(3))
    (incident,) = raised(*rounds)
    assert "scanned 110 hosts on port 445" in incident.message
    assert incident.connections == 330


def test_two_floods_a_day_apart_are_two_short_bursts():
    (incident,) = raised(*(planting.flood("10.9.0.1", 4000, 9, start=n * DAY, name=f"flood{n}") for n in range(2)))
    assert "8,000 connections" in incident.message
    assert "2 bursts that lasted 18 seconds together" in incident.message


def test_connections_that_got_data_are_not_called_unanswered():
    received = np.where(np.arange(1440) < 1300, 1500, 0)
    (incident,) = raised(connections("fading", 60 * np.arange(1440), HOST, "203.0.113.9", received=received))
    assert "100%" not in " ".join((incident.message, *incident.reasons, *incident.doubts))


@pytest.mark.parametrize("size", [700, 100_000])
def test_an_incident_counts_the_connections_that_its_page_and_its_export_list(tmp_path, size):
    day = planting.merged(attacked_day(), scan("10.1.0.7", [*SERVERS, "203.0.113.9"], [443], 2, name="beside"))
    with State(tmp_path, ZEEK, create=True) as state:
        hunt = Hunt(ZEEK, state)
        hunt.read(day.take(slice(first, first + size)) for first in range(0, len(day), size))
        incidents = [each for each in hunt.incidents() if each.severity >= MEDIUM]
        assert len(incidents) == 13
        assert {each.message: sum(map(len, state.recent.of_incident(each.id))) for each in incidents} == {
            each.message: each.connections for each in incidents
        }
