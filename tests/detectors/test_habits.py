import numpy as np
import pytest

from hullwatch.engine import Engine
from hullwatch.incidents.incident import MEDIUM
from hullwatch.profiles.one_sided import is_one_sided
from tests import habits
from tests.habits import datagrams
from tests.hunts import hunted, raised, ranked
from tests.planting import DAY, HOUR, ZEEK, beacon, browsing, connections, merged, upload

HOST, CONTROLLER = "10.1.0.27", "203.0.113.9"
SERVERS = [f"10.2.0.{number}" for number in range(60)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def signs(incident):
    return {sign.name for sign in incident.signs}


@pytest.mark.parametrize("seed", range(3))
def test_among_five_habits_a_beacon_is_in_the_first_three_of_at_most_seven_cases(seed):
    random = np.random.default_rng(seed)
    planted = beacon(HOST, CONTROLLER, 300, 0.2, seed=seed, domain="api.rare.example")
    found = raised(planted, *(habit(random) for habit in habits.FIVE), hosts=30)
    cases = list(dict.fromkeys(incident.case for incident in found))
    (real,) = (incident for incident in found if incident.destination == CONTROLLER)
    assert len(cases) <= 7
    assert real.case in cases[:3]
    assert [incident for incident in found if incident.case == real.case] == [real]


@pytest.mark.parametrize("habit", [*habits.FIVE, habits.stun_probes, habits.update_peers])
def test_a_habit_is_at_most_one_case(habit, random):
    assert len({incident.case for incident in raised(habit(random), hosts=30)}) <= 1


def test_what_many_hosts_did_from_the_start_ranks_low_and_is_not_acquitted(random):
    early, late = (raised(habits.update_peers(random, start), hosts=30) for start in (0, 2 * DAY))
    assert len(early) == len(late) == 10
    assert all("when the records began" in " ".join(incident.doubts) for incident in early)
    assert not any("from_the_start" in signs(incident) for incident in late)


def test_a_shared_beacon_that_changes_its_period_is_routine_no_longer():
    shared = [beacon(f"10.1.0.{n}", CONTROLLER, 60, 0.2, seed=n, name=f"b{n}") for n in range(5)]
    faster = beacon("10.1.0.0", CONTROLLER, 10, 0.2, start=DAY, length=2 * HOUR, name="faster")
    changed, *others = raised(*shared, faster, hosts=40)
    assert (changed.source, "from_the_start" in signs(changed)) == ("10.1.0.0", False)
    assert ["from_the_start" in signs(incident) for incident in others] == [True] * 4


@pytest.mark.parametrize(("out", "back"), [((180, 1050), (50, 140)), ((250, 1100), (2, 90)), ((300, 1220), (50, 190))])
def test_calls_are_no_uploads(random, out, back):
    assert raised(habits.calls(random, out, back), hosts=30) == []


@pytest.mark.parametrize(("out", "back"), [((200, 1280), (40, 70)), ((3000, 1100), (300, 70)), ((200, 1000), (0, 0))])
def test_an_upload_over_udp_is_no_call(out, back):
    (incident,) = raised(datagrams("quic", [HOUR], HOST, CONTROLLER, 443, 1800, out, back))
    assert incident.kind == "exfiltration"


def test_a_call_does_not_hide_an_upload_to_the_same_place():
    call = datagrams("call", [HOUR], HOST, CONTROLLER, 8801, 3000, (180, 1050), (50, 140))
    (incident,) = raised(call, upload(HOST, CONTROLLER, 300, 5, start=2 * HOUR))
    assert "at the steady pace of a call" in " ".join(incident.doubts)


def test_file_sharing_ranks_below_an_upload_of_the_same_size(random):
    first, *shared = raised(upload(HOST, CONTROLLER, 500, 5), habits.bittorrent(random), hosts=30)
    assert first.destination == CONTROLLER
    assert any("swarm" in signs(incident) for incident in shared)


def test_completed_connections_with_no_data_are_no_probes():
    empty = {"sent": 216, "received": 164, "source_packets": 4, "destination_packets": 3}
    ports = connections("ftp", np.arange(200.0), HOST, CONTROLLER, np.arange(50_000, 50_200), **empty)
    assert raised(ports, connections("check", np.arange(60.0), HOST, SERVERS, 443, **empty)) == []
    refused = ports.with_flows(refused=np.ones(200))
    assert [incident.kind for incident in raised(refused)] == ["scan"]


@pytest.mark.parametrize(("rounds", "kinds"), [(1, ["scan"]), (280, [])])
def test_a_sweep_of_open_ports_that_goes_on_all_day_is_a_monitor(rounds, kinds):
    reset = {"sent": 100, "received": 60, "source_packets": 2, "destination_packets": 1}
    checks = connections("check", 5.0 * np.arange(60 * rounds), HOST, SERVERS * rounds, 443, **reset)
    assert [incident.kind for incident in raised(checks)] == kinds


def test_retrying_a_dead_resolver_is_low_and_another_protocol_on_its_port_is_not():
    unanswered = {"port": 53, "sent": 60, "received": 0, "transport": "udp"}
    (incident,) = hunted(beacon(HOST, CONTROLLER, 10, protocol="dns", **unanswered))
    assert (incident.severity < MEDIUM, "dead_resolver" in signs(incident)) == (True, True)
    assert [incident.kind for incident in raised(beacon(HOST, CONTROLLER, 10, **unanswered))] == ["beacon"]


def test_a_resolver_s_own_leg_of_a_regular_tunnel_is_in_its_client_s_case(random):
    times = HOUR + np.cumsum(random.uniform(2, 6, 1800))
    names = [f"{random.bytes(28).hex()}.{random.bytes(28).hex()}.t.rare.example" for _ in times]
    legs = (
        datagrams(source, times + delay, source, server, 53, 0.02, (1, 180), (1, 250), query=names)
        for source, server, delay in ((HOST, "10.0.0.2", 0), ("10.0.0.2", "192.0.2.53", 0.001))
    )
    found = raised(*legs, hosts=30)
    assert {(incident.kind, incident.case) for incident in found} == {("tunnel", found[0].case)}


def without_replies(batch):
    return batch.with_flows(destination_bytes=np.zeros(len(batch)), destination_packets=np.zeros(len(batch)))


def test_a_one_sided_tap_is_noticed_and_its_zeros_are_not_believed(random):
    engine, sent = Engine(ZEEK), upload(HOST, CONTROLLER, 900, 5, start=2 * HOUR)
    download = datagrams("quic", [3 * HOUR], "10.1.0.2", "192.0.2.7", 443, 60, (2000, 60), (8000, 1280))
    engine.process(without_replies(merged(browsing(30, 6000), habits.calls(random), download, sent)), 0)
    (incident,) = (each for each in ranked(engine) if each.severity >= MEDIUM)
    assert incident.destination == CONTROLLER
    assert "the sensor does not see what came back" in incident.message
    assert is_one_sided(engine.site("").memory)
    engine.process(browsing(30, 100, name="mended"), 0)
    assert not is_one_sided(engine.site("").memory)


def test_forged_segments_to_one_server_do_not_make_a_tap_one_sided():
    engine = Engine(ZEEK)
    engine.process(without_replies(connections("forged", np.arange(100.0), HOST, CONTROLLER)), 0)
    assert not is_one_sided(engine.site("").memory)
