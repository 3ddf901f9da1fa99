"""The log of labels.

A label is never overwritten: a later one outranks it. So a quarantine or a retraction brings back what stood before.
Each change that matters to training stamps its labels with a new revision, and a model notes the revision that it saw.
A label has no revision until its connection's record is found.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from math import inf

import msgspec

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL, Pipeline, normalize_label
from hullwatch.data.batch import Batch
from hullwatch.data.label import SIGNATURE, Label
from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.labelled_records import RecordStore

SCHEMA = """
CREATE TABLE IF NOT EXISTS labels (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, label TEXT, class TEXT, source TEXT NOT NULL,
    batch TEXT NOT NULL, time REAL NOT NULL, live INTEGER NOT NULL, revision INTEGER, quarantine TEXT
);
CREATE INDEX IF NOT EXISTS labels_by_id ON labels (id);
CREATE INDEX IF NOT EXISTS labels_by_revision ON labels (revision);
CREATE INDEX IF NOT EXISTS labels_in_quarantine ON labels (batch) WHERE quarantine IS NOT NULL;
"""
_RIVALS = "FROM labels AS rival WHERE rival.id = labels.id AND rival.quarantine IS NULL"
STANDS = f"""labels.label IS NOT NULL AND labels.quarantine IS NULL AND CASE WHEN labels.source = '{SIGNATURE}'
    THEN NOT EXISTS (SELECT 1 {_RIVALS} AND rival.seq > labels.seq)
        AND (SELECT rival.label {_RIVALS} AND rival.source != '{SIGNATURE}' ORDER BY rival.seq DESC LIMIT 1) IS NULL
    ELSE NOT EXISTS (SELECT 1 {_RIVALS} AND rival.seq > labels.seq AND rival.source != '{SIGNATURE}')
