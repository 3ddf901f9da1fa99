import tarfile
from pathlib import Path

from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from tests.planting import ZEEK


def test_the_incidents_of_0_1_0_keep_their_ids_decisions_and_connections(tmp_path):
    with tarfile.open(Path(__file__).parent / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with State(tmp_path / "zeek", ZEEK) as state:
        incidents = state.incidents.find(IncidentFilter())
        assert [(each.id, each.connections, each.severity, each.decision) for each in incidents] == [
            ("0396682734e5", 16, 47, ""),
            ("03994aad7d5e", 51, 47, "ssh_guessing"),
            ("0235dc6951eb", 1, 21, "normal"),
            ("8985b069c442", 1, 21, ""),
        ]
        assert [sum(map(len, state.recent.of_incident(each.id))) for each in incidents] == [16, 51, 1, 1]
        assert state.incidents.find(IncidentFilter("192.0.2.251")) == incidents[1:2]
