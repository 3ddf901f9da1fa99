"""Incidents and the queue: what is shown, and what a decision does to the labels."""

import shutil
import time
from collections import Counter

import numpy as np
import pytest

from hullwatch.console import decision_status as progress
from hullwatch.console import worklists
from hullwatch.data.label import Label
from hullwatch.service.label_intake import send_to_state
from hullwatch.store.state import State
from tests.console.analyst import Analyst
from tests.console.office import ZEEK, changed, store
from tests.rig import free_port


def labels(state):
    return {label.id: label.class_ for label in state.labels.listed()}


def all_of(alerts, class_):
    return dict.fromkeys(alerts.batch.ids.tolist(), class_)


def sources(analyst):
    return [row.split()[4] for row in analyst.rows()]


def test_the_newest_hour_comes_first_and_in_it_the_worst(folder, attack):
    scan, _ = attack
    store(folder, changed(scan, source_ip="10.9.0.1", start=scan.times - 3600))
    store(folder, changed(scan.take(slice(1)), source_ip="10.9.0.2", start=scan.times[0] + 3600))
    assert sources(Analyst(folder)) == ["10.9.0.2", "10.0.1.50", "192.0.2.251", "10.9.0.1"]


def test_a_clock_that_runs_ahead_does_not_hold_the_top(folder, attack):
    scan, _ = attack
    store(folder, changed(scan.take(slice(1)), source_ip="10.9.0.1", start=1e15))
    store(folder, changed(scan, source_ip="10.9.0.2", start=time.time()))
    assert sources(Analyst(folder))[:2] == ["10.9.0.2", "10.9.0.1"]


def test_an_incident_shows_its_reason_and_what_every_sensor_said_and_saw(analyst, state, attack):
    scan, _ = attack
    page = analyst.open("/incidents")
    assert "unknown from 10.0.1.50 120 alerts" in page
    assert state.review.incident(scan.incidents[0]).verdict["event"]["reason"] in page
    for sensor, said in zip(ZEEK.sensors, scan.verdicts.sensor_classes[0], strict=True):
        assert f"{sensor} {said} " in page
    assert f"source_ports {scan.batch.numbers[0, ZEEK.numbers.index('source_ports')]:.0f} " in page
    assert f"conn_state {scan.batch.categories.text()[0, ZEEK.categories.index('conn_state')]} " in page
    assert "5 of its 120 alerts" in page
    assert all(id_ in page for id_ in scan.batch.ids[:5])


def test_a_sensor_that_did_not_report_is_named(calm, attack):
    alerts = attack[0].take(np.arange(1))
    alerts.verdicts.sensor_classes[0, 1] = ""
    store(calm, alerts)
    assert "behaviour did not report" in Analyst(calm).open("/incidents")


def test_each_decision_labels_its_incident_alone_and_moves_on(analyst, state, attack):
    scan, guessing = attack
    page = analyst.press("c")
    assert "Labelled 120 connections from 10.0.1.50 as attack." in page
    assert "unknown from 192.0.2.251" in page
    assert labels(state) == all_of(scan, "attack")
    analyst.press("d")
    assert labels(state) == all_of(scan, "attack") | all_of(guessing, "normal")


def test_a_new_class_gets_one_spelling_and_then_a_key(analyst, state, attack):
    analyst.press("n", label=" Port Scan ")
    assert "1 port_scan" in analyst.press("1")
    assert Counter(labels(state).values()) == {"port_scan": 150}


@pytest.mark.parametrize(("name", "why"), [("Unknown", "no name yet"), ("?!", "no letter"), ("x" * 101, "<= 100")])
def test_a_bad_name_is_refused_and_labels_nothing(analyst, state, name, why):
    assert why in analyst.press("n", 409, label=name)
    assert not labels(state)


def test_one_class_too_many_is_refused_before_it_is_sent(folder, state):
    send_to_state(ZEEK, state, [Label(f"id{n}", f"class{n}") for n in range(63)])
    analyst = Analyst(folder, brokers=f"127.0.0.1:{free_port()}")
    assert "more than 64 classes" in analyst.press("n", 409, label="another")


def test_undo_goes_back_a_step_at_a_time_to_the_labels_that_stood_before(analyst, state, attack):
    scan, _ = attack
    send_to_state(ZEEK, state, [Label(scan.batch.ids[0], "worm")])
    analyst.press("d")
    analyst.press("k")
    analyst.press("n", label="scan")
    assert labels(state) == all_of(scan, "scan")
    assert "unknown from 10.0.1.50" in analyst.press("u")
    assert labels(state) == all_of(scan, "normal")
    before = analyst.html
    analyst.press("u")
    assert labels(state) == {scan.batch.ids[0]: "worm"}
    analyst.html = before
    assert "already undone" in analyst.press("u", 409)


def test_a_key_pressed_twice_needs_one_undo(analyst, state):
    analyst.press("j")
    analyst.press("d")
    analyst.press("d")
    assert len(labels(state)) == 30
    analyst.press("u")
    assert not labels(state)


