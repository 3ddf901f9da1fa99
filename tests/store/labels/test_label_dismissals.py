import numpy as np
import pytest

from hullwatch.data.label import Label
from hullwatch.offline.hunting import Hunt
from hullwatch.service.labels.label_intake import match
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.labels.label_dismissals import store_label_dismissals
from hullwatch.store.state import State
from tests.planting import DAY, HOUR, ZEEK, beacon, browsing, flood, merged

BEACON, FLOOD = beacon("10.1.0.7", "203.0.113.9", 60, 0.3), flood("10.8.0.1", 3000, 20, start=HOUR)


@pytest.fixture
def state(tmp_path):
    with State(tmp_path, ZEEK, create=True) as opened:
        Hunt(ZEEK, opened).read([merged(browsing(20, 4000), BEACON, FLOOD)])
        yield opened


def label(state, ids, name, batch="mine"):
    """Returns the kinds of the incidents that are left."""
    state.labels.add(ZEEK, [Label(id_, name, batch=batch) for id_ in ids])
    match(ZEEK, state, ids)
    store_label_dismissals(state)
    return {each.kind for each in state.incidents.find(IncidentFilter(decision="undecided", severity=47))}


def test_normal_labels_silence_their_behaviour_alone_until_they_are_retracted(state):
    before, ids = state.incidents.find(IncidentFilter()), FLOOD.ids[-3:].tolist()
    assert label(state, ids, "normal") == {"beacon"}
    again = merged(flood("10.8.0.1", 2000, 20, start=DAY, name="same"), flood("10.8.0.2", 2000, 20, start=DAY))
    alerts = Hunt(ZEEK, state).engine.process(again, 0).alerts
    assert np.unique(again.flows.destination_ip[alerts].text()).tolist() == ["10.8.0.2"]
    assert label(state, ids[:1], None) == {"beacon", "flood"}
    assert state.incidents.find(IncidentFilter()) == before


def test_a_quarantine_ends_the_dismissal(state):
    assert label(state, BEACON.ids[-5:].tolist(), "normal") == {"flood"}
    state.labels.refuse([row.sequence for row in state.labels.rows()], "refused")
    assert label(state, [], "normal") == {"beacon", "flood"}


def test_a_slip_other_traffic_and_outvoted_labels_dismiss_nothing(state):
    assert label(state, [*BEACON.ids[-2:].tolist(), *(f"web-{n}" for n in range(50))], "normal") == {"beacon", "flood"}
    label(state, FLOOD.ids[-20:-10].tolist(), "ddos", "named")
    assert label(state, FLOOD.ids[-5:].tolist(), "normal") == {"beacon", "flood"}
