"""The model in service. A swap replaces one reference, between two batches."""

import logging

from hullwatch.detect.corrections import Corrections
from hullwatch.detect.model import Model
from hullwatch.detect.verdicts import Verdicts
from hullwatch.records.batch import Batch
from hullwatch.service.assistant import Assistant
from hullwatch.service.metrics import Metrics

log = logging.getLogger(__name__)


class Serving:
    def __init__(self, metrics: Metrics) -> None:
        self.model: Model | None = None
        self.corrections: Corrections | None = None
        self.assistant = Assistant()
        self._metrics = metrics

    def classify(self, model: Model, batch: Batch) -> Verdicts:
        verdicts = self.assistant.classify(model, batch)
        if self.corrections and self.corrections.model == model.version:
            return self.corrections.apply(model, batch, verdicts)
        return verdicts

    def swap(self, model: Model) -> None:
        metrics, summary = self._metrics, model.summary
        metrics.swaps.inc(self.model is not None)
        self.model, self.corrections = model, None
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
