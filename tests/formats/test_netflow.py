import json
import random

import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.features import pairing
from hullwatch.features.one_way import ACK, FIN, RST, SYN
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.file_reader import read_files
from hullwatch.formats.files.messages import messages_from, record_from
from hullwatch.incidents.incident import MEDIUM
from tests import captures
from tests.formats.samples import assert_same, features, line, read
from tests.hunts import hunted

NETFLOW = load_pipeline("netflow")
START = 1_700_000_000
CLIENT, SERVER = ("10.0.0.1", 50000), ("192.0.2.7", 443)
WHOLE = SYN | ACK | FIN


def flow(sender, receiver, start=0.0, seconds=1.0, flags=WHOLE, **changes):
    """As goflow2 writes it."""
    return {
        "src_addr": sender[0], "src_port": sender[1], "dst_addr": receiver[0], "dst_port": receiver[1], "proto": "TCP",
        "time_flow_start_ns": round((START + start) * 1e9), "time_flow_end_ns": round((START + start + seconds) * 1e9),
        "bytes": 1000, "packets": 10, "tcp_flags": flags, "sampling_rate": 0, "sampler_address": "10.0.0.254",
    } | changes  # fmt: skip


def connections(records, step=1000):
    decoder, messages = decoder_for(NETFLOW, ""), list(map(line, records))
    parts = [
        decoder.decode(part := messages[at : at + step], [None] * len(part)) for at in range(0, len(messages), step)
    ]
    assert not any(part.rejects for part in parts)
    return Batch.concatenate([part.batch for part in (*parts, decoder.flush())])


def summary(batch):
    """Each connection's client, server port, seconds, and packets in each direction."""
    flows = batch.flows
    numbers = (
        flows.destination_port,
        (flows.end - flows.start).round(3),
        flows.source_packets,
        flows.destination_packets,
    )
    return list(zip(flows.source_ip.tolist(), *(column.tolist() for column in numbers), strict=True))


def test_two_directions_worked_by_hand():
    batch = connections([flow(SERVER, CLIENT, 0.1, 1.9, SYN | ACK | RST, bytes=3000, packets=12), flow(CLIENT, SERVER)])
    expected = {
        "duration": 2, "sent_bytes": 1000, "received_bytes": 3000, "upload_share": 0.25, "received_packet_size": 250,
        "fin_toserver": 1, "fin_toclient": 0, "rst_toclient": 1, "proto": "tcp", "port": "443",
    }  # fmt: skip
    assert features(NETFLOW, batch).items() >= expected.items()
    assert summary(batch) == [("10.0.0.1", 443, 2, 10, 12)]


