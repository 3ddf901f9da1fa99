"""What was done to learned labels, so that a model's page and a rollback can say it."""

from dataclasses import dataclass
from typing import Literal

from hullwatch.store.database import Database

MAX_EDITS = 10_000
SCHEMA = """
CREATE TABLE IF NOT EXISTS label_edits (
    seq INTEGER PRIMARY KEY, revision INTEGER, model INTEGER, action TEXT, class TEXT, name TEXT, labels INTEGER
);
"""

Action = Literal["renamed", "merged", "removed", "withdrawn"]


@dataclass(frozen=True)
class LabelEdit:
    action: Action
    class_: str
    name: str
    """The new name of the class, or the batch that was withdrawn."""
    labels: int


class EditLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.executescript(SCHEMA)

    def add(self, edit: LabelEdit, revision: int, model: int | None) -> None:
        """`model` is the first that learned any of the labels."""
        row = revision, model, edit.action, edit.class_, edit.name, edit.labels
        seq = self._db.execute("INSERT INTO label_edits VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
        self._db.execute("DELETE FROM label_edits WHERE seq <= ? - ?", (seq, MAX_EDITS))

    def since(self, revision: int, model: int, until: float = float("inf")) -> list[LabelEdit]:
        """The edits after a revision of the log, of labels that this model had learned. Oldest first."""
        query = """SELECT action, class, name, sum(labels) FROM label_edits
            WHERE revision > ? AND revision <= ? AND model <= ? GROUP BY 1, 2, 3 ORDER BY min(seq)"""
        return [LabelEdit(*row) for row in self._db.execute(query, (revision, until, model))]
