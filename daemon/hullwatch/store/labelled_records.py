"""The features and source of each labelled connection, and the class that it was given before its label was known."""

from collections.abc import Sequence

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.addresses import Addresses
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.store.database import Database, among

SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    id TEXT PRIMARY KEY, numbers BLOB NOT NULL, categories BLOB NOT NULL, reported BLOB NOT NULL,
    verdict TEXT NOT NULL, source_ip TEXT NOT NULL
);
"""


class RecordStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def merge(self, pipeline: Pipeline, batch: Batch, verdicts: Sequence[str] | None) -> list[str]:
        """Sensors at the edge each send their part, so a record gains what it lacks. Returns the ids that gained."""
        ids = batch.ids.tolist()
        stored = self.read(pipeline, ids)
        gains = batch.reported & ~stored.reported
        for gained, (numbers, categories) in zip(gains.T, pipeline.spans.values(), strict=True):
            stored.numbers[gained, numbers] = batch.numbers[gained, numbers]
            stored.categories[gained, categories] = batch.categories[gained, categories]
        rows, reported = np.flatnonzero(gains.any(axis=1)).tolist(), stored.reported | gains
        sources = np.where(stored.flows.source_ip.known, stored.flows.source_ip.text(), batch.flows.source_ip.text())
        categories_of = stored.categories.tolist()
        self._db.executemany(
            "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
            " ON CONFLICT DO UPDATE SET numbers = ?2, categories = ?3, reported = ?4, source_ip = ?6",
            (
                (
                    ids[row],
                    stored.numbers[row].astype("<f8").tobytes(),
                    msgspec.json.encode(categories_of[row]),
                    reported[row].tobytes(),
                    "" if verdicts is None else verdicts[row],
                    sources[row],
                )
                for row in rows
            ),
        )
        return [ids[row] for row in rows]

    def read(self, pipeline: Pipeline, ids: Sequence[str]) -> Batch:
        """A connection that is not stored has no sensor reported."""
        query = """SELECT key, numbers, categories, reported, source_ip
            FROM json_each(?) JOIN records ON records.id = value"""
        batch = Batch.unset(pipeline, ids)
        if rows := self._db.execute(query, (among(ids),)).fetchall():
            places, numbers, categories, reported, sources = zip(*rows, strict=True)
            at = np.array(places)
            batch.numbers[at] = np.frombuffer(b"".join(numbers), "<f8").reshape(len(at), len(pipeline.numbers))
            batch.categories[at] = Categorical.of(msgspec.json.decode(b"[%b]" % b",".join(categories)))
            batch.reported[at] = np.frombuffer(b"".join(reported), bool).reshape(len(at), -1)
            batch.flows.source_ip[at] = Addresses.of(sources)
        return batch
