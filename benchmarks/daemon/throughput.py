"""Draining backlogs under default settings, beside a consumer that does nothing."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import numpy as np
from kafka import KafkaConsumer

from benchmarks.daemon.bench import Bench, megabytes, watch
from benchmarks.site_log import all_logs
from hullwatch.config.loading import load_pipeline
from hullwatch.data.arrays import Floats
from hullwatch.demo.simulator import Simulator
from hullwatch.transport.kafka.consumer import FETCHING
from tests.rig import Daemon

ZEEK_CONNECTIONS, NSL_CONNECTIONS = 250_000, 200_000
BASELINE = 20_000
ATTACKS = 0.035


def zeek(bench: Bench) -> Iterator[tuple[str, str]]:
    """One JSON record a message. The first model is trained on the records before the backlog."""
    count = BASELINE + ZEEK_CONNECTIONS
    sources = {
        "A simulated site": lambda: [(line, True) for line in Simulator().take(count)[0]],
        "A day of merged captures, with their other logs": lambda: all_logs(count),
    }
    for what, source in sources.items():
        lines, is_connection = zip(*source(), strict=True)
        first = int(np.searchsorted(np.cumsum(is_connection), BASELINE)) + 1
        topic, trained = bench.zeek_site(lines[:first])
        with bench.producer(load_pipeline("zeek")) as producer:
            for start in range(first, len(lines), 5000):
                producer.send(topic, [None] * len(values := lines[start : start + 5000]), values)
                producer.finish()
        start = partial(bench.daemon_from, "zeek", trained, "--topic", topic)
        yield from _compare(bench, what, start, [topic], ZEEK_CONNECTIONS, len(lines) - first)


def nsl_kdd(bench: Bench) -> Iterator[tuple[str, str]]:
    for what, count, attacks in (("Calm", NSL_CONNECTIONS, ATTACKS), ("A flood", NSL_CONNECTIONS // 2, 1)):
        pipeline = bench.backlog(count, attacks)
        start = partial(bench.daemon, pipeline)
        yield from _compare(
            bench, f"{what}, three messages a connection", start, list(pipeline.streams.values()), count, 3 * count
        )
    packed = bench.backlog(2 * NSL_CONNECTIONS, ATTACKS, 250)
    rates = [_drain(bench.daemon(packed), 2 * NSL_CONNECTIONS)[0] for _ in range(bench.rounds)]
    yield "Calm, 250 records a message", _spread(np.array(rates))


def _compare(
    bench: Bench, what: str, start: Callable[[], Daemon], topics: list[str], count: int, messages: int
) -> Iterator[tuple[str, str]]:
    """In rounds, each with the peer right beside the daemon, because a shared machine changes its pace."""
    rounds = [
        (*_drain(start(), count), _bare_rate(bench, topics, messages) * count / messages) for _ in range(bench.rounds)
    ]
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


def _bare_rate(bench: Bench, topics: list[str], messages: int) -> float:
    """Messages a second. With the daemon's fetch sizes and garbage collection, so that only the work differs."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    options = {"bootstrap_servers": bench.broker.address, "auto_offset_reset": "earliest", "metrics_enabled": False}
    with closing(KafkaConsumer(*topics, **options, **FETCHING)) as consumer:
        while not (first := sum(map(len, consumer.poll(500).values()))):
            pass
        read, began = first, time.monotonic()
        while read < messages:
            read += sum(map(len, consumer.poll(500).values()))
        return (read - first) / (time.monotonic() - began)
