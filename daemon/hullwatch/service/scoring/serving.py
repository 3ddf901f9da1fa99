"""The model in service. A swap replaces one reference, between two batches."""

import logging

from hullwatch.config.pipeline import Pipeline
from hullwatch.engine import Engine
from hullwatch.model.model import Model
from hullwatch.service.metrics import Metrics

log = logging.getLogger(__name__)


class Serving:
    def __init__(self, pipeline: Pipeline, metrics: Metrics) -> None:
        self.engine = Engine(pipeline)
        self._metrics = metrics

    @property
    def model(self) -> Model | None:
        return self.engine.model

    def swap(self, model: Model) -> None:
        metrics, summary = self._metrics, model.summary
        metrics.swaps.inc(self.model is not None)
        self.engine.swap(model)
        for gauge, values in (
            (metrics.model, {str(model.version): 1}),
            (metrics.stage_seconds, summary["stages"]),
            (metrics.support_vectors, summary["support_vectors"]),
        ):
            gauge.clear()
            for label, value in values.items():
                gauge.labels(label).set(value)
        for class_ in model.classes:
            metrics.verdicts.labels(class_)
        metrics.rows.set(summary["rows"])
        metrics.rows_kept.set(summary["rows_kept"])
        metrics.certified.set(summary["certified"])
        metrics.model_time.set_to_current_time()
        metrics.baseline.set(1)
        log.info("Serving model %d, which knows %s.", model.version, ", ".join(model.classes))
