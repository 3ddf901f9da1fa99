import numpy as np
import pytest

from tests.hunts import raised
from tests.planting import DAY, HOUR, MIDNIGHT, beacon, connections, upload

HOST, CONTROLLER = "10.1.0.7", "203.0.113.9"


@pytest.mark.parametrize(("period", "jitter"), [(2, 0), (10, 0.5), (60, 0.2), (900, 0), (900, 0.5)])
def test_a_beacon_is_one_incident_with_every_connection(period, jitter):
    planted = beacon(HOST, CONTROLLER, period, jitter)
    (incident,) = raised(planted, hosts=40)
    assert (incident.kind, incident.source, incident.destination, incident.port) == ("beacon", HOST, CONTROLLER, 443)
    assert (incident.connections, incident.start) == (len(planted), planted.flows.start[0])
    assert incident.period == pytest.approx(period, rel=0.1)


def test_a_beacon_has_a_sentence_and_is_raised_within_two_hours():
    (incident,) = raised(beacon(HOST, CONTROLLER, 27, port=80), hosts=1)
    assert incident.message == (
        f"{HOST} contacted {CONTROLLER}:80 every 27 s for 24 hours (3,200 connections); no other host uses it."
    )
    assert incident.raised - incident.start < 2 * HOUR


def test_a_beacon_that_sleeps_changes_port_and_gets_no_answer_is_still_one():
    ports = np.random.default_rng(0).choice([8080, 8443, 4444], 180)
    shifts = [
        beacon(
            HOST,
            CONTROLLER,
            60,
            0.3,
            start=n * 8 * HOUR,
            length=3 * HOUR,
            name=f"b{n}",
            port=ports,
            sent=60,
            received=0,
        )
        for n in range(3)
    ]
    (incident,) = raised(*shifts)
    assert (incident.kind, incident.connections, incident.port) == ("beacon", 540, None)


def test_check_ins_of_several_connections_keep_their_period():
    (incident,) = raised(*(beacon(HOST, CONTROLLER, 300, 0.2, start=3 * n, name=f"b{n}") for n in range(3)))
    assert incident.period == pytest.approx(300, rel=0.1)


def test_a_name_is_followed_across_addresses_and_an_address_across_random_names():
    addresses = [f"203.0.113.{n}" for n in np.random.default_rng(0).integers(1, 200, 1440)]
    (by_name,) = raised(beacon(HOST, addresses, 60, 0.2, domain="c2.example.net"))
    (by_address,) = raised(beacon(HOST, CONTROLLER, 60, 0.2, domain=[f"x{n}.example.net" for n in range(1440)]))
    assert (by_name.domain, by_name.destination, by_name.connections) == ("c2.example.net", "", 1440)
    assert (by_address.domain, by_address.destination, by_address.connections) == ("", CONTROLLER, 1440)


def test_a_beacon_cannot_hide_behind_a_popular_name():
    name, times = "www.example.com", np.linspace(0, HOUR, 20)
    others = connections("others", times, [f"10.1.0.{n}" for n in range(20)], "192.0.2.1", domain=name)
    (incident,) = raised(others, beacon(HOST, CONTROLLER, 300, 0.2, domain=name))
    assert (incident.source, incident.domain, incident.users) == (HOST, name, 1)


def test_a_bots_peers_are_one_incident_and_another_beacon_of_its_host_is_another():
    peers = [
        beacon(HOST, f"192.0.2.{n}", 1800, 0.03, length=3 * DAY, seed=n, name=f"peer{n}", port=2000 + n)
        for n in range(60)
    ]
    bot, other = raised(*peers, beacon(HOST, CONTROLLER, 200, 0.3))
    assert (bot.connections, len(bot.related), other.destination) == (60 * 144, 61, CONTROLLER)


@pytest.mark.parametrize(
    "harmless",
    [
        [connections("random", np.sort(np.random.default_rng(0).uniform(0, 9 * HOUR, 600)), HOST, CONTROLLER)],
        [beacon(HOST, CONTROLLER, 64, port=123, transport="udp", sent=76, received=76)],
        [beacon(HOST, group, 30, transport="udp", received=0) for group in ("224.0.0.251", "10.1.0.255", "ff02::fb")],
        [beacon(f"10.1.0.{n}", CONTROLLER, 60, name=f"b{n}", start=n) for n in range(15)],
        [beacon(HOST, "10.1.0.1", 60, port=9100)],
        [beacon(HOST, CONTROLLER, 4, 0.3, length=HOUR / 4)],
    ],
    ids=["random", "ntp", "multicast", "common", "monitor", "video"],
)
def test_what_only_resembles_a_beacon_is_not_raised(harmless):
    assert raised(*harmless) == []


def test_a_lone_hosts_heartbeat_is_not_raised():
    assert raised(beacon("10.1.0.0", CONTROLLER, 900), hosts=1) == []


def test_a_long_connection_is_raised_while_it_is_open_and_counted_once():
    hours = np.arange(1, 25)
    so_far = connections("open", hours * 0, HOST, CONTROLLER, 4444, seconds=hours * HOUR, ongoing=1)
    (incident,) = raised(so_far, connections("closed", [0], HOST, CONTROLLER, 4444, seconds=DAY + 60))
    assert (incident.kind, incident.connections, incident.sent) == ("persistent", 1, 900)
    assert incident.raised < MIDNIGHT + DAY


def test_an_upload_is_raised_and_a_download_with_its_acknowledgements_is_not():
    download = connections("download", [0], HOST, "192.0.2.7", sent=104e6, received=5e9, source_packets=2e6)
    (incident,) = raised(upload(HOST, CONTROLLER, 100, 40), download)
    assert (incident.kind, incident.destination, incident.connections) == ("exfiltration", CONTROLLER, 40)
    assert "sent 100 MB" in incident.message
