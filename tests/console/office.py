"""State folders with simulated incidents in them, and the console as its own process. For tests and benchmarks."""

import subprocess
import time
from contextlib import contextmanager
from functools import partial

import numpy as np

from hullwatch.config.loading import load_pipeline
from hullwatch.demo.simulator import Simulator
from hullwatch.engine import Engine
from hullwatch.formats.decoders import decoder_for
from hullwatch.output.verdict_documents import documents
from hullwatch.store.state import State
from tests.rig import COMMAND, hullwatch

ZEEK = load_pipeline("zeek")


def learn_baseline(folder):
    """Returns the state folder. It has a model and a queue."""
    (log := folder / "calm.log").write_bytes(b"\n".join(Simulator(0).take(2000)[0]))
    hullwatch("train", "zeek", log, "--state", folder / "state")
    return folder / "state"


def alerts_on(folder, lines):
    with State(folder, ZEEK) as state:
        batch = decoder_for(ZEEK, "records").decode(lines, [None] * len(lines)).batch
        decided = Engine(ZEEK).process(batch, time.time(), state.models.load(ZEEK).classify(batch))
    return decided.take(decided.alerts)


def store(folder, alerts, step=1000):
    """As the daemon does, a checkpoint at a time."""
    with State(folder, ZEEK) as state:
        describe = partial(documents, ZEEK, state.models.load(ZEEK))
        for start in range(0, len(alerts), step):
            state.recent.add(some := alerts.take(slice(start, start + step)), ZEEK.store.megabytes)
            state.review.add(some, describe)


def changed(alerts, **context):
    """The same alerts with other details, in the incidents that follow from those."""
    batch = alerts.batch.with_flows(**{name: np.resize(values, len(alerts)) for name, values in context.items()})
    return Engine(ZEEK).process(batch, time.time(), alerts.verdicts)


@contextmanager
def console_process(pipeline, folder, *arguments, **options):
    """Yields the address that it prints."""
    command = [*COMMAND, "console", pipeline, "--state", folder, "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
        assert process.wait(20) == 0
