"""A second process that classifies batches while the daemon reads the next. It runs only under heavy load."""

import logging
import pickle
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import Lock

from hullwatch.data.arrays import id_column
from hullwatch.data.batch import Batch
from hullwatch.data.flows import Flows
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.model import Model
from hullwatch.service.child import GONE, Child, parent
from hullwatch.service.tuning import tune_for_scoring

LARGE = 1000
"""A batch this large means that records come about as fast as one core can take them."""
PIECE = 2500
"""The verdicts of so many connections fit the socket's buffer."""
PATIENCE_SECONDS = 10
IDLE_SECONDS = 60

log = logging.getLogger(__name__)


class ScoringWorker:
    def __init__(self) -> None:
        self._line: _Line | None = None
        self._pieces: dict[int, list[tuple[Batch, Future[Verdicts]]]] = {}
        """Of each batch that was handed over, by the batch's identity."""
        self._used = self._resting_until = 0.0

    def start(self, model: Model, batch: Batch) -> None:
        """Hand a batch over, if that is worth it. `classify` must follow."""
        if len(batch) < LARGE or time.monotonic() < self._resting_until:
            return
        self._line, self._used = self._line or _Line(), time.monotonic()
        if self._line.greeting.done():
            features = replace(batch, ids=id_column([""] * len(batch)), flows=Flows.of(len(batch)))
            size = -(-len(batch) // -(-len(batch) // PIECE))
            pieces = (features.take(slice(first, first + size)) for first in range(0, len(batch), size))
            self._pieces[id(batch)] = [(piece, self._line.ask(model, piece)) for piece in pieces]

    def works_on(self, batch: Batch) -> bool:
        """Whether its verdicts are on their way. A process that has been silent for long is not waited for."""
        if self._line is None or time.monotonic() - self._used > PATIENCE_SECONDS:
            return False
        return not all(answer.done() for _, answer in self._pieces.get(id(batch), ()))

    def classify(self, model: Model, batch: Batch) -> Verdicts:
        """What the other process has not begun, or cannot end, is classified here, from the back."""
        if id(batch) not in self._pieces:
            return model.classify(batch)
        parts = [self._fetch(answer) or model.classify(piece) for piece, answer in self._pieces.pop(id(batch))[::-1]]
        return Verdicts.concatenate(parts[::-1])

    def rest(self) -> None:
        if time.monotonic() - self._used > IDLE_SECONDS:
            self.close()

    def close(self) -> str | None:
        line, self._line = self._line, None
        return line.end() if line else None

    def _fetch(self, answer: Future[Verdicts]) -> Verdicts | None:
        try:
            return None if answer.cancel() else answer.result(PATIENCE_SECONDS)
        except GONE:  # A time-out is an OSError too.
            if ending := self.close():
                log.warning("The second scoring process %s. Scoring goes on in one.", ending)
                self._resting_until = time.monotonic() + IDLE_SECONDS
            return None


class _Line:
    """The process, and two threads that talk to it. One has the next piece ready while the other awaits an answer."""

    def __init__(self) -> None:
        self._child, self._threads = Child(__name__), ThreadPoolExecutor(2)
        self._sending, self._receiving = Lock(), Lock()
        self._model: Model | None = None
        self._pickled = self._sent = b""
        self.greeting = self._threads.submit(self._child.channel.recv)

    def ask(self, model: Model, batch: Batch) -> Future[Verdicts]:
        if model is not self._model:  # In the caller's thread, because using a model fills its caches.
            self._model, self._pickled = model, pickle.dumps(model)
        return self._threads.submit(self._exchange, self._pickled, batch)

    def end(self) -> str:
        self._child.kill()
        self._threads.shutdown(cancel_futures=True)
        return self._child.end()

    def _exchange(self, model: bytes, batch: Batch) -> Verdicts:
        with self._sending:
            self._child.channel.send((None if model is self._sent else model, batch))
            self._sent = model
            self._receiving.acquire()  # Before the next may send, so that answers are taken in their order.
        try:
            verdicts: Verdicts = self._child.channel.recv()
        finally:
            self._receiving.release()
        return verdicts


def assist() -> None:
    daemon = parent()
    tune_for_scoring()
    with suppress(*GONE):
        daemon.send(True)
        while True:
            pickled, batch = daemon.recv()
            if pickled:
                model = pickle.loads(pickled)
            daemon.send(model.classify(batch))


if __name__ == "__main__":
    assist()
