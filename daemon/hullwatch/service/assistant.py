"""A second process that classifies one batch while the daemon reads the next. It runs only under heavy load."""

import logging
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hullwatch.detect.model import Model
from hullwatch.detect.verdicts import Verdicts
from hullwatch.records.batch import Batch
from hullwatch.service.child import GONE, Child, parent
from hullwatch.service.tuning import tune_for_scoring

LARGE = 1000
"""A batch this large means that records come about as fast as one core can take them."""
IDLE_SECONDS = 60

log = logging.getLogger(__name__)


class Assistant:
    def __init__(self) -> None:
        self._child: Child | None = None
        self._model: Model | None = None
        self._greeted, self._used, self._resting_until = False, 0.0, 0.0
        self._working_on: Batch | None = None
        self._done: tuple[Batch, Verdicts] | None = None

    def start(self, model: Model, batch: Batch) -> bool:
        """Hand a batch over, if that is worth it. Call `classify` for it before starting the batch after the next."""
        if len(batch) < LARGE or time.monotonic() < self._resting_until:
            return False
        self._child, self._used = self._child or Child(__name__), time.monotonic()
        self._collect()
        try:
            if self._child is None or not (self._greeted or self._child.channel.poll()):
                return False
            self._greeted = self._greeted or self._child.channel.recv()
            features = replace(batch, ids=np.full(len(batch), "", dtype=object), context={})
            self._child.channel.send((None if model is self._model else model, features))
        except GONE:
            self._lose()
            return False
        self._model, self._working_on = model, batch
        return True

    def classify(self, model: Model, batch: Batch) -> Verdicts:
        """What was handed over is fetched. Anything else, or all if the process has died, is classified here."""
        if batch is self._working_on:
            self._collect()
        return self._done[1] if self._done and self._done[0] is batch else model.classify(batch)

    def rest(self) -> None:
        if self._working_on is None and time.monotonic() - self._used > IDLE_SECONDS:
            self.close()

    def close(self) -> None:
        if self._child:
            self._child.end()
        self._child = self._model = self._working_on = None
        self._greeted = False

    def _collect(self) -> None:
        if self._child and self._working_on is not None:
            try:
                self._done, self._working_on = (self._working_on, self._child.channel.recv()), None
            except GONE:
                self._lose()

    def _lose(self) -> None:
        log.warning("The second scoring process %s. Scoring goes on in one.", self._child and self._child.end())
        self._resting_until = time.monotonic() + IDLE_SECONDS
        self.close()


def assist() -> None:
    daemon = parent()
    tune_for_scoring()
    with suppress(*GONE):
        daemon.send(True)
        model, batch = daemon.recv()
        while True:
            daemon.send(model.classify(batch))
            newer, batch = daemon.recv()
            model = newer or model


if __name__ == "__main__":
    assist()
