import numpy as np
import pytest

from hullwatch.data.threat_lists import ThreatLists
from hullwatch.engine import Engine
from hullwatch.formats.threat_feeds import read_feed
from tests.hunts import at_home, raised
from tests.planting import HOUR, ZEEK, beacon, browsing, connections, flood, logins, scan, tunnel

HOST = "10.1.0.7"
SERVERS = [f"10.9.0.{n}" for n in range(1, 61)]
OUTSIDE = [f"2001:db8::{n}" for n in range(1, 401)]


@pytest.mark.parametrize(
    ("planted", "kind"),
    [
        (scan(HOST, SERVERS[:1], range(1, 1001), 0.01), "scan"),
        (scan(HOST, SERVERS, [445], 300), "scan"),
        (scan(HOST, SERVERS, range(1, 101), 0.1), "scan"),
        (connections("scan", np.arange(300), HOST, SERVERS * 5, np.arange(1, 301), 44, 0), "scan"),
        (logins(HOST, SERVERS[:1], 300, 3), "brute_force"),
        (logins(HOST, SERVERS[:30], 2, 120), "brute_force"),
        (logins(HOST, SERVERS, 1, 60, port=445), "brute_force"),
        (tunnel(HOST, "10.9.0.53", "example.net", 2000, 10), "tunnel"),
        (tunnel(HOST, "10.9.0.53", "", 2000, 10), "tunnel"),
    ],
    ids=[
        "ports",
        "slow sweep",
        "block",
        "scattered",
        "guessing",
        "spraying",
        "smb spraying",
        "tunnel",
        "tunnel without names",
    ],
)
def test_an_attack_is_one_incident_that_holds_each_of_its_connections_once(planted, kind):
    (incident,) = raised(planted)
    assert (incident.kind, incident.source, incident.connections) == (kind, HOST, len(planted))


@pytest.mark.parametrize(
    "harmless",
    [
        connections("some fail", np.arange(400), HOST, OUTSIDE, 443, [44, 900] * 200, [0, 1500] * 200),
        connections("blocked quic", np.arange(400), HOST, OUTSIDE, 443, 1250, 0, transport="udp", source_packets=1),
        logins(HOST, SERVERS[:1], 100, 3, port=993),
        connections("cdn", np.arange(900), HOST, "10.9.0.53", 53, query=[f"{n:020}.example.net" for n in range(900)]),
    ],
    ids=["half of the attempts fail", "blocked quic", "mail client", "short made-up names"],
)
def test_what_only_resembles_an_attack_is_not_raised(harmless):
    assert raised(harmless) == []


def test_a_flood_from_many_addresses_is_one_incident_without_the_services_visitors():
    visitors = connections("visitors", np.linspace(0, 9 * HOUR, 500) ** 1.01, "10.1.0.3", "10.9.0.1", 80)
    (incident,) = raised(flood("10.9.0.1", 10_000, 60, start=5 * HOUR), visitors)
    assert (incident.kind, incident.source, incident.destination) == ("flood", "", "10.9.0.1")
    assert incident.connections == pytest.approx(10_000, abs=5)


def test_a_server_that_is_always_busy_is_no_flood_until_it_surges():
    def visits(name, rate, start, seconds):
        clients = [f"198.51.100.{n % 250}" for n in np.random.default_rng(0).integers(0, 250, rate * seconds)]
        return connections(name, start + np.arange(rate * seconds) / rate, clients, "10.9.0.1")

    assert raised(visits("usual", 120, 0, 1000)) == []
    assert [each.kind for each in raised(visits("usual", 5, 0, 2000), visits("surge", 500, 2000, 60))] == ["flood"]


def test_the_internets_noise_is_two_summaries_below_what_a_home_host_does():
    home = "192.0.2.1"
    noise = [scan(f"198.51.100.{n}", [home], range(1, 200), 1, start=600 * n, name=f"s{n}") for n in range(30)]
    noise += [logins(f"198.51.100.{n}", [home], 200, 4, start=600 * n, name=f"l{n}") for n in range(30, 60)]
    first, *rest = raised(beacon(home, "203.0.113.9", 60, 0.2), *noise, engine=Engine(at_home(home)))
    assert (first.kind, first.direction) == ("beacon", "outbound")
    assert {(each.kind, each.direction, each.message[:20]) for each in rest} == {
        (kind, "inbound", "30 outside addresses") for kind in ("scan", "brute_force")
    }


def test_the_sensors_marks_decide_what_is_home_unless_the_pipeline_says():
    marked = connections("c", [0], "192.0.2.1", "10.0.0.1", source_local=1, destination_local=0)
    directions = [Engine(each).observe(marked).flows.direction.tolist() for each in (ZEEK, at_home("10.0.0.0/8"))]
    assert directions == [["outbound"], ["inbound"]]


@pytest.mark.parametrize("side", ["source", "destination"])
def test_a_capture_of_one_direction_shows_the_beacon_and_nothing_else(side):
    def half(batch):
        return batch.with_flows(**{f"{side}_{name}": np.zeros(len(batch)) for name in ("bytes", "packets")})

    (incident,) = raised(half(beacon(HOST, "203.0.113.9", 60)), half(browsing(3, 9000, name="busy")), hosts=0)
    assert incident.destination == "203.0.113.9"


def test_one_contact_with_a_listed_address_network_or_name_is_an_incident():
    engine = Engine(ZEEK)
    engine.lists = ThreatLists([("a.txt", read_feed("203.0.113.9\nnot valid!\n2001:db8::/32\nbad.example")[0])])
    found = raised(
        connections("address", [1], "10.1.0.1", "203.0.113.9"),
        connections("network", [2], "fd00::2", "2001:db8:5::1"),
        connections("lookup", [3], "10.1.0.3", "10.9.0.53", 53, query="www.bad.example"),
        connections("name", [4], "10.1.0.3", "192.0.2.1", domain="www.bad.example"),
        connections("near", [5, 6], "10.1.0.4", ["203.0.113.10", "192.0.2.1"], domain="notbad.example"),
        engine=engine,
    )
    assert sorted((each.source, each.kind, each.connections) for each in found) == [
        ("10.1.0.1", "listed", 1),
        ("10.1.0.3", "listed", 2),
        ("fd00::2", "listed", 1),
    ]
