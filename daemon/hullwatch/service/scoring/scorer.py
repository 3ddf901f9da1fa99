"""The scoring half of the daemon: records in, verdicts out."""

import logging
import time
from collections import deque
from typing import Protocol

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.data.label import SIGNATURE, Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.model import Model
from hullwatch.service.labels.label_matcher import LabelMatcher, TrainerClient
from hullwatch.service.lookback import Lookback
from hullwatch.service.metrics import Metrics
from hullwatch.service.pace import Every
from hullwatch.service.scoring.clock_monitor import ClockMonitor
from hullwatch.service.scoring.input_monitor import InputMonitor
from hullwatch.service.scoring.refresh_barrier import RefreshBarrier
from hullwatch.service.scoring.scoring_worker import PendingBatch, ScoringWorker
from hullwatch.service.scoring.serving import Serving
from hullwatch.store.state import State
from hullwatch.transport.intake import Arrivals, Intake
from hullwatch.transport.interfaces import Sink

SAMPLE = 500
"""Connections that the trainer is shown from each checkpoint."""
STORED_AT_ONCE = 8192
"""Storing copies connections several times, so a checkpoint takes about so many at a time."""
MOST_PENDING = 25_000
READ_AHEAD = 15_000
"""Connections that are read while a backlog waits for a refresh, so that both cores have work."""
TRICKLE = 500
BATCH_SECONDS = 0.03
"""A trickle of records is gathered for this long, because a batch costs much the same whatever its size."""

log = logging.getLogger(__name__)


class ScoringStage(Protocol):
    """What a role does with each batch. Its state is part of the checkpoint, so it sees each connection once."""

    gives_verdicts: bool

    def observe_events(self, events: Events) -> None:
        """Take the records of the other logs, just before the connections that were read with them."""

    def observe(self, batch: Batch) -> Batch:
        """Add the features that depend on earlier connections. Called in their order, before any model sees them."""

    def score(self, model: Model, batch: Batch, verdicts: Verdicts | None) -> ScoredBatch:
        """`verdicts` are the model's own, if the scoring worker has computed them."""

    def flush(self) -> None:
        """Publish what has gathered since the last checkpoint."""

    def save(self) -> None:
        """Store the state, inside the checkpoint's transaction."""

    def restore(self) -> None:
        """Return to the last `save`, because the records since then will be read again."""


