"""Other sites' examples. Each import is one decision, so it is undone, replaced and rolled back like any other."""

from collections import Counter
from collections.abc import Sequence
from secrets import token_hex

from msgspec import json

from hullwatch.data.snapshot import Example
from hullwatch.model.ranking import MIN_DISMISSALS
from hullwatch.store.database import AMONG, Database, StoredValue, among


class ImportStore:
    def __init__(self, db: Database) -> None:
        self._db, self._origin = db, StoredValue(db, "origin", "")
        db.execute("CREATE TABLE IF NOT EXISTS imported_examples (decision TEXT PRIMARY KEY, data BLOB)")

    def origin(self) -> str:
        """A random name for this state folder, in the files that it exports."""
        with self._db.transaction():
            self._origin.set(origin := self._origin.get() or token_hex(6))
        return origin

    def add(self, decision: str, examples: Sequence[Example]) -> None:
        self._db.execute("DELETE FROM imported_examples WHERE decision NOT IN (SELECT id FROM decisions)")
        self._db.execute("INSERT INTO imported_examples VALUES (?, ?)", (decision, json.encode(examples)))

    def examples(self, decisions: Sequence[str]) -> list[Example]:
        query = f"SELECT data FROM imported_examples WHERE decision {AMONG} ORDER BY rowid"
        files = self._db.values(query, among(decisions))
        return [example for data in files for example in json.decode(data, type=list[Example])]


def not_overruled(imported: Sequence[Example], own: Sequence[Example]) -> list[Example]:
    """An example gives way if it has anything in common with one that this site decided the other way.

    So does a dismissal of what this site has dismissed often enough itself, which leaves its own lesson as it is.
    """
    confirmed = {value for each in own if each.is_attack for value in _values(each)}
    dismissed = Counter(value for each in own if not each.is_attack for value in _values(each))
    settled = confirmed | {value for value, count in dismissed.items() if count >= MIN_DISMISSALS}
    return [each for each in imported if (dismissed.keys() if each.is_attack else settled).isdisjoint(_values(each))]


def _values(example: Example) -> set[str]:
    return {*example.snapshot.shares, *example.snapshot.indicators}
