"""The log of labels.

A label is never overwritten: a later one outranks it. So a quarantine or a retraction brings back what stood before.
Each label notes the first model that learned it, and keeps that number whatever happens to other labels.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL, Pipeline, normalize_label
from hullwatch.data.arrays import id_column, strings
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.examples import Examples
from hullwatch.data.label import SIGNATURE, Label
from hullwatch.learning.standing_labels import LabelChanges, StandingLabels
from hullwatch.learning.thinning import Thinning
from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.labels.label_edits import Action, EditLog, LabelEdit
from hullwatch.store.labels.labelled_records import RecordStore

SCHEMA = """
CREATE TABLE IF NOT EXISTS labels (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, label TEXT, class TEXT, source TEXT NOT NULL,
    batch TEXT NOT NULL, time REAL NOT NULL, live INTEGER NOT NULL, matched INTEGER NOT NULL, quarantine TEXT,
    model INTEGER, released INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS labels_by_id ON labels (id);
CREATE INDEX IF NOT EXISTS labels_by_class ON labels (class);
CREATE INDEX IF NOT EXISTS labels_by_model ON labels (model);
CREATE INDEX IF NOT EXISTS labels_unmatched ON labels (seq) WHERE NOT matched;
CREATE INDEX IF NOT EXISTS labels_in_quarantine ON labels (batch) WHERE quarantine IS NOT NULL;
CREATE TABLE IF NOT EXISTS disputes (batch TEXT, id TEXT, PRIMARY KEY (batch, id));
CREATE TABLE IF NOT EXISTS label_revisions (latest INTEGER NOT NULL, outdated INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS discards (
    number INTEGER PRIMARY KEY AUTOINCREMENT, batch TEXT, author TEXT, time REAL, with_decision INTEGER
);
CREATE TABLE IF NOT EXISTS discarded_labels (
    discard INTEGER, seq INTEGER, id TEXT, label TEXT, class TEXT, source TEXT, batch TEXT, time REAL, live INTEGER,
    matched INTEGER, quarantine TEXT, model INTEGER, released INTEGER, PRIMARY KEY (discard, seq)
);
CREATE TRIGGER IF NOT EXISTS forget_discarded AFTER DELETE ON discards
BEGIN DELETE FROM discarded_labels WHERE discard = old.number; END;
"""
MAX_UNMATCHED = 200_000


class StoredLabel(NamedTuple):
    sequence: int
    id: str
    label: str
    """Empty for a retraction."""
    class_: str
    source: str
    batch: str
    time: float
    live: bool
    matched: bool
    """Whether its connection has been found."""
    quarantine: str | None
    """Why it is set aside."""
    model: int | None
    released: bool

    @property
    def status(self) -> str:
        if self.quarantine:
            return f"in quarantine: {self.quarantine}"
        return "unmatched" if not self.matched else "waiting" if self.model is None else "learned"


def standing(labels: Iterable[StoredLabel]) -> dict[str, StoredLabel]:
    """The one label that counts for each id: the last, except that an analyst's outranks a signature's."""
    found: dict[str, StoredLabel] = {}
    for label in labels:
        if label.quarantine or (label.source == SIGNATURE and found.get(label.id, label).source != SIGNATURE):
            continue
        found.pop(label.id, None)
        if label.label:
            found[label.id] = label
    return found


class LabelLog:
    def __init__(self, db: Database) -> None:
        self.db, self.records, self.edits = db, RecordStore(db), EditLog(db)
        db.executescript(SCHEMA)

    def revision(self) -> int:
        """Rises with every change that matters to training."""
        return int(self.db.value("SELECT latest FROM label_revisions") or 0)

    def add(self, pipeline: Pipeline, labels: Sequence[Label], *, live: bool = True) -> list[int]:
        """Store labels in their order. Returns the places of those with one class too many."""
        refused = []
        with self.db.transaction():
            for batch, run in groupby(enumerate(labels), lambda each: each[1].label is None and each[1].batch):
                if batch:
                    self.withdraw(f"id {AMONG} AND +batch = ?", among([str(label.id) for _, label in run]), batch)
                else:
                    refused += self._append(pipeline, dict(run), live)
            if any(label.label is None for label in labels):
                self.end_withdrawn_disputes()
        return refused

    def attach(self, pipeline: Pipeline, batch: Batch, verdicts: Sequence[str] | None = None) -> None:
        """Store the records of labelled connections, which makes their labels count."""
        with self.db.transaction():
            ids = self.records.merge(pipeline, batch, verdicts)
            self.db.execute(f"UPDATE labels SET matched = 1 WHERE id {AMONG} AND NOT +matched", (among(ids),))
            # Sensors at the edge each send their part, and a model may have learned the first parts alone.
            grown = self.db.value(f"SELECT 1 FROM labels WHERE id {AMONG} AND model IS NOT NULL", among(ids))
            self.touch(ids, outdates=bool(grown))

    def changes(
        self,
        pipeline: Pipeline,
        since: int,
        *,
        as_of_model: float = np.inf,
        thinning: Thinning | None = None,
        rethinned: Collection[str] = (),
    ) -> LabelChanges:
        """What the learner needs of the connections that changed after a revision, or lie in `rethinned` batches.

        Only learned labels are thinned, so the gate judges all of a decision's.
        """
        with self.db.snapshot():
            verdicts = self.records.verdicts_since(since)
            if since and rethinned:
                query = f"SELECT id, verdict FROM records WHERE id IN (SELECT id FROM labels WHERE batch {AMONG})"
                verdicts |= self.db.execute(query, (among(list(rethinned)),)).fetchall()
            rows = self.rows(list(verdicts) if since else None)
            rows = [row for row in rows if row.id in verdicts]
            learned = standing(row for row in rows if not row.label or (row.model and row.model <= as_of_model))
            kept = [row for row in learned.values() if not thinning or thinning.keeps(row.batch, row.sequence)]
            waiting = [row for row in standing(rows).values() if row.model is None]
            revision, outdated = self.db.execute("SELECT latest, outdated FROM label_revisions").fetchone() or (0, 0)
            return LabelChanges(
                revision,
                id_column(list(verdicts)),
                self._with_records(pipeline, kept),
                self._with_records(pipeline, waiting),
                strings([verdicts[row.id] for row in waiting]),
                outdated,
            )

    def accept(self, sequence: Sequence[int], model: int) -> None:
        self._update("model = ?, released = 0", f"seq {AMONG} AND quarantine IS NULL", model, among(sequence))

    def refuse(self, sequence: Sequence[int], why: str, opposed: Sequence[str] = ()) -> None:
        """Put labels into quarantine. `opposed` are the connections whose labels a release would overrule."""
        with self.db.transaction():
            self._update("quarantine = ?", f"seq {AMONG} AND NOT released", why, among(sequence))
            query = f"SELECT DISTINCT batch, opposed.value FROM labels, json_each(?) AS opposed WHERE seq {AMONG}"
            one_a_batch = self.db.values(
                f"SELECT min(seq) FROM labels WHERE seq {AMONG} GROUP BY batch", among(sequence)
            )
            self.db.execute(f"INSERT OR IGNORE INTO disputes {query}", (among(opposed), among(one_a_batch)))

    def set_aside_after(self, model: int, why: str) -> int:
        """Put the labels that later models learned into quarantine. Retractions stay in force."""
        with self.db.transaction():
            for batch in self.db.values("SELECT DISTINCT batch FROM labels WHERE model > ?", model):
                self._reinstate(batch)
            return self._update("quarantine = ?, model = NULL", "model > ? AND quarantine IS NULL", why, model)

    def unlearn_after(self, model: int) -> None:
        """Have the labels of later models learned again. They have passed the gate already."""
        self._update("model = NULL, released = 1", "model > ?", model)

    def release(self, batch: str | None) -> int:
        """End the quarantine of a batch or of all. The labels that it disputed go into quarantine in its place."""
        with self.db.transaction():
            names = self.db.values("SELECT DISTINCT batch FROM labels WHERE quarantine IS NOT NULL")
            names = [name for name in names if batch in (None, name)]
            change = "quarantine = NULL, released = model IS NULL"
            learned = self.db.value(
                f"SELECT max(model) FROM labels WHERE quarantine NOT NULL AND batch {AMONG}", among(names)
            )
            count = self._update(
                change, f"quarantine IS NOT NULL AND batch {AMONG}", among(names), outdates=bool(learned)
            )
            for name in names:
                self.overrule(name)
        return count

    def withdraw(self, where: str, *parameters: object, action: Action = "withdrawn") -> None:
        """Delete labels. What stood before them stands again."""
        with self.db.transaction():
            query = f"DELETE FROM labels WHERE {where} RETURNING id, class, batch, model, quarantine"
            gone, models = self.db.execute(query, parameters).fetchall(), defaultdict(list)
            self.touch([row[0] for row in gone], outdates=any(quarantine is None for *_, quarantine in gone))
            for _, class_, batch, model, quarantine in gone:
                if model and not quarantine:
                    models[class_, batch if action == "withdrawn" else ""].append(model)
            for (class_, name), numbers in models.items():
                self.edits.add(LabelEdit(action, class_, name, len(numbers)), self.revision(), min(numbers))

    def end_withdrawn_disputes(self) -> None:
        """A discarded batch keeps its disputes, since it may be restored."""
        for batch in self.db.values("SELECT DISTINCT batch FROM disputes"):
            if not any(self.listed(batch=batch)):
                self._reinstate(batch)
                self.db.execute(
                    "DELETE FROM disputes WHERE batch = ? AND batch NOT IN (SELECT batch FROM discards)", (batch,)
                )

    def overrule(self, batch: str) -> None:
        """Put the learned labels that a batch disputes into quarantine."""
        disputed = "id IN (SELECT id FROM disputes WHERE batch = ?) AND batch != ? AND class != ?"
        where = f"{disputed} AND model IS NOT NULL AND quarantine IS NULL"
        self._update("quarantine = ?", where, _overruled_by(batch), batch, batch, NORMAL, outdates=True)

    def disputed_by(self, batch: str) -> list[StoredLabel]:
        """The standing labels that releasing a batch would overrule."""
        ids = self.db.values("SELECT id FROM disputes WHERE batch = ?", batch)
        return [label for label in standing(self.rows(ids)).values() if label.class_ != NORMAL]

    def ever_stored(self) -> int:
        return int(self.db.value("SELECT seq FROM sqlite_sequence WHERE name = 'labels'") or 0)

    def classes(self) -> list[str]:
        """Every class in the log. Each step of the query jumps to the next one in the index."""
        return self.db.values(
            """WITH RECURSIVE found (name) AS (
                SELECT min(class) FROM labels UNION ALL
                SELECT (SELECT min(class) FROM labels WHERE class > name) FROM found WHERE name IS NOT NULL
            ) SELECT name FROM found WHERE name IS NOT NULL"""
        )

    def unmatched(self, after: int = 0, limit: int = -1) -> list[tuple[int, str]]:
        """The number and id of each label whose connection has not been found."""
        query = "SELECT seq, id FROM labels WHERE NOT matched AND seq > ? ORDER BY seq LIMIT ?"
        return self.db.execute(query, (after, limit)).fetchall()

    def drop_unmatched(self, ids: Sequence[str]) -> None:
        self.db.execute(f"DELETE FROM labels WHERE id {AMONG} AND NOT +matched", (among(ids),))

    def rows(self, ids: Sequence[str] | None = None) -> list[StoredLabel]:
        """The whole log, or that of some connections, oldest first."""
        rows = self.db.execute(
            f"""SELECT seq, id, coalesce(label, ''), class, source, batch, time, live, matched, quarantine, model,
            released FROM labels WHERE {"? IS NULL" if ids is None else f"id {AMONG}"} ORDER BY seq""",
            (None if ids is None else among(ids),),
        )
        return list(map(StoredLabel._make, rows))

    def listed(self, *, batch: str | None = None, ids: Sequence[str] | None = None) -> Iterator[StoredLabel]:
        """The labels that stand or are in quarantine, oldest first."""
        rows = self.rows(self.ids_in(batch) if batch and ids is None else ids)
        shown = [*standing(rows).values(), *(row for row in rows if row.quarantine)]
        return (row for row in sorted(shown, key=attrgetter("sequence")) if batch in (None, row.batch))

    def ids_in(self, batch: str) -> list[str]:
        return self.db.values("SELECT DISTINCT id FROM labels WHERE batch = ? AND label IS NOT NULL", batch)

    def waiting(self) -> int:
        """How many labels have their connection and no model yet."""
        ids = self.db.values("SELECT DISTINCT id FROM labels WHERE model IS NULL AND matched AND label IS NOT NULL")
        return sum(label.model is None for label in standing(self.rows(ids)).values())

    def quarantined(self) -> int:
        return int(self.db.value("SELECT count(*) FROM labels WHERE quarantine IS NOT NULL"))

    def touch(self, ids: Sequence[str], *, outdates: bool = False) -> None:
        """Have the learner read these connections again. With `outdates`, its model may have learned what is gone."""
        if ids:
            revision, outdated = self.revision() + 1, self.db.value("SELECT outdated FROM label_revisions") or 0
            if self.records.stamp(ids, revision):
                query = "REPLACE INTO label_revisions (rowid, latest, outdated) VALUES (1, ?, ?)"
                self.db.execute(query, (revision, revision if outdates else outdated))

    def _update(self, change: str, where: str, *parameters: object, outdates: bool = False) -> int:
        with self.db.transaction():
            ids = self.db.values(f"UPDATE labels SET {change} WHERE {where} RETURNING id", *parameters)
            self.touch(ids, outdates=outdates)
        return len(ids)

    def _append(self, pipeline: Pipeline, labels: Mapping[int, Label], live: bool) -> list[int]:
        """A label that repeats the last one is not stored again, unless an analyst sends it in another batch."""
        hour, now, ids = f"{datetime.now(UTC):%Y%m%d-%H}", time.time(), [str(label.id) for label in labels.values()]
        found = set(self.db.values(f"SELECT id FROM records WHERE id {AMONG}", among(ids)))
        query = f"SELECT id, label, class, source, batch, quarantine FROM labels WHERE id {AMONG} ORDER BY seq"
        last = {row[0]: () if row[-1] else row for row in self.db.execute(query, (among(ids),))}
        names = {pair: _named(pipeline, *pair) for pair in dict.fromkeys((x.label, x.class_) for x in labels.values())}
        admitted = self._admit(pipeline, [class_ for _, class_ in names.values() if class_])
        rows, refused = [], []
        for place, label in labels.items():
            id_, (name, class_), source = str(label.id), names[label.label, label.class_], label.source or "analyst"
            row = (id_, name, class_, source, label.batch or f"{source}-{hour}")
            compared = 5 if live and label.batch else 4
            if class_ and class_ not in admitted:
                refused.append(place)
            elif last.get(id_, ())[:compared] != row[:compared]:
                last[id_] = row
                rows.append((*row, now, live, id_ in found))
        self.db.executemany("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, 0)", rows)
        self.touch([row[0] for row in rows if row[1]])
        self.touch([row[0] for row in rows if not row[1]], outdates=True)
        return refused

    def _admit(self, pipeline: Pipeline, wanted: Sequence[str]) -> set[str]:
        """The classes that labels may have: those in use, and as many of the wanted as there is room for."""
        classes = {NORMAL, *pipeline.classes, *self.classes()}
        if len(classes.union(wanted)) > MAX_CLASSES:  # Some may have been retracted since.
            classes = {NORMAL, *pipeline.classes, *(label.class_ for label in self.listed())}
        new = [name for name in dict.fromkeys(wanted) if name not in classes]
        return classes.union(new[: max(MAX_CLASSES - len(classes), 0)])

    def _reinstate(self, batch: str) -> None:
        where = "quarantine IS NOT NULL AND quarantine = ?"
        self._update("quarantine = NULL", where, _overruled_by(batch), outdates=True)

    def _with_records(self, pipeline: Pipeline, rows: Sequence[StoredLabel]) -> StandingLabels:
        # Labels are mapped on reading, so that a change to the pipeline's classes reaches the stored ones.
        mapped = {pair: pipeline.class_of(*pair) for pair in {(row.label, row.class_) for row in rows}}
        classes = strings([mapped[row.label, row.class_] for row in rows])
        batches = Categorical.of([row.batch for row in rows]).text()  # One string for a batch, and not for each row.
        facts = np.array([(row.sequence, row.live, row.model is None, row.released) for row in rows], int).reshape(
            -1, 4
        )
        live, new, released = facts[:, 1:].T.astype(bool)
        examples = Examples(self.records.read(pipeline, [row.id for row in rows]), classes, live, new)
        return StandingLabels(examples, facts[:, 0], batches, released)


def _named(pipeline: Pipeline, label: str | None, given: str | None) -> tuple[str | None, str | None]:
    return (None, None) if label is None else (normalize_label(label), pipeline.class_of(label, given))


def _overruled_by(batch: str) -> str:
    return f"the batch {batch} overruled it"
