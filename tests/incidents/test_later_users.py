import pytest

from hullwatch.engine import Engine
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.state import State
from tests.hunts import raised, ranked
from tests.planting import DAY, ZEEK, beacon, connections

HOST, CONTROLLER, NAME = "10.1.0.7", "203.0.113.9", "cdn.example.org"


def call(engine, host, address=CONTROLLER, **columns):
    """The messages of the beacon's updates after one connection of another host."""
    engine.process(connections(host, [DAY + 60], host, address, **columns), 0)
    return [(each.users, each.message.partition("; ")[2]) for each in ranked(engine) if each.source == HOST]


@pytest.mark.parametrize("domain", ["", NAME])
def test_the_sentence_counts_hosts_that_call_after_the_incidents_last_connection(domain):
    (incident,) = raised(beacon(HOST, CONTROLLER, 60, domain=domain), engine=(engine := Engine(ZEEK)))
    assert incident.message.endswith("; no other host uses it.")
    assert call(engine, "10.1.0.40", domain=domain) == [(2, "2 hosts use it.")]
    assert call(engine, "10.1.0.41", domain=domain) == [(3, "3 hosts use it.")]
    assert call(engine, "10.1.0.42", "203.0.113.10") == []


def test_hosts_that_use_its_name_at_another_address_do_not_count():
    raised(beacon(HOST, CONTROLLER, 60, domain=NAME), engine=(engine := Engine(ZEEK)))
    assert [call(engine, host, "198.51.100.1", domain=NAME) for host in ("10.1.0.40", "10.1.0.41")] == [[], []]


def test_a_host_that_calls_after_a_restart_counts_too(tmp_path):
    with State(tmp_path, ZEEK, create=True) as state:
        (engine := Engine(ZEEK)).process(beacon(HOST, CONTROLLER, 60), 0)
        EngineStore(state).save(engine, engine.updates())
        EngineStore(state).load(engine := Engine(ZEEK))
        assert call(engine, "10.1.0.40") == [(2, "2 hosts use it.")]
