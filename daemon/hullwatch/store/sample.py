"""A sample of the traffic, for the baseline to learn and for the gate to try candidates on."""

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.store.database import Database
from hullwatch.store.packing import pack_batch, unpack_batch

MEMORY = 40
"""In sample sizes. Until so many connections were offered all count alike, and after that the older ones fade."""


class TrafficSample:
    def __init__(self, db: Database, pipeline: Pipeline, size: int = 5000) -> None:
        self._db, self._size, self._rng = db, size, np.random.default_rng(0)
        stored = db.mark("sample")
        self.batch = unpack_batch(stored) if stored else Batch.unset(pipeline)
        self.offered: int = db.mark("offered") or 0

    def offer(self, batch: Batch) -> None:
        """Reservoir sampling (Vitter's algorithm R), with a floor on a newcomer's chance."""
        held = set(self.batch.ids.tolist())
        batch = batch.take(np.array([id_ not in held for id_ in batch.ids.tolist()], dtype=bool))
        size, old = max(self._size, len(self.batch)), len(self.batch)
        room = min(size - old, len(batch))
        rows = np.arange(old + room)
        seen = (self.offered + np.arange(room, len(batch)) + 1).clip(size, MEMORY * size)
        places = self._rng.integers(seen)
        rows[places[places < size]] = old + room + np.flatnonzero(places < size)
        self.batch = Batch.concatenate([self.batch, batch]).take(rows)
        self.offered += len(batch)

    def clear(self) -> None:
        self.batch, self.offered = self.batch.take(slice(0)), 0

    def save(self) -> None:
        with self._db.transaction():
            self._db.set_mark("sample", pack_batch(self.batch))
            self._db.set_mark("offered", self.offered)
