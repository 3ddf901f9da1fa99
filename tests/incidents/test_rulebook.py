"""Rules silence exactly what they name."""

import random

import pytest
from msgspec.structs import replace

from hullwatch.config.sections import Suppression
from hullwatch.engine import Engine
from hullwatch.incidents.incident import MEDIUM
from hullwatch.incidents.rule import written_rule
from hullwatch.incidents.scopes import dismissal, scopes_of
from tests import planting
from tests.hunts import ranked
from tests.planting import DAY, HOUR, ZEEK, beacon, browsing, connections, merged, scan, upload

HOST, OTHER, SERVER, TARGET = "10.1.0.7", "10.1.0.8", "203.0.113.9", "10.9.0.200"
PRINTERS = [f"10.9.0.{n}" for n in range(1, 121)]


def flood(source, start, name):
    return connections(name, [start + n / 200 for n in range(4000)], source, TARGET, 80, 60, 0, 0)


def after_dismissing(first, later, scope="channel"):
    """The listed incidents that the later traffic changed, and its scores."""
    engine = Engine(ZEEK)
    engine.process(merged(browsing(20, 4000), first), 0)
    (incident,) = (each for each in ranked(engine) if each.severity >= MEDIUM)
    engine.follow([dismissal("rule", scope, incident, engine.findings_of(incident))])
    scored = engine.process(later, 0)
    return listed(engine), scored


def listed(engine):
    return [each for each in ranked(engine) if each.severity >= MEDIUM and not each.dismissed_by]


@pytest.mark.parametrize("pause", [600, 10 * HOUR])
def test_a_dismissed_sweep_does_not_swallow_the_hosts_sweep_of_another_port(pause):
    first = scan(HOST, PRINTERS, [9100], 1, start=DAY)
    later = [scan(HOST, PRINTERS, [port], 1, start=DAY + pause, name=f"p{port}") for port in (9100, 445)]
    (left,), scored = after_dismissing(first, merged(*later))
    assert (left.port, left.connections) == (445, 120)
    assert "120 hosts on port 445" in left.message
    assert set(scored.batch.flows.destination_port[scored.alerts].tolist()) == {445}
    assert after_dismissing(first, later[0])[0] == []


@pytest.mark.parametrize(("source", "is_listed"), [(HOST, False), (OTHER, True)])
def test_a_dismissed_flood_does_not_swallow_another_hosts_flood_on_its_target(source, is_listed):
    found, scored = after_dismissing(flood(HOST, DAY, "first"), flood(source, DAY + HOUR, "later"))
    assert ([each.kind for each in found], scored.alerts.any()) == (["flood"] * is_listed, is_listed)


@pytest.mark.parametrize(("megabytes", "kinds"), [(2000, ["exfiltration"]), (8, [])])
def test_a_dismissed_beacon_returns_as_its_upload_unless_that_is_low(megabytes, kinds):
    found, scored = after_dismissing(beacon(HOST, SERVER, 60), upload(HOST, SERVER, megabytes, 9, start=DAY))
    assert ([each.kind for each in found], scored.alerts.any()) == (kinds, bool(kinds))


@pytest.mark.parametrize(("scope", "left"), [("channel", {"shard2.agent.example.com"}), ("domain", set())])
def test_the_domain_scope_covers_the_next_shard_and_no_other_domain(scope, left):
    names = ["shard2.agent.example.com", "badexample.com"]
    later = [beacon(HOST, f"203.0.113.{n}", 40 + n, start=DAY, name=each, domain=each) for n, each in enumerate(names)]
    found, _ = after_dismissing(beacon(HOST, SERVER, 60, domain="shard1.agent.example.com"), merged(*later), scope)
    assert {each.domain for each in found} == {*left, "badexample.com"}


@pytest.mark.parametrize("name", ["d111.cloudfront.net", "someone.github.io", "example.com", ""])
def test_no_domain_is_offered_that_strangers_share(name):
    engine = Engine(ZEEK)
    engine.process(beacon(HOST, SERVER, 60, domain=name), 0)
    (incident,) = ranked(engine)
    assert scopes_of(incident, engine.findings_of(incident)) == ["channel", "destination", "host"]


def test_a_star_in_a_name_from_traffic_is_no_wildcard():
    later = beacon(HOST, "203.0.113.1", 20, start=DAY, name="later", domain="c2.example.com")
    found, _ = after_dismissing(beacon(HOST, SERVER, 60, domain="*.example.com"), later)
    assert [each.domain for each in found] == ["c2.example.com"]


@pytest.mark.parametrize(
    ("fields", "is_covered"),
    [
        ({"destination": "10.9.0.0/24"}, True),
        ({"destination": "10.9.0.64/26"}, False),
        ({"source": "10.1.0.0/28", "port": 9100, "kind": "scan"}, True),
        ({"source": "::/0"}, False),
        ({"port": 9100, "site": "branch"}, False),
        ({"port": 9100, "until": "2026-01-05"}, True),
        ({"port": 9100, "until": "2026-01-05T00:01:00Z"}, False),
    ],
)
def test_a_written_rule_covers_a_scan_only_if_it_holds_all_of_it(fields, is_covered):
    engine = Engine(replace(ZEEK, suppress=(Suppression(**fields),)))
    scored = engine.process(scan(HOST, PRINTERS, [9100], 1), 0)
    assert (bool(listed(engine)), scored.alerts.any()) == (not is_covered, not is_covered)


@pytest.mark.parametrize("seed", range(6))
def test_whatever_no_rule_covers_is_listed_and_alerts_as_if_there_were_no_rules(seed):
    choose, hosts = random.Random(seed), [f"10.1.0.{n}" for n in range(1, 7)]
    planted = {
        (hosts[0], "scan"): scan(hosts[0], PRINTERS, [445], 1, start=HOUR, name="a"),
        (hosts[1], "brute_force"): planting.logins(hosts[1], [TARGET], 200, 3, start=HOUR, name="b"),
        (hosts[2], "exfiltration"): upload(hosts[2], "203.0.113.77", 900, 20, name="c"),
        (hosts[3], "tunnel"): planting.tunnel(hosts[3], "10.9.0.253", "t.example", 500, 5, name="d"),
        (hosts[4], "beacon"): beacon(hosts[4], SERVER, 90, name="e"),
        (hosts[5], "flood"): flood(hosts[5], 5 * HOUR, "f"),
    }
    traffic, covered = merged(browsing(20, 2000), *planted.values()), choose.sample(sorted(planted), 3)
    near = [{"source": host, "kind": choose.choice([k for _, k in planted if k != kind])} for host, kind in planted]
    fields = [*near, *({"source": host, "kind": kind} for host, kind in covered)]
    bare, ruled = Engine(ZEEK), Engine(ZEEK)
    ruled.follow([written_rule(str(number), Suppression(**each)) for number, each in enumerate(fields)])
    before, after, everything = bare.process(traffic, 0), ruled.process(traffic, 0), listed(bare)
    assert {(each.source, each.kind) for each in everything} == set(planted)
    assert listed(ruled) == [each for each in everything if (each.source, each.kind) not in covered]
    silenced = [source in dict(covered) for source in traffic.flows.source_ip.tolist()]
    assert after.alerts.tolist() == [was and not off for was, off in zip(before.alerts, silenced, strict=True)]
