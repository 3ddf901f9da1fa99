"""The state folders of 0.2.0 open whole: the commands print what that release's did."""

import json
import shutil
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from hullwatch.cli.main import app
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.engine import Engine
from hullwatch.store.connections.packing import pack, unpack
from hullwatch.store.connections.recent import Selection
from hullwatch.store.database import Database
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.positions import Offsets, TopicPositions
from hullwatch.store.profile_store import ProfileStore
from hullwatch.store.state import FORMAT, State
from tests.histories import found_ids
from tests.planting import MIDNIGHT, ZEEK, connections

RELEASED = Path(__file__).parent / "released"
PRINTED = json.loads((RELEASED / "0.2.0.json").read_text())
MOVED = {"2391d9afea9f": "undecided", "3e6837473bde": "dismissed"}
"""An anomaly that a rule hid only by being too wide, and a beacon that was listed in spite of its rule."""


@pytest.fixture(params=list(PRINTED))
def folder(request, tmp_path):
    with tarfile.open(RELEASED / "0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / request.param


def lines(folder, *command):
    result = CliRunner().invoke(app, [*command, "--state", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def documents(folder, *command):
    return list(map(json.loads, lines(folder, *command, "--json")))


def test_incidents_keep_their_ids_sites_kinds_and_decisions(folder):
    printed = PRINTED[folder.name]
    found = {
        each["event"]["id"]: (
            *(each["observer"]["name"], each["hullwatch"]["kind"]),
            *(each["event"]["severity"], each["hullwatch"]["connections"]),
        )
        for each in documents(folder, "incidents", "zeek", "--all")
    }
    assert found == {i["id"]: (i["site"], i["kind"], i["severity"], i["connections"]) for i in printed["incidents"]}
    for decision, ids in printed["by_decision"].items():
        listed = documents(folder, "incidents", "zeek", "--all", "--decision", decision)
        moved = {id_ for id_, now in MOVED.items() if now == decision and id_ in found}
        assert {each["event"]["id"] for each in listed} == set(ids) - set(MOVED) | moved
    assert (folder / "format").read_text() == f"{FORMAT}\n"


def test_decisions_rules_and_labels_are_all_there(folder):
    printed = PRINTED[folder.name]
    for old, new in zip(printed["decisions"], documents(folder, "decisions", "zeek"), strict=True):
        assert old.items() <= new.items()
    rules = {rule["id"]: rule.get("note") for rule in documents(folder, "rules", "list", "zeek")}
    assert rules == {rule["id"]: rule.get("note") for rule in printed["rules"]}
    assert [line.split() for line in lines(folder, "labels", "list", "zeek")[1:]] == printed["labels"]


@pytest.mark.parametrize("folder", ["zeek"], indirect=True)
def test_the_model_serves_and_a_confirmed_incident_has_its_connections(folder):
    (confirmed,) = PRINTED[folder.name]["by_decision"]["confirmed"]
    (count,) = [each["connections"] for each in PRINTED[folder.name]["incidents"] if each["id"] == confirmed]
    with State(folder, ZEEK) as state:
        parts = list(state.recent.select(Selection(confirmed)))
        assert sum(map(len, parts)) == count
        model = state.models.load(ZEEK)
        assert sum((model.classify(part.batch).classes == "implant").sum() for part in parts) > 0.8 * count


def test_its_stored_connections_are_in_the_history_once(folder):
    with State(folder, ZEEK):
        (folder / "format").write_text("2\n")
    with State(folder, ZEEK) as state:
        stored = [part.batch.ids[part.batch.flows.repeated != 1] for part in state.recent.select(Selection())]
        assert found_ids(state) == sorted(id_ for ids in stored for id_ in ids.tolist()) != []


@pytest.mark.parametrize("folder", ["zeek"], indirect=True)
def test_a_trainers_copies_of_connections_stay_out_of_the_history(folder):
    with closing(Database(folder / "recent" / "recent.db", durable=False)) as db:
        positions = TopicPositions(db)
        db.execute("DELETE FROM topic_positions")
        positions.put("hullwatch.zeek.connections", "id", 0, Offsets.at(5))
    with State(folder, ZEEK) as state:
        assert list(state.recent.select(Selection()))
        assert not found_ids(state)


@pytest.mark.parametrize(("folder", "full"), [("zeek", False), ("sites", False), ("sites", True)], indirect=["folder"])
def test_copies_from_other_scorers_stay_out_of_the_history_of_a_daemon_that_scores_too(folder, monkeypatch, full):
    """Once the table of its own records is full, only those of a site that it never scored can be told."""
    with closing(Database(folder / "recent" / "recent.db", durable=False)) as db:
        own = ScoredBatch.concatenate(
            [unpack(data) for table in ("alerts", "others") for data in db.values(f"SELECT data FROM {table}")]
        )
        alerts = own.take(np.flatnonzero(own.risks > 0)[:20])
        copies = replace(alerts.batch, ids=np.strings.add("copy-", alerts.batch.ids))
        copies = copies.with_flows(site=["north"] * len(copies)) if full else copies
        query = "UPDATE alerts SET data = ? WHERE rowid = (SELECT min(rowid) FROM alerts)"
        first = unpack(db.value("SELECT data FROM alerts ORDER BY rowid"))
        db.execute(query, (pack(ScoredBatch.concatenate([first, replace(alerts, batch=copies)])),))
    if full:
        load = ProfileStore.load

        def load_half_evicted(store, site, memory, only=()):
            load(store, site, memory, only)
            if only:
                table = memory.tables["records"]
                table.capacity = len(table)
                table.parts["entry"]["key"][1 : len(table) // 2] += 1

        monkeypatch.setattr(ProfileStore, "load", load_half_evicted)
    with State(folder, ZEEK) as state:
        assert state.recent.holds(own.batch.ids).all()
        assert found_ids(state) == sorted(own.batch.ids[own.batch.flows.repeated != 1].tolist())


def test_an_upgrade_that_was_interrupted_runs_again(folder):
    with State(folder, ZEEK):
        (folder / "format").write_text("2\n")
    test_incidents_keep_their_ids_sites_kinds_and_decisions(folder)


def test_without_its_recent_folder_it_keeps_the_decisions(folder):
    shutil.rmtree(folder / "recent")
    assert len(documents(folder, "decisions", "zeek")) == len(PRINTED[folder.name]["decisions"])


def test_each_beacon_goes_on_as_the_same_incident_with_its_next_connection(folder):
    with State(folder, ZEEK) as state:
        beacons = [each for each in state.incidents.find(IncidentFilter(kinds=["beacon"])) if each.destination]
        EngineStore(state).load(engine := Engine(ZEEK))
    assert len(beacons) >= 4
    for old in beacons:
        times, names = [old.end - MIDNIGHT + old.period], {"site": old.site, "domain": old.domain}
        more = connections(old.id, times, old.source, old.destination, old.port, **names)
        assert engine.process(more, 0).incidents.tolist() == [old.id]
        (new,) = (update.incident for update in engine.updates())
        assert (new.id, new.start, new.connections) == (old.id, old.start, old.connections + 1)
        assert new.risk >= old.risk
        assert new.period == pytest.approx(old.period, rel=0.05)


@pytest.mark.parametrize("folder", ["zeek"], indirect=True)
def test_a_rule_that_was_wider_than_its_incident_is_narrowed_to_it(folder):
    (rule,) = (each for each in documents(folder, "rules", "list", "zeek") if each.get("note") == "telemetry")
    narrow = {"kinds": ["beacon", "persistent"], "source": "10.1.0.18", "name": "telemetry.vendor.example"}
    assert (rule["patterns"], rule["incidents"]) == ([narrow], 1)


@pytest.mark.parametrize("folder", ["zeek"], indirect=True)
def test_a_wide_rule_whose_incident_is_gone_is_shown_for_review(folder):
    shutil.rmtree(folder / "recent")
    reviews = {
        rule.get("note"): rule["review"] for rule in documents(folder, "rules", "list", "zeek") if "review" in rule
    }
    assert list(reviews) == ["telemetry"]
    assert "covers every destination" in reviews["telemetry"]
