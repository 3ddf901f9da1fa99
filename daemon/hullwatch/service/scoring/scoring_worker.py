"""A second process that classifies batches while the daemon reads the next. It runs only under heavy load."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import ceil
from threading import Lock

from hullwatch.data.arrays import id_column
from hullwatch.data.batch import Batch
from hullwatch.data.flows import Flows
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.model import Model
from hullwatch.service.child import GONE, Child, Snapshot, parent
from hullwatch.service.tuning import tune_for_scoring

LARGE = 1000
"""A batch this large means that records come about as fast as one core can take them."""
SLICE = 2500
"""The verdicts of so many connections fit the socket's buffer."""
TIMEOUT_SECONDS = 10
IDLE_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PendingBatch:
    """A batch that waits to be scored, with the model that served when it was read."""

    model: Model
    batch: Batch
    slices: Sequence[tuple[Batch, Future[Verdicts]]] = ()
    """What the worker was asked to classify, with its answers."""
    worker: "ScoringWorker | None" = None
    submitted: float = field(default_factory=time.monotonic)

    def __len__(self) -> int:
        return len(self.batch)

    def ready(self) -> bool:
        """Whether there is no point in waiting longer for the worker."""
        return all(answer.done() for _, answer in self.slices) or time.monotonic() - self.submitted > TIMEOUT_SECONDS

    def verdicts(self) -> Verdicts | None:
        """None if the worker was not asked. What it has not begun, or cannot end, is classified here, from the back."""
        if self.worker is None:
            return None
        parts = [self.worker.result(answer) or self.model.classify(rows) for rows, answer in reversed(self.slices)]
        return Verdicts.concatenate(parts[::-1])


class ScoringWorker:
    def __init__(self) -> None:
        self._process: WorkerProcess | None = None
        self._used = self._disabled_until = 0.0

    def submit(self, model: Model, batch: Batch) -> PendingBatch:
        """Hand a batch over, if that is worth it."""
        if len(batch) < LARGE or time.monotonic() < self._disabled_until:
            return PendingBatch(model, batch)
        process = self._process = self._process or WorkerProcess()
        self._used = time.monotonic()
        if not process.started.done():
            return PendingBatch(model, batch)
        features = replace(batch, ids=id_column([""] * len(batch)), flows=Flows.of(len(batch)))
        size = ceil(len(batch) / ceil(len(batch) / SLICE))
        slices = (features.take(slice(first, first + size)) for first in range(0, len(batch), size))
        return PendingBatch(model, batch, [(rows, process.classify(model, rows)) for rows in slices], self)

    def result(self, answer: Future[Verdicts]) -> Verdicts | None:
        """None if the process had not begun, or has failed."""
        try:
            return None if answer.cancel() else answer.result(TIMEOUT_SECONDS)
        except GONE:  # A time-out is an OSError too.
            if ending := self.close():
                log.warning("The second scoring process %s. Scoring goes on in one.", ending)
                self._disabled_until = time.monotonic() + IDLE_SECONDS
            return None

    def close_if_idle(self) -> None:
        if time.monotonic() - self._used > IDLE_SECONDS:
            self.close()

    def close(self) -> str | None:
        """Returns how the process ended, if there was one."""
        process, self._process = self._process, None
        return process.end() if process else None


class WorkerProcess:
    """The process, and two threads that talk to it. One has the next slice ready while the other awaits an answer."""

    def __init__(self) -> None:
        self._child, self._threads = Child(__name__), ThreadPoolExecutor(2)
        self._sending, self._receiving = Lock(), Lock()
        self._model: Model | None = None
        self._snapshot = self._sent = Snapshot(None)
        self.started = self._threads.submit(self._await_start)

    def classify(self, model: Model, batch: Batch) -> Future[Verdicts]:
        if model is not self._model:  # In the caller's thread, because using a model fills its caches.
            self._model, self._snapshot = model, Snapshot(model)
        return self._threads.submit(self._exchange, self._snapshot, batch)

    def end(self) -> str:
        self._child.kill()
        self._threads.shutdown(cancel_futures=True)
        return self._child.end()

    def _await_start(self) -> None:
        self._child.channel.recv()
        log.info("The load is heavy, so a second process shares the scoring.")

    def _exchange(self, model: Snapshot, batch: Batch) -> Verdicts:
        with self._sending:
            self._child.channel.send((None if model is self._sent else model, batch))
            self._sent = model
            self._receiving.acquire()  # Before the next may send, so that answers are taken in their order.
        try:
            verdicts: Verdicts = self._child.channel.recv()
        finally:
            self._receiving.release()
        return verdicts


def serve_daemon() -> None:
    daemon = parent()
    tune_for_scoring()
    with suppress(*GONE):
        daemon.send(True)
        while True:
            new, batch = daemon.recv()
            if new:
                model = new
            daemon.send(model.classify(batch))


if __name__ == "__main__":
    serve_daemon()
