"""What a label does before the next retrain: it corrects its look-alikes, and it scores the verdict that it follows."""

from collections.abc import Callable

from hullwatch.config.pipeline import Pipeline
from hullwatch.learning.drift import Drift
from hullwatch.learning.fit_overrides import OverrideLearner
from hullwatch.model.model import Model
from hullwatch.model.overrides import Overrides
from hullwatch.service.metrics import Metrics
from hullwatch.store.label_log import LabelStore
from hullwatch.store.training_set import changes

REAPPLIED = 1000
"""A new model is corrected by the newest labels too, since a few may not outweigh all that it learned before."""


class Feedback:
    def __init__(
        self,
        pipeline: Pipeline,
        labels: LabelStore,
        drift: Drift,
        publish: Callable[[Overrides], None],
        metrics: Metrics,
    ) -> None:
        self._pipeline, self._labels, self._drift, self._publish, self._metrics = (
            pipeline,
            labels,
            drift,
            publish,
            metrics,
        )
        self._revision = labels.revision()
        self._corrector: OverrideLearner | None = None

    def start(self, model: Model) -> None:
        if self._pipeline.retrain.corrections:
            self._corrector = OverrideLearner(model)
            if examples := changes(self._labels, self._pipeline, 0, newest=REAPPLIED).examples:
                self._corrector.learn(examples.batch, examples.classes)
            self._publish(self._corrector.overlay(self._labels.revision()))

    def step(self) -> None:
        if self._labels.revision() == self._revision:
            return
        changed = changes(self._labels, self._pipeline, self._revision)
        self._revision, examples = changed.revision, changed.examples
        if self._corrector and changed.ids:
            self._corrector.forget(list(set(changed.ids).difference(examples.batch.ids.tolist())))
            if examples:
                self._corrector.learn(examples.batch, examples.classes)
            self._publish(self._corrector.overlay(changed.revision))
        if (judged := changed.verdicts != "").any():
            self._drift.observe_labels(changed.verdicts[judged], examples.classes[judged])
            accuracy, false_alarms, recall = self._drift.rolling()
            self._metrics.accuracy.set(accuracy)
            self._metrics.false_alarms.set(false_alarms)
            for class_, share in recall.items():
                self._metrics.recall.labels(class_).set(share)