END"""
"""True of the one label that counts for an id: the last, except that an analyst's outranks a signature's."""
MAX_UNMATCHED = 200_000


@dataclass(frozen=True)
class StoredLabel:
    id: str
    label: str
    class_: str
    source: str
    batch: str
    time: float
    revision: int | None
    """None until the connection is found."""
    quarantine: str | None
    """Why the label is set aside."""

    def status(self, learned: int) -> str:
        """`learned` is the revision of the current model."""
        if self.quarantine:
            return f"in quarantine: {self.quarantine}"
        return "unmatched" if self.revision is None else "learned" if self.revision <= learned else "waiting"


class LabelStore:
    def __init__(self, db: Database) -> None:
        self.db, self.records = db, RecordStore(db)
        db.executescript(SCHEMA)

    def revision(self) -> int:
        return int(self.db.mark("revision") or 0)

    def add(self, pipeline: Pipeline, labels: Sequence[Label], *, live: bool = True) -> list[int]:
        """Store labels in their order. Returns the places of those with one class too many."""
        refused = []
        with self.db.transaction():
            for undoing, run in groupby(enumerate(labels), lambda each: each[1].label is None and bool(each[1].batch)):
                if undoing:
                    for _, label in run:
                        self._undo(str(label.id), str(label.batch))
                else:
                    refused += self._append(pipeline, dict(run), live)
        return refused

    def _append(self, pipeline: Pipeline, labels: Mapping[int, Label], live: bool) -> list[int]:
        """A label that repeats the last one is not stored again, unless an analyst sends it in another batch."""
        hour, now, revision = f"{datetime.now(UTC):%Y%m%d-%H}", time.time(), self._next_revision()
        ids = among([str(label.id) for label in labels.values()])
        found = set(self.db.values(f"SELECT id FROM records WHERE id {AMONG}", ids))
        query = (
            f"SELECT id, label, class, source, batch FROM labels WHERE id {AMONG} AND quarantine IS NULL ORDER BY seq"
        )
        last = {row[0]: row for row in self.db.execute(query, (ids,))}
        names = {pair: self._named(pipeline, *pair) for pair in {(each.label, each.class_) for each in labels.values()}}
        admitted, rows, refused = (
            self._admit(pipeline, (names[each.label, each.class_][1] for each in labels.values())),
            [],
            [],
        )
        for place, label in labels.items():
            id_, (name, class_), source = str(label.id), names[label.label, label.class_], label.source or "analyst"
            row, compared = (
                (id_, name, class_, source, label.batch or f"{source}-{hour}"),
                5 if live and label.batch else 4,
            )
            if class_ and class_ not in admitted:
                refused.append(place)
            elif last.get(id_, ())[:compared] != row[:compared]:
                last[id_] = row
                rows.append((*row, now, live, revision if id_ in found else None))
        self.db.executemany("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", rows)
        return refused

    def _admit(self, pipeline: Pipeline, wanted: Iterable[str | None]) -> set[str]:
        """The classes that labels may have: those in use, and as many of the wanted as there is room for."""
        fixed, new = {NORMAL, *pipeline.classes}, list(filter(None, dict.fromkeys(wanted)))
        classes = fixed | set(self.classes())
        if len(classes.union(new)) > MAX_CLASSES:  # Some may have been retracted since.
            query = f"SELECT DISTINCT class FROM labels WHERE quarantine IS NOT NULL OR {STANDS}"
            classes = fixed.union(self.db.values(query))
        classes.update([name for name in new if name not in classes][: max(MAX_CLASSES - len(classes), 0)])
        self.db.set_mark("classes", among(sorted(classes)))
        return classes

    def _undo(self, id_: str, batch: str) -> None:
        """Withdraw one batch's label. What stood before it stands again."""
        if not any(self.db.values("DELETE FROM labels WHERE id = ? AND batch = ? RETURNING revision", id_, batch)):
            return
        revision = self._next_revision()
        if not self.db.execute("UPDATE labels SET revision = ? WHERE id = ?", (revision, id_)).rowcount:
            # A retraction of the lowest rank tells the next retrain that the connection is gone.
            query = "INSERT INTO labels VALUES (NULL, ?, NULL, NULL, ?, '', ?, 1, ?, NULL)"
            self.db.execute(query, (id_, SIGNATURE, time.time(), revision))

    @staticmethod
    def _named(pipeline: Pipeline, label: str | None, given: str | None) -> tuple[str | None, str | None]:
        return (None, None) if label is None else (normalize_label(label), pipeline.class_of(label, given))

    def attach(self, pipeline: Pipeline, batch: Batch, verdicts: Sequence[str] | None = None) -> None:
        """Store the records of labelled connections, which makes their labels count."""
        with self.db.transaction():
            changed = among(self.records.merge(pipeline, batch, verdicts))
            self.db.execute(f"UPDATE labels SET revision = ? WHERE id {AMONG}", (self._next_revision(), changed))

    def ever_stored(self) -> int:
        return int(self.db.value("SELECT seq FROM sqlite_sequence WHERE name = 'labels'") or 0)

    def classes(self) -> list[str]:
        return list(msgspec.json.decode(self.db.mark("classes") or "[]"))

    def unmatched(self, after: int = 0, limit: int = -1) -> list[tuple[int, str]]:
        """The number and id of each label whose connection has not been found."""
        query = "SELECT seq, id FROM labels WHERE revision IS NULL AND seq > ? ORDER BY seq LIMIT ?"
        return self.db.execute(query, (after, limit)).fetchall()

    def drop_unmatched(self, ids: Sequence[str]) -> None:
        self.db.execute(f"DELETE FROM labels WHERE id {AMONG} AND +revision IS NULL", (among(ids),))

    def waiting(self, since: int, until: float = inf) -> int:
        """How many connections have had a label, a retraction or a release since a revision."""
        query = "SELECT count(DISTINCT +id) FROM labels WHERE revision > ? AND revision <= ? AND quarantine IS NULL"
        return int(self.db.value(query, since, until))

    def listed(self, *, batch: str | None = None, ids: Sequence[str] | None = None) -> Iterator[StoredLabel]:
        """The labels that stand or are in quarantine, oldest first."""
        rows = self.db.execute(
            f"""SELECT id, label, class, source, batch, time, revision, quarantine FROM labels
            WHERE (quarantine IS NOT NULL AND label IS NOT NULL OR {STANDS}) AND batch = coalesce(?, batch)
            AND {"? IS NULL" if ids is None else f"id {AMONG}"} ORDER BY seq""",
            (batch, None if ids is None else among(ids)),
        )
        return (StoredLabel(*row) for row in rows)

    def ids_in(self, batch: str) -> list[str]:
        return self.db.values("SELECT DISTINCT id FROM labels WHERE batch = ? AND label IS NOT NULL", batch)

    def quarantine(self, after: int, until: int, why: str) -> list[str]:
        """Set aside the labels between two revisions. Returns their batches.

        Retractions stay in force: to withdraw a label is always allowed.
        """
        with self.db.transaction():
            batches = self.db.values(
                """UPDATE labels SET quarantine = ?, revision = ?
                WHERE revision > ? AND revision <= ? AND quarantine IS NULL AND label IS NOT NULL RETURNING batch""",
                *(why, self._next_revision(), after, until),
            )
        return sorted(set(batches))

    def quarantined(self) -> int:
        return int(self.db.value("SELECT count(*) FROM labels WHERE quarantine IS NOT NULL"))

    def release(self, batch: str | None, *, vouched: bool, why: str | None = None) -> int:
        """End the quarantine of a batch or of all, whatever its reason or for one reason."""
        with self.db.transaction():
            released = self.db.execute(
                """UPDATE labels SET quarantine = NULL, revision = ?
                WHERE quarantine IS NOT NULL AND quarantine = coalesce(?, quarantine) AND batch = coalesce(?, batch)""",
                (self._next_revision(), why, batch),
            ).rowcount
            if released and vouched:
                self.vouch(self.revision())
        return released

    def vouch(self, revision: int) -> None:
        """Let the labels up to a revision be learned without the gate."""
        self.db.set_mark("vouched", revision)

    def vouched(self) -> int:
        """The revision that was last vouched for."""
        return int(self.db.mark("vouched") or 0)

    def _next_revision(self) -> int:
        self.db.set_mark("revision", revision := self.revision() + 1)
        return revision
