"""Generated packet captures, and real sensors and collectors that read them offline or on loopback."""

import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from hullwatch.features.one_way import ACK, FIN, PSH, RST, SYN
from tests.needs import ROOT, program
from tests.rig import until

ICMP, TCP, UDP = 1, 6, 17
MANUAL = (ROOT / "docs/netflow.md").read_text()


class Packet(NamedTuple):
    time: float
    sender: tuple[str, int]
    receiver: tuple[str, int]
    protocol: int
    body: bytes
    """All that follows the IP header."""


def segment(time, sender, receiver, flags, sequence=0, acknowledged=0, size=0):
    """With as many bytes of options as Linux sends."""
    options = b"\x01" * (20 if flags & SYN else 0 if flags & RST else 12)
    numbers = sender[1], receiver[1], sequence, acknowledged, (5 + len(options) // 4) << 4, flags, 65535, 0
    return Packet(time, sender, receiver, TCP, struct.pack("!HHIIBBHI", *numbers) + options + b"\xa5" * size)


def datagram(time, sender, receiver, size):
    return Packet(time, sender, receiver, UDP, struct.pack("!HHHH", sender[1], receiver[1], 8 + size, 0) + bytes(size))


def icmp(time, sender, receiver, kind, code=0):
    return Packet(time, (sender, kind), (receiver, code), ICMP, struct.pack("!BBHHH", kind, code, 0, 1, 1) + bytes(56))


def attempt(time, client, server, *, refused=False):
    return [segment(time, client, server, SYN), *[segment(time + 0.002, server, client, RST | ACK, 0, 1)] * refused]


def session(time, client, server, sent, received, seconds=1.0):
    """A handshake, a request, its answer and a close: five packets from the client, and three from the server."""
    out, back = (client, server), (server, client)
    turns = [(*out, SYN), (*back, SYN | ACK, 0, 1), (*out, ACK, 1, 1), (*out, PSH | ACK, 1, 1, sent)]
    turns += [(*back, PSH | ACK, 1, 1 + sent, received), (*out, FIN | ACK, 1 + sent, 1 + received)]
    turns += [(*back, FIN | ACK, 1 + received, 2 + sent), (*out, ACK, 2 + sent, 2 + received)]
    return [segment(time + seconds * place / 7, *turn) for place, turn in enumerate(turns)]


def write_capture(path, connections):
    """Each connection is a list of packets."""
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]
    for packet in sorted(packet for connection in connections for packet in connection):
        ip = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(packet.body), 0, 64, packet.protocol, 0)
        ends = socket.inet_aton(packet.sender[0]) + socket.inet_aton(packet.receiver[0])
        frame = bytes(12) + b"\x08\x00" + ip + ends + packet.body
        parts += [struct.pack("<IIII", *divmod(round(packet.time * 1e6), 10**6), len(frame), len(frame)), frame]
    path.write_bytes(b"".join(parts))
    return path


def suricata(capture, events):
    """Its EVE log of a capture, with `flow` or `netflow` events."""
    (folder := capture.parent / f"suricata-{events}").mkdir()
    output = f"eve-log: {{enabled: yes, filename: eve.json, types: [{events}]}}"
    (folder / "suricata.yaml").write_text(f"%YAML 1.1\n---\noutputs:\n  - {output}\n")
    options = "-c suricata.yaml -l . -k none --runmode single --disable-detection -r"
    subprocess.run([program("suricata"), *options.split(), capture], cwd=folder, check=True, capture_output=True)
    return folder / "eve.json"


def nfdump(capture, form, *options):
    """What it prints of the flows that softflowd sent to nfcapd."""
    (folder := capture.parent / f"nfdump-{form}").mkdir()
    command = [program("nfcapd"), "-b", "127.0.0.1", "-w", ".", "-p"]
    export_to(folder, command, capture, *options)
    done = subprocess.run([program("nfdump"), "-R", folder, "-o", form], env={"TZ": "UTC"}, capture_output=True)
    (path := capture.parent / f"flows.{form}").write_bytes(done.stdout)
    return path


def pmacct(capture, *options):
    """With the manual's settings."""
    (folder := capture.parent / "pmacct").mkdir()
    settings = [row for row in MANUAL.splitlines() if row.startswith(("aggregate:", "timestamps_"))]
    settings += ["plugins: print", "print_output: json", "print_refresh_time: 1", "print_output_file_append: true"]
    (folder / "conf").write_text("\n".join([*settings, f"print_output_file: {folder / 'flows.json'}", ""]))
    (output := folder / "flows.json").touch()
    count = export_to(folder, [program("nfacctd"), "-f", "conf", "-L", "127.0.0.1", "-l"], capture, *options)
    until(lambda: output.read_text().count("}\n") >= count, 20)  # Its plugin may outlive it.
    return output


def export_to(folder, collector, capture, *options):
    """Runs a collector on loopback, whose command lacks the port, and has softflowd send it a capture.

    Returns the number of records.
    """

    def sockets():
        return [row.split() for row in Path("/proc/net/udp").read_text().splitlines() if f"0100007F:{port:04X} " in row]

    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = options or MANUAL.partition("COLLECTOR:2055")[2].partition("`")[0].split()
    exporter = [program("softflowd"), "-d", "-c", "none", "-p", "../pid", "-r", capture, "-n", f"127.0.0.1:{port}"]
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*collector, str(port)], **quiet) as process:
        try:
            until(sockets)
            said = subprocess.check_output([*exporter, *options], cwd=folder, stderr=subprocess.STDOUT, timeout=60)
            until(lambda: sockets()[0][4].endswith(":00000000"))
            time.sleep(0.3)  # For the last packet, which the collector has only just taken.
            return int(re.findall(rb"Flows exported: \d+ \((\d+) records", said)[0])
        finally:
            process.send_signal(signal.SIGINT)
