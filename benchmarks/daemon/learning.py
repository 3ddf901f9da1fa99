"""The main job as a user runs it: replay KDDTest+ with its labels, and see later verdicts improve."""

from collections.abc import Iterator

import numpy as np

from benchmarks.daemon.bench import TEST, Bench
from hullwatch.formats.files.file_reader import read_files
from tests.rig import hullwatch


def learning(bench: Bench) -> Iterator[tuple[str, str]]:
    pipeline = bench.pipeline()
    chunks = [chunk for _, chunk in read_files(pipeline, [str(TEST)])]
    truth = {id_: pipeline.class_of(label) for c in chunks for id_, label in zip(c.batch.ids, c.labels, strict=True)}
    with bench.daemon(pipeline, "--set=output.publish=all") as daemon:
        daemon.ready()
        hullwatch(
            "replay",
            "nsl-kdd",
            TEST,
            "--brokers",
            bench.broker.address,
            f"--set=name={pipeline.name}",
            "--labels",
            1,
            "--rate",
            300,
        )
        daemon.reaches("verdicts_total", len(truth))
        refused = daemon.metric("retrains_total", outcome="refused")
    verdicts = bench.broker.read(pipeline.topic("verdicts"))
    right = np.array([verdict["hullwatch"]["class"] == truth[verdict["event"]["id"]] for verdict in verdicts])
    versions = np.array([verdict["hullwatch"]["model"] for verdict in verdicts])
    yield "KDDTest+ replayed with its labels at 300 connections/s: the first 200", f"{right[:200].mean():.1%} right"
    for version in np.unique(versions):
        yield (
            f"… model {version} with its corrections",
            f"{right[versions == version].mean():.1%} of {(versions == version).sum():,} right",
        )
    yield "… candidates refused", f"{refused:.0f}"
