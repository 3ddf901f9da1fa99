import msgspec
import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from tests.formats.samples import decode, features, line
from tests.rig import hullwatch

SURICATA = load_pipeline("suricata")
START = "2023-11-15T00:13:20.250000+0200"
FLOW = {
    "event_type": "flow", "flow_id": 77, "src_ip": "10.0.0.1", "src_port": 40000, "dest_ip": "192.0.2.7",
    "dest_port": 22, "proto": "TCP", "app_proto": "failed", "tcp": {"tcp_flags_ts": "02", "tcp_flags_tc": "14"},
    "flow": {
        "pkts_toserver": 2, "pkts_toclient": 1, "bytes_toserver": 120, "bytes_toclient": 40, "state": "closed",
        "start": START, "end": "2023-11-14T22:13:20.750000+0000", "age": 0,
    },
}  # fmt: skip
ID = "77-1700000000250000"


def alert(rule, category, name):
    details = {"signature_id": rule, "category": category, "signature": name}
    return line({"timestamp": START, "event_type": "alert", "flow_id": 77, "flow": {"start": START}, "alert": details})


def mapping(signatures):
    return msgspec.structs.replace(SURICATA, records=msgspec.structs.replace(SURICATA.records, signatures=signatures))


def test_a_flow_worked_by_hand():
    batch = decode(SURICATA, [line(FLOW)]).batch
    expected = {
        "duration": 0.5, "upload_share": 0.75, "proto": "tcp", "app_proto": "", "port": "22", "sent_packet_size": 60,
        "syn_toserver": 1, "ack_toserver": 0, "rst_toclient": 1, "syn_toclient": 0, "source_refused_rate": 1,
    }  # fmt: skip
    assert features(SURICATA, batch).items() >= expected.items()
    assert (batch.ids[0], batch.flows.end[0]) == (ID, 1700000000.75)


def test_a_reused_flow_id_is_another_connection():
    later = FLOW | {"flow": FLOW["flow"] | {"start": "2023-11-14T22:13:20.5Z"}}
    assert decode(SURICATA, [line(FLOW), line(later)]).batch.ids.tolist() == [ID, "77-1700000000500000"]


def test_a_record_with_no_object_for_its_flags_does_not_hide_those_of_its_neighbours():
    numbers = decode(SURICATA, [line(FLOW | {"tcp": []}), *[line(FLOW)] * 40]).batch.numbers
    np.testing.assert_array_equal(numbers[1:, :18], decode(SURICATA, [line(FLOW)] * 40).batch.numbers[:, :18])


def test_icmp_has_its_type_and_code_for_ports():
    ping = {name: value for name, value in FLOW.items() if name not in ("src_port", "dest_port", "tcp")}
    flows = decode(SURICATA, [line(ping | {"proto": "ICMP", "icmp_type": 8, "icmp_code": 0})]).batch.flows.columns()
    assert [flows[name].tolist()[0] for name in ("transport", "source_port", "destination_port")] == ["icmp", 8, 0]


def test_other_events_are_passed_over_and_label_nothing_by_default():
    decoded = decode(SURICATA, [alert(1, "Misc Attack", "A scan"), line({"event_type": "dns"}), line(FLOW)])
    assert (len(decoded.batch), decoded.passed_over, decoded.rejects, decoded.signatures) == (1, 1, (), ())


@pytest.mark.parametrize(
    ("rule", "category", "name", "classes"),
    [
        (1, "Misc Attack", "A scan", ["probe"]),
        (5, "Misc Attack", "A login", ["brute_force"]),
        (1, "Not Suspicious", "A scan", []),
        (1, "Misc Attack", "ET DROP Listed Source group 9", []),
        (1, "Misc Attack", "Somebody's Poor Reputation list", []),
    ],
)
def test_alerts_label_their_flows_by_the_map_but_reputation_rules_do_not(rule, category, name, classes):
    decoded = decode(mapping({"misc attack": "probe", "5": "brute_force"}), [alert(rule, category, name)])
    assert list(decoded.signatures) == [(ID, name) for name in classes]


@pytest.mark.parametrize("change", [{"tcp": {"tcp_flags_ts": "zz"}}, {"flow": 3}, {"flow_id": [1]}])
def test_a_broken_flow_is_rejected(change):
    decoded = decode(SURICATA, [line(FLOW | change), line(FLOW)])
    assert ([reject.place for reject in decoded.rejects], len(decoded.batch)) == ([0], 1)


def test_check_and_evaluate_count_the_labels_that_alerts_give(tmp_path):
    flows = [line(FLOW | {"flow_id": number}) for number in range(70, 90)]
    (tmp_path / "eve.json").write_bytes(b"\n".join([alert(5, "Misc", "A scan"), *flows]))
    words = "suricata", tmp_path / "eve.json", '--set=records.signatures={"5" = "probe"}'
    assert "labels too. probe: 1" in hullwatch("check", *words).stdout
    assert "1 had a label" in hullwatch("evaluate", *words, "--labels", 1, "--state", tmp_path / "none").stderr
