"""The bound on the size of the label log. It never deletes a label that waits for the gate."""

from collections import defaultdict

from hullwatch.learning.sampling import fair_share
from hullwatch.learning.thinning import Thinning
from hullwatch.store.database import AMONG, among
from hullwatch.store.labels.label_log import LabelLog, StoredLabel, standing

MOST_SET_ASIDE = 200_000
"""Labels that are in quarantine or outranked, and retractions. The oldest go first."""


def evict(log: LabelLog, limit: int, *, files_only: bool = False, thinning: Thinning | None = None) -> int:
    """Forget the connections beyond a limit, from the commonest labels only. Returns their number.

    Within a label, those that `thinning` leaves out go first, then a file's rows, evenly, and then the oldest that were
    given to running traffic.
    """
    keeps = (thinning or Thinning()).keeps

    def eviction_order(row: StoredLabel) -> tuple[bool, bool, int]:
        return keeps(row.batch, row.sequence), row.live, row.sequence if row.live else row.sequence * 40503 % 65537

    rows = [row for row in log.rows() if row.matched]
    counted = standing(rows) if files_only else standing(row for row in rows if row.model or not row.label)
    groups = defaultdict(list)
    for row in sorted(counted.values(), key=eviction_order):
        if not (files_only and row.live):
            groups[row.label].append(row.id)
    share = fair_share([len(ids) for ids in groups.values()], limit)
    waiting = set() if files_only else {row.id for row in standing(rows).values() if row.model is None}
    evicted = [id_ for ids in groups.values() for id_ in ids[: max(len(ids) - share, 0)] if id_ not in waiting]
    superseded = [row for row in rows if row is not counted.get(row.id) and row.id not in waiting][:-MOST_SET_ASIDE]
    with log.db.transaction():
        # The records of earlier evictions stayed until the learner had read that their labels were gone.
        log.db.execute(
            "DELETE FROM records WHERE id NOT IN (SELECT id FROM labels UNION SELECT id FROM discarded_labels)"
        )
        log.db.execute(f"DELETE FROM labels WHERE id {AMONG}", (among(evicted),))
        log.db.execute(f"DELETE FROM labels WHERE seq {AMONG}", (among([row.sequence for row in superseded]),))
        log.touch(evicted)
    return len(evicted)
