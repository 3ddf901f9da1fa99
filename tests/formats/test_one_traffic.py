"""One generated capture gives the same incidents through real sensors and collectors, and as Zeek's records."""

import random

import pytest

from hullwatch.config.loading import load_pipeline
from hullwatch.features.one_way import RST
from hullwatch.formats.files.file_reader import read_files
from hullwatch.incidents.incident import MEDIUM
from hullwatch.offline.hunting import Hunt
from tests import captures
from tests.captures import ICMP, TCP, UDP, attempt, datagram, icmp, session
from tests.formats.samples import line

START = 1_700_000_000
EXPECTED = {
    ("beacon", "10.0.0.7", "203.0.113.9", 240),
    ("scan", "10.0.0.66", "10.0.0.20", 60),
    ("scan", "10.0.0.67", "", 60),
    ("scan", "10.0.0.68", "", 60),
    ("brute_force", "10.0.0.69", "10.0.0.22", 60),
    ("flood", "", "10.0.0.9", 900),
    ("flood", "", "10.0.0.10", 3),
}


def traffic():
    """Four hours of browsing, with a beacon, three scans, password guessing, a SYN flood and a reflected flood."""
    dice = random.Random(0)
    for n in range(100):
        client, server = (f"10.0.1.{n % 10 + 1}", 40000 + n), (f"198.51.100.{dice.randint(1, 9)}", 443)
        yield session(START + dice.uniform(0, 14_400), client, server, dice.randint(300, 1400), dice.randint(300, 1400))
    for n in range(240):
        yield session(START + 60 * n + dice.random(), ("10.0.0.7", 41000 + n), ("203.0.113.9", 8443), 300, 200)
    for n in range(60):
        yield attempt(START + 1000 + n / 10, ("10.0.0.66", 42000 + n), ("10.0.0.20", 1 + n), refused=True)
        yield attempt(START + 3000 + n / 10, ("10.0.0.67", 43000 + n), (f"10.0.2.{1 + n}", 445))
        yield [icmp(START + 5000 + n / 10, "10.0.0.68", f"10.0.3.{1 + n}", 8)]
        yield session(START + 7000 + dice.uniform(0, 200), ("10.0.0.69", 44000 + n), ("10.0.0.22", 22), 1200, 1400)
    for n in range(900):
        yield attempt(START + 9000 + n / 200, (f"192.0.2.{1 + n % 250}", 45000 + n), ("10.0.0.9", 80))
    for n in range(3):
        yield [
            datagram(START + 11_000 + k / 2000, (f"203.0.113.{n + 1}", 123), ("10.0.0.10", 46000), 440)
            for k in range(10_000)
        ]


def zeek(capture):
    """Debian has no Zeek, so these are counted from the packets, in its units."""
    records = []
    for number, packets in enumerate(traffic()):
        first, is_refused = packets[0], packets[-1].protocol == TCP and packets[-1].body[13] & RST
        record = {"ts": first.time, "uid": f"C{number}", "duration": packets[-1].time - first.time}
        record["proto"] = {ICMP: "icmp", TCP: "tcp", UDP: "udp"}[first.protocol]
        for side, end in (("orig", first.sender), ("resp", first.receiver)):
            own = [packet.body for packet in packets if packet.sender == end]
            payload = sum(len(body) - (body[12] >> 2 if first.protocol == TCP else 8) for body in own)
            record |= {f"id.{side}_h": end[0], f"id.{side}_p": end[1], f"{side}_pkts": len(own)}
            record |= {f"{side}_ip_bytes": sum(20 + len(body) for body in own), f"{side}_bytes": payload}
        states = ("REJ", "Sr") if is_refused else ("SF", "ShADdFf") if record["resp_pkts"] else ("S0", "S")
        records.append(record | dict(zip(("conn_state", "history"), states, strict=True)))
    (path := capture.parent / "conn.log").write_bytes(b"\n".join(map(line, sorted(records, key=lambda r: r["ts"]))))
    return path


SENSORS = {
    "Zeek": ("zeek", zeek),
    "Suricata's flows": ("suricata", lambda capture: captures.suricata(capture, "flow")),
    "Suricata's netflow events": ("netflow", lambda capture: captures.suricata(capture, "netflow")),
    "nfdump's JSON": ("netflow", lambda capture: captures.nfdump(capture, "json")),
    "nfdump's CSV": ("netflow", lambda capture: captures.nfdump(capture, "csv")),
    "nfdump with both directions in a record": (
        "netflow",
        lambda capture: captures.nfdump(capture, "json", "-v", "10", "-A", "milli", "-b"),
    ),
    "pmacct": ("netflow", captures.pmacct),
}


@pytest.mark.slow
@pytest.mark.parametrize("sensor", SENSORS)
def test_every_sensor_gives_the_same_incidents_and_bytes(sensor, tmp_path):
    name, run = SENSORS[sensor]
    log = run(captures.write_capture(tmp_path / "traffic.pcap", traffic()))
    hunt = Hunt(pipeline := load_pipeline(name))
    hunt.read(decoded.batch for _, decoded in read_files(pipeline, [str(log)], windows=False))
    found = [each for each in hunt.incidents() if each.severity >= MEDIUM]
    assert {(each.kind, each.source, each.destination, each.connections) for each in found} == EXPECTED
    assert [(each.sent, each.received) for each in found if each.kind == "beacon"] == [(240 * 568, 240 * 364)]
