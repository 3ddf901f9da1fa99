"""Decide connections, and publish the verdicts that the user asked for."""

import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.incidents.grouping import OpenIncidents
from hullwatch.model.model import Model
from hullwatch.output.verdict_documents import documents
from hullwatch.service.metrics import Metrics
from hullwatch.store.state import State
from hullwatch.transport.interfaces import Sink

Decide = Callable[[Model, Batch], ScoredBatch]


class Publisher:
    def __init__(self, pipeline: Pipeline, decide: Decide, sink: Sink, state: State, metrics: Metrics) -> None:
        self._pipeline, self._decide, self._sink, self._metrics = pipeline, decide, sink, metrics
        self._incidents = OpenIncidents(state.review.latest_ids())

    def __call__(self, model: Model, batch: Batch) -> ScoredBatch:
        decided = self._decide(model, batch)
        first = self._incidents.first(decided.incidents)
        wanted = {"all": np.ones_like(first), "alerts": decided.alerts, "incidents": first}[
            self._pipeline.output.publish
        ]
        if wanted.any():
            published = decided.take(wanted)
            self._sink.publish(published.batch.ids.tolist(), documents(self._pipeline, model, published))

        metrics, verdicts = self._metrics, decided.verdicts
        for class_, count in Counter(verdicts.classes.tolist()).items():
            metrics.verdicts.labels(class_).inc(count)
        for counter, rows in (
            (metrics.partial, ~batch.reported.all(axis=1)),
            (metrics.novel, verdicts.novel),
            (metrics.corrected, verdicts.correction),
            (metrics.suppressed, verdicts.alerts & ~decided.alerts),
            (metrics.incidents, first),
        ):
            counter.inc(int(np.count_nonzero(rows)))
        metrics.latency.observe(time.time() - batch.flows.sent)
        return decided
