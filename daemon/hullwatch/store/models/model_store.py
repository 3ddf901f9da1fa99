"""Model versions: their files and their history. The newest accepted one is current."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.learning.ranking_change import RankingChange
from hullwatch.model.model import Model
from hullwatch.model.model_file import dump, load
from hullwatch.store.database import AMONG, Database, among, write_whole
from hullwatch.store.labels.label_edits import LabelEdit

ROLLBACK_SECONDS = 30 * 86_400
FILES_KEPT, FILE_BYTES = 11, 256 << 20
"""The newest files stay, and older ones within this budget. A model without its file is trained again from the log."""
HISTORY = 200
"""Of older versions, only the accepted ones are kept, and without their figures."""
SCHEMA = """
CREATE TABLE IF NOT EXISTS models (number INTEGER PRIMARY KEY, version BLOB NOT NULL, status TEXT, created REAL);
CREATE INDEX IF NOT EXISTS models_by_status ON models (status, created);
"""

Status = Literal["accepted", "refused", "rolled back", "damaged"]


@dataclass(frozen=True)
class NewLabels:
    """One batch among the labels that were new to a model."""

    batch: str
    author: str
    """Who decided, or else the labels' source."""
    summary: str
    """Of the decision's subject, if a decision gave them."""
    classes: dict[str, int]


@dataclass(frozen=True)
class Version:
    number: int
    status: Status
    parent: int | None
    """The model that was current when this one was trained."""
    revision: int
    """Of the label log, when its training began."""
    reason: str
    summary: dict[str, Any]
    created: float
    figures: dict[str, Any] = field(default_factory=dict)
    """What the gate measured."""
    batches: tuple[str, ...] = ()
    """Some of the label batches that were new to it."""
    examples: tuple[str, ...] = ()
    """The traffic that a refused model would have changed, in words."""
    new_classes: dict[str, int] = field(default_factory=dict)
    """How many labels of each class were new to it."""
    new_labels: tuple[NewLabels, ...] = ()
    """The largest batches of those."""
    edits: tuple[LabelEdit, ...] = ()
    """What was done to the labels of its parent."""
    ranking: RankingChange = field(default_factory=RankingChange)


class ModelStore:
    def __init__(self, folder: Path, db: Database) -> None:
        self.folder, self._db = folder, db
        db.executescript(SCHEMA)

    def history(self, limit: int = -1) -> list[Version]:
        """Newest first."""
        return self._select("ORDER BY number DESC LIMIT ?", limit)

    def find(self, number: int) -> Version | None:
        return next(iter(self._select("WHERE number = ?", number)), None)

    def version(self, number: int) -> Version:
        if not (found := self.find(number)):
            raise HullwatchError(
                f"{self.folder}: there is no model {number}. `hullwatch models list` shows the versions."
            )
        return found

    def current_number(self) -> int | None:
        return next(iter(self.lineage(1)), None)

    def current(self) -> Version | None:
        return None if (number := self.current_number()) is None else self.version(number)

    def lineage(self, limit: int = -1) -> list[int]:
        """The current version's number, and then those of its ancestors."""
        query = "SELECT number FROM models WHERE +status = 'accepted' ORDER BY number DESC LIMIT ?"
        return self._db.values(query, limit)

    def next_number(self) -> int:
        return int(self._db.value("SELECT coalesce(max(number), 0) + 1 FROM models"))

    def path(self, number: int) -> Path:
        return self.folder / f"{number}.model"

    def load(self, pipeline: Pipeline, number: int | None = None) -> Model:
        """A version, by default the current one."""
        if (number := number or self.current_number()) is None:
            raise HullwatchError(f"{self.folder.parent}: there is no model yet. Run `hullwatch train` first.")
        try:
            return load(self.path(number).read_bytes(), pipeline)
        except (HullwatchError, FileNotFoundError) as error:
            raise HullwatchError(f"{self.path(number)}: {error}") from None

    def write(self, model: Model) -> None:
        """The file means nothing until `record` names it, so a crash between the two loses only time."""
        write_whole(self.path(model.version), dump(model))

    def record(self, version: Version) -> None:
        row = version.number, msgspec.json.encode(version), version.status, version.created
        self._db.execute("REPLACE INTO models VALUES (?, ?, ?, ?)", row)

    def withdraw_after(self, number: int, status: Status) -> None:
        for version in self._select("WHERE number > ? AND +status = 'accepted'", number):
            self.record(replace(version, status=status))

    def prune(self, now: float) -> None:
        """The model that was current 30 days ago stays too."""
        old, newest = self.next_number() - HISTORY, self.lineage(FILES_KEPT)
        query = "SELECT number FROM models WHERE status = 'accepted' AND created < ? ORDER BY created DESC LIMIT 1"
        oldest = min(self._db.value(query, now - ROLLBACK_SECONDS) or 0, old, *newest)
        with self._db.transaction():
            self._db.execute("DELETE FROM models WHERE number < ?", (oldest,))
            for version in self._select("WHERE number < ?1 AND number >= ?1 - ?2", old, FILES_KEPT):
                if version.status != "accepted":
                    self._db.execute("DELETE FROM models WHERE number = ?", (version.number,))
                elif version.number not in newest:
                    summary = {"rows": version.summary.get("rows", 0)}
                    self.record(replace(version, summary=summary, figures={}, new_labels=version.new_labels[:1]))
        numbers = [int(path.stem) for path in self.folder.glob("*.model") if path.stem.isdecimal()]
        query = f"SELECT number FROM models WHERE +status = 'accepted' AND number {AMONG}"
        accepted, size = set(self._db.values(query, among(numbers))), 0
        for number in sorted(numbers, reverse=True):
            size += self.path(number).stat().st_size * (number in accepted)
            if number not in accepted or (size > FILE_BYTES and number not in newest):
                self.path(number).unlink()

    def _select(self, clause: str, *parameters: object) -> list[Version]:
        rows = self._db.values(f"SELECT version FROM models {clause}", *parameters)
        return [msgspec.json.decode(row, type=Version) for row in rows]
