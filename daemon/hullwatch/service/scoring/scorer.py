"""The scoring half of the daemon: records in, verdicts out."""

import logging
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.data.label import SIGNATURE, Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.model import Model
from hullwatch.pace import Every
from hullwatch.service.labels.label_matcher import LabelMatcher, TrainerClient
from hullwatch.service.lookback import Lookback
from hullwatch.service.metrics import Metrics
from hullwatch.service.scoring.clock_monitor import ClockMonitor
from hullwatch.service.scoring.input_monitor import InputMonitor
from hullwatch.service.scoring.refresh_barrier import RefreshBarrier
from hullwatch.service.scoring.serving import Serving
from hullwatch.service.tuning import spare_cores
from hullwatch.store.connections.blocks import BLOCK_ROWS, Block, encode
from hullwatch.store.engine_store import moves
from hullwatch.store.state import State
from hullwatch.transport.intake import BATCH_SECONDS, TRICKLE, Arrivals, Input
from hullwatch.transport.interfaces import Progress, Sink

SAMPLE = 500
"""Connections that the trainer is shown from each checkpoint."""
MOST_SCORED, MOST_PENDING = 8192, 16_000
"""Connections that are scored at a time, and that may wait for their verdicts."""
READ_AHEAD = 15_000
"""Connections that are read while a backlog waits for a refresh, so that both cores have work."""
REFRESH_POLL_SECONDS = 0.01

log = logging.getLogger(__name__)


class ScoringStage(Protocol):
    """What a role does with each batch. Its state is part of the checkpoint, so it sees each connection once."""

    gives_verdicts: bool
    classifies: bool
    """Whether it has all of a connection's features, and so needs the model's own verdicts."""

    def observe(self, batch: Batch, events: Events) -> Batch:
        """Add the features that depend on earlier records. Called in their order, before any model sees them."""

    def score(self, model: Model, batch: Batch, verdicts: Verdicts | None) -> ScoredBatch:
        """`verdicts` are given to a stage that `classifies`."""

    def flush(self) -> None:
        """Publish what has gathered since the last checkpoint."""

    def save(self) -> None:
        """Store the state, inside the checkpoint's transaction."""

    def restore(self) -> None:
        """Return to the last `save`, because the records since then will be read again."""


class PendingBatch(NamedTuple):
    """A batch that waits to be scored, with the model that served when it was read."""

    model: Model
    batch: Batch
    verdicts: Future[Verdicts] | None

    def is_ready(self) -> bool:
        return self.verdicts is None or self.verdicts.done()


class PackedBatch(NamedTuple):
    """Scored connections that wait for the checkpoint. Compressed, they take a tenth of the memory."""

    blocks: Future[list[Block]]
    rows: int
    sample: ScoredBatch


