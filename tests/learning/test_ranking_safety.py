"""What strangers share lowers nothing and is no indicator, and an export tells nothing of the traffic."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.events import Alerts, Events, Handshakes, Lookups
from hullwatch.data.snapshot import Example, Snapshot
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.store.models.rollback import roll_back
from hullwatch.triage.ranking_files import SharedExample, add_imports, exported, propose_import
from tests import planting
from tests.learning.test_ranking import TROJAN, habit, learn
from tests.logs import records
from tests.planting import DAY, HOUR, MIDNIGHT


def log(campus, kind, *columns, **more):
    site = next(iter(campus.daemon.engine.sites))
    campus.daemon.engine.observe_events(Events.of([records(kind, *columns, site=site, **more)]), 0)


def channel(campus, number, name, **tls):
    host, server, start = f"10.1.0.{number}", f"192.0.2.{number}", DAY + 600 * number
    log(campus, Handshakes, [start], host, server, 443, server_name=name, **tls)
    when = {"start": start, "length": 9 * HOUR, "seed": number, "name": f"channel{number}"}
    campus.feed(planting.beacon(host, server, 100, 0.2, domain=name, **when))
    return campus.incident(host)


def visits(campus, name, certificate="", hosts=range(12, 20)):
    """Each host reaches another of the name's addresses."""
    ends = [f"10.1.0.{n}" for n in hosts], [f"203.0.113.{100 + n}" for n in hosts]
    times = DAY + np.array(hosts)
    log(campus, Handshakes, times, *ends, 443, server_name=name, fingerprint=certificate)
    campus.feed(planting.connections(f"{name}{hosts[0]}", times, *ends, domain=name))


@pytest.mark.parametrize(
    ("suffix", "tls", "is_lowered"),
    [
        ("example", {"fingerprint": "ab"}, True),
        ("cloudfront.net", {"fingerprint": "ab"}, False),
        ("duckdns.org", {}, False),
        ("example", {"ja4": "library"}, False),
    ],
    ids=["one owner's certificate", "a provider's certificate", "dynamic DNS", "a library's fingerprint"],
)
def test_what_strangers_share_lowers_nothing(campus, suffix, tls, is_lowered):
    *harmless, new = (channel(campus, number, f"tenant{number}.{suffix}", **tls) for number in (1, 2, 4))
    campus.decide(harmless, NORMAL)
    learn(campus)
    assert (campus.review.incident(new.id).learned is not None) == is_lowered


def test_a_popular_name_that_an_intruder_claims_is_no_indicator(campus):
    visits(campus, "www.popular.example")
    found = channel(campus, 1, "www.popular.example", fingerprint="ab").indicators
    assert found == ("address:192.0.2.1", "certificate:ab")
    assert channel(campus, 2, "www.popular.example").indicators == ()


@pytest.mark.parametrize(("name", "certificate"), [("a.example", "cd"), ("a.cloudfront.net", "ab")])
def test_a_content_networks_rare_address_and_its_certificate_are_no_indicators(campus, name, certificate):
    visits(campus, "www.popular.example", "cd")
    assert channel(campus, 1, name, fingerprint=certificate).indicators == (f"name:{name}",)


def test_a_confirmed_alert_makes_its_rare_address_an_indicator(campus):
    log(campus, Alerts, [DAY], "10.1.0.1", "192.0.2.1", 443, **TROJAN)
    campus.feed(planting.connections("once", [DAY], "10.1.0.1", "192.0.2.1"))
    assert campus.incident("10.1.0.1", "alert").indicators == ("address:192.0.2.1",)


@pytest.mark.parametrize("port", [53, 123, 853])
def test_a_resolver_or_a_time_server_is_no_indicator(campus, port):
    log(campus, Alerts, [DAY], "10.1.0.1", "192.0.2.1", port, **TROJAN)
    campus.feed(planting.connections("once", [DAY], "10.1.0.1", "192.0.2.1", port))
    assert campus.incident("10.1.0.1", "alert").indicators == ()


def test_generated_names_neither_share_their_resolver_nor_make_it_an_indicator(campus):
    names = [f"q{number}zx.com" for number in range(40)]
    log(campus, Lookups, DAY + np.arange(40.0), "10.1.0.1", "192.0.2.1", 53, query=names, rcode="NXDOMAIN")
    campus.feed(planting.connections("lookup", [DAY], "10.1.0.1", "192.0.2.1", 53))
    incident = campus.incident("10.1.0.1", "generated_names")
    assert (incident.indicators, incident.shares) == ((), (f"host:{incident.site}/10.1.0.1",))


