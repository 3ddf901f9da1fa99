"""Indicators that come after the traffic."""

import json
from ipaddress import ip_network

from hullwatch.data.threat_lists import Indicator, ThreatLists
from hullwatch.service import lookback
from hullwatch.service.lookback import Lookback, contacts
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests import planting
from tests.campus import CONTROLLER, INFECTED, ZEEK
from tests.histories import found_ids, ids_in_files
from tests.planting import DAY, HOUR
from tests.rig import Daemon, hullwatch, until

VICTIM, BAD = "10.1.0.40", "192.0.2.66"


def lists(*entries):
    return ThreatLists([("bad.txt", [Indicator(e, ip_network(e) if e[0].isdigit() else None) for e in entries])])


def looked_back(campus, meanwhile=lambda: None):
    """As a daemon's checkpoints would have it. Returns the incidents that changed."""
    engine, covered = campus.daemon.engine, Lookback(ZEEK, campus.state, campus.daemon.engine)
    meanwhile()
    covered.start()
    until(covered._job.done)
    covered.apply()
    covered.save()
    return [update.incident for update in engine.updates()]


def test_a_new_entry_finds_earlier_contacts_once_and_counts_none_twice(campus):
    campus.feed(planting.connections("then", [-29 * DAY, -29 * DAY + 5], VICTIM, BAD, domain="www.bad.example"))
    campus.feed(planting.connections("before", [DAY, DAY + 60], "10.1.0.41", BAD))
    campus.daemon.engine.lists = lists("bad.example")
    (old,) = looked_back(campus)
    assert (old.kind, old.source, old.connections, old.afterwards, old.risk > 70) == ("listed", VICTIM, 2, True, True)
    assert old.message.endswith("matches bad.example in bad.txt. Found afterwards.")

    campus.daemon.engine.lists = lists("bad.example", "192.0.2.0/24")
    (new,) = looked_back(campus, lambda: campus.feed(planting.connections("since", [DAY + 99], "10.1.0.41", BAD)))
    assert (new.source, new.connections, new.afterwards) == ("10.1.0.41", 3, True)
    assert looked_back(campus) == []


def test_confirming_a_controller_finds_the_second_victim(campus):
    campus.feed(planting.connections("second", [20 * HOUR, 21 * HOUR], VICTIM, CONTROLLER, 80))
    assert not campus.state.incidents.find(IncidentFilter(address=VICTIM, severity=47))
    campus.decide([campus.incident(INFECTED)], "implant")
    campus.retrain()
    (found,) = [each for each in looked_back(campus) if each.afterwards]
    assert (found.kind, found.source, found.connections, found.risk >= 50) == ("controller", VICTIM, 2, True)


def test_an_entry_that_matches_very_many_connections_still_finds_every_host(campus, monkeypatch):
    monkeypatch.setattr(lookback, "MAX_CONTACTS", 100)
    campus.feed(planting.connections("rare", [DAY], VICTIM, CONTROLLER))
    flows = contacts(campus.state.history, lists(CONTROLLER))
    assert (len(flows) <= 100, set(flows.source_ip.tolist())) == (True, {INFECTED, VICTIM})


def test_the_daemon_looks_back_while_idle_and_after_a_stop_and_raises_each_once(tmp_path):
    log, listed = tmp_path / "conn.log", tmp_path / "bad.txt"
    contacted = (planting.connections(f"to{n}", [HOUR, 2 * HOUR], VICTIM, f"192.0.2.{n}") for n in (1, 2))
    batch = planting.merged(planting.browsing(5, 200), *contacted)
    log.write_bytes(b"\n".join([*planting.zeek_lines(batch), b""]))
    listed.write_text("unseen.example\n")
    settings = "--set=baseline.connections=100", f"--set=network.threat_lists=['{listed}']"
    daemon = Daemon("zeek", tmp_path / "state", "--follow", log, *settings)

    def published():
        path = daemon.state / "incidents.jsonl"
        found = map(json.loads, path.read_text().split("\n")[:-1]) if path.exists() else ()
        marked = {each["event"]["id"]: each for each in found if each["hullwatch"].get("found_afterwards")}
        return [(each["destination"]["ip"], each["hullwatch"]["connections"]) for each in marked.values()]

    with daemon:
        daemon.reaches("verdicts_total", len(batch), 200)
        with State(daemon.state) as state:
            daemon.until(lambda: len(found_ids(state)) == len(batch))
        listed.write_text("unseen.example\n192.0.2.1\n")
        daemon.until(published)
    listed.write_text("unseen.example\n192.0.2.1\n192.0.2.2\n")
    with daemon:
        daemon.until(lambda: len(published()) > 1)
    assert published() == [("192.0.2.1", 2), ("192.0.2.2", 2)]
    assert ids_in_files(daemon.state / "history") == sorted(batch.ids.tolist())
    assert "192.0.2.2" in hullwatch("search", "zeek", "--state", daemon.state, "--address", VICTIM).stdout
