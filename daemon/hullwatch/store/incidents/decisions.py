"""What analysts decided. The last decision on a subject that is not undone stands, and only its labels and rule do."""

import time
from collections.abc import Sequence
from math import inf

from msgspec import Struct, json
from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL
from hullwatch.data.snapshot import Example, Snapshot
from hullwatch.incidents.rule import Rule
from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.incidents.imports import ImportStore, not_overruled

UNDONE_KEPT_SECONDS = 30 * 86_400
SCHEMA = """
CREATE TABLE IF NOT EXISTS decisions (
    seq INTEGER PRIMARY KEY, id TEXT UNIQUE, step TEXT, subject TEXT, label TEXT, author TEXT, undone REAL,
    undone_by TEXT NOT NULL DEFAULT '', data BLOB, connections BLOB
);
CREATE INDEX IF NOT EXISTS decisions_by_subject ON decisions (subject);
CREATE INDEX IF NOT EXISTS decisions_by_step ON decisions (step);
CREATE INDEX IF NOT EXISTS decisions_by_undoing ON decisions (undone) WHERE undone IS NOT NULL;
CREATE TABLE IF NOT EXISTS rolled_back_decisions (id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS class_keys (name TEXT PRIMARY KEY, key INTEGER UNIQUE);
CREATE TABLE IF NOT EXISTS unapplied_subjects (subject TEXT PRIMARY KEY);
"""
STANDS = """undone IS NULL AND NOT EXISTS (
    SELECT 1 FROM decisions AS later WHERE later.subject = decisions.subject AND later.seq > decisions.seq
    AND later.undone IS NULL
)"""
KEYS = range(1, 10)


