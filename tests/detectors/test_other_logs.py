"""The detectors that read a sensor's other logs, each beside the harmless traffic that is most like its prey."""

import numpy as np
import pytest

from hullwatch.data.events import Alerts, Handshakes, Logins, Lookups, RemoteCalls, Requests, ShareActions, Transfers
from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.engine import Engine
from tests.logs import hunted, raised, records, signs
from tests.planting import DAY, HOUR, ZEEK, beacon, connections, logins, upload

HOST, PEER, SERVER, RESOLVER, OUTSIDE = "10.1.0.7", "10.1.0.8", "10.9.0.1", "10.9.0.53", "203.0.113.9"
DEFAULT = "C=AU, O=Internet Widgits Pty Ltd, ST=Some-State"


def words(count, length, seed=0):
    return [
        "".join(row) for row in np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (count, length))
    ]


def lookups(names, gap=2, source=HOST, **more):
    more = {"type": "A", "rcode": "NOERROR", "answers": "192.0.2.1"} | more
    return records(Lookups, HOUR + gap * np.arange(len(names)), source, RESOLVER, 53, query=names, **more)


def alert(source=HOST, destination=OUTSIDE, **more):
    usual = {"origin": "signature", "id": "1", "signature": "Made-up check-in", "severity": 1}
    usual |= {"category": "A Network Trojan was detected"}
    return records(Alerts, HOUR + np.arange(np.size(source)), source, destination, 443, **usual | more)


def pings(destination, sent, received, packets):
    counts = {"source_packets": packets, "destination_packets": packets, "source_port": 8}
    return connections("pings", [HOUR], HOST, destination, 0, sent, received, 300, transport="icmp", **counts)


