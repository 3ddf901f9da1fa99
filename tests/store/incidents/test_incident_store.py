import msgspec
import pytest

from hullwatch.incidents.scopes import dismissal
from hullwatch.offline.hunting import Hunt
from hullwatch.store.incidents import incident_store
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests import planting
from tests.planting import DAY, HOUR, MIDNIGHT, ZEEK, beacon, browsing, merged

HOST, CONTROLLER = "10.1.0.7", "203.0.113.9"
SERVERS = [f"10.9.0.{n}" for n in range(1, 61)]
PLANTED = {
    "beacon": beacon(HOST, CONTROLLER, 60, 0.3, domain="C2.example.net", port=8443),
    "scan": planting.scan("10.1.0.1", SERVERS, [445], 60),
    "flood": planting.flood("10.8.0.1", 3000, 20, start=HOUR),
}


@pytest.fixture
def state(tmp_path):
    with State(tmp_path, ZEEK, create=True) as opened:
        Hunt(ZEEK, opened).read([merged(browsing(20, 4000), *PLANTED.values())])
        yield opened


def of_kind(state, kind):
    (incident,) = state.incidents.find(IncidentFilter(kinds=[kind]))
    return incident


def undecided(state):
    return {
        (each.kind, each.source) for each in state.incidents.find(IncidentFilter(decision="undecided", severity=47))
    }


def dismiss(state, scope, **options):
    incident = of_kind(state, "beacon")
    rule = dismissal("rule", scope, incident, state.incidents.findings(incident.id))
    state.incidents.change_rules([msgspec.structs.replace(rule, **options)])


@pytest.mark.parametrize("kind", PLANTED)
def test_an_incidents_connections_are_all_found_with_those_from_before_it_opened(state, kind):
    blocks = state.recent.of_incident(of_kind(state, kind).id)
    assert sorted(id_ for block in blocks for id_ in block.batch.ids.tolist()) == sorted(PLANTED[kind].ids.tolist())


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (CONTROLLER, ["beacon"]),
        ("0.113", ["beacon"]),
        ("c2.EXAMPLE", ["beacon"]),
        (":8443", ["beacon"]),
        ("10.9.0.32/28", ["scan"]),
        ("2001:2::bb7", ["flood"]),
        ("10.1.0.0/24", ["beacon", "scan"]),
        ("%", []),
    ],
)
def test_any_address_network_port_or_name_finds_its_incidents(state, text, kinds):
    assert sorted(each.kind for each in state.incidents.find(IncidentFilter(text))) == kinds


@pytest.mark.parametrize(
    ("scope", "left"), [("channel", {HOST, "10.1.0.8"}), ("destination", {HOST}), ("host", {"10.1.0.8"})]
)
def test_a_dismissal_lasts_through_a_restart_and_hides_no_more_than_its_scope(state, scope, left):
    dismiss(state, scope)
    assert ("beacon", HOST) not in undecided(state)
    tomorrow = [
        beacon(source, address, period, 0.3, start=DAY, name=f"{source}-{period}", domain=name)
        for source, address, period, name in (
            (HOST, CONTROLLER, 60, "C2.example.net"),
            ("10.1.0.8", CONTROLLER, 60, "C2.example.net"),
            (HOST, "203.0.113.1", 20, "other.example.org"),
        )
    ]
    Hunt(ZEEK, state).read([merged(*tomorrow)])
    assert {source for kind, source in undecided(state) if kind == "beacon"} == left
    assert state.incidents.matches()["rule"][0] == 3 - len(left)


def test_a_dismissal_does_not_hide_an_upload_on_its_channel(state):
    dismiss(state, "channel")
    Hunt(ZEEK, state).read(
        [planting.upload(HOST, CONTROLLER, 500, 9, start=DAY).with_flows(domain=["C2.example.net"] * 9)]
    )
    assert ("exfiltration", HOST) in undecided(state)


def test_a_dismissal_ends_at_its_date_and_its_removal_restores_the_list(state):
    before = state.incidents.find(IncidentFilter())
    dismiss(state, "channel")
    state.incidents.change_rules(removed=["rule"])
    assert state.incidents.find(IncidentFilter()) == before
    dismiss(state, "channel", until=MIDNIGHT + 1.5 * DAY)
    assert ("beacon", HOST) not in undecided(state)
    Hunt(ZEEK, state).read([beacon(HOST, CONTROLLER, 60, start=DAY, name="later", domain="C2.example.net")])
    assert ("beacon", HOST) in undecided(state)


def test_a_flood_of_small_incidents_evicts_no_undecided_one_nor_the_connections_that_its_label_needs(
    state, monkeypatch
):
    monkeypatch.setattr(incident_store, "MAX_INCIDENTS", 10)
    small = msgspec.structs.replace(ZEEK, store=msgspec.structs.replace(ZEEK.store, megabytes=1))
    lows = [planting.scan(f"10.2.0.{n}", SERVERS[:18], [22], 1, start=DAY, name=f"low{n}") for n in range(50)]
    floods = (planting.flood("10.8.0.1", 20_000, 20, start=DAY + 20 * n, name=f"more{n}") for n in range(5))
    Hunt(small, state).read([merged(*lows), *floods])
    assert state.incidents.count(IncidentFilter()) == 10
    assert {kind for kind, _ in undecided(state)} == set(PLANTED)
    assert state.recent.alerts.size() + state.recent.others.size() <= 1 << 20
    assert 200 <= sum(map(len, state.recent.of_incident(of_kind(state, "beacon").id))) < 300
