"""Show connections to the learner before they are scored, and hold them while the model that they are due trains.

A backlog waits where a refreshed baseline is due and not trained yet, so its verdicts do not depend on how fast it is
read. Live traffic waits only for the first model.
"""

import logging
import time
from collections.abc import Sequence

from hullwatch.data.batch import Batch
from hullwatch.pace import Every
from hullwatch.service.labels.label_matcher import TrainerClient
from hullwatch.store.connections.batch_list import BatchList
from hullwatch.store.database import Database

MOST_WAIT_SECONDS = 120
"""A training process that hangs must not stop detection."""

log = logging.getLogger(__name__)


class RefreshBarrier:
    """What it holds is part of the checkpoint, because the profiles and the learner have seen it already."""

    def __init__(self, trainer: TrainerClient, db: Database) -> None:
        self._trainer, self._stored = trainer, (BatchList(db, "observed"), BatchList(db, "blocked"))
        self._observed, self._blocked = (each.load() for each in self._stored)
        self._due_since: float | None = None
        self._warning = Every(600)

    def __len__(self) -> int:
        return sum(map(len, self._observed + self._blocked))

    @property
    def closed(self) -> bool:
        return bool(self._blocked)

    def add(self, batches: Sequence[Batch]) -> None:
        self._blocked += batches

    def save(self) -> None:
        for stored, batches in zip(self._stored, (self._observed, self._blocked), strict=True):
            stored.save(batches)

    def release(self, *, has_model: bool, wait: bool) -> list[Batch]:
        """The connections that the model in service may score, in their order."""
        while self._blocked and not self._holds(has_model=has_model, wait=wait):
            batch = self._blocked.pop(0)
            count = self._trainer.observe(batch, has_model=has_model)
            self._observed += filter(None, [batch.take(slice(count))])
            self._blocked[:0] = filter(None, [batch.take(slice(count, None))])
        if not has_model:
            return []
        released, self._observed = self._observed, []
        return released

    def _holds(self, *, has_model: bool, wait: bool) -> bool:
        if not self._trainer.refreshing:
            self._due_since = None
            return False
        self._due_since = self._due_since or time.monotonic()
        if not has_model:
            return True
        if not wait:
            return False
        if time.monotonic() - self._due_since < MOST_WAIT_SECONDS:
            return True
        if self._warning.due():
            log.warning("The next baseline is not trained after %d s. Scoring on with the last one.", MOST_WAIT_SECONDS)
        return False