class Scorer:
    def __init__(
        self,
        pipeline: Pipeline,
        intake: Intake,
        stage: ScoringStage,
        serving: Serving,
        sink: Sink,
        matcher: LabelMatcher,
        trainer: TrainerClient,
        metrics: Metrics,
        state: State,
        worker: ScoringWorker | None = None,
    ) -> None:
        self._pipeline, self.intake, self._stage, self._serving = pipeline, intake, stage, serving
        self._sink, self._matcher, self._trainer, self._metrics, self._worker = sink, matcher, trainer, metrics, worker
        self.inputs, self.clocks = InputMonitor(intake, metrics), ClockMonitor(serving.engine)
        self._db, self._spool = state.recent_db, state.history.spool
        self._barrier = RefreshBarrier(trainer, self._db)
        self._lookback = Lookback(pipeline, state, serving.engine) if stage.gives_verdicts else None
        self._pending: deque[PendingBatch] = deque()
        self._scored: list[ScoredBatch] = []
        """Since the last checkpoint."""
        self._generation = intake.generation
        self._rng = np.random.default_rng(0)
        self._partial_warning = Every(60)
        self.read_until = 0.0
        """When the newest record so far was sent."""

    def step(self, timeout: float) -> None:
        began, model = time.monotonic(), self._serving.model
        closed, held = self._barrier.closed, len(self._barrier)
        full = (closed and held >= READ_AHEAD) if model else (closed or held >= self._pipeline.baseline.connections)
        batches = self._read(BATCH_SECONDS if self._pending or closed or full else timeout, paused=full)
        self._barrier.add(batches)
        for each in batches:
            self.clocks.observe(each)
        source = self.intake.source  # Until it has joined its group, its lag is not known.
        in_backlog = len(self._barrier) >= TRICKLE or any(source.lag.values()) or bool(source.trouble())
        if (batch := self._barrier.release(has_model=model is not None, wait=in_backlog)) and model:
            self._submit(model, batch)
        while self._pending and (self._pending[0].ready() or sum(map(len, self._pending)) >= MOST_PENDING):
            self._score_next()
        if model and 0 < sum(map(len, batches)) < TRICKLE and not any(self.intake.source.lag.values()):
            time.sleep(max(began + BATCH_SECONDS - time.monotonic(), 0))

    def flush(self) -> None:
        """Publish the verdicts of every batch so far."""
        while self._pending:
            self._score_next()
        if self._lookback:
            self._lookback.apply()
        self._stage.flush()
        if self._worker:
            self._worker.close_if_idle()

    def save(self) -> None:
        """Call after `flush`, once all is delivered, inside the checkpoint's transaction."""
        total = sum(map(len, self._scored))
        while self._scored:
            count = int(np.searchsorted(np.cumsum(list(map(len, self._scored))), STORED_AT_ONCE)) + 1
            scored, self._scored = ScoredBatch.concatenate(self._scored[:count]), self._scored[count:]
            self._matcher.remember(scored, self._spool if self._stage.gives_verdicts else None)
            shown = self._rng.permutation(len(scored))[: SAMPLE * len(scored) // total]
            self._trainer.sample(scored.take(np.sort(shown)))
            self._metrics.last_progress.set_to_current_time()
        self._stage.save()
        if self._lookback:
            self._lookback.save()
        self._barrier.save()
        self.intake.save()

    def commit(self) -> None:
        """Call after the checkpoint. Connections that are held on this disk alone are not declared done."""
        if not self._barrier:
            self.intake.source.commit()
            if self._lookback:
                self._lookback.start()

    def _read(self, timeout: float, *, paused: bool) -> list[Batch]:
        arrivals = self.intake.poll(timeout, paused=paused)
        if self._generation != self.intake.generation:
            self._generation, self._pending, self._scored = self.intake.generation, deque(), []
            self._barrier = RefreshBarrier(self._trainer, self._db)
            self._trainer.restore()
            self._stage.restore()
        batches = [*arrivals.whole, *self._unscored_partials(arrivals)]
        batches += filter(None, (each.take(~self._matcher.holds(each.ids)) for each in arrivals.paired))
        self.inputs.count(arrivals)
        if arrivals.signatures:
            self._trainer.signatures([Label(id_, class_, source=SIGNATURE) for id_, class_ in arrivals.signatures])
        if rejected := [each for counts in arrivals.streams.values() for each in counts.rejected]:
            self._sink.reject(rejected)
        if events := Events.concatenate(arrivals.events):
            self._stage.observe_events(events)
        return [self._stage.observe(Batch.concatenate(batches))] if batches else []

    def _submit(self, model: Model, batch: Batch) -> None:
        """Batches come unevenly. With a few of them pending, neither process has to wait for the other."""
        self.read_until = float(batch.flows.sent.max())
        self._pending.append(self._worker.submit(model, batch) if self._worker else PendingBatch(model, batch))

    def _score_next(self) -> None:
        pending = self._pending.popleft()
        self._scored.append(self._stage.score(pending.model, pending.batch, pending.verdicts()))

    def _unscored_partials(self, arrivals: Arrivals) -> list[Batch]:
        """Drop partial records whose id is already stored: the join no longer remembers them."""
        if not (partial := arrivals.partial):
            return []
        late = self._matcher.holds(partial.ids)
        arrivals.late += int(partial.reported[late].sum())
        if (partial := partial.take(~late)) and self._partial_warning.due():
            silent = ", ".join(np.array(list(self._pipeline.sensors))[~partial.reported.all(axis=0)])
            log.warning(
                "Scoring connections without a record from %s, such as %r. Is it silent, or do its ids differ?",
                silent,
                partial.ids[0],
            )
        return [partial] if partial else []
