"""Draining backlogs, beside a consumer that does nothing and one that calls River's forest."""

import gc
import json
import time
from collections.abc import Iterator
from contextlib import closing
from secrets import token_hex

import numpy as np
from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord
from river.forest import ARFClassifier

from benchmarks.daemon.bench import Bench, watch
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Floats

CONNECTIONS = 200_000
ATTACKS = 0.035
ROUNDS = 5
FOREST_CONNECTIONS = 10_000


def throughput(bench: Bench) -> Iterator[tuple[str, str]]:
    """In rounds, each with the peers right beside the daemon, because a shared machine changes its pace."""
    ordinary, packed = bench.backlog(CONNECTIONS, ATTACKS), bench.backlog(4 * CONNECTIONS, ATTACKS, 250)
    flood, rounds = bench.backlog(CONNECTIONS // 2, 1), []
    for _ in range(ROUNDS):
        bare = bare_rate(bench, ordinary)
        rate, alerts = drain(bench, ordinary, CONNECTIONS)
        bare, forest = (bare + bare_rate(bench, ordinary)) / 2, forest_rate(bench, ordinary)
        rounds.append((rate, bare, forest, drain(bench, packed, 4 * CONNECTIONS)[0]))
    rates, bares, forests, packed_rates = np.array(rounds).T
    yield f"Backlog, three messages a connection, {alerts:.1%} alerts", _spread(rates)
    yield "A bare kafka-python loop on the same topics", _spread(bares)
    yield "Hullwatch's share of that", _spread(rates / bares, ".2f")
    yield "A consumer that joins and calls `ARFClassifier`", _spread(forests)
    yield "Hullwatch's multiple of that", _spread(rates / forests, ".1f")
    yield "Backlog, 250 records a message", _spread(packed_rates)
    rate, alerts = drain(bench, flood, CONNECTIONS // 2)
    yield f"Flood, three messages a connection, {alerts:.1%} alerts", f"{rate:,.0f}"


def _spread(values: Floats, form: str = ",.0f") -> str:
    return f"{np.median(values):{form}} ({values.min():{form}} to {values.max():{form}})"


def drain(bench: Bench, pipeline: Pipeline, count: int) -> tuple[float, float]:
    """Connections a second from the first verdicts to the last, and the share of alerts."""
    with bench.daemon(pipeline, f"--set=kafka.group={token_hex(4)}") as daemon:
        (began, before), *_, (ended, _) = [each for each in watch(daemon, "verdicts_total", count) if each[1]]
        return (count - before) / (ended - began), 1 - daemon.metric("verdicts_total", class_="normal") / count


def polls(bench: Bench, pipeline: Pipeline) -> Iterator[list[ConsumerRecord]]:
    """With the client settings and the garbage collection that the daemon uses, so that only the work differs."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    options = {"max_poll_records": 50_000, "max_partition_fetch_bytes": 1 << 18, "metrics_enabled": False}
    consumer = KafkaConsumer(
        *pipeline.streams.values(), bootstrap_servers=bench.broker.address, auto_offset_reset="earliest", **options
    )
    with closing(consumer):
        while True:
            yield from consumer.poll(500).values()


def bare_rate(bench: Bench, pipeline: Pipeline) -> float:
    batches = polls(bench, pipeline)
    count = first = len(next(batches))
    began = time.monotonic()
    while count < 3 * CONNECTIONS:
        count += len(next(batches))
    return (count - first) / 3 / (time.monotonic() - began)


def forest_rate(bench: Bench, pipeline: Pipeline) -> float:
    forest, traffic = ARFClassifier(nominal_attributes=list(pipeline.categories), seed=0), bench.traffic
    for row in range(3000):
        features = {name: cell for values in traffic.values.values() for name, cell in json.loads(values[row]).items()}
        forest.learn_one(features, pipeline.class_of(traffic.labels[row]))
    waiting: dict[bytes, list[dict[str, object]]] = {}
    batches, decided = polls(bench, pipeline), 0
    records, began = next(batches), time.monotonic()
    while decided < FOREST_CONNECTIONS:
        for record in records:
            (parts := waiting.setdefault(record.key, [])).append(json.loads(record.value))
            if len(parts) == 3:
                forest.predict_one(parts[0] | parts[1] | waiting.pop(record.key)[2])
                decided += 1
        records = next(batches)
    return decided / (time.monotonic() - began)
