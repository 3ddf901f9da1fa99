"""Five million connections with labels and swaps, to see memory and disk level off."""

import time
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.daemon.bench import Bench

CONNECTIONS = 5_000_000
STEP = 10_000
SWAPS = 20
MEGABYTES = 100
"""The disk budget, small enough for the run to fill it several times."""


def soak(bench: Bench) -> Iterator[tuple[str, str]]:
    pipeline, peak = bench.pipeline(), 0
    settings = ("--set=retrain.every=2", f"--set=store.megabytes={MEGABYTES}")
    with bench.daemon(pipeline, *settings) as daemon, bench.producer(pipeline) as producer:
        process, began = psutil.Process(daemon.ready().process.pid), time.monotonic()
        for first in range(0, CONNECTIONS, STEP):
            rows = bench.traffic.draw(STEP, 0.035)
            bench.send(producer, pipeline, rows, first, 250)
            bench.label(producer, pipeline, first + np.arange(10), bench.traffic.labels[rows[:10]].tolist())
            producer.finish()
            daemon.reaches("verdicts_total", first - 2 * STEP)
            daemon.reaches("model_swaps_total", (first + STEP) * SWAPS // CONNECTIONS, seconds=300)
            peak = max(peak, process.memory_info().rss)
            if (done := first + STEP) % 1_000_000 == 0:
                daemon.reaches("verdicts_total", done)
                children = sum(child.memory_info().rss for child in process.children())
                disk = sum(path.stat().st_size for path in daemon.state.rglob("*") if path.is_file())
                swaps, seconds = daemon.metric("model_swaps_total"), time.monotonic() - began
                what = f"After {done:,} connections, {swaps:.0f} swaps and {seconds:.0f} s"
                yield (
                    what,
                    f"daemon {peak / 1e6:.0f} MB at most, children {children / 1e6:.0f} MB, disk {disk / 1e6:.0f} MB",
                )
                peak = 0
