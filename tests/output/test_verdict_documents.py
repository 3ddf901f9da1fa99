import json

import communityid
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hullwatch.data.addresses import Addresses
from hullwatch.output.community_id import community_id
from tests.rig import hullwatch

NUMBERS = {"tcp": 6, "udp": 17, "sctp": 132}


@given(st.data(), st.sampled_from([4, 6]), st.sampled_from(["tcp", "udp", "sctp", "icmp"]))
def test_community_id_equals_the_reference(data, version, transport):
    a, b = (
        str(data.draw(st.ip_addresses(v=version).filter(lambda ip: not getattr(ip, "ipv4_mapped", None)))) for _ in "ab"
    )
    kinds = st.integers(0, 20) | st.integers(125, 150)
    ports = [data.draw(kinds if transport == "icmp" else st.integers(0, 65535)) for _ in "ab"]
    flow = communityid.FlowTuple(NUMBERS.get(transport, 1 if version == 4 else 58), a, b, *ports)
    assert community_id(transport, *Addresses.of([a, b]).packed(), *ports) == communityid.CommunityID().calc(flow)


@pytest.mark.parametrize(
    ("transport", "source", "port"), [("unknown_transport", "10.0.0.1", 1), ("tcp", "host", 1), ("tcp", "10.0.0.1", -1)]
)
def test_an_incomplete_flow_has_no_community_id(transport, source, port):
    assert community_id(transport, *Addresses.of([source, "10.0.0.2"]).packed(), port, 80) is None


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    hullwatch("train", "zeek", "-", "--state", state, input=hullwatch("simulate", "--count", 1000).stdout)

    def verdicts(*records):
        done = hullwatch("classify", "zeek", "-", "--state", state, input="\n".join(map(json.dumps, records)))
        return list(map(json.loads, done.stdout.splitlines()))

    return verdicts


def test_odd_records_give_documents_that_a_siem_takes(classify):
    record = {"ts": 1767603700.5, "id.orig_h": "fe80::1%eth0", "id.orig_p": 135, "id.resp_h": "ff02::1"}
    record |= {"id.resp_p": 136, "conn_state": "OTH"}
    ping, web = classify(
        record | {"uid": "C1", "proto": "icmp", "duration": -0.5},
        record | {"uid": "C2", "proto": "udp", "service": "ssl,quic"},
    )
    assert (ping["network"]["transport"], ping["source"]["ip"]) == ("ipv6-icmp", "fe80::1")
    assert ping["event"].get("duration", 0) >= 0
    assert ping["message"].endswith(" connection from fe80::1 to ff02::1")
    assert web["network"]["protocol"] == ["quic", "ssl"]


def test_an_alert_carries_its_connection_in_ecs_fields(classify):
    record = {
        "ts": 1767603700.5,
        "uid": "Codd",
        "id.orig_h": "128.232.110.120",
        "id.orig_p": 34855,
        "id.resp_h": "66.35.250.204",
        "id.resp_p": 80,
        "proto": "tcp",
        "local_orig": True,
        "service": "irc",
        "duration": 90000.25,
        "conn_state": "RSTRH",
        "history": "^hr",
        "orig_bytes": 9e9,
        "resp_bytes": 0,
        "orig_pkts": 9e6,
        "orig_ip_bytes": 9.5e9,
        "resp_pkts": 1,
        "resp_ip_bytes": 40,
    }
    (verdict,) = classify(record)
    assert verdict["message"] == "exfiltration connection from 128.232.110.120 to 66.35.250.204, port 80"
    event = verdict["event"]
    assert verdict["@timestamp"] == event["start"] == "2026-01-05T09:01:40.500000Z"
    assert (event["id"], event["kind"], event["end"], event["duration"]) == (
        "Codd",
        "alert",
        "2026-01-06T10:01:40.750000Z",
        90_000_250_000_000,
    )
    assert verdict["source"] == {"ip": "128.232.110.120", "port": 34855, "bytes": 9_500_000_000, "packets": 9_000_000}
    assert verdict["network"] == {
        "transport": "tcp",
        "protocol": "irc",
        "community_id": "1:LQU9qZlK+B5F3KDmev6m5PMibrg=",
    }
    assert (verdict["hullwatch"]["class"], verdict["hullwatch"]["novel"], verdict["rule"]) == (
        "unknown",
        True,
        {"name": "unknown", "version": "1"},
    )
    assert "exfiltration" in event["reason"]