HIGH, LOW, UDP = ("192.0.2.7", 60000), ("10.0.0.1", 2000), {"proto": "UDP", "flags": 0}
CASES = {
    "the earlier SYN is the client's, whatever the ports": (
        [flow(HIGH, LOW, 0.1, 0.9), flow(LOW, HIGH)],
        [("10.0.0.1", 60000, 1, 10, 10)],
    ),
    "equal times leave it to the ports": ([flow(SERVER, CLIENT), flow(CLIENT, SERVER)], [("10.0.0.1", 443, 1, 10, 10)]),
    "a lone SYN is a client's, even from a low port": (
        [flow(SERVER, CLIENT, flags=SYN)],
        [("192.0.2.7", 50000, 1, 10, 0)],
    ),
    "a lone answer has its client": ([flow(SERVER, CLIENT)], [("10.0.0.1", 443, 1, 0, 10)]),
    "the active timeout's pieces are joined": (
        [
            flow(*ends, 60 * piece, 59, ACK | SYN * (piece == 0) | FIN * (piece == 4))
            for piece in range(5)
            for ends in ((CLIENT, SERVER), (SERVER, CLIENT))
        ],
        [("10.0.0.1", 443, 299, 50, 50)],
    ),
    "a reused port is another connection": (
        [flow(CLIENT, SERVER), flow(CLIENT, SERVER, 5), flow(SERVER, CLIENT, 0.1, 0.9), flow(SERVER, CLIENT, 5.1, 0.9)],
        [("10.0.0.1", 443, 1, 10, 10)] * 2,
    ),
    "silence ends UDP": (
        [flow(CLIENT, SERVER, start, **UDP) for start in (0, 30, 200)],
        [("10.0.0.1", 443, 31, 20, 0), ("10.0.0.1", 443, 1, 10, 0)],
    ),
    "samples are scaled": (
        [flow(CLIENT, SERVER, sampling_rate=100), flow(SERVER, CLIENT, sampling_rate=100)],
        [("10.0.0.1", 443, 1, 1000, 1000)],
    ),
    "times the wrong way round are turned": ([flow(CLIENT, SERVER, seconds=-2)], [("10.0.0.1", 443, 2, 10, 0)]),
    "counters after forwarding are no reply": (
        [flow(CLIENT, SERVER, packets=100, out_packets=99, out_bytes=990)],
        [("10.0.0.1", 443, 1, 100, 0)],
    ),
    "nor are they after a loss, from an exporter that is known for them": (
        [flow(*ends, out_packets=10, out_bytes=1000) for ends in ((CLIENT, SERVER), (SERVER, CLIENT))]
        + [flow(LOW, HIGH, 1, flags=SYN, out_packets=5, out_bytes=500)],
        [("10.0.0.1", 443, 1, 10, 10), ("10.0.0.1", 60000, 1, 10, 0)],
    ),
    "equal counters are a reply from an exporter that is known for replies": (
        [flow(LOW, HIGH, out_packets=7, out_bytes=700), flow(CLIENT, SERVER, **UDP, out_packets=10, out_bytes=1000)],
        [("10.0.0.1", 60000, 1, 10, 7), ("10.0.0.1", 443, 1, 10, 10)],
    ),
    "a reflector is the sender": (
        [flow(("192.0.2.7", port), CLIENT, bytes=4680, **UDP) for port in (53, 123, 1900)],
        [("192.0.2.7", 50000, 1, 10, 0)] * 3,
    ),
    "a small answer or a download whose request was missed is no reflection": (
        [flow(("192.0.2.7", 53), CLIENT, bytes=140, packets=1, **UDP), flow(SERVER, CLIENT, packets=9000, **UDP)],
        [("10.0.0.1", 53, 1, 0, 1), ("10.0.0.1", 443, 1, 0, 9000)],
    ),
    "a flow that is exported twice counts once": (
        [flow(CLIENT, SERVER), flow(CLIENT, SERVER), flow(CLIENT, SERVER, 0.01, sampler_address="10.0.0.253")],
        [("10.0.0.1", 443, 1, 10, 0)],
    ),
    "the two directions may pass different routers": (
        [flow(CLIENT, SERVER), flow(SERVER, CLIENT, sampler_address="10.0.0.253")],
        [("10.0.0.1", 443, 1, 10, 10)],
    ),
    "a reply meets its ping": (
        [flow((SERVER[0], 0), (CLIENT[0], 0), proto=1), flow((CLIENT[0], 0), (SERVER[0], 2048), proto=1)],
        [("10.0.0.1", 0, 1, 10, 10)],
    ),
    "a record may hold both directions": (
        [flow(LOW, HIGH, out_packets=7, out_bytes=700)],
        [("10.0.0.1", 60000, 1, 10, 7)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_pairing(case):
    records, expected = CASES[case]
    assert summary(connections(records)) == expected


def busy_hours():
    """A short connection every ten seconds, and one that is cut each minute for two and a half hours."""
    records = [
        flow(*ends, 10 * n + lag)
        for n in range(900)
        for lag, ends in ((0, (("10.0.0.2", 40000 + n), SERVER)), (0.1, (SERVER, ("10.0.0.2", 40000 + n))))
    ]
    records += [flow(CLIENT, SERVER, 60 * n, 59, ACK) for n in range(150)]
    return sorted(records, key=lambda record: record["time_flow_end_ns"])


def test_a_long_connection_is_reported_each_hour_and_a_wrong_timestamp_or_a_batch_size_changes_nothing_else():
    records = busy_hours()
    records.insert(100, flow(LOW, HIGH, 2e9))
    batch = connections(records)
    assert_same(connections(records, step=101), batch)
    assert [row for row in summary(batch) if row[:2] == ("10.0.0.1", 443)] == [
        ("10.0.0.1", 443, 60 * minutes - 1, 10 * minutes, 0) for minutes in (61, 121, 150)
    ]
    assert (np.nansum(batch.flows.ongoing), len(set(batch.ids)), len(batch)) == (2, 904, 904)


def test_no_connection_is_held_for_more_records_than_a_restart_reads_again(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_AGE", 20)
    messages = [line(flow(CLIENT, ("192.0.2.7", port), flags=SYN)) for port in range(1, 101)]
    assert len(decoder_for(NETFLOW, "").decode(messages, [None] * 100).batch) == 80


def test_an_idle_stream_gives_up_its_closed_connections_first():
    decoder = decoder_for(NETFLOW, "")
    records = [flow(CLIENT, SERVER), flow(SERVER, CLIENT), flow(LOW, HIGH, seconds=60, flags=SYN | ACK)]
    assert not decoder.decode(list(map(line, records)), [None] * 3).batch
    assert [decoder.flush(idle).batch.flows.destination_port.tolist() for idle in (5, 60, 600)] == [[443], [], [2000]]


def test_suricatas_netflow_events_are_paired_and_named():
    def event(sender, receiver, start):
        ends = {"src_ip": sender[0], "src_port": sender[1], "dest_ip": receiver[0], "dest_port": receiver[1]}
        counts = {
            "pkts": 10,
            "bytes": 900,
            "start": f"2023-11-14T22:13:{start}+0000",
            "end": "2023-11-14T22:13:22+0000",
        }
        return {
            "event_type": "netflow",
            "flow_id": 7,
            "proto": "TCP",
            "netflow": counts,
            "tcp": {"tcp_flags": "1b"},
        } | ends

    tls = {"event_type": "tls", "timestamp": START, "flow_id": 7, "tls": {"sni": "a.example"}}
    batch = connections([tls, event(CLIENT, SERVER, 20), event(SERVER, CLIENT, 21)])
    assert (summary(batch), batch.flows.domain.tolist()) == ([("10.0.0.1", 443, 2, 10, 10)], ["a.example"])
    assert features(NETFLOW, batch)["psh_toclient"] == 1


def test_replay_and_a_labels_record_give_what_the_file_gives(tmp_path):
    (path := tmp_path / "flows.json").write_bytes(b"\n".join(map(line, busy_hours()[:200])))
    messages = [value for chunk in messages_from(NETFLOW, [path]) for value in chunk.values["records"]]
    assert_same(connections(list(map(json.loads, messages))), read(NETFLOW, path)[0])
    assert summary(record_from(NETFLOW, "a", flow(CLIENT, SERVER))) == [("10.0.0.1", 443, 1, 10, 0)]


GATEWAY = "203.0.113.2"


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("nat", ["keeps ports", "changes ports", "records both sides", "tells the translation"])
def test_behind_nat_the_connections_are_those_seen_without_it(nat, seed):
    dice, plain, translated = random.Random(seed), [], []
    for n in range(60):
        host, far = (f"192.168.0.{dice.randint(1, 5)}", 40000 + n), (f"192.0.2.{dice.randint(1, 3)}", 443)
        public = GATEWAY, host[1] if nat in ("keeps ports", "records both sides") else 20000 + n
        told = {"dst4_xlt_ip": host[0], "dst_xlt_port": host[1]} if nat == "tells the translation" else {}
        kind, is_answered = dice.choice([UDP, {"flags": ACK}]), dice.random() < 0.8
        start = n * (3 if nat == "changes ports" else 0.1)
        for at in range(0, 60 * dice.choice([1, 1, 3, 70]), 60):
            request = flow(host, far, start + at, 59, **kind)
            reply = flow(far, host, start + at + 0.05, 59, packets=n + 1, **kind)
            plain += [request, *[reply] * is_answered]
            translated += [request, *[reply | {"dst_addr": public[0], "dst_port": public[1]} | told] * is_answered]
            if nat == "records both sides" and is_answered:
                translated.append(request | {"src_addr": public[0], "src_port": public[1]})
    expected, found = (
        connections(sorted(each, key=lambda record: record["time_flow_end_ns"])) for each in (plain, translated)
    )
    assert sorted(summary(found.take(found.flows.ongoing != 1))) == sorted(
        summary(expected.take(expected.flows.ongoing != 1))
    )
    assert (found.flows.destination_packets == 0).sum() == (expected.flows.destination_packets == 0).sum()


def test_a_forwarded_port_leads_to_the_host_behind_it():
    batch = connections([flow(HIGH, (GATEWAY, 443)), flow(("192.168.0.5", 8443), HIGH, 0.01, 0.99, packets=7)])
    assert (summary(batch), batch.flows.destination_ip.tolist()) == ([("192.0.2.7", 8443, 1, 10, 7)], ["192.168.0.5"])


def samples(count, ends, size, flags=0, seconds=120):
    """One packet in 1,000, as sFlow gives them. `ends` makes each one's sender and receiver from a random client."""
    dice, proto = random.Random(size), "TCP" if flags else "UDP"
    clients = [(f"10.0.1.{dice.randint(1, 200)}", dice.randint(32768, 60000)) for _ in range(count)]
    more = {"proto": proto, "bytes": size, "packets": 1, "sampling_rate": 1000}
    return [flow(*ends(client), dice.uniform(0, seconds), 0, flags, **more) for client in clients]


RESOLVER, WEB = ("10.0.0.53", 53), ("10.0.0.80", 443)
SAMPLED = {
    "a busy resolver": ([*samples(900, lambda c: (c, RESOLVER), 85), *samples(900, lambda c: (RESOLVER, c), 400)], []),
    "downloads": (
        [
            *samples(200, lambda c: (c, WEB), 60, SYN),
            *samples(900, lambda c: (c, WEB), 52, ACK),
            *samples(900, lambda c: (WEB, c), 1500, ACK),
        ],
        [],
    ),
    "a flood of queries": (samples(900, lambda c: (c, RESOLVER), 85), [("flood", RESOLVER[0])]),
    "a SYN flood": (
        [*samples(900, lambda c: (c, WEB), 60, SYN), *samples(900, lambda c: (WEB, c), 44, SYN | ACK)],
        [("flood", WEB[0])],
    ),
    "a reflected flood": (
        samples(900, lambda c: ((c[0].replace("10.0.1", "192.0.2"), 123), CLIENT), 468),
        [("flood", CLIENT[0])],
    ),
}


@pytest.mark.parametrize("case", SAMPLED)
def test_samples_are_a_flood_only_if_the_host_does_not_answer(case):
    records, expected = SAMPLED[case]
    found = hunted(connections(sorted(records, key=lambda record: record["time_flow_end_ns"])))
    assert [(each.kind, each.destination) for each in found if each.severity >= MEDIUM] == expected


def test_a_sample_says_nothing_of_its_reply_and_sflows_frames_become_ip_bytes():
    frame = {"type": "SFLOW_5", "src_mac": "02:00:00:00:00:01", "bytes": 78, "packets": 1, "sampling_rate": 100}
    flows = connections([flow(CLIENT, SERVER, flags=SYN, **frame)]).flows
    assert (flows.source_bytes[0], np.isnan(flows.destination_packets[0])) == (6000, True)


def test_icmp_without_types_is_a_ping_unless_it_answers_a_datagram():
    def types(*records):
        flows = connections(records).flows
        return flows.source_port[flows.transport.equals("icmp")].tolist()

    untyped = flow((SERVER[0], 0), (CLIENT[0], 0), proto=1)
    assert types(untyped) == [8]
    assert types(untyped, flow(CLIENT, SERVER, **UDP)) == [3]
    assert types(flow((SERVER[0], 0), ("10.0.0.2", 2048), proto=1), untyped) == [8, 0]


def test_nfdumps_newer_csv_has_icmps_type_and_code_in_the_port(tmp_path):
    rows = [
        f"2026-01-05 10:00:0{n}.000,0.000,1,10.0.0.1,0,10.0.0.{n + 2},{port},1,84,1"
        for n, port in enumerate(("8.0", "3.13"))
    ]
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows"
    (path := tmp_path / "flows.csv").write_text("\n".join([header, *rows]))
    flows = read(NETFLOW, path)[0].flows
    assert (flows.source_port.tolist(), flows.destination_port.tolist()) == ([8, 3], [0, 13])


@pytest.mark.parametrize(("options", "is_timed"), [((), True), (("-v", "10"), False)])
def test_the_manuals_softflowd_command_keeps_the_times_and_without_them_a_note_says_so(tmp_path, options, is_timed):
    sessions = [captures.session(START + 10 * n, ("10.0.0.1", 50000 + n), SERVER, 100, 900) for n in range(30)]
    log = captures.pmacct(captures.write_capture(tmp_path / "in.pcap", sessions), *options)
    decoded = [each for _, each in read_files(NETFLOW, [str(log)])]
    batch = Batch.concatenate([each.batch for each in decoded])
    assert sum("-A milli" in note for each in decoded for note in each.notes) == (not is_timed)
    assert (summary(batch), batch.flows.start.min() == START) == ([("10.0.0.1", 443, is_timed, 5, 3)] * 30, is_timed)


def test_two_records_that_goflow2_wrote_on_one_line_are_both_read(tmp_path):
    one, other = (
        line({"type": "IPFIX"} | flow(*ends)).replace(b" ", b"") for ends in ((CLIENT, SERVER), (SERVER, CLIENT))
    )
    (path := tmp_path / "flows.json").write_bytes(one + other + b"\n\n")
    batch, _, rejects = read(NETFLOW, path)
    assert (summary(batch), rejects) == ([("10.0.0.1", 443, 1, 10, 10)], [])
