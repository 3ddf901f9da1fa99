"""When to retrain, and what to do with the result."""

import logging
import time

from hullwatch.config.pipeline import Pipeline
from hullwatch.service.metrics import Metrics
from hullwatch.service.pace import Every
from hullwatch.service.training_worker import Job, TrainingWorker
from hullwatch.store.model_store import Version
from hullwatch.store.sample import TrafficSample
from hullwatch.store.state import State

SMALLEST_BASELINE = 200
"""A quiet site gets a first model from this many connections, and a new one each time that they double."""
MOST_TRIED_ALONE = 8

log = logging.getLogger(__name__)


class Retrainer:
    def __init__(self, pipeline: Pipeline, state: State, sample: TrafficSample, metrics: Metrics) -> None:
        self._pipeline, self._state, self._sample, self._metrics = pipeline, state, sample, metrics
        self._worker = TrainingWorker(pipeline, state.path)
        self._tick, self._counting = Every(pipeline.retrain.every, at_once=False), Every(1)
        self._refresh = Every(pipeline.baseline.every, at_once=False)
        self._counted: tuple[int, int | None] = (-1, None)
        self._waiting = self._failures = 0
        self._trained_on = (len(sample.batch), sample.offered)
        self._untried: list[tuple[str, str]] = []
        self.relearning = False
        self.began = 0.0

    def hurry(self) -> None:
        """Bring the next retrain forward, if it has the labels that it needs."""
        if self._waiting >= self._pipeline.retrain.min_labels and not self._failures:
            self._tick.postpone(0)

    def step(self) -> None:
        job = self._worker.job
        if (result := self._worker.result()) is not None and job:
            self._finish(job, result)
        if self._counting.due():
            self._count()
        if self._worker.job is None and self._due():
            self._sample.save()
            self._trained_on, self.began = (len(self._sample.batch), self._sample.offered), time.monotonic()
            self._worker.start(self._job())

    def _job(self) -> Job:
        number, current = self._state.models.next_number(), self._state.models.current()
        if current and self.relearning:
            return Job(number, current, gated=False, afresh=True, until=current.revision)
        if current and (vouched := self._state.labels.vouched()) > current.revision:
            return Job(number, current, gated=False, until=vouched)
        return Job(number, current, gated=True, afresh=self.relearning)

    def close(self) -> None:
        self._worker.close()

    def _count(self) -> None:
        labels, models = self._state.labels, self._state.models
        if (moment := (labels.revision(), models.current_number())) != self._counted:
            current, self._counted = models.current(), moment
            self._waiting = labels.waiting(current.revision if current else 0)
            self._metrics.waiting.set(self._waiting)
            self._metrics.quarantined.set(labels.quarantined())
            if self._waiting >= self._pipeline.retrain.min_labels or current is None:
                self._worker.warm()

    def _due(self) -> bool:
        size, wanted = len(self._sample.batch), self._pipeline.baseline.connections
        first = self._counted[1] is None
        if (first or self.relearning) and self._sample.offered >= wanted:
            return not self._failures or self._tick.due()
        if self.relearning or not self._tick.due():
            return False
        self._count()
        if self._waiting >= self._pipeline.retrain.min_labels or (self._waiting and not self._job().gated):
            return True
        if self._untried and not self._waiting:
            batch, why = self._untried.pop()
            return self._state.labels.release(batch, vouched=False, why=why) > 0
        if first:
            return size >= min(SMALLEST_BASELINE, wanted)
        return self._presumes() and (
            size >= max(2 * self._trained_on[0], SMALLEST_BASELINE)
            or (self._sample.offered > self._trained_on[1] and self._refresh.due())
        )

    def _presumes(self) -> bool:
        """Whether the model takes its idea of normal from unlabelled traffic."""
        current = self._state.models.current()
        return self._pipeline.train.presume_normal or (current is not None and current.revision == 0)

    def _finish(self, job: Job, result: Version | str) -> None:
        if isinstance(result, str):
            self._failures += 1
            self._tick.postpone(pause := self._pipeline.retrain.every * 2 ** min(self._failures - 1, 5))
            self._metrics.retrains.labels("failed").inc()
            log.error("Retraining failed, and will be tried again in %.0f s: %s", pause, result)
            return
        self._failures = 0
        with self._state.db.transaction():
            if self._state.models.current_number() != result.parent:
                log.info("Dropping a candidate, because the model was rolled back while it trained.")
                return
            self._state.models.record(result)
            if result.status == "refused" and job.parent:
                self._refuse(result, job.parent)
            if job.afresh:
                self.relearning = False
                self._state.db.set_mark("relearn", False)
        self._metrics.retrains.labels(result.status).inc()
        self._count()
        if result.status == "accepted":
            log.info("Model %d is accepted. %s", result.number, result.reason)

    def _refuse(self, candidate: Version, current: Version) -> None:
        labels, why = self._state.labels, f"model {candidate.number} was refused"
        batches = labels.quarantine(current.revision, candidate.revision, why)
        log.warning("Model %d is refused. %s", candidate.number, candidate.reason)
        if batches:
            log.warning(
                "In quarantine until `hullwatch labels release`: the label batches %s.", ", ".join(batches[:10])
            )
        elif labels.waiting(current.revision, until=candidate.revision):
            labels.vouch(candidate.revision)  # Only retractions are to blame, and they are always allowed.
        if 1 < len(batches) <= MOST_TRIED_ALONE:
            self._untried = [(batch, why) for batch in batches]
            log.info("Each of them will be tried alone, so that an honest one does not suffer for its neighbour.")
