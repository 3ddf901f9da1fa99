"""The engine holds only the latest of the faintest anomalies. What is stored must not show that."""

import numpy as np
import pytest

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.engine import Engine
from hullwatch.incidents import tracker
from hullwatch.store.engine_store import EngineStore
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests.planting import DAY, HOUR, ZEEK, connections, merged
from tests.test_engine import said

HOST, SERVER = "10.1.0.7", "203.0.113.9"


def strays(name, time, count=6):
    return merged(*(connections(f"{name}{n}", [time + n], f"10.2.0.{n + 1}", SERVER) for n in range(count)))


def stored(folder, batches, *, restarts=False):
    """Every connection is unusual."""
    with State(folder, ZEEK, create=True) as state:
        (store := EngineStore(state)).load(engine := Engine(ZEEK))
        for batch in batches:
            if restarts:
                store.load(engine := Engine(ZEEK))
            engine.process(batch, 0, said(batch, UNKNOWN))
            store.save(engine, engine.updates())
        return state.incidents.find(IncidentFilter()), engine.site("").tracker


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("later", [3, 400], ids=["stays low", "rises"])
def test_a_dropped_anomaly_goes_on_in_its_incident_on_the_next_day(tmp_path, monkeypatch, later, restarts):
    times = DAY + HOUR + np.random.default_rng(0).uniform(0, 100, later).cumsum() / 50
    batches = [
        connections("first", [23 * HOUR], HOST, "10.9.0.1"),
        strays("a", 23.1 * HOUR),
        strays("b", 23.2 * HOUR, 1),
        connections("later", times, HOST, "10.9.0.1"),
        strays("c", DAY + 2 * HOUR),
        strays("d", DAY + 3 * HOUR, 1),
        connections("last", [DAY + 4 * HOUR], HOST, "10.9.0.1"),
    ]
    expected, whole = stored(tmp_path / "whole", batches)
    monkeypatch.setattr(tracker, "MAX_FAINT_ANOMALIES", 3)
    found, bounded = stored(tmp_path / "bounded", batches, restarts=restarts)
    assert found == expected
    assert len(bounded.findings) < len(whole.findings)


def test_the_anomaly_of_a_channel_keeps_its_earlier_spells(tmp_path, monkeypatch):
    batches = [
        connections("first", np.arange(12) * 60, HOST, SERVER),
        strays("a", HOUR),
        strays("b", 2 * HOUR, 1),
        connections("later", 2 * DAY + np.arange(12) * 60, HOST, SERVER),
    ]
    expected, whole = stored(tmp_path / "whole", batches)
    assert any(each.measures.get("rhythmic") and each.kind == "anomaly" for each in whole.findings.values())
    monkeypatch.setattr(tracker, "MAX_FAINT_ANOMALIES", 3)
    assert stored(tmp_path / "bounded", batches)[0] == expected


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "the old one changed last"])
def test_a_finding_that_is_stored_under_two_incidents_goes_on_in_the_later(monkeypatch, order):
    """As when an earlier release, or the bound on all findings, dropped it."""
    first, last = (connections(name, [at], HOST, "10.9.0.1") for name, at in (("first", 0), ("last", HOUR)))
    updates = []
    for id_, opened in (("old", -1), ("new", 0)):
        (engine := Engine(ZEEK)).process(first, 0, said(first, UNKNOWN))
        (update,) = engine.updates()
        update.incident.id = update.findings[0].incident = id_
        update.findings[0].opened += opened
        updates.append(update)
    monkeypatch.setattr(tracker, "MAX_FAINT_ANOMALIES", 3)
    site = engine.site("")
    site.tracker = tracker.Tracker("", "")
    site.tracker.restore(updates[::order])
    for batch in (strays("a", 60), strays("b", 120, 1)):
        engine.process(batch, 0, said(batch, UNKNOWN))
        engine.updates()
    site.tracker = tracker.Tracker("", "")
    site.tracker.restore(updates[::order])
    assert engine.process(last, 0, said(last, UNKNOWN)).incidents.tolist() == ["new"]
