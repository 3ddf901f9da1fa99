"""The scoring half of the daemon: records in, verdicts out."""

import logging
import time
from collections import deque

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.label import SIGNATURE, Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.model.model import Model
from hullwatch.service.label_matcher import LabelMatcher, TrainerClient
from hullwatch.service.metrics import Metrics
from hullwatch.service.pace import Every
from hullwatch.service.publishing import Decide
from hullwatch.service.refresh_barrier import RefreshBarrier
from hullwatch.service.serving import Serving
from hullwatch.transport.intake import Arrivals, Intake
from hullwatch.transport.interfaces import Commit, Sink

SAMPLE = 500
"""Connections that the trainer is shown from each checkpoint."""
MOST_UNFINISHED = 25_000
TRICKLE = 500
BATCH_SECONDS = 0.03
"""A trickle of records is gathered for this long, because a batch costs much the same whatever its size."""

log = logging.getLogger(__name__)


class Scorer:
    def __init__(
        self,
        pipeline: Pipeline,
        intake: Intake,
        decide: Decide,
        serving: Serving,
        sink: Sink,
        archive: LabelMatcher,
        outbox: TrainerClient,
        metrics: Metrics,
        *,
        assisted: bool,
    ) -> None:
        self._pipeline, self.intake, self._decide, self._serving = pipeline, intake, decide, serving
        self._sink, self._archive, self._outbox, self._metrics = sink, archive, outbox, metrics
        self._barrier = RefreshBarrier(outbox)
        self._assistant = serving.assistant if assisted and pipeline.train.device == "cpu" else None
        self._unfinished: deque[tuple[Model, Batch]] = deque()
        self._read = self._finished = 0
        self._marks: deque[tuple[int, Commit]] = deque()
        """Each with the number of connections that must be finished first."""
        self._decided: list[ScoredBatch] = []
        self._session, self._lost = intake.session, 0
        self._rng = np.random.default_rng(0)
        self._warnings = {kind: Every(60) for kind in ("partial", "late")}
        self.read_until = 0.0
        """When the newest record so far was sent."""

    def step(self, timeout: float) -> None:
        began, model = time.monotonic(), self._serving.model
        full = self._barrier.closed or (model is None and len(self._barrier) >= self._pipeline.baseline.connections)
        arrivals = self.intake.poll(BATCH_SECONDS if self._unfinished or full else timeout, paused=full)
        if self._session != self.intake.session:
            self._read -= len(self._barrier)
            self._marks = deque(mark for mark in self._marks if mark[0] <= self._read)
            self._session, self._barrier = self.intake.session, RefreshBarrier(self._outbox)
        batches = [*arrivals.whole, *self._undecided(arrivals)]
        self._note(arrivals)
        self._read += sum(map(len, batches))
        self._barrier.add(batches)
        self._release(wait=len(self._barrier) >= TRICKLE or any(self.intake.source.lag.values()))
        self.finish(at_once=False)
        if model and 0 < sum(map(len, batches)) < TRICKLE and not any(self.intake.source.lag.values()):
            time.sleep(max(began + BATCH_SECONDS - time.monotonic(), 0))

    def finish(self, *, at_once: bool) -> None:
        """Publish the verdicts of the batches so far, in their order."""
        if at_once:
            self._release(wait=False)
        while self._unfinished and (at_once or not self._can_wait()):
            self._decided.append(self._decide(*self._unfinished.popleft()))
            self._finished += len(self._decided[-1])

    def _release(self, *, wait: bool) -> None:
        model = self._serving.model
        if (batch := self._barrier.release(has_model=model is not None, wait=wait)) and model:
            self.read_until = float(batch.flows.sent.max())
            self._unfinished.append((model, batch))
            if self._assistant:
                self._assistant.start(model, batch)

    def _can_wait(self) -> bool:
        """Batches come unevenly. With a few of them in hand, neither process has to wait for the other."""
        busy = self._assistant is not None and self._assistant.works_on(self._unfinished[0][1])
        return busy and sum(len(batch) for _, batch in self._unfinished) < MOST_UNFINISHED

    def remember(self) -> None:
        """Call once every published verdict is delivered."""
        if self._decided:
            decided, self._decided = ScoredBatch.concatenate(self._decided), []
            self._archive.remember(decided)
            self._outbox.sample(decided.take(np.sort(self._rng.permutation(len(decided))[:SAMPLE])))
            self._metrics.last_progress.set_to_current_time()

    def commit(self) -> None:
        """Call once every finished connection is remembered. A mark waits for the connections that came before it."""
        if self._assistant:
            self._assistant.rest()
        source = self.intake.source
        if not self._marks or self._marks[-1][0] < self._read:
            self._marks.append((self._read, self.intake.mark()))
        while self._marks and self._marks[0][0] <= self._finished:
            self._marks.popleft()[1]()
        if not any(source.lag.values()) and not source.trouble():
            self._metrics.last_progress.set_to_current_time()
        for stream, lag in source.lag.items():
            self._metrics.lag.labels(stream).set(lag)
        self._metrics.joining.set(self.intake.waiting())
        self._metrics.lost.inc(source.lost - self._lost)
        self._lost = source.lost

    def _undecided(self, arrivals: Arrivals) -> list[Batch]:
        """The join forgets in minutes, and the archive in days. So only here can a very late record be told."""
        if not (partial := arrivals.partial):
            return []
        late = self._archive.holds(partial.ids)
        arrivals.late += int(partial.reported[late].sum())
        if (partial := partial.take(~late)) and self._warnings["partial"].due():
            silent = ", ".join(np.array(list(self._pipeline.sensors))[~partial.reported.all(axis=0)])
            log.warning(
                "Deciding connections without a record from %s, such as %r. Is it silent, or do its ids differ?",
                silent,
                partial.ids[0],
            )
        return [partial] if partial else []

    def _note(self, arrivals: Arrivals) -> None:
        metrics = self._metrics
        for stream, count in (+arrivals.records).items():
            metrics.records.labels(stream).inc(count)
            metrics.last_record.labels(stream).set_to_current_time()
        metrics.passed_over.inc(arrivals.passed_over)
        metrics.late.inc(arrivals.late)
        if arrivals.late and self._warnings["late"].due():
            log.warning("Passing over records that came twice, or after their connection was decided.")
        if arrivals.signatures:
            self._outbox.signatures([Label(id_, class_, source=SIGNATURE) for id_, class_ in arrivals.signatures])
        if arrivals.rejected:
            self._sink.reject(arrivals.rejected)
            for each in arrivals.rejected:
                metrics.rejects.labels(each.reason).inc()
