"""Keep the queue of the connections whose labels would teach the model most."""

import time

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.engine import Engine
from hullwatch.learning.active_learning import choose
from hullwatch.model.model import Model
from hullwatch.output.verdict_documents import documents
from hullwatch.store.state import State

LENGTH = 20
POOL = 1500


class LabelQueue:
    def __init__(self, pipeline: Pipeline, state: State) -> None:
        self._pipeline, self._state = pipeline, state
        queued = [verdict["event"]["id"] for verdict in state.queue.verdicts()]
        self._queued = Batch.concatenate([Batch.unset(pipeline), *(found.batch for found in state.recent.find(queued))])
        self._pool = Batch.unset(pipeline)
        self._offered, self._made_from = 0, (0, 0, 0)

    def offer(self, batch: Batch) -> None:
        self._pool = Batch.concatenate([self._pool, batch]).take(slice(-POOL, None))
        self._offered += len(batch)

    def renew(self, model: Model) -> None:
        """Let the queued connections compete with the latest traffic."""
        state = self._state
        if (sources := (self._offered, model.version, state.labels.revision())) == self._made_from:
            return
        self._made_from, candidates = sources, Batch.concatenate([self._queued, self._pool])
        rows = {id_: row for row, id_ in enumerate(candidates.ids.tolist())}
        for label in state.labels.listed(ids=list(rows)):
            rows.pop(label.id, None)
        self._queued = candidates.take(np.array(list(rows.values()), dtype=int))
        if not self._queued:
            state.queue.replace([])
            return
        self._queued = self._queued.take(choose(model, self._queued, LENGTH))
        scored = Engine(self._pipeline, model).process(self._queued, time.time())
        state.queue.replace(documents(self._pipeline, model, scored))
        # Another scorer may have scored them, and a label given at this state folder must still find them.
        state.recent.add(scored.take(~state.recent.holds(self._queued.ids)), self._pipeline.store.megabytes)
