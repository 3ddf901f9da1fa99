import numpy as np
import pytest

from hullwatch.data.batch import Batch
from hullwatch.engine import Engine
from tests.habits import datagrams
from tests.hunts import hunted, raised, ranked
from tests.planting import DAY, HOUR, ZEEK, browsing, connections, merged

VICTIM = "10.8.0.77"


def reflectors(count):
    return [f"198.19.{number // 250}.{number % 250}" for number in range(count)]


def reflection(count, rate, seconds, victims=VICTIM, port=1900, spread=2):
    """Each reflector's packets go to a port of their own."""
    random = np.random.default_rng(0)
    times, ports = 14 * HOUR + random.uniform(0, spread, count), random.integers(1024, 65_536, count)
    return datagrams("reply", times, reflectors(count), victims, ports, seconds, (rate, 468), (0, 0), source_port=port)


def as_logged_from_the_victim(batch):
    fields = [(f"source_{name}", f"destination_{name}") for name in ("ip", "port", "bytes", "packets")]
    return batch.with_flows(**{a: getattr(batch.flows, b) for pair in fields for a, b in (pair, pair[::-1])})


@pytest.mark.parametrize("port", [53, 123, 1900])
@pytest.mark.parametrize(
    ("count", "rate", "seconds", "spread"), [(5, 20_000, 300, 2), (400, 50, 300, 2), (30_000, 20, 1, 200)]
)
def test_a_reflection_is_one_flood_of_its_victim_whichever_end_is_logged_first(port, count, rate, seconds, spread):
    replies = reflection(count, rate, seconds, port=port, spread=spread)
    for logged in (replies, as_logged_from_the_victim(replies)):
        (incident,) = raised(logged)
        assert (incident.kind, incident.direction, incident.destination) == ("flood", "inbound", VICTIM)
        assert incident.sent == pytest.approx(replies.flows.source_bytes.sum(), rel=0.05)


@pytest.mark.parametrize("rate", [30, 3000])
def test_a_flood_spread_over_a_network_is_one_incident(rate):
    (incident,) = raised(reflection(500, rate, 300, [f"10.8.0.{number % 250}" for number in range(500)], port=40_000))
    assert incident.kind == "flood"
    assert ("the network 10.8.0.0/24" if rate == 30 else "250 hosts") in incident.message


def test_an_address_that_ends_in_255_may_be_a_host():
    (incident,) = raised(reflection(400, 250, 300, "10.8.0.255"))
    assert incident.destination == "10.8.0.255"
    (incident,) = raised(datagrams("storm", [HOUR], "10.1.0.7", "10.8.0.255", 9999, 60, (20_000, 500), (0, 0)))
    assert (incident.kind, incident.destination) == ("flood", "10.8.0.255")
    assert raised(datagrams("hello", np.arange(0, DAY, 30), "10.1.0.7", "10.1.0.255", 137, 1, (3, 78), (0, 0))) == []


def test_streams_that_always_come_one_way_are_no_flood():
    times = np.repeat(np.arange(0, 6 * HOUR, 300), 20)
    logs = datagrams("log", times, reflectors(20) * 72, VICTIM, 514, 299, (200, 300), (0, 0))
    assert [incident.message for incident in raised(logs) if incident.kind == "flood"] == []


def test_a_flood_is_the_same_in_small_batches():
    batch, (whole, cut) = merged(browsing(20, 2000), reflection(400, 250, 300)), (Engine(ZEEK), Engine(ZEEK))
    whole.process(batch, 0)
    for first in range(0, len(batch), 97):
        cut.process(batch.take(slice(first, first + 97)), 0)
    assert ranked(cut) == ranked(whole) != []


def test_a_floods_last_connection_counts_when_it_is_logged_first():
    attempts = connections("syn", HOUR + np.arange(900) / 200, reflectors(900), VICTIM, 80, sent=60, received=0)
    incident, *_ = hunted(
        Batch.concatenate([browsing(20, 400, length=HOUR), attempts.take(np.roll(np.arange(900), 1))])
    )
    assert (incident.kind, incident.connections) == ("flood", 900)
