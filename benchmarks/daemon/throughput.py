"""Draining backlogs, beside a consumer that does nothing and one that calls River's forest."""

import gc
import json
import time
from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord
from river.forest import ARFClassifier

from benchmarks.daemon.bench import Bench, watch
from hullwatch.pipeline.settings import Pipeline

CONNECTIONS = 200_000
ATTACKS = 0.035
FOREST_CONNECTIONS = 20_000


def throughput(bench: Bench) -> Iterator[tuple[str, str]]:
    ordinary = bench.backlog(CONNECTIONS, ATTACKS)
    rate, alerts = drain(bench, ordinary, CONNECTIONS)
    bare, forest = bare_rate(bench, ordinary), forest_rate(bench, ordinary)
    yield f"Backlog, three messages a connection, {alerts:.1%} alerts", f"{rate:,.0f} connections/s"
    yield (
        "A bare kafka-python loop on the same topics",
        f"{bare:,.0f} connections/s; Hullwatch has {rate / bare:.2f} of it",
    )
    yield (
        "A consumer that joins and calls `ARFClassifier`",
        f"{forest:,.0f} connections/s; Hullwatch has {rate / forest:.1f} times it",
    )
    rate, alerts = drain(bench, bench.backlog(3 * CONNECTIONS, ATTACKS, 250), 3 * CONNECTIONS)
    yield f"Backlog, 250 records a message, {alerts:.1%} alerts", f"{rate:,.0f} connections/s"
    rate, alerts = drain(bench, bench.backlog(CONNECTIONS // 2, 1), CONNECTIONS // 2)
    yield f"Flood, three messages a connection, {alerts:.1%} alerts", f"{rate:,.0f} connections/s"


def drain(bench: Bench, pipeline: Pipeline, count: int) -> tuple[float, float]:
    """Connections a second from the first verdicts to the last, and the share of alerts."""
    with bench.daemon(pipeline) as daemon:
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
