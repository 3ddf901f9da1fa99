"""The learning half of the daemon: it drives the learner, and puts its models and overrides into service."""

import logging
import time
from collections.abc import Callable, Sequence

import numpy as np

from hullwatch.allocator import release_free_memory
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ALERT_RISK, ScoredBatch
from hullwatch.learning.jobs import Job, Outcome, run_job
from hullwatch.offline.label_queue import LabelQueue
from hullwatch.pace import Every
from hullwatch.service.metrics import Metrics
from hullwatch.service.scoring.serving import Serving
from hullwatch.service.training.incident_monitor import IncidentMonitor
from hullwatch.service.training.training_worker import TrainingWorker
from hullwatch.store.connections.blocks import Block
from hullwatch.store.models.model_store import Version
from hullwatch.store.models.sample_checkpoint import SampleCheckpoint
from hullwatch.store.models.stored_learner import StoredLearner
from hullwatch.store.state import State

QUEUE_SECONDS = 15
OVERRIDE_SECONDS = 0.5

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
        """`announce` tells other scorers of a model or of overrides."""
        self._pipeline, self._state, self._serving, self._metrics = pipeline, state, serving, metrics
        self._announce = announce
        self._stored = StoredLearner(pipeline, state, time.time())
        self._learner, self._worker = self._stored.learner, TrainingWorker()
        self._queue = LabelQueue(pipeline, state)
        self._queueing, self._overriding, self._reporting = Every(QUEUE_SECONDS), Every(OVERRIDE_SECONDS), Every(10)
        self._checkpoint, self._has_unsaved_rows = SampleCheckpoint(pipeline, state), False
        self._overridden: tuple[int, int] | None = None
        """The model and the revision of the labels that the overrides in service were made for."""
        self._trained: tuple[Job, Outcome | str] | None = None
        """A job that has ended, until it is due."""
        self._training_seconds = 0.0
        self._reported, self._classes = -1, set(state.labels.classes())
        self._incidents = IncidentMonitor(pipeline, state, announce, metrics)
        self._learner.sample = self._checkpoint.load()
        self._worker.keep_warm(self._learner.keeps_baseline)  # A backlog soon waits for a refresh.
        self._serve()
        release_free_memory()  # That of reading the labels.

    @property
    def refreshing(self) -> bool:
        return self._learner.refreshing

    def observe(self, batch: Batch, *, has_model: bool) -> int:
        self._has_unsaved_rows = True
        return self._learner.observe(batch, time.time())

    def labelled(self, scored: ScoredBatch) -> None:
        self._state.labels.attach(self._pipeline, scored.batch, scored.verdicts.classes.tolist())

    def alerts(self, blocks: Sequence[Block]) -> None:
        """They are in this state folder already."""

    def signatures(self, labels: Sequence[Label]) -> None:
        self._state.labels.add(self._pipeline, labels)

    def sample(self, scored: ScoredBatch) -> None:
        """Update drift and the label queue."""
        if scored := scored.take(np.flatnonzero(scored.batch.reported.all(axis=1))):
            self._learner.drift.observe_novelty(scored.verdicts.novel)
            self._queue.offer(scored.batch.take(~(scored.batch.flows.risk >= ALERT_RISK)))

    def step(self) -> None:
        now, learner = time.time(), self._learner
        self._stored.sync(now)
        self._incidents.step()
        if (job := self._worker.job) and (result := self._worker.result()) is not None:
            self._trained, self._training_seconds = (job, result), time.monotonic() - self._worker.began
        if self._trained and not self._is_held(*self._trained, now):
            (job, result), self._trained = self._trained, None
            self._finish(job, result, now)
        self._serve()
        for signal in learner.drift.detected():
            log.info("The rate of %s has changed.", signal)
            self._metrics.drift.labels(signal).inc()
            learner.schedule.hurry(now)
        self.start_job()
        self._worker.keep_warm(learner.model is None or len(learner.waiting) >= self._pipeline.retrain.min_labels)
        if learner.model and self._queueing.due():
            self._queue.renew(learner.model)
            self._queueing.postpone(QUEUE_SECONDS if self._state.queue.verdicts() else 1)
        if (progress := self.learning()) and learner.sample.count != self._reported and self._reporting.due():
            self._reported = learner.sample.count
            log.info("%s.", progress.capitalize())

    def start_job(self) -> None:
        """Start the retrain that is due, unless one is running."""
        if self._worker.job is None and self._trained is None and (job := self._stored.next_job(time.time())):
            if job.ranks_only:
                self._finish(job, run_job(job), time.time())
            else:
                self._worker.start(job)

    def learning(self) -> str | None:
        """How far along the baseline is, while it is being learned."""
        sample, wanted = self._learner.sample, self._pipeline.baseline.connections
        if self._learner.model and not sample.first:
            return None
        seen = min(sample.count, wanted) if sample.first else wanted
        self._metrics.baseline.set(seen / wanted)
        return f"learning the baseline: {seen:,} of {wanted:,} connections"

    def save(self) -> None:
        """Call inside the checkpoint's transaction."""
        self._checkpoint.save(self._learner.sample)
        self._has_unsaved_rows = False

    def restore(self) -> None:
        if self._has_unsaved_rows:
            sample, self._has_unsaved_rows = self._checkpoint.load(), False
            sample.closed = self._learner.sample.closed[: len(sample.closed)]  # A running job knows these very objects.
            self._learner.sample = sample

    def close(self) -> None:
        """Leave the sample where `train` finds it."""
        self._worker.close()
        self.restore()
        self._stored.save()

    def _is_held(self, job: Job, result: Outcome | str, now: float) -> bool:
        return bool(job.periods) and not isinstance(result, str) and self._learner.is_early(now)

    def _finish(self, job: Job, result: Outcome | str, now: float) -> None:
        if isinstance(result, str):
            self._metrics.retrains.labels("failed").inc()
            pause = self._learner.schedule.failed(now)
            log.error("Retraining failed, and will be tried again in %.0f s: %s", pause, result)
        elif (version := self._stored.commit(job, result, now)) is None:
            log.info("Dropping a candidate, because the model was rolled back while it trained.")
        else:
            self._serve()
            if not job.ranks_only:
                self._metrics.retrain_seconds.set(self._training_seconds)
                self._metrics.retrains.labels(version.status).inc()
            self._report(version)

    def _report(self, version: Version) -> None:
        if version.status == "accepted":
            log.info("Model %d is accepted. %s", version.number, version.reason)
            return
        log.warning(
            "Model %d is refused. %s",
            version.number,
            " ".join([version.reason, *(f"{each}." for each in version.examples)]),
        )
        if not version.batches:
            return
        if set(version.batches).isdisjoint(self._learner.waiting.batches):
            batches = ", ".join(version.batches[:10])
            log.warning("In quarantine until `hullwatch labels release` or `discard`: the label batches %s.", batches)
        else:
            log.info("Its batches will be tried apart, to find those that pass.")

    def _serve(self) -> None:
        """Serve the learner's model, whether a retrain or a rollback made it current, and its overrides."""
        learner, metrics = self._learner, self._metrics
        metrics.damaged.inc(self._stored.damaged_models)
        self._stored.damaged_models = 0
        if (model := learner.model) and model is not self._serving.model:
            self._serving.swap(model)
            self._announce("model", self._state.models.path(model.version).read_bytes())
            self._overriding.postpone(0)
        if self._overridden != (moment := (model.version if model else 0, learner.revision)) and self._overriding.due():
            self._overridden = moment
            if overrides := learner.overrides():
                self._serving.engine.overrides = overrides
                self._announce("corrections", overrides.dump())
            self._measure_labels()

    def _measure_labels(self) -> None:
        learner, metrics = self._learner, self._metrics
        metrics.waiting.set(len(learner.waiting) + learner.outdated)
        metrics.quarantined.set(self._state.labels.quarantined())
        accuracy, false_alarms, recall = learner.drift.rolling()
        metrics.accuracy.set(accuracy)
        metrics.false_alarms.set(false_alarms)
        for class_, share in recall.items():
            metrics.recall.labels(class_).set(share)
        for name in sorted((classes := set(self._state.labels.classes())) - self._classes):
            if news := self._pipeline.new_class_notice(name, self._classes):
                log.info("%s", news)
        self._classes = classes
