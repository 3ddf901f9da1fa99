"""Score connections, and publish the verdicts that the user asked for."""

import time
from collections import Counter

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.engine import Engine
from hullwatch.incidents.grouping import OpenIncidents
from hullwatch.model.model import Model
from hullwatch.output.verdict_documents import documents
from hullwatch.service.metrics import Metrics
from hullwatch.store.state import State
from hullwatch.transport.interfaces import Sink


class Publisher:
    """The scoring stage of every role that gives verdicts."""

    def __init__(self, pipeline: Pipeline, engine: Engine, sink: Sink, state: State, metrics: Metrics) -> None:
        self._pipeline, self._engine, self._sink, self._state, self._metrics = pipeline, engine, sink, state, metrics
        self.restore()

    def observe(self, batch: Batch) -> Batch:
        return batch

    def score(self, model: Model, batch: Batch, verdicts: Verdicts | None) -> ScoredBatch:
        scored = self._engine.process(batch, time.time(), verdicts or model.classify(batch))
        first = self._incidents.first(scored.incidents)
        wanted = {"all": np.ones_like(first), "alerts": scored.alerts, "incidents": first}[
            self._pipeline.output.publish
        ]
        if wanted.any():
            published = scored.take(wanted)
            self._sink.publish(published.batch.ids.tolist(), documents(self._pipeline, model, published))

        metrics, verdicts = self._metrics, scored.verdicts
        for class_, count in Counter(verdicts.classes.tolist()).items():
            metrics.verdicts.labels(class_).inc(count)
        for counter, rows in (
            (metrics.partial, ~batch.reported.all(axis=1)),
            (metrics.novel, verdicts.novel),
            (metrics.corrected, verdicts.correction),
            (metrics.suppressed, verdicts.alerts & ~scored.alerts),
            (metrics.incidents, first),
        ):
            counter.inc(int(np.count_nonzero(rows)))
        metrics.latency.observe(time.time() - batch.flows.sent)
        return scored

    def flush(self) -> None:
        """Verdicts are published as they are scored."""

    def save(self) -> None:
        """Incidents are stored with their connections."""

    def restore(self) -> None:
        self._incidents = OpenIncidents(self._state.review.latest_ids())
