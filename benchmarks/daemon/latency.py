"""Idling, retraining, and the delay from record to verdict while both go on."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import psutil

from benchmarks.daemon.bench import TEST, Bench, Traffic, watch

RATE = 2000
STEP = 20
LABELS = 1000


def latency(bench: Bench) -> Iterator[tuple[str, str]]:
    """From the producer's `send` to the broker's append of the alert."""
    pipeline = bench.pipeline(**{"message.timestamp.type": "LogAppendTime"})
    with bench.daemon(pipeline) as daemon, bench.producer(pipeline) as producer:
        process = psutil.Process(daemon.ready().process.pid)
        time.sleep(2)
        process.cpu_percent()
        time.sleep(15)
        yield "Idle", f"{process.cpu_percent():.1f}% of a core"

        began, sent, rows, swapped = time.time(), [], bench.traffic.draw(300 * RATE, 0.035), None
        for first in range(0, len(rows), STEP):
            time.sleep(max(began + first / RATE - time.time(), 0))
            sent.append(time.time())
            bench.send(producer, pipeline, rows[first : first + STEP], first)
            producer.backlog()
            if first == 5 * RATE:
                bench.label(producer, pipeline, np.arange(LABELS), bench.traffic.labels[rows[:LABELS]].tolist())
            if first % RATE == 0 and not swapped and daemon.metric("model_swaps_total"):
                swapped = first
            if swapped and first >= swapped + 10 * RATE:
                break
        producer.finish()
        daemon.reaches("verdicts_total", len(sent) * STEP)
    alerts = bench.broker.messages(pipeline.topic("verdicts"))
    delays = [
        alert.timestamp - 1000 * sent[int(json.loads(alert.value)["event"]["id"][1:]) // STEP] for alert in alerts
    ]
    p50, p99, most = np.percentile(delays, [50, 99, 100])
    what = (
        f"Record to verdict at {RATE:,} connections/s, over {len(sent) * STEP / RATE:.0f} s with a retrain and a swap"
    )
    yield what, f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, worst {most:.0f} ms"


def retraining(bench: Bench) -> Iterator[tuple[str, str]]:
    """From sending labels to the swap. The first round includes the start of the training process."""
    for what, traffic, count in (("One label", bench.traffic, 1), (f"{LABELS:,} labels", Traffic(TEST), LABELS)):
        source = replace(bench, traffic=traffic)
        pipeline, seconds = source.pipeline(), []
        with source.daemon(pipeline) as daemon, source.producer(pipeline) as producer:
            daemon.ready()
            for round_ in range(3):
                rows = np.arange(round_ * count, (round_ + 1) * count)
                source.send(producer, pipeline, rows, rows[0])
                daemon.reaches("verdicts_total", rows[-1] + 1)
                time.sleep(pipeline.retrain.every)
                began = time.monotonic()
                source.label(producer, pipeline, rows, traffic.labels[rows].tolist())
                *_, (ended, _) = watch(daemon, "retrains_total", daemon.metric("retrains_total") + 1)
                seconds.append("refused" if daemon.metric("labels_quarantined") else f"{ended - began:.1f} s")
        yield f"{what} to the new model in service, three times in a row", ", ".join(seconds)


def correcting(bench: Bench) -> Iterator[tuple[str, str]]:
    """An attack is given a new name, and its twins are sent until one is corrected."""
    pipeline, seconds = bench.pipeline(), []
    with bench.daemon(pipeline, "--set=retrain.every=9999") as daemon, bench.producer(pipeline) as producer:
        daemon.ready()
        for round_, row in enumerate(bench.traffic.draw(10, 1)[:, None]):
            bench.send(producer, pipeline, row, first := round_ * 1000)
            bench.label(producer, pipeline, np.array([first]), [name := f"new{round_}"])
            began = time.monotonic()
            while not daemon.metric("verdicts_total", class_=name) and time.monotonic() < began + 20:
                bench.send(producer, pipeline, row, first := first + 1)
                time.sleep(0.05)
            seconds.append(time.monotonic() - began)
    yield (
        "From a label to a corrected look-alike, ten times",
        f"median {np.median(seconds):.1f} s, worst {max(seconds):.1f} s",
    )
