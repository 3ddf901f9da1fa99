"""Draining backlogs under default settings, beside a consumer that does nothing."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from secrets import token_hex

import numpy as np
from kafka import KafkaConsumer

from benchmarks.daemon.bench import Bench, megabytes, watch
from benchmarks.site_log import json_lines, site_log
from hullwatch.config.loading import load_pipeline
from hullwatch.data.arrays import Floats
from hullwatch.demo.simulator import Simulator
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.consumer import FETCHING
from tests.rig import Daemon, hullwatch

ZEEK_CONNECTIONS, NSL_CONNECTIONS = 250_000, 200_000
BASELINE = 20_000
ATTACKS = 0.035


def zeek(bench: Bench) -> Iterator[tuple[str, str]]:
    """One JSON record a message. The first model is trained on the records before the backlog."""
    pipeline, count = load_pipeline("zeek"), BASELINE + ZEEK_CONNECTIONS
    sources = {"A simulated site": Simulator().take(count)[0], "A day of merged captures": json_lines(site_log(count))}
    for what, records in sources.items():
        lines, topic = iter(records), f"zeek-{token_hex(3)}"
        (first := bench.folder / f"{topic}.json").write_bytes(b"\n".join(islice(lines, BASELINE)))
        hullwatch("train", "zeek", first, "--state", trained := bench.folder / topic)
        Cluster(bench.broker.address, pipeline.kafka).ensure({topic: Topic()})
        with bench.producer(pipeline) as producer:
            while values := list(islice(lines, 5000)):
                producer.send(topic, [None] * len(values), values)
                producer.finish()
        start = partial(bench.daemon_from, "zeek", trained, "--topic", topic)
        yield from _compare(bench, what, start, [topic], ZEEK_CONNECTIONS)


def nsl_kdd(bench: Bench) -> Iterator[tuple[str, str]]:
    for what, count, attacks in (("Calm", NSL_CONNECTIONS, ATTACKS), ("A flood", NSL_CONNECTIONS // 2, 1)):
        pipeline = bench.backlog(count, attacks)
        start = partial(bench.daemon, pipeline)
        yield from _compare(bench, f"{what}, three messages a connection", start, pipeline.streams.values(), count)
    packed = bench.backlog(2 * NSL_CONNECTIONS, ATTACKS, 250)
    rates = [_drain(bench.daemon(packed), 2 * NSL_CONNECTIONS)[0] for _ in range(bench.rounds)]
    yield "Calm, 250 records a message", _spread(np.array(rates))


def _compare(
    bench: Bench, what: str, start: Callable[[], Daemon], topics: Iterable[str], count: int
) -> Iterator[tuple[str, str]]:
    """In rounds, each with the peer right beside the daemon, because a shared machine changes its pace."""
    rounds = [(*_drain(start(), count), _bare_rate(bench, list(topics), count)) for _ in range(bench.rounds)]
    rates, alerts, swaps, memory, bares = np.array(rounds).T
    yield f"{what}, with {alerts.mean():.1%} alerts and {swaps.mean():.0f} swaps", _spread(rates)
    yield "… a bare kafka-python loop", _spread(bares)
    yield "… Hullwatch's share of that", _spread(rates / bares, ".0%")
    yield "… all processes at the end", f"{memory.max():,.0f} MB"


def _spread(values: Floats, form: str = ",.0f") -> str:
    return f"{np.median(values):{form}} ({values.min():{form}} to {values.max():{form}})"


def _drain(daemon: Daemon, count: int) -> tuple[float, float, float, float]:
    """Connections a second from the first verdicts to the last, the share of alerts, the swaps, and the megabytes."""
    with daemon:
        (began, before), *_, (ended, _) = [each for each in watch(daemon, "verdicts_total", count) if each[1]]
        alerts = 1 - daemon.metric("verdicts_total", class_="normal") / count
        return (count - before) / (ended - began), alerts, daemon.metric("model_swaps_total"), sum(megabytes(daemon))


def _bare_rate(bench: Bench, topics: list[str], count: int) -> float:
    """With the daemon's fetch sizes and garbage collection, so that only the work differs."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    options = {"bootstrap_servers": bench.broker.address, "auto_offset_reset": "earliest", "metrics_enabled": False}
    with closing(KafkaConsumer(*topics, **options, **FETCHING)) as consumer:
        while not (first := sum(map(len, consumer.poll(500).values()))):
            pass
        read, began = first, time.monotonic()
        while read < count * len(topics):
            read += sum(map(len, consumer.poll(500).values()))
        return (read - first) / len(topics) / (time.monotonic() - began)