class Decision(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    """Also the name of its batch of labels, and the id of its rule."""
    step: str
    """Shared by the decisions that were made at once."""
    subject: str
    """The id of an incident or of a connection."""
    is_incident: bool = True
    summary: str
    """The subject's sentence at the time."""
    label: str
    labelled: int
    """How many connections it labels."""
    rule: Rule | None = None
    seen_until: float | None = None
    seen_kinds: frozenset[str] = frozenset()
    """How far its incident had come, and with which behaviours."""
    snapshot: Snapshot | None = None
    """What the ranking learns from it."""
    imported: int = 0
    """Of another site's examples, if it imports a file. Its subject is then that site."""
    note: str = ""
    author: str = ""
    time: float
    undone: float | None = None
    undone_by: str = ""


class DecisionStore:
    def __init__(self, db: Database) -> None:
        self._db, self.imports = db, ImportStore(db)
        for statement in SCHEMA.split(";"):  # A script would commit the caller's transaction.
            db.execute(statement)

    def add(self, decision: Decision, connections: Sequence[str]) -> None:
        self._db.execute(
            """INSERT OR IGNORE INTO decisions (id, step, subject, label, author, data, connections)
            VALUES (?, ?, ?, ?, ?, ?, ?)""",
            (
                *(decision.id, decision.step, decision.subject, decision.label, decision.author),
                *(json.encode(decision), json.encode(connections)),
            ),
        )

    def mark_undone(self, ids: Sequence[str], author: str, when: float | None) -> None:
        """With None for a time, they are no longer undone."""
        self._db.execute(f"UPDATE decisions SET undone = ?, undone_by = ? WHERE id {AMONG}", (when, author, among(ids)))
        self._db.execute("DELETE FROM decisions WHERE undone < ?", (time.time() - UNDONE_KEPT_SECONDS,))

    def adopt(self, decision: Decision, connections: Sequence[str]) -> None:
        """Store one that was made or undone in another state folder."""
        self.add(decision, connections)
        self.mark_undone([decision.id], decision.undone_by, decision.undone)
        self.mark_unapplied(decision.subject)

    def mark_unapplied(self, subject: str) -> None:
        self._db.execute("REPLACE INTO unapplied_subjects VALUES (?)", (subject,))

    def unapplied(self) -> list[str]:
        """The subjects whose rules and incidents have yet to follow an adopted decision, and the adopted rules' ids."""
        return self._db.values("SELECT subject FROM unapplied_subjects")

    def mark_applied(self, subjects: Sequence[str]) -> None:
        self._db.execute(f"DELETE FROM unapplied_subjects WHERE subject {AMONG}", (among(subjects),))

    def get(self, id_: str) -> Decision | None:
        return next(iter(self._select("id = ?", id_)), None)

    def some(self, ids: Sequence[str]) -> list[Decision]:
        """Newest first."""
        return self._select(f"id {AMONG} ORDER BY seq DESC", among(ids))

    def connections(self, id_: str) -> list[str]:
        """Those that a decision labels."""
        return json.decode(self._db.value("SELECT connections FROM decisions WHERE id = ?", id_), type=list[str])

    def standing(self, subjects: Sequence[str], *, without: Sequence[str] = ()) -> dict[str, Decision]:
        """By subject. With `without`, what would stand if those decisions were undone."""
        clause = f"subject {AMONG} AND undone IS NULL AND id NOT {AMONG} ORDER BY seq"
        return {decision.subject: decision for decision in self._select(clause, among(subjects), among(without))}

    def examples(self, until: float = inf) -> list[Example]:
        """Of the decisions that stand: the imported, then the oldest. A dismissal that is set aside is left out."""
        query = "SELECT id FROM rolled_back_decisions UNION SELECT batch FROM labels WHERE quarantine IS NOT NULL"
        aside, examples = set(self._db.values(query)), []
        for each in (found := self._select(f"{STANDS} ORDER BY seq")):
            is_attack = each.label != NORMAL
            if each.is_incident and each.time <= until and (is_attack or (each.snapshot and each.id not in aside)):
                # Of a confirmation with no snapshot, as those of 0.2.0, the ranking knows only the incident.
                snapshot = each.snapshot or Snapshot(incident=each.subject, source="", evidence=0)
                examples.append(Example(each.id, snapshot, is_attack, each.id in aside, each.label))
        imports = [each.id for each in found if each.imported and each.time <= until and each.id not in aside]
        return [*not_overruled(self.imports.examples(imports), examples), *examples] if imports else examples

    def sizes(self) -> dict[str, int]:
        """How many connections each decision that stands labels, without the labels in quarantine."""
        query = f"SELECT id, json_extract(CAST(data AS TEXT), '$.labelled') FROM decisions WHERE {STANDS}"
        quarantined = self._quarantined()
        return {id_: max(size - quarantined.get(id_, 0), 0) for id_, size in self._db.execute(query)}

    def revision(self) -> tuple[object, ...]:
        """Changes whenever a decision is made, undone, restored, set aside or released."""
        undone = self._db.execute("SELECT count(*), max(undone) FROM decisions WHERE undone IS NOT NULL").fetchone()
        rolled_back = self._db.values("SELECT id FROM rolled_back_decisions")
        quarantined = self._quarantined().items()
        return self._db.value("SELECT max(seq) FROM decisions"), *undone, *rolled_back, *quarantined

    def roll_back(self, ids: Sequence[str]) -> None:
        """They keep their rules, and teach no more. Those with labels are set aside through their labels."""
        unlabelled = [(each.id,) for each in self._select(f"id {AMONG}", among(ids)) if not each.labelled]
        self._db.executemany("REPLACE INTO rolled_back_decisions VALUES (?)", unlabelled)

    def set_aside(self) -> list[Decision]:
        """Those that stand, and that `roll_back` has taken. Newest first."""
        return self._select(f"id IN (SELECT id FROM rolled_back_decisions) AND {STANDS} ORDER BY seq DESC")

    def release(self, ids: Sequence[str] | None) -> int:
        """Let these, or all, teach again. Returns how many were set aside."""
        found = [each.id for each in self.set_aside() if ids is None or each.id in ids]
        return self._db.execute(f"DELETE FROM rolled_back_decisions WHERE id {AMONG}", (among(found),)).rowcount

    def history(self, limit: int, offset: int = 0) -> list[Decision]:
        """Newest first, with the replaced and the undone ones."""
        return self._select("1 ORDER BY seq DESC LIMIT ? OFFSET ?", limit, offset)

    def with_note(self, words: Sequence[str], limit: int) -> list[Decision]:
        """The latest whose note holds all of these words, in any letter case."""
        noted = self._select("json_extract(CAST(data AS TEXT), '$.note') != '' ORDER BY seq DESC")
        return [each for each in noted if all(word.casefold() in each.note.casefold() for word in words)][:limit]

    def last_step(self, author: str) -> list[Decision]:
        """What still stands of the last thing that someone decided."""
        query = f"SELECT step FROM decisions WHERE author = ? AND {STANDS} ORDER BY seq DESC LIMIT 1"
        return self._select(f"step = ? AND {STANDS} ORDER BY seq", self._db.value(query, author))

    def last_undone(self, author: str) -> list[Decision]:
        latest = "SELECT max(undone) FROM decisions WHERE undone IS NOT NULL AND undone_by = ?"
        return self._select(f"undone = ({latest}) ORDER BY seq", author)

    def ids_on(self, subjects: Sequence[str]) -> set[str]:
        """With the replaced and the undone ones."""
        return set(self._db.values(f"SELECT id FROM decisions WHERE subject {AMONG}", among(subjects)))

    def of_subject(self, subject: str) -> list[Decision]:
        """Those that are not undone."""
        return self._select("subject = ? AND undone IS NULL", subject)

    def of_class(self, name: str) -> list[Decision]:
        """Those that are not undone."""
        return self._select("label = ? AND undone IS NULL", name)

    def classes(self) -> dict[str, int]:
        """How many standing decisions give each class."""
        return dict(self._db.execute(f"SELECT label, count(*) FROM decisions WHERE {STANDS} GROUP BY label").fetchall())

    def rename_class(self, old: str, new: str) -> None:
        self._db.execute("UPDATE decisions SET label = ? WHERE label = ?", (new, old))
        self._db.execute("UPDATE OR IGNORE class_keys SET name = ? WHERE name = ?", (new, old))

    def keys(self, classes: Sequence[str]) -> dict[str, int]:
        """The number key of each class that has one. A class keeps its key for as long as it is in use."""
        held = dict(self._db.execute("SELECT name, key FROM class_keys").fetchall())
        kept = {name: key for name, key in held.items() if name in classes}
        free = (key for key in KEYS if key not in kept.values())
        keys = kept | dict(zip((name for name in classes if name not in kept), free, strict=False))
        if keys != held:
            with self._db.transaction():
                self._db.execute("DELETE FROM class_keys")
                self._db.executemany("INSERT INTO class_keys VALUES (?, ?)", keys.items())
        return keys

    def _quarantined(self) -> dict[str, int]:
        """The number of labels in quarantine, by batch."""
        return dict(self._db.execute("SELECT batch, count(*) FROM labels WHERE quarantine IS NOT NULL GROUP BY batch"))

    def _select(self, clause: str, *parameters: object) -> list[Decision]:
        rows = self._db.execute(f"SELECT data, label, undone, undone_by FROM decisions WHERE {clause}", parameters)
        return [
            replace(json.decode(data, type=Decision), label=label, undone=undone, undone_by=by)
            for data, label, undone, by in rows
        ]
