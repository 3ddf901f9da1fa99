"""What a decision hides, teaches and reopens, with a real model."""

import json
import shutil

import numpy as np
import pytest

from hullwatch.output.incident_documents import incident_document
from hullwatch.service.labels.outbox_relay import store_from_topic
from hullwatch.store.incidents.decision_effects import apply_adopted_decisions
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from hullwatch.triage.review_service import ReviewService
from hullwatch.triage.rule_editing import preview, typed_rule
from hullwatch.triage.wording import facts
from tests import planting
from tests.campus import CONTROLLER, INFECTED, SCANNER, ZEEK, Campus
from tests.planting import DAY, HOUR

IMPLANT = {"port": 80, "sent": 420, "received": 350}


def test_dismissing_a_hosts_oddities_hides_no_beacon_of_that_host(campus):
    host, times = "10.1.0.15", DAY + np.arange(20) * 37.0 + np.arange(20) ** 2
    servers = [f"192.0.2.{n}" for n in range(20)]
    odd = [planting.connections(f"odd{port}", times, host, servers, port, 90_000, 400, 9.0) for port in (80, 443)]
    campus.feed(planting.merged(*odd))
    oddities = campus.state.incidents.find(IncidentFilter(address=host, kinds=["anomaly"]))
    assert {80, 443} <= {each.port for each in oddities if not each.destination}
    campus.decide(oddities, "normal")
    ports = {"203.0.113.80": 80, "203.0.113.43": 443}
    beacons = [planting.beacon(host, to, 60, 0.2, start=DAY + HOUR, name=to, port=port) for to, port in ports.items()]
    campus.feed(planting.merged(*beacons))
    assert {each.destination for each in campus.undecided() if each.source == host} == set(ports)


@pytest.mark.parametrize(
    ("day", "uploads", "reopens"),
    [(1, False, False), (4, False, False), (20, False, True), (1, True, True), (20, True, True)],
)
def test_a_confirmed_intruder_is_listed_again_after_a_quiet_spell_or_with_a_new_kind(campus, day, uploads, reopens):
    campus.decide([incident := campus.incident(INFECTED)], "comfoo")
    campus.retrain()
    campus.restart()
    parts = [planting.beacon(INFECTED, CONTROLLER, 150, 0.2, start=day * DAY, length=4 * HOUR, name="b", **IMPLANT)]
    campus.feed(planting.merged(*parts, *[planting.upload(INFECTED, CONTROLLER, 2000, 20, start=day * DAY)] * uploads))
    assert (incident.id in [each.id for each in campus.undecided()]) == reopens
    if reopens:
        again = campus.review.incident(incident.id)
        assert "confirmed as comfoo" in facts(again)["Before"]
        assert json.loads(incident_document(ZEEK, again))["hullwatch"]["decided_before"] == "comfoo"
        (second,) = campus.decide([again])
        campus.feed(planting.beacon(INFECTED, CONTROLLER, 150, 0.2, start=(day + 1) * DAY, name="c", **IMPLANT))
        assert (second.label, campus.review.incident(incident.id).decision) == ("comfoo", "comfoo")


def test_dismissing_a_heartbeat_does_not_unteach_an_implant_of_the_same_shape(campus):
    def channel(host, server, day):
        return planting.beacon(host, server, 150, 0.2, start=day * DAY, name=host, seed=day, **IMPLANT)

    campus.decide([campus.incident(INFECTED)], "comfoo")
    campus.retrain()
    campus.feed(channel("10.1.0.2", "198.51.100.99", 1))
    (made,) = campus.decide([campus.incident("10.1.0.2")], "normal")
    assert (made.labelled, campus.retrain(), campus.state.labels.quarantined()) == (0, [], 0)
    scored = campus.feed(planting.merged(channel("10.1.0.2", "198.51.100.99", 2), channel("10.1.0.4", "192.0.2.4", 2)))
    assert set(scored.batch.flows.source_ip[scored.alerts].tolist()) == {"10.1.0.4"}
    assert [each.class_ for each in campus.undecided() if each.source in ("10.1.0.2", "10.1.0.4")] == ["comfoo"]


def test_confirming_what_a_rule_leaves_of_a_sweep_labels_only_that(campus):
    campus.review.change_rules(preview(campus.review, [typed_rule(campus.review, port="445")]).new)
    times, packets = DAY + np.arange(73) * 3.1, {"source_packets": 1, "destination_packets": 0}
    lookups = planting.connections("dns", times, SCANNER, "10.9.0.53", 53, 70, 0, 0, transport="udp", **packets)
    sweep = planting.scan(SCANNER, [f"10.9.0.{n}" for n in range(1, 101)], [22], 2, start=DAY, name="ssh")
    campus.feed(planting.merged(lookups, sweep))
    (made,) = campus.decide([campus.incident(SCANNER, "scan")])
    assert sorted(campus.state.decisions.connections(made.id)) == sorted(sweep.ids.tolist())


def test_a_class_that_is_named_after_a_kind_does_not_widen_a_rule_for_that_kind(campus):
    campus.decide([campus.incident(INFECTED)])
    campus.retrain()
    campus.feed(planting.beacon("10.1.0.2", "192.0.2.2", 150, 0.2, start=DAY, **IMPLANT))
    like = campus.incident("10.1.0.2")
    assert like.class_ == "beacon"
    campus.decide([like], "normal")
    campus.feed(planting.upload("10.1.0.2", "192.0.2.2", 2000, 20, start=2 * DAY))
    assert campus.incident("10.1.0.2", "exfiltration") in campus.undecided()


@pytest.mark.parametrize("number", [1, 4], ids=["dismissed", "lowered"])
def test_what_dismissals_teach_of_a_port_hides_no_implant_that_joins_the_incident(campus, number):
    def channel(host, server, port, hour):
        when = {"start": DAY + hour * HOUR, "length": 9 * HOUR, "seed": host, "name": f"{server}-{hour}"}
        return planting.beacon(f"10.1.0.{host}", server, 100, 0.2, port=port, **when)

    campus.feed(planting.merged(*(channel(host, f"192.0.2.{host}", 7777, 0) for host in (1, 2, 4))))
    campus.decide([campus.incident("10.1.0.1"), campus.incident("10.1.0.2")], "normal")
    campus.retrain()
    campus.feed(channel(1, "192.0.2.1", 7777, 9))
    assert campus.incident("10.1.0.4").lowered
    scored = campus.feed(channel(number, "203.0.113.66", 4444, 10))
    assert scored.incidents[-1] == campus.incident(f"10.1.0.{number}").id
    assert (joined := campus.incident(f"10.1.0.{number}")) in campus.undecided()
    assert (joined.severity_name, joined.learned) == ("high", None)


def test_written_rules_and_their_removal_come_back_to_a_restored_folder(campus, tmp_path):
    review = ReviewService(ZEEK, campus.state, "ada", brokers="127.0.0.1:9")  # Nothing is sent here.

    def add(source):
        review.change_rules(new := preview(review, [typed_rule(review, source=source)]).new)
        return new[0].id

    before = add(SCANNER)
    restored = shutil.copytree(campus.folder, tmp_path / "restored")
    review.remove_rule(before)
    add(INFECTED)
    with State(restored, ZEEK) as other:
        while change := campus.state.outbox.oldest():
            assert not store_from_topic(other, ZEEK, change[1])
            campus.state.outbox.mark_sent(change[0])
        apply_adopted_decisions(other)
        assert other.incidents.rules() == campus.state.incidents.rules()
        assert {each.source for each in Campus(other).undecided()} & {SCANNER, INFECTED} == {SCANNER}