PROBES = connections("probes", HOUR + 2 * np.arange(40), OUTSIDE, SERVER, 80)
INTRUSIONS = {
    "default certificate": (
        "odd_channel",
        [records(Handshakes, [9], HOST, OUTSIDE, 443, subject=DEFAULT, self_signed=1)],
    ),
    "program from an address": (
        "odd_channel",
        [
            records(Requests, [9], HOST, OUTSIDE, 80, host=OUTSIDE, method="GET"),
            records(Transfers, [9], HOST, OUTSIDE, 80, executable=1, protocol="http", upload=0),
        ],
    ),
    "posts on the TLS port": ("odd_channel", [records(Requests, [9], HOST, OUTSIDE, 443, host=OUTSIDE, method="POST")]),
    "signature": ("alert", [alert()]),
    "intel": ("alert", [alert(origin="intel", category="Intel::ADDR", severity=np.nan)]),
    "generated names": ("generated_names", [lookups([f"{w}.com" for w in words(30, 9)], rcode="NXDOMAIN", answers="")]),
    "long names": ("tunnel", [lookups([f"{w}.{w}.example.net" for w in words(200, 50)])]),
    "short names": ("tunnel", [lookups([f"{w}.example.net" for w in words(60, 5)])]),
    "names that do not exist": ("tunnel", [lookups([f"{w}.t.example.net" for w in words(60, 5)], rcode="NXDOMAIN")]),
    "text records": ("tunnel", [lookups([f"{n}.example.net" for n in range(15)], type="TXT", answers="x")]),
    "pings": ("ping_tunnel", [pings(OUTSIDE, 9000, 5000, 80)]),
    "pings at home": ("ping_tunnel", [pings(PEER, 9000, 5000, 80)]),
    "program over SMB": (
        "lateral",
        [records(ShareActions, [9], HOST, PEER, 445, share="ADMIN$", name="a.exe", action="write", executable=1)],
    ),
    "service": (
        "lateral",
        [records(RemoteCalls, [9], HOST, PEER, 445, interface="svcctl", operation="CreateServiceW")],
    ),
    "replication": (
        "lateral",
        [records(RemoteCalls, [9], HOST, SERVER, 49667, interface="drsuapi", operation="DRSGetNCChanges")],
    ),
    "spraying": (
        "brute_force",
        [
            records(
                Logins,
                range(12),
                HOST,
                SERVER,
                88,
                protocol="kerberos",
                client=words(12, 6),
                error="KDC_ERR_PREAUTH_FAILED",
            )
        ],
    ),
    "callback": ("breach", [PROBES, connections("back", [1.5 * HOUR], SERVER, OUTSIDE, 4444)]),
    "callback by name": ("breach", [PROBES, connections("back", [1.5 * HOUR], SERVER, OUTSIDE, domain="a.example")]),
    "login after probing": ("breach", [PROBES, connections("in", [1.5 * HOUR], OUTSIDE, SERVER, 22, 30_000, 50_000)]),
    "spread guessing": (
        "brute_force",
        [connections("tries", 5 * np.arange(200), [f"198.51.100.{n}" for n in range(200)], SERVER, 22, 1900, 2600)],
    ),
}
VISITED = [f"{w}.example.net" for w in words(60, 8)]
HARMLESS = {
    "no server name on an odd port": [records(Handshakes, [9], HOST, OUTSIDE, 5222)],
    "program from a named site": [
        records(Requests, [9], HOST, OUTSIDE, 80, host="get.example.net", method="GET"),
        records(Transfers, [9], HOST, OUTSIDE, 80, executable=1, protocol="http", upload=0),
    ],
    "the Internet's noise": [alert([f"198.51.100.{n}" for n in range(50)], SERVER)],
    "policy": [alert(category="Potential Corporate Privacy Violation")],
    "a notice on every host": [
        alert([f"10.1.0.{n}" for n in range(20)], origin="notice", category="Made", severity=np.nan)
    ],
    "typos among many domains": [
        lookups([f"{w}.com" for w in words(600, 9)], rcode=(["NOERROR"] * 19 + ["NXDOMAIN"]) * 30)
    ],
    "names below a search domain": [lookups([f"{w}.office.local" for w in words(60, 9)], rcode="NXDOMAIN")],
    "a content network": [
        lookups(VISITED),
        records(Handshakes, HOUR + 2 * np.arange(60) + 1, HOST, OUTSIDE, 443, server_name=VISITED),
    ],
    "a block list": [lookups([f"{n}.2.0.192.list.example.net" for n in range(200)])],
    "a block list of domains": [
        lookups([f"{w}.{end}.list.example.net" for w in words(50, 7) for end in ("ru", "co.uk")], rcode="NXDOMAIN")
    ],
    "a gateway whose users mistype": [
        records(
            Logins,
            np.arange(200) * 10,
            HOST,
            SERVER,
            88,
            protocol="kerberos",
            client=words(200, 6),
            success=([1] * 9 + [0]) * 20,
            error=([""] * 9 + ["KDC_ERR_PREAUTH_FAILED"]) * 20,
        )
    ],
    "large pings": [pings(OUTSIDE, 1428 * 500, 1428 * 500, 500)],
    "a first remote session": [connections("rdp", [HOUR], HOST, PEER, 3389, 90_000, 900_000, 600)],
    "domain controllers replicate": [
        records(Logins, [1], HOST, PEER, 88, protocol="kerberos", client="ada", success=1),
        records(RemoteCalls, [9], PEER, SERVER, 49667, interface="drsuapi", operation="DRSGetNCChanges"),
    ],
    "one forgotten password": [
        records(Logins, range(40), HOST, SERVER, 88, protocol="kerberos", client="ada", error="KDC_ERR_PREAUTH_FAILED")
    ],
    "a partner's webhooks": [
        PROBES,
        connections("api", [0.5 * HOUR, 1.5 * HOUR], SERVER, OUTSIDE, domain="api.example.net"),
    ],
    "a call to a mere visitor": [PROBES.take(slice(3)), connections("back", [1.5 * HOUR], SERVER, OUTSIDE, 443)],
}


@pytest.mark.parametrize("name", INTRUSIONS)
def test_an_intrusion_is_one_incident_whose_signs_add_up_to_its_evidence(name):
    kind, parts = INTRUSIONS[name]
    (incident,) = raised(*parts)
    assert incident.kind == kind
    assert sum(sign.weight for sign in incident.signs) == pytest.approx(max(incident.sources.values()), abs=0.01)
    assert incident.reasons


@pytest.mark.parametrize("name", HARMLESS)
def test_what_only_resembles_one_is_not_raised(name):
    assert raised(*HARMLESS[name]) == []


@pytest.mark.parametrize("logged", [5, 7 * HOUR], ids=["before", "after"])
def test_a_record_counts_before_or_after_its_connection(logged):
    handshake = records(Handshakes, [logged], HOST, OUTSIDE, 443, subject=DEFAULT, self_signed=1)
    (incident,) = raised(handshake, connections("own", [6.5 * HOUR], HOST, OUTSIDE))
    assert (incident.connections, incident.destination, incident.port) == (1, OUTSIDE, 443)


def test_requests_on_one_connection_are_check_ins():
    times = np.cumsum(np.random.default_rng(0).uniform(20, 40, 400))
    requests = records(Requests, times, HOST, OUTSIDE, 80, host="api.example.net", link="one", response_bytes=90)
    (incident,) = raised(requests)
    assert (incident.kind, incident.domain, incident.period) == (
        "beacon",
        "api.example.net",
        pytest.approx(30, rel=0.1),
    )


