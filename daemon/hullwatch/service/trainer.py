"""The learning half of the daemon: it takes what scorers report, and puts models and corrections into service."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.errors import HullwatchError
from hullwatch.learning.drift import Drift
from hullwatch.model.model import require_device
from hullwatch.model.overrides import Overrides
from hullwatch.offline.label_queue import LabelQueue
from hullwatch.output.verdict_documents import documents
from hullwatch.service.feedback import Feedback
from hullwatch.service.metrics import Metrics
from hullwatch.service.pace import Every
from hullwatch.service.retrainer import Retrainer
from hullwatch.service.serving import Serving
from hullwatch.store.sample import TrafficSample
from hullwatch.store.state import State

RENEWAL_SECONDS = 15
LONE_ALERTS = 3
"""An incident this small may be an oddity of normal traffic, and may enter the baseline. A larger one never does."""

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        pipeline: Pipeline,
        state: State,
        serving: Serving,
        announce: Callable[[str, bytes], None],
        metrics: Metrics,
    ) -> None:
        """`announce` tells other scorers of a model or of corrections."""
        self._pipeline, self._state, self._serving, self._announce, self._metrics = (
            pipeline,
            state,
            serving,
            announce,
            metrics,
        )
        self._sample, self._drift, self._queue = (
            TrafficSample(state.recent_db, pipeline),
            Drift(),
            LabelQueue(pipeline, state),
        )
        self._feedback = Feedback(pipeline, state.labels, self._drift, self._correct, metrics)
        self._retrainer = Retrainer(pipeline, state, self._sample, metrics)
        self._renewal, self._saving, self._news = Every(RENEWAL_SECONDS), Every(300, at_once=False), Every(10)
        self._reported = -1
        self._follow_current()

    def labelled(self, decided: ScoredBatch) -> None:
        self._state.labels.attach(self._pipeline, decided.batch, decided.verdicts.classes.tolist())

    def alerts(self, decided: ScoredBatch) -> None:
        if model := self._serving.model:
            self._state.review.add(decided, partial(documents, self._pipeline, model))

    def signatures(self, labels: Sequence[Label]) -> None:
        self._state.labels.add(self._pipeline, labels)

    def undecided(self, batch: Batch) -> None:
        """Take connections that wait for the first model, which is learned from them."""
        if self._serving.model is None:
            self._sample.offer(batch)

    def sample(self, decided: ScoredBatch) -> None:
        """Take a glimpse of the traffic. An attack that goes on must not become the new normal."""
        if decided := decided.take(np.flatnonzero(decided.batch.reported.all(axis=1))):
            self._drift.observe_novelty(decided.verdicts.novel)
            self._queue.offer(decided.batch)
            lone = np.array(self._state.review.sizes(decided.incidents)) <= LONE_ALERTS
            odd = decided.alerts & decided.verdicts.novel & (lone | self._retrainer.relearning)
            self._sample.offer(decided.batch.take(~decided.verdicts.alerts | odd))

    def step(self) -> None:
        if self._state.db.mark("relearn") and not self._retrainer.relearning:
            log.info("Forgetting the baseline. The current model serves until a new one is learned.")
            self._sample.clear()
            self._retrainer.relearning = True
        self._retrainer.step()
        self._follow_current()
        self._feedback.step()
        for signal in self._drift.detected():
            log.info("The rate of %s has changed.", signal)
            self._metrics.drift.labels(signal).inc()
            self._retrainer.hurry()
        if self._serving.model and self._renewal.due():
            self._queue.renew(self._serving.model)
            self._renewal.postpone(RENEWAL_SECONDS if self._state.review.queue() else 1)
        if self._saving.due():
            self._sample.save()
        if (progress := self.learning()) and self._sample.offered != self._reported and self._news.due():
            self._reported = self._sample.offered
            log.info("%s.", progress.capitalize())

    def learning(self) -> str | None:
        """How far along the baseline is, while it is being learned."""
        if self._serving.model and not self._retrainer.relearning:
            return None
        seen, wanted = self._sample.offered, self._pipeline.baseline.connections
        self._metrics.baseline.set(min(seen / wanted, 1))
        return f"learning the baseline: {min(seen, wanted):,} of {wanted:,} connections"

    def close(self) -> None:
        self._retrainer.close()
        self._sample.save()

    def _follow_current(self) -> None:
        """Serve the model that the state folder calls current, whether a retrain or a rollback made it so."""
        models, serving = self._state.models, self._serving
        while (number := models.current_number()) and number != (serving.model and serving.model.version):
            require_device(self._pipeline)
            try:
                model = models.load(self._pipeline, number)
            except HullwatchError as error:
                log.error("%s Going back to the model before it; no label is lost.", error)
                self._metrics.damaged.inc()
                models.discard_current()
                continue
            serving.swap(model)
            if self._retrainer.began:
                self._metrics.retrain_seconds.set(time.monotonic() - self._retrainer.began)
                self._retrainer.began = 0.0
            self._announce("model", models.path(number).read_bytes())
            self._feedback.start(model)

    def _correct(self, corrections: Overrides) -> None:
        self._serving.engine.overrides = corrections
        self._announce("corrections", corrections.dump())
