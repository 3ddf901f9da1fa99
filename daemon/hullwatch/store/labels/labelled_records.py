"""The features and ends of each labelled connection, and the class that it was given before its label was known."""

from collections.abc import Sequence

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.addresses import Addresses
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.store.database import AMONG, Database, among

SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    id TEXT PRIMARY KEY, numbers BLOB NOT NULL, categories BLOB NOT NULL, reported BLOB NOT NULL,
    verdict TEXT NOT NULL, source_ip TEXT NOT NULL, destination_ip TEXT NOT NULL DEFAULT '', destination_port REAL,
    revision INTEGER NOT NULL DEFAULT 0, destination_packets REAL, refused REAL
);
CREATE INDEX IF NOT EXISTS records_by_revision ON records (revision);
CREATE TABLE IF NOT EXISTS record_findings (id TEXT PRIMARY KEY, finding TEXT NOT NULL) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS forget_finding AFTER DELETE ON records
BEGIN DELETE FROM record_findings WHERE id = old.id; END;
"""
READ_ROWS = 5000
"""Fetched at a time, since a row takes far more memory as Python objects than in a batch."""


class RecordStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def merge(self, pipeline: Pipeline, batch: Batch, verdicts: Sequence[str] | None) -> list[str]:
        """Sensors at the edge each send their part, so a record gains what it lacks. Returns the ids that gained."""
        stored = self.read(pipeline, batch.ids.tolist())
        gains = batch.reported & ~stored.reported
        for gained, (numbers, categories) in zip(gains.T, pipeline.spans.values(), strict=True):
            stored.numbers[gained, numbers] = batch.numbers[gained, numbers]
            stored.categories[gained, categories] = batch.categories[gained, categories]
        rows = np.flatnonzero(gains.any(axis=1))
        ids, flows = batch.ids[rows].tolist(), batch.flows.take(rows)
        self._db.executemany(
            """INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9, ?10) ON CONFLICT DO UPDATE SET
            numbers = ?2, categories = ?3, reported = ?4, source_ip = max(source_ip, ?6),
            destination_ip = max(destination_ip, ?7), destination_port = coalesce(destination_port, ?8)""",
            zip(
                ids,
                map(np.ndarray.tobytes, stored.numbers[rows].astype("<f8")),
                map(msgspec.json.encode, stored.categories[rows].tolist()),
                map(np.ndarray.tobytes, (stored.reported | gains)[rows]),
                ["" if verdicts is None else verdicts[row] for row in rows.tolist()],
                flows.source_ip.tolist(),
                flows.destination_ip.tolist(),
                flows.destination_port.tolist(),
                flows.destination_packets.tolist(),
                flows.refused.tolist(),
                strict=True,
            ),
        )
        in_findings = ((id_, finding) for id_, finding in zip(ids, flows.finding.tolist(), strict=True) if finding)
        self._db.executemany("REPLACE INTO record_findings VALUES (?, ?)", in_findings)
        return list(ids)

    def findings_with(self, class_: str) -> dict[str, str]:
        """Each labelled connection's finding, for the findings on which an analyst has given this class."""
        query = """SELECT id, finding FROM record_findings WHERE finding IN (
            SELECT finding FROM record_findings CROSS JOIN labels USING (id) WHERE +class = ? AND live
        )"""
        return dict(self._db.execute(query, (class_,)).fetchall())

    def read(self, pipeline: Pipeline, ids: Sequence[str]) -> Batch:
        """A connection that is not stored has no sensor reported."""
        query = """SELECT key, numbers, categories, reported, source_ip, destination_ip, coalesce(finding, ''),
            destination_port, destination_packets, refused FROM json_each(?) JOIN records ON records.id = value
            LEFT JOIN record_findings ON record_findings.id = value"""
        batch, found = Batch.unset(pipeline, ids), self._db.execute(query, (among(ids),))
        while rows := found.fetchmany(READ_ROWS):
            places, numbers, categories, reported, sources, destinations, findings, *facts = zip(*rows, strict=True)
            at, flows = np.array(places), batch.flows
            batch.numbers[at] = np.frombuffer(b"".join(numbers), "<f8").reshape(len(at), len(pipeline.numbers))
            batch.categories[at] = Categorical.of(msgspec.json.decode(b"[%b]" % b",".join(categories)))
            batch.reported[at] = np.frombuffer(b"".join(reported), bool).reshape(len(at), -1)
            flows.source_ip[at], flows.destination_ip[at] = Addresses.of(sources), Addresses.of(destinations)
            flows.destination_port[at], flows.destination_packets[at], flows.refused[at] = np.array(facts, float)
            flows.finding[at] = Categorical.of(findings)
        return batch

    def stamp(self, ids: Sequence[str], revision: int) -> int:
        """Note the revision at which these connections' labels changed. Returns how many of them are stored."""
        return self._db.execute(f"UPDATE records SET revision = ? WHERE id {AMONG}", (revision, among(ids))).rowcount

    def verdicts_since(self, revision: int) -> dict[str, str]:
        return dict(self._db.execute("SELECT id, verdict FROM records WHERE revision > ?", (revision,)).fetchall())


def features_of(pipeline: Pipeline, batch: Batch, row: int) -> dict[str, float | str]:
    """One connection as the `record` of a label message."""
    features: dict[str, float | str] = {}
    for (name, sensor), reported in zip(pipeline.sensors.items(), batch.reported[row], strict=True):
        if reported:
            numbers, categories = pipeline.spans[name]
            values = batch.numbers[row, numbers].tolist() + batch.categories[row, categories].tolist()
            features.update(zip(sensor.numbers + sensor.categories, values, strict=True))
    return features
