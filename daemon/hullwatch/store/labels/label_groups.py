"""The label log by batch and by class, as analysts review it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hullwatch.data.label import SIGNATURE
from hullwatch.store.database import AMONG, among
from hullwatch.store.labels.label_edits import LabelEdit
from hullwatch.store.labels.label_log import LabelLog

OUTRANKED = f"""EXISTS (
    SELECT 1 FROM labels AS later WHERE later.id = labels.id AND later.seq > labels.seq AND later.quarantine IS NULL
    AND (later.source != '{SIGNATURE}' OR labels.source = '{SIGNATURE}')
)"""


class BatchCounts(NamedTuple):
    """All but `stored` count only labels that no later one outranks."""

    stored: int = 0
    standing: int = 0
    matched: int = 0
    learned: int = 0
    model: int | None = None
    """The last that learned any."""
    quarantine: str | None = None


@dataclass(frozen=True)
class QuarantinedBatch:
    name: str
    source: str
    time: float
    why: str
    classes: Counter[str]
    checksum: int
    """Of its labels' places in the log. If it has changed, these are no longer the labels that were shown."""


def batch_counts(log: LabelLog, batches: Sequence[str]) -> dict[str, BatchCounts]:
    rows = log.db.execute(
        f"""SELECT batch, count(*), sum(stands), sum(stands AND matched), sum(stands AND model IS NOT NULL),
        max(model), max(iif(stands, quarantine, NULL))
        FROM (SELECT *, NOT {OUTRANKED} AS stands FROM labels WHERE batch {AMONG}) GROUP BY batch""",
        (among(batches),),
    )
    return dict.fromkeys(batches, BatchCounts()) | {batch: BatchCounts(*counts) for batch, *counts in rows}


def quarantined_batches(log: LabelLog) -> list[QuarantinedBatch]:
    """Newest first."""
    rows = log.db.execute(
        """SELECT batch, source, max(time), quarantine, class, count(*), sum(seq) FROM labels
        WHERE quarantine IS NOT NULL GROUP BY batch, class ORDER BY 3 DESC"""
    )
    batches: dict[str, QuarantinedBatch] = {}
    for name, source, sent, why, class_, count, places in rows:
        batch = batches.get(name) or QuarantinedBatch(name, source, sent, why, Counter(), 0)
        batch.classes[class_] = count
        batches[name] = replace(batch, checksum=batch.checksum + places)
    return list(batches.values())


def withdrawn_at(log: LabelLog) -> int:
    """The last revision of the log that took away what a model may have learned."""
    return int(log.db.value("SELECT outdated FROM label_revisions") or 0)


def classes_in_use(log: LabelLog) -> list[str]:
    """Those with a label that stands or is in quarantine."""
    query = f"SELECT 1 FROM labels WHERE class = ? AND NOT {OUTRANKED} LIMIT 1"
    return [name for name in log.classes() if log.db.value(query, name)]


def class_sizes(log: LabelLog) -> dict[str, int]:
    query = f"SELECT class, count(*) FROM labels WHERE class IS NOT NULL AND NOT {OUTRANKED} GROUP BY class"
    return dict(log.db.execute(query).fetchall())


def rename_class(log: LabelLog, old: str, new: str, *, merge: bool) -> None:
    change = "SET class = ?2, label = iif(label = ?1, ?2, label) WHERE class = ?1"
    with log.db.transaction():
        query = "SELECT count(model), min(model) FROM labels WHERE class = ? AND quarantine IS NULL"
        learned, model = log.db.execute(query, (old,)).fetchone()
        log.db.execute(f"UPDATE discarded_labels {change}", (old, new))
        log.touch(log.db.values(f"UPDATE labels {change} RETURNING id", old, new), outdates=True)
        log.edits.add(LabelEdit("merged" if merge else "renamed", old, new, learned), log.revision(), model)


def remove_class(log: LabelLog, name: str) -> None:
    """What its labels had replaced stands again."""
    with log.db.transaction():
        log.withdraw("class = ?", name, action="removed")
        log.end_withdrawn_disputes()
