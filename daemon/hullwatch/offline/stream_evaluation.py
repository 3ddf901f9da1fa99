"""Replay labelled records as a stream, through the engine and the learner that the daemon has."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Strings, id_column
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.verdicts import Verdicts
from hullwatch.learning.active_learning import choose
from hullwatch.offline.scores import StreamRetrain
from hullwatch.offline.simulated_daemon import SimulatedDaemon
from hullwatch.store.state import State


def replay(
    pipeline: Pipeline,
    start: State | None,
    records: tuple[Batch, Strings],
    fraction: float,
    every: int,
    asked: bool,
    progress: Callable[[int], None],
) -> tuple[Verdicts, tuple[StreamRetrain, ...]]:
    """Give `every` verdicts, learn a fraction of their labels, and so on, in a copy of the state folder `start`."""
    (batch, truth), rng = records, np.random.default_rng(0)
    # The ids of another file may be those of the stored labels.
    batch = replace(batch, ids=id_column([f"replayed-{row}" for row in range(len(batch))]))
    verdicts, retrains = [], []
    with TemporaryDirectory() as folder, State(Path(folder), pipeline, create=True) as state:
        if start:
            start.db.backup(state.db)
            if number := start.models.current_number():
                state.models.write(start.models.load(pipeline, number))
        daemon = SimulatedDaemon(pipeline, state)
        for first in range(0, len(batch), every):
            last = min(first + every, len(batch))
            window, count = batch.take(slice(first, last)), round(fraction * last) - round(fraction * first)
            window = (scored := daemon.score(window)).batch
            verdicts.append(scored.verdicts)
            progress(last)
            if last == len(batch) or not count:
                continue
            model = daemon.engine.model
            rows = choose(model, window, count) if model and asked and count < every else rng.permutation(every)[:count]
            labels = [Label(window.ids[row], truth[first + row], batch=f"after-{last}") for row in np.sort(rows)]
            daemon.label(labels, window.take(rows))
            judged = [version for version in daemon.settle() if version.batches]
            retrains += [StreamRetrain(last, len(rows), each.status == "accepted", each.reason) for each in judged]
    return Verdicts.concatenate(verdicts), tuple(retrains)
