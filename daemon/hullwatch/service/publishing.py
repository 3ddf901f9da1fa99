"""Decide connections, and publish the verdicts that the user asked for."""

import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from hullwatch.detect.decided import Decided
from hullwatch.detect.documents import documents
from hullwatch.detect.incidents import OpenIncidents
from hullwatch.detect.model import Model
from hullwatch.pipeline.settings import Pipeline
from hullwatch.records.batch import Batch
from hullwatch.service.metrics import Metrics
from hullwatch.store.state import State
from hullwatch.stream.transport import Sink

Decide = Callable[[Model, Batch], Decided]


class Publisher:
    def __init__(self, pipeline: Pipeline, decide: Decide, sink: Sink, state: State, metrics: Metrics) -> None:
        self._pipeline, self._decide, self._sink, self._metrics = pipeline, decide, sink, metrics
        self._incidents = OpenIncidents(state.review.latest_ids())

    def __call__(self, model: Model, batch: Batch) -> Decided:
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
        metrics.latency.observe(time.time() - batch.context["sent"])
        return decided
