"""Model versions: their files, their history, and which one is current."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.model.model import Model
from hullwatch.model.model_file import dump, load
from hullwatch.store.database import Database, write_whole
from hullwatch.store.label_log import LabelStore

WAY_BACK = 10
"""How many of the current model's ancestors stay on disk."""
HISTORY = 200


@dataclass(frozen=True)
class Version:
    number: int
    status: Literal["accepted", "refused", "rolled back", "damaged"]
    parent: int | None
    """The model that was current when this one was trained."""
    revision: int
    """The revision of the labels that it learned."""
    reason: str
    summary: dict[str, Any]
    figures: dict[str, Any] = field(default_factory=dict)
    """What the gate measured."""
    created: float = field(default_factory=time.time)


class ModelStore:
    def __init__(self, folder: Path, db: Database, labels: LabelStore) -> None:
        self.folder, self._db, self._labels = folder, db, labels
        db.execute("CREATE TABLE IF NOT EXISTS models (number INTEGER PRIMARY KEY, version BLOB NOT NULL)")

    def history(self) -> list[Version]:
        """Newest first."""
        rows = self._db.values("SELECT version FROM models ORDER BY number DESC")
        return [msgspec.json.decode(row, type=Version) for row in rows]

    def version(self, number: int) -> Version:
        if (row := self._db.value("SELECT version FROM models WHERE number = ?", number)) is None:
            raise HullwatchError(
                f"{self.folder}: there is no model {number}. `hullwatch models list` shows the versions."
            )
        return msgspec.json.decode(row, type=Version)

    def current_number(self) -> int | None:
        number: int | None = self._db.mark("current")
        return number

    def current(self) -> Version | None:
        return None if (number := self.current_number()) is None else self.version(number)

    def next_number(self) -> int:
        return int(self._db.value("SELECT coalesce(max(number), 0) + 1 FROM models"))

    def path(self, number: int) -> Path:
        return self.folder / f"{number}.model"

    def load(self, pipeline: Pipeline, number: int | None = None) -> Model:
        """A version, by default the current one."""
        if (number := number or self.current_number()) is None:
            raise HullwatchError(f"{self.folder.parent}: there is no model yet. Run `hullwatch train` first.")
        try:
            return load(self.path(number).read_bytes(), pipeline).with_settings(pipeline)
        except (HullwatchError, FileNotFoundError) as error:
            raise HullwatchError(f"{self.path(number)}: {error}") from None

    def write(self, model: Model) -> None:
        """The file means nothing until `record` names it, so a crash between the two loses only time."""
        write_whole(self.path(model.version), dump(model))

    def record(self, version: Version) -> None:
        """Add a version to the history. An accepted one becomes current."""
        with self._db.transaction():
            self._put(version)
            if version.status == "accepted":
                self._db.set_mark("current", version.number)
        self._prune()

    def way_back(self) -> list[Version]:
        """The current version, and then its ancestors that are still on disk."""
        line = [current] if (current := self.current()) else []
        while line and len(line) <= WAY_BACK and (parent := line[-1].parent) and self.path(parent).exists():
            line.append(self.version(parent))
        return line

    def roll_back(self, number: int | None = None) -> Version:
        """Return to an ancestor, by default the nearest, and quarantine the labels that were learned since."""
        with self._db.transaction():
            line = self.way_back()
            target = next((version for version in line[1:] if number in (None, version.number)), None)
            if target is None:
                choices = ", ".join(str(version.number) for version in line[1:])
                way = f"The versions to go back to: {choices}." if choices else "There is no earlier model."
                raise HullwatchError(f"{self.folder}: cannot roll back{f' to {number}' if number else ''}. {way}")
            for undone in line[: line.index(target)]:
                self._put(replace(undone, status="rolled back"))
            self._labels.quarantine(target.revision, line[0].revision, f"model {line[0].number} was rolled back")
            self._labels.vouch(0)
            self._db.set_mark("current", target.number)
        return target

    def discard_current(self) -> None:
        """Give up a model that cannot be read, for its parent. Its labels are learned again."""
        with self._db.transaction():
            damaged, *ancestors = self.way_back()
            self._put(replace(damaged, status="damaged"))
            self._db.set_mark("current", ancestors[0].number if ancestors else None)

    def _put(self, version: Version) -> None:
        self._db.execute("REPLACE INTO models VALUES (?, ?)", (version.number, msgspec.json.encode(version)))

    def _prune(self) -> None:
        kept = {self.path(version.number) for version in self.way_back()}
        for path in self.folder.iterdir():
            if path.suffix in (".model", ".partial") and path not in kept:
                path.unlink()
        for number in self._db.values("SELECT number FROM models WHERE number < ?", self.next_number() - HISTORY):
            if self.path(number) not in kept:
                self._db.execute("DELETE FROM models WHERE number = ?", (number,))
