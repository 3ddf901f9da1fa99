"""Labels that an analyst threw away. They are kept for a while, so that this can be undone."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hullwatch.store.database import AMONG, among
from hullwatch.store.labels.label_log import LabelLog, StoredLabel

KEPT_DAYS = 30
COLUMNS = "seq, id, label, class, source, batch, time, live, matched, quarantine, model, released"


@dataclass(frozen=True)
class Discard:
    number: int
    batch: str
    author: str
    time: float
    with_decision: bool
    """Whether it undid the decision that gave the batch."""
    classes: Counter[str]
    quarantined: int


def discard_labels(log: LabelLog, labels: Sequence[StoredLabel], author: str, *, with_decision: bool) -> Discard:
    """Take exactly these labels of one batch out of the log."""
    db, now, sequence = log.db, time.time(), among([label.sequence for label in labels])
    with db.transaction():
        db.execute("DELETE FROM discards WHERE time < ?", (now - KEPT_DAYS * 86_400,))
        row = labels[0].batch, author, now, with_decision
        number = db.execute("INSERT INTO discards VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
        db.execute(
            f"INSERT INTO discarded_labels SELECT ?, {COLUMNS} FROM labels WHERE seq {AMONG}", (number, sequence)
        )
        log.withdraw(f"seq {AMONG}", sequence)
        log.end_withdrawn_disputes()
    return discards(log, limit=1)[0]


def restore_labels(log: LabelLog, number: int) -> list[StoredLabel]:
    """Each gets its old place in the log. One that a model had learned is learned again, without the gate."""
    with log.db.transaction():
        log.db.execute(
            """UPDATE discarded_labels SET released = 1, model = NULL
            WHERE discard = ? AND quarantine IS NULL AND model IS NOT NULL""",
            (number,),
        )
        query = (
            f"INSERT INTO labels ({COLUMNS}) SELECT {COLUMNS} FROM discarded_labels WHERE discard = ? RETURNING seq, id"
        )
        restored = dict(log.db.execute(query, (number,)).fetchall())
        log.db.execute("DELETE FROM discards WHERE number = ?", (number,))
        log.touch(ids := list(restored.values()))
        labels = [label for label in log.rows(ids) if label.sequence in restored]
        if all(label.quarantine is None for label in labels):
            log.overrule(labels[0].batch)
    return labels


def discards(log: LabelLog, batch: str | None = None, limit: int = -1) -> list[Discard]:
    """Those that can still be undone, newest first."""
    found = []
    for number, name, author, made, with_decision in log.db.execute(
        "SELECT * FROM discards WHERE batch = coalesce(?, batch) AND time > ? ORDER BY number DESC LIMIT ?",
        (batch, time.time() - KEPT_DAYS * 86_400, limit),
    ).fetchall():
        query = "SELECT class, count(*), count(quarantine) FROM discarded_labels WHERE discard = ? GROUP BY class"
        counts = log.db.execute(query, (number,)).fetchall()
        classes, quarantined = Counter({class_: count for class_, count, _ in counts}), sum(row[2] for row in counts)
        found.append(Discard(number, name, author, made, bool(with_decision), classes, quarantined))
    return found
