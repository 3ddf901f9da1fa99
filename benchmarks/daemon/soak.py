"""Millions of connections with labels and swaps, to see memory and disk level off."""

from collections.abc import Iterator

import numpy as np

from benchmarks.daemon.bench import Bench, megabytes, watch

CONNECTIONS, STEP, REPORT = 2_000_000, 10_000, 500_000
SWAPS = 12
MEGABYTES = 50
"""The disk budget, small enough for the run to fill it several times."""


def soak(bench: Bench) -> Iterator[tuple[str, str]]:
    pipeline, samples = bench.pipeline(), []
    settings = ("--set=retrain.every=2", f"--set=store.megabytes={MEGABYTES}")
    with bench.daemon(pipeline, *settings) as daemon, bench.producer(pipeline) as producer:
        daemon.ready()
        for first in range(0, CONNECTIONS, STEP):
            rows, done = bench.traffic.draw(STEP, 0.035), first + STEP
            bench.send(producer, pipeline, rows, first, 250)
            bench.label(producer, pipeline, first + np.arange(10), bench.traffic.labels[rows[:10]].tolist())
            producer.finish()
            goals = {"verdicts_total": first - 2 * STEP, "model_swaps_total": done * SWAPS // CONNECTIONS}
            samples += (megabytes(daemon) for goal in goals.items() for _ in watch(daemon, *goal, every=0.1))
            if done % REPORT == 0:
                peak, samples = max(samples, key=sum), []
                disk = sum(path.stat().st_size for path in daemon.state.rglob("*") if path.is_file())
                yield (
                    f"Up to {done:,} connections and {daemon.metric('model_swaps_total'):.0f} swaps",
                    f"{sum(peak):,.0f} MB at most ({' + '.join(f'{each:.0f}' for each in peak)}), "
                    f"and {disk / 1e6:.0f} MB of disk",
                )
