"""Made-up connections with known intrusions in them, for tests and benchmarks."""

import msgspec
import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.data.addresses import Addresses
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical

ZEEK = load_pipeline("zeek")
MIDNIGHT = 1_767_571_200.0
HOUR, DAY = 3600.0, 86_400.0


def connections(name, times, source, destination, port=443, sent=900, received=1500, seconds=0.3, **more):
    """Times count from `MIDNIGHT`, and bytes include headers. Any argument may be a column. Ids begin with `name`."""
    count = len(times)
    sent, received = (np.broadcast_to(size, count).astype(float).round() for size in (sent, received))
    columns = {
        "start": (MIDNIGHT + np.asarray(times, float)).round(6),
        "end": (MIDNIGHT + np.asarray(times, float) + seconds).round(6),
        "source_ip": source,
        "destination_ip": destination,
        "source_port": 40_000 + np.arange(count) % 20_000,
        "destination_port": port,
        "source_bytes": sent,
        "destination_bytes": received,
        "source_packets": np.ceil(sent / 1400) + 4 * (sent > 300),
        "destination_packets": np.ceil(received / 1400) + 3 * (received > 300),
        "transport": "tcp",
    } | more
    columns = {key: _column(value, count) for key, value in columns.items()}
    batch = Batch.unset(ZEEK, [f"{name}-{number}" for number in range(count)]).with_flows(**columns)
    batch.reported[:] = True
    return batch


def _column(value, count):
    if isinstance(value, str):
        return Categorical.full(count, value)
    return value if isinstance(value, Addresses | Categorical | list) else np.broadcast_to(value, count)


def merged(*batches):
    """In the order in which a sensor would write them."""
    batch = Batch.concatenate(batches)
    return batch.take(np.argsort(batch.flows.end, kind="stable"))


def beacon(source, destination, period, jitter=0.0, *, start=0.0, length=DAY, seed=0, name="beacon", **more):
    random = np.random.default_rng(seed)
    times = start + np.cumsum(period * random.uniform(1 - jitter, 1 + jitter, int(length / period)))
    return connections(name, times, source, destination, **{"sent": random.normal(900, 20, len(times))} | more)


def scan(source, destinations, ports, gap, *, start=0.0, name="scan"):
    targets = [(destination, port) for destination in destinations for port in ports]
    times = start + gap * (np.arange(len(targets)) + np.random.default_rng(0).random(len(targets)))
    return connections(name, times, source, [each for each, _ in targets], [each for _, each in targets], 44, 0, 0)


def logins(source, destinations, rounds, gap, *, port=22, start=0.0, name="logins"):
    random, targets = np.random.default_rng(0), list(destinations) * rounds
    times = start + gap * (np.arange(len(targets)) + random.random(len(targets)))
    return connections(name, times, source, targets, port, random.normal(1900, 40, len(times)), 2600, 2.5)


def upload(source, destination, megabytes, pieces, *, start=0.0, length=3 * HOUR, name="upload"):
    random = np.random.default_rng(0)
    sent = random.dirichlet(np.ones(pieces)) * megabytes * 1e6 + 1000
    times = start + np.sort(random.uniform(0, length, pieces))
    acks = {"destination_packets": np.ceil(sent / 2800) + 5}
    return connections(name, times, source, destination, 443, sent, 4000 + 52 * sent / 2800, 20, **acks)


def tunnel(source, resolver, zone, count, gap, *, start=0.0, name="tunnel"):
    """With no zone, it is as a conn log alone shows it."""
    random = np.random.default_rng(0)
    names = (
        {"query": [f"{random.bytes(30).hex()}.{random.bytes(20).hex()}.{zone}" for _ in range(count)]} if zone else {}
    )
    times = start + np.cumsum(random.exponential(gap, count))
    packets = {"source_packets": 1, "destination_packets": 1}
    return connections(name, times, source, resolver, 53, 170, 260, 0.05, transport="udp", **packets, **names)


def flood(destination, sources, seconds, *, start=0.0, name="flood"):
    """From so many addresses of the range kept for benchmarks' IPv6 traffic."""
    addresses = Addresses(
        np.full(sources, 0x2001_0002 << 32, np.uint64), np.arange(sources, dtype=np.uint64), Categorical.full(sources)
    )
    return connections(name, start + np.linspace(0, seconds, sources), addresses, destination, 80, 60, 0, 0)


def browsing(hosts, count, *, length=DAY, sites=2000, seed=0, name="web"):
    """Hosts from 10.1.0.0 up visit sites from 198.18.0.0 up at random, the popular ones most."""
    random = np.random.default_rng(seed)
    sources, destinations = random.integers(0, hosts, count), np.floor(sites ** random.random(count))
    sent, received = random.lognormal(7.5, 0.7, count), random.lognormal(9.5, 1.5, count)
    ends = _ipv4((10 << 24) + (1 << 16) + sources), _ipv4((198 << 24) + (18 << 16) + destinations)
    times = np.sort(random.uniform(0, length, count))
    return connections(name, times, *ends, 443, sent + 400, received + 400, random.lognormal(0, 1, count))


def _ipv4(numbers):
    low = numbers.astype(np.uint64) | np.uint64(0xFFFF << 32)
    return Addresses(np.zeros(len(low), np.uint64), low, Categorical.full(len(low)))


def zeek_lines(batch):
    """As Zeek's JSON."""
    flows = batch.flows
    fields = {
        "ts": flows.start,
        "uid": batch.ids,
        "id.orig_h": flows.source_ip,
        "id.orig_p": np.nan_to_num(flows.source_port).astype(int),
        "id.resp_h": flows.destination_ip,
        "id.resp_p": np.nan_to_num(flows.destination_port).astype(int),
        "proto": flows.transport,
        "duration": (flows.end - flows.start).round(6),
        "conn_state": np.where(flows.destination_packets > 0, "SF", "S0"),
        "history": np.where(flows.destination_packets > 0, "ShADadFf", "S"),
    }
    for side, size, packets in (
        ("orig", flows.source_bytes, flows.source_packets),
        ("resp", flows.destination_bytes, flows.destination_packets),
    ):
        counts = {"bytes": (size - 52 * packets).clip(min=0), "ip_bytes": size, "pkts": packets}
        fields |= {f"{side}_{name}": np.nan_to_num(count).astype(int) for name, count in counts.items()}
    rows = zip(*(column.tolist() for column in fields.values()), strict=True)
    return [msgspec.json.encode(dict(zip(fields, row, strict=True))) for row in rows]