def test_a_decision_survives_a_restart_and_tells_of_later_alerts(calm, attack):
    scan, _ = attack
    store(calm, scan.take(slice(100)))
    Analyst(calm).press("c")
    store(calm, scan.take(slice(100, None)))
    analyst = Analyst(calm)
    assert "100 connections labelled attack" in (page := analyst.open("/incidents"))
    assert "20 more alerts since" in page
    assert "since" not in analyst.press("c")
    with State(calm) as state:
        assert labels(state) == all_of(scan, "attack")
        analyst.press("u")
        assert labels(state) == all_of(scan.take(slice(100)), "attack")


def test_a_decision_tells_when_its_labels_were_replaced_or_are_gone(analyst, state, attack, monkeypatch):
    ids = attack[0].batch.ids.tolist()
    analyst.press("c")
    assert analyst.rows()[0].endswith("sent attack")
    send_to_state(ZEEK, state, [Label(id_, "worm") for id_ in ids])
    assert "A later label says worm." in analyst.open("/incidents")
    send_to_state(ZEEK, state, [Label(id_, None) for id_ in ids])
    monkeypatch.setattr(progress, "PATIENCE", 0)
    assert "does not hold its labels" in analyst.open("/incidents")
    analyst.press("c")
    assert labels(state) == dict.fromkeys(ids, "attack")


def test_a_decision_that_could_not_be_sent_is_not_shown_as_made(folder, monkeypatch):
    monkeypatch.setattr("hullwatch.transport.kafka.cluster.BOOTSTRAP_SECONDS", 1)
    analyst = Analyst(folder, brokers=f"127.0.0.1:{free_port()}")
    assert "no Kafka broker answered" in analyst.press("c", 409)
    assert "No decisions yet" in analyst.open("/decisions")


def test_an_incident_whose_connections_are_gone_is_shown_but_cannot_be_labelled(analyst, state):
    state.recent.alerts.trim(0)
    assert "The record is not at hand" in analyst.open("/incidents")
    assert "no longer stored" in analyst.press("c", 409)


def test_the_list_holds_still_until_new_incidents_are_asked_for(analyst, folder, attack):
    store(folder, changed(attack[0], source_ip="10.9.0.1", start=attack[0].times + 3600))
    assert "Show 1 new" in analyst.press("j")
    assert sources(analyst) == ["10.0.1.50", "192.0.2.251"]
    analyst.press("r")
    assert sources(analyst) == ["10.9.0.1", "10.0.1.50", "192.0.2.251"]


def test_paging_reaches_every_incident_once(calm, attack):
    addresses = [f"10.9.0.{number}" for number in range(120)]
    store(calm, changed(attack[0], source_ip=addresses))
    analyst = Analyst(calm)
    seen = sources(analyst)
    while 'data-key="]"' in analyst.html:
        analyst.press("]")
        seen += sources(analyst)
    assert sorted(seen) == sorted(addresses)
    assert "Nothing further" in analyst.open("/incidents?page=3")
    analyst.open(f"/incidents?page={10**30}", 404)


def test_an_incident_is_found_by_whole_names_only(analyst, attack):
    _, guessing = attack
    for name in ("192.0.2.251", guessing.incidents[0], guessing.batch.ids[0]):
        analyst.open(f"/incidents?find={name}")
        assert sources(analyst) == ["192.0.2.251"]
    for name in ("192.0.2.25", "source", "%25", "' OR 1 --", '"', "%00"):
        assert "Nothing found" in analyst.open(f"/incidents?find={name}")


def test_a_queued_connection_can_be_labelled_after_the_queue_has_moved_on(analyst, state):
    queued = [verdict["event"]["id"] for verdict in state.review.queue()]
    assert queued[0] in analyst.press("q")
    assert len(analyst.rows()) == len(queued) > 1
    state.review.set_queue([])
    assert queued[1] in analyst.press("n", label="worm")
    assert labels(state) == {queued[0]: "worm"}
    assert queued[0] in analyst.press("h")
    analyst.press("u")
    assert not labels(state)


def test_a_forgotten_list_never_labels_another_connection(analyst, state, monkeypatch):
    monkeypatch.setattr(worklists, "REMEMBERED", 1)
    analyst.press("q")
    state.recent_db.execute("DELETE FROM queue WHERE rank = 0")
    analyst.client.get("/incidents")
    assert "nothing was labelled" in analyst.press("c", 409)
    assert not labels(state)


def test_a_labelled_connection_leaves_the_queue(analyst, state):
    first = state.review.queue()[0]["event"]["id"]
    send_to_state(ZEEK, state, [Label(first, "normal")])
    assert first not in analyst.press("q")


def test_every_page_has_something_to_say_before_the_first_model(tmp_path):
    with State(tmp_path, ZEEK, create=True):
        analyst = Analyst(tmp_path)
    said = [analyst.press(key) for key in "iqhmx"]
    for page, words in zip(
        said, ["is learning", "is learning", "No decisions", "The first one", "No label"], strict=True
    ):
        assert words in page


def test_a_state_folder_that_breaks_is_named(analyst, folder):
    (folder / "recent" / "recent.db").write_bytes(b"not a database" * 100)
    assert f"{folder}: file is not a database" in analyst.open("/incidents", 503)
    shutil.rmtree(folder)
    assert "no state here" in analyst.open("/incidents", 409)