def test_another_sites_indicator_counts_only_if_it_is_rare_here(campus):
    visits(campus, "popular.example")
    shape = dict.fromkeys(("evidence", "period", "sent", "received", "connections"), 1)
    known = {"origin": "0" * 12, "id": "0" * 12, "attack": True, "source": "timing", "end": MIDNIGHT + DAY}
    names = "name:popular.example", "name:rare.example"
    example = SharedExample(signs={}, grounds=(), shares=(), indicators=names, **known, **shape)
    add_imports(campus.review, propose_import(campus.review, [example], "theirs.jsonl"))
    learn(campus)
    visits(campus, "popular.example", hosts=[1])
    visits(campus, "rare.example", hosts=[2])
    assert [each.source for each in campus.undecided() if each.kind == "controller"] == ["10.1.0.2"]


def test_an_export_has_no_notices_text_and_no_dismissed_host_name(campus):
    notice = {"origin": "notice", "id": "ATTACK::Run", "signature": "carol at 10.1.0.1 ran it", "category": "ATTACK"}
    log(campus, Alerts, [DAY + HOUR], "10.1.0.1", "192.0.2.1", 443, **notice)
    incident = channel(campus, 1, "carols-laptop.agent.example")
    assert any("carol" in each for each in incident.grounds)
    campus.decide([incident], NORMAL)
    (line,) = exported(campus.review)
    assert (msgspec.json.decode(line)["shares"], b"carol" in line) == (["domain:agent.example"], False)


def test_a_rollback_while_the_daemon_is_stopped_restores_the_risk(campus):
    *harmless, third = (habit(campus, number)[0] for number in (1, 2, 4))
    campus.decide(harmless, NORMAL)
    learn(campus)
    assert campus.review.incident(third.id).lowered
    roll_back(campus.state)
    campus.restart()
    campus.daemon.engine.swap(campus.daemon.learner.model)
    learn(campus)
    assert campus.review.incident(third.id).risk == third.risk


SEEN = Snapshot(incident="new", source="signatures", evidence=4, sent=900, shares=("signature:a",))
DISMISSED = [Example(id_, replace(SEEN, incident=id_), False) for id_ in "12"]


@pytest.mark.parametrize("source", ["signatures", "timing"])
@pytest.mark.parametrize("end", ["domain:evil.example", "certificate:ab", "address:192.0.2.1"])
def test_a_dismissed_signature_lowers_nothing_at_a_confirmed_attacks_other_end(source, end):
    later = replace(SEEN, shares=(end, "signature:a"))
    attack = Example("3", replace(later, incident="attack", source=source, sent=9000), True)
    assert fit_ranking(DISMISSED).judge(later).shift < 0
    assert fit_ranking([*DISMISSED, attack]).judge(later) is None


def test_a_heavy_sign_that_the_dismissed_incidents_lacked_ends_the_lowering():
    ranking = fit_ranking(DISMISSED)
    assert ranking.judge(replace(SEEN, signs={"enumeration": 0.7})).shift < 0
    assert ranking.judge(replace(SEEN, signs={"program_written": 2.8})) is None


def test_a_dismissal_that_lists_a_share_twice_counts_once():
    assert fit_ranking([Example("1", replace(SEEN, incident="1", shares=SEEN.shares * 2), False)]).judge(SEEN) is None


def test_a_channels_first_verdicts_are_no_second_incident_once_its_beacon_has_joined_its_like(campus):
    def beacon(number, host, start):
        when = {"start": DAY + start * HOUR, "length": 6 * HOUR, "seed": number, "name": f"console{number}"}
        campus.feed(planting.beacon(host, f"192.0.2.{number}", 70, 0.2, port=6568, **when))

    beacon(1, "10.1.0.1", 0)
    campus.decide([campus.incident("10.1.0.1")], "implant")
    learn(campus)
    beacon(2, "10.1.0.2", 7)
    beacon(3, "10.1.0.2", 14)
    (shown,) = (each for each in campus.undecided() if each.source == "10.1.0.2")
    assert (shown.class_, sorted(shown.related[1:])) == ("implant", ["192.0.2.2", "192.0.2.3"])
    assert shown.id in campus.incident("10.1.0.2", "learned").doubts[0]


def test_a_new_controller_that_spreads_to_many_hosts_is_an_indicator(campus):
    hosts = [f"10.1.0.{n}" for n in (1, 2, 4, 6, 8, 9)]
    when = {"length": 6 * HOUR, "domain": "worm.example"}
    beacons = (
        planting.beacon(host, "192.0.2.1", 60, 0.2, start=2 * DAY + 900 * n, seed=n, name=f"worm{n}", **when)
        for n, host in enumerate(hosts)
    )
    campus.feed(planting.connections("settled", DAY + 600 * np.arange(144), "10.1.0.19", "198.18.0.1"))
    campus.feed(planting.merged(*beacons))
    assert campus.incident(hosts[0]).indicators == ("address:192.0.2.1", "name:worm.example")