class Scorer:
    def __init__(
        self,
        pipeline: Pipeline,
        input: Input,
        inputs: InputMonitor,
        stage: ScoringStage,
        serving: Serving,
        sink: Sink,
        matcher: LabelMatcher,
        trainer: TrainerClient,
        metrics: Metrics,
        state: State,
    ) -> None:
        self._pipeline, self._input, self._stage, self._serving = pipeline, input, stage, serving
        self._sink, self._matcher, self._trainer, self._metrics = sink, matcher, trainer, metrics
        self.inputs, self.clocks = inputs, ClockMonitor(serving.engine)
        self._db, self._spool = state.recent_db, state.history.spool
        self._moves = moves(self._db).get()
        self._barrier = RefreshBarrier(trainer, self._db)
        self._lookback = Lookback(pipeline, state, serving.engine) if stage.gives_verdicts else None
        self._threads = ThreadPoolExecutor(spare_cores())
        self._pending: deque[PendingBatch] = deque()
        self._scored: list[ScoredBatch] = []
        self._packed: list[PackedBatch] = []
        self._progress: list[Progress] = []
        """These three are for the next checkpoint."""
        self._rng = np.random.default_rng(0)
        self._partial_warning = Every(60)
        self.read_until = 0.0
        """When the newest record so far was sent."""

    def step(self, timeout: float) -> None:
        model, closed, held = self._serving.model, self._barrier.closed, len(self._barrier)
        full = (closed and held >= READ_AHEAD) if model else (closed or held >= self._pipeline.baseline.connections)
        if closed:
            timeout = REFRESH_POLL_SECONDS if self._trainer.refreshing else 0
        elif self._pending or full:
            timeout = BATCH_SECONDS
        batches = self._read(timeout, paused=full)
        self._barrier.add(batches)
        for each in batches:
            self.clocks.observe(each)
        state = self.inputs.state  # Until the source has joined its group, its lag is not known.
        in_backlog = len(self._barrier) >= TRICKLE or state.lags or bool(state.trouble)
        if (released := self._barrier.release(has_model=model is not None, wait=in_backlog)) and model:
            self._submit(model, released)
        most = MOST_PENDING if state.lags else 0  # In a backlog, the next batch is observed in the meantime.
        while self._pending and (self._pending[0].is_ready() or sum(len(each.batch) for each in self._pending) > most):
            self._score_next()

    def flush(self) -> None:
        """Publish the verdicts of every batch so far."""
        while self._pending:
            self._score_next()
        self._pack()
        if self._lookback:
            self._lookback.apply()
        self._stage.flush()

    def save(self) -> None:
        """Call after `flush`, once all is delivered, inside the checkpoint's transaction."""
        if moves(self._db).get() != self._moves:
            return  # The held connections have left or come with a site, and the input is about to start over.
        packed, self._packed = self._packed, []
        if total := sum(each.rows for each in packed):
            blocks = [block for each in packed for block in each.blocks.result()]
            self._matcher.remember(blocks, self._spool if self._stage.gives_verdicts else None)
            shown = [self._some(each.sample, SAMPLE * each.rows // total) for each in packed]
            self._trainer.sample(ScoredBatch.concatenate(shown))
            self._metrics.last_progress.set_to_current_time()
        self._stage.save()
        if self._lookback:
            self._lookback.save()
        self._barrier.save()
        for progress in self._progress:
            progress.store(self._db)

    def commit(self) -> None:
        """Call after the checkpoint. Connections that are held on this disk alone are not declared done."""
        self._input.saved(len(self._progress), is_done=not self._barrier)
        self._progress = []
        if self._lookback and not self._barrier:
            self._lookback.start()

    def _read(self, timeout: float, *, paused: bool) -> list[Batch]:
        batches, events = list[Batch](), list[Events]()
        for arrivals in self._input.poll(timeout, paused=paused):
            if arrivals.starts_over:  # Only once all before it is saved.
                self._pending, self._scored, self._packed, batches, events = deque(), [], [], [], []
                self._moves = moves(self._db).get()
                self._barrier = RefreshBarrier(self._trainer, self._db)
                self._trainer.restore()
                self._stage.restore()
            events += [each.behind(sum(map(len, batches))) for each in arrivals.events]
            batches += [*arrivals.whole, *self._unscored_partials(arrivals)]
            batches += filter(None, (each.take(~self._matcher.holds(each.ids)) for each in arrivals.paired))
            self._progress += [arrivals.progress] if arrivals.progress else []
            self.inputs.count(arrivals)
            if arrivals.signatures:
                self._trainer.signatures([Label(id_, class_, source=SIGNATURE) for id_, class_ in arrivals.signatures])
            if rejected := [each for counts in arrivals.streams.values() for each in counts.rejected]:
                self._sink.reject(rejected)
        if not ((joined := Events.concatenate(events)) or batches):
            return []
        observed = self._stage.observe(Batch.concatenate(batches or [Batch.unset(self._pipeline)]), joined)
        return [observed] if batches else []

    def _submit(self, model: Model, batches: Sequence[Batch]) -> None:
        """The kernels run without the interpreter's lock, so threads put the spare cores to use."""
        for batch in batches:
            self.read_until, parts = float(batch.flows.sent.max()), -(-len(batch) // MOST_SCORED)
            for start, end in pairwise(len(batch) * part // parts for part in range(parts + 1)):
                rows = batch.take(slice(start, end))
                verdicts = self._threads.submit(model.classify, rows) if self._stage.classifies else None
                self._pending.append(PendingBatch(model, rows, verdicts))

    def _score_next(self) -> None:
        model, batch, verdicts = self._pending.popleft()
        self._scored.append(self._stage.score(model, batch, verdicts.result() if verdicts else None))
        if sum(map(len, self._scored)) >= BLOCK_ROWS // 2:
            self._pack()

    def _pack(self) -> None:
        """Compress in a thread, so that the checkpoint has only to insert the blocks."""
        if self._scored:
            scored, self._scored = ScoredBatch.concatenate(self._scored), []
            blocks = self._threads.submit(encode, scored, self._matcher.spared(scored))
            self._packed.append(PackedBatch(blocks, len(scored), self._some(scored, SAMPLE)))

    def _some(self, scored: ScoredBatch, count: int) -> ScoredBatch:
        return scored.take(np.sort(self._rng.permutation(len(scored))[:count]))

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