def test_through_a_proxy_the_destination_is_the_name_and_the_proxys_leg_joins_the_case():
    name, proxy = "c2.example.net", "10.9.0.8"
    connect = records(Requests, [0], HOST, proxy, 3128, host=name, method="CONNECT", proxied=1)
    legs = (
        beacon(HOST, proxy, 60, 0.2, port=3128, domain=name),
        beacon(proxy, OUTSIDE, 60, 0.2, name="leg", domain=name),
    )
    found = raised(connect, *legs)
    assert sorted((each.source, each.domain, each.direction) for each in found) == [
        (HOST, name, "outbound"),
        (proxy, name, "outbound"),
    ]
    assert len({each.case for each in found}) == 1


def test_a_lookup_of_a_listed_name_needs_no_connection():
    engine = Engine(ZEEK)
    engine.lists = ThreatLists([("a.txt", [Indicator("bad.example")])])
    assert [each.kind for each in raised(lookups(["www.bad.example"]), engine=engine)] == ["listed"]


def test_twenty_jittered_check_ins_are_raised_only_if_the_destination_is_new():
    def short(start, jitter):
        return raised(beacon(HOST, OUTSIDE, 90, jitter, start=start, length=25 * 90, domain="c2.example.net"), days=2)

    assert ([each.kind for each in short(1.5 * DAY, 0.3)], short(HOUR, 0.3), short(1.5 * DAY, 0)) == (
        ["beacon"],
        [],
        [],
    )


def test_an_implant_on_five_hosts_is_worse_than_on_one():
    def worst(count):
        implants = (
            beacon(f"10.1.0.{n}", OUTSIDE, 600, 0.3, start=1.2 * DAY + n * HOUR, length=DAY / 2, name=f"b{n}", seed=n)
            for n in range(count)
        )
        found = raised(*implants, days=2)
        assert (len(found), len({each.case for each in found})) == (count, 1)
        return found[0].risk

    assert worst(5) > worst(1)


def test_one_rhythm_across_rotating_names_is_a_beacon():
    picks = np.random.default_rng(0).integers(0, 8, 1440)
    planted = beacon(HOST, [f"203.0.113.{n}" for n in picks], 60, 0.2, domain=[f"cdn.site{n}.example" for n in picks])
    (incident,) = raised(planted)
    assert "rotating" in signs(incident)
    assert incident.period == pytest.approx(60, rel=0.1)


def test_a_small_upload_to_a_new_place_counts_unless_its_host_often_uploads():
    small = upload(HOST, OUTSIDE, 30, 1, start=1.5 * DAY, length=60)
    habit = [upload(HOST, f"198.18.0.{n}", 15, 2, start=n * HOUR, name=f"habit{n}") for n in range(1, 5)]
    assert [each.kind for each in raised(small, days=2)] == ["exfiltration"]
    assert raised(small, *habit, days=2) == []


def test_text_from_an_alert_stays_text():
    (incident,) = raised(alert(signature="{0} {note}\x1b[2J"))
    assert "“{0} {note}\\x1b[2J”" in incident.message
    assert "“{0} {note}\\x1b[2J”" in incident.reasons[0]


def test_guessing_that_the_sensor_also_alerts_on_is_one_case():
    found = hunted(logins(HOST, [SERVER], 300, 3, start=HOUR), alert(HOST, SERVER, severity=2, category="Attempted"))
    assert [(each.kind, each.risk >= 50) for each in found[:2]] == [("brute_force", True), ("alert", True)]
    assert found[0].case == found[1].case


@pytest.mark.parametrize("step", [HOUR, 2 * DAY], ids=["live", "at once"])
def test_a_destination_is_new_though_its_log_was_silent_all_night(step):
    start, name = 1.5 * DAY, "c2.example.net"
    calls = beacon(HOST, OUTSIDE, 60, 0.2, start=start, length=HOUR * 0.6, domain=name)
    asked = records(Lookups, np.arange(0, 2 * DAY, 300), PEER, RESOLVER, 53, query="example.org")
    (incident,) = raised(
        calls, asked, records(Handshakes, [start], HOST, OUTSIDE, 443, server_name=name), days=2, step=step
    )
    assert "sudden_rhythm" in signs(incident)


def test_a_deployment_at_the_same_hour_each_day_is_routine_and_no_acquittal():
    def deployed(days):
        times = 2 * HOUR + DAY * np.arange(days)
        calls = records(RemoteCalls, times, SERVER, PEER, 445, interface="svcctl", operation="CreateServiceW")
        writes = records(ShareActions, times, SERVER, PEER, 445, share="ADMIN$", action="write", executable=1)
        (incident,) = raised(calls, writes, days=days)
        return incident

    first, daily = deployed(1), deployed(4)
    assert "routine" in signs(daily)
    assert daily.risk < first.risk - 15
