import json
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.features import pairing
from hullwatch.features.pairing import ACK, FIN, RST, SYN
from hullwatch.formats.decoders import decoder_for
from hullwatch.formats.files.messages import messages_from, record_from
from tests.formats.samples import assert_same, features, line, read
from tests.needs import program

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
    "samples are scaled": ([flow(CLIENT, SERVER, sampling_rate=100)], [("10.0.0.1", 443, 1, 1000, 0)]),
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


def capture():
    """A pcap file of three TCP connections and a DNS lookup, in each of which the server sends one packet more."""

    def packet(seconds, sender, receiver, flags):
        ports = struct.pack("!HH", sender[1], receiver[1])
        body = ports + (struct.pack("!IIBBHI", 0, 0, 0x50, flags, 512, 0) if flags else struct.pack("!HH", 8, 0))
        ip = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(body), 0, 64, 6 if flags else 17, 0)
        frame = bytes(12) + b"\x08\x00" + ip + socket.inet_aton(sender[0]) + socket.inet_aton(receiver[0]) + body
        return struct.pack("<IIII", START + int(seconds), round(seconds % 1 * 1e6), len(frame), len(frame)) + frame

    packets = []
    for number, server in enumerate([SERVER, SERVER, ("192.0.2.8", 8080), ("192.0.2.53", 53)]):
        client = ("10.0.0.1", 50000 + number)
        turns = [(client, server, SYN), (server, client, SYN | ACK), (server, client, ACK)]
        turns += [(client, server, FIN | ACK), (server, client, FIN | ACK)]
        packets += [packet(10 * number + at / 4, a, b, flags * (number < 3)) for at, (a, b, flags) in enumerate(turns)]
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + b"".join(packets)


EXPORTED = [("10.0.0.1", port, 1, 2, 3) for port in (53, 443, 443, 8080)]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def export_to(folder, command_for):
    """Runs a collector on loopback, and has softflowd send it the capture as IPFIX."""

    def sockets():
        return [row.split() for row in Path("/proc/net/udp").read_text().splitlines() if f"0100007F:{port:04X} " in row]

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (folder / "in.pcap").write_bytes(capture())
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command_for(port), **quiet) as collector:
        try:
            wait_until(sockets)
            options = f"-d -r in.pcap -n 127.0.0.1:{port} -v 10 -A milli -c none -p softflowd.pid"
            subprocess.run([program("softflowd"), *options.split()], check=True, timeout=20, **quiet)
            wait_until(lambda: sockets()[0][4].endswith(":00000000"))
            time.sleep(0.3)  # For the last packet, which the collector has only just taken.
        finally:
            collector.send_signal(signal.SIGINT)


def test_nfdumps_json_and_csv_of_a_real_export(tmp_path):
    (tmp_path / "flows").mkdir()
    export_to(tmp_path, lambda port: [program("nfcapd"), "-b", "127.0.0.1", "-p", str(port), "-w", "flows"])
    for form in ("json", "csv"):
        command = [program("nfdump"), "-R", tmp_path / "flows", "-o", form]
        (tmp_path / form).write_bytes(
            subprocess.run(command, env={"TZ": "UTC"}, capture_output=True, check=True).stdout
        )
        batch, labels, rejects = read(NETFLOW, tmp_path / form)
        assert sorted(summary(batch)) == EXPORTED
        assert (len(batch), batch.flows.start.min(), set(labels), rejects) == (4, START, {""}, [])


def test_pmaccts_json_of_a_real_export(tmp_path):
    recipe = (Path(__file__).parents[2] / "docs/netflow.md").read_text()
    settings = [row for row in recipe.splitlines() if row.startswith(("aggregate:", "timestamps_"))]
    settings += ["plugins: print", "print_output: json", "print_refresh_time: 1", "print_output_file_append: true"]
    output = tmp_path / "flows.json"
    (tmp_path / "conf").write_text("\n".join([*settings, f"print_output_file: {output}", ""]))
    export_to(tmp_path, lambda port: [program("nfacctd"), "-f", "conf", "-L", "127.0.0.1", "-l", str(port)])
    wait_until(lambda: output.exists() and output.read_text().count("}\n") == 8)
    batch, _, rejects = read(NETFLOW, output)
    assert (sorted(summary(batch)), batch.flows.start.min(), rejects) == (EXPORTED, START, [])
