"""The stored labels as examples to train on, and the bound on their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.arrays import Ints, Strings, strings
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.store.database import AMONG, among
from hullwatch.store.label_log import STANDS, LabelStore

HISTORY = 8
"""How many labels of one connection are kept, in case the later ones are quarantined."""


@dataclass(frozen=True)
class Changes:
    """What happened to the labels after a revision."""

    revision: int
    ids: list[str]
    """Every connection whose label changed or went."""
    examples: Examples
    """Those of them that have a label now."""
    revisions: Ints
    verdicts: Strings
    """The class that each example was given before its label was known, or the empty string."""


def changes(store: LabelStore, pipeline: Pipeline, since: int, *, newest: int | None = None) -> Changes:
    """With `newest`, only so many of the labels that were given to running traffic."""
    with store.db.snapshot():
        if newest is None:
            touched = store.db.execute("SELECT id, revision FROM labels WHERE revision > ? ORDER BY revision", (since,))
        else:
            query = "SELECT id, revision FROM labels WHERE revision > ? AND live ORDER BY revision DESC LIMIT ?"
            touched = store.db.execute(query, (since, newest))
        revisions = dict(touched.fetchall())
        rows = store.db.execute(
            f"""SELECT id, label, class, live, verdict FROM labels JOIN records USING (id)
            WHERE id {AMONG} AND {STANDS} ORDER BY seq""",
            (among(list(revisions)),),
        ).fetchall()
        ids, labels, given, live, verdicts = zip(*rows, strict=True) if rows else ((),) * 5
        batch, revision = store.records.read(pipeline, ids), store.revision()
    # Labels are mapped on reading, so that a change to the pipeline's classes reaches the stored ones.
    mapped = {pair: pipeline.class_of(*pair) for pair in set(zip(labels, given, strict=True))}
    classes = strings([mapped[pair] for pair in zip(labels, given, strict=True)])
    examples = Examples(batch, classes, np.array(live, dtype=bool), np.ones(len(ids), dtype=bool))
    return Changes(
        revision, list(revisions), examples, np.array([revisions[i] for i in ids], dtype=int), strings(verdicts)
    )


class TrainingSet:
    """Keeps the examples in memory between retrains, and reads only what changed."""

    def __init__(self, store: LabelStore, pipeline: Pipeline) -> None:
        self._store, self._pipeline = store, pipeline
        self._held = changes(store, pipeline, 0)
        self.evicted = 0

    def read(self, learned: int, until: int | None = None) -> tuple[Examples, int]:
        """The examples up to a revision, with those after `learned` marked as new, and the revision that they reach."""
        evicted = evict(self._store, self._pipeline.store.labels)
        held, changed = self._held, changes(self._store, self._pipeline, self._held.revision)
        self.evicted += len(evicted)
        gone = {*evicted, *changed.ids}
        kept = np.array([id_ not in gone for id_ in held.examples.batch.ids.tolist()], dtype=bool)
        examples = Examples.concatenate([held.examples.take(kept), changed.examples])
        revisions = np.concatenate([held.revisions[kept], changed.revisions])
        self._held = replace(changed, examples=examples, revisions=revisions)
        examples = replace(examples, new=revisions > learned)
        return (examples, changed.revision) if until is None else (examples.take(revisions <= until), until)


def evict(store: LabelStore, limit: int) -> list[str]:
    """Forget connections beyond the limit, from the commonest labels only. Returns their ids.

    Within a label, a file's rows go first, evenly, and then the oldest that were given to running traffic.
    """
    db = store.db
    if db.value("SELECT count(*) FROM records") > 2 * limit:  # Scorers also forward those whose labels were refused.
        db.execute("DELETE FROM records WHERE id NOT IN (SELECT id FROM labels)")
    if db.value("SELECT count(*) FROM labels WHERE revision IS NOT NULL") <= limit:
        return []
    # Quarantined and retracted labels have shares of their own, so that they cannot crowd out the ones that stand.
    kind = f"CASE WHEN {STANDS} THEN label WHEN quarantine IS NOT NULL THEN '' END"
    rows = db.execute(
        f"SELECT id, {kind} FROM labels WHERE revision IS NOT NULL ORDER BY live, iif(live, seq, seq * 40503 % 65537)"
    ).fetchall()
    kinds = {id_: name for id_, name in rows if name is not None} | {id_: name for id_, name in rows if name}
    groups: dict[str | None, list[str]] = {}
    for id_ in dict.fromkeys(id_ for id_, _ in rows):
        groups.setdefault(kinds.get(id_), []).append(id_)
    share = fair_share([len(ids) for ids in groups.values()], limit)
    evicted = [id_ for ids in groups.values() for id_ in ids[: max(len(ids) - share, 0)]]
    # Short transactions, because the scoring loop writes to the same database.
    for start in range(0, len(evicted), 1000):
        with db.transaction():
            for table in ("labels", "records"):
                db.execute(f"DELETE FROM {table} WHERE id {AMONG}", (among(evicted[start : start + 1000]),))
    _drop_old_history(store)
    return evicted


def _drop_old_history(store: LabelStore) -> None:
    query = "SELECT seq FROM (SELECT seq, row_number() OVER (PARTITION BY id ORDER BY seq DESC) AS age FROM labels)"
    if old := store.db.values(f"{query} WHERE age > ?", HISTORY):
        store.db.execute(f"DELETE FROM labels WHERE seq {AMONG} AND NOT ({STANDS})", (among(old),))


def fair_share(sizes: Sequence[int], limit: int) -> int:
    """The most that each group may keep, so that all together keep at most `limit`.

    >>> fair_share([5, 100, 300], 105)
    50
    """
    for smaller, size in enumerate(ordered := sorted(sizes)):
        if size * (len(ordered) - smaller) > limit:
            return max(limit // (len(ordered) - smaller), 1)
        limit -= size
    return max(sizes, default=0)


def label_names(store: LabelStore) -> set[str]:
    return set(store.db.values("SELECT DISTINCT label FROM labels WHERE revision IS NOT NULL AND label IS NOT NULL"))


def features_of(pipeline: Pipeline, batch: Batch, row: int) -> dict[str, float | str]:
    """One connection as the `record` of a label message."""
    features: dict[str, float | str] = {}
    for (name, sensor), reported in zip(pipeline.sensors.items(), batch.reported[row], strict=True):
        if reported:
            numbers, categories = pipeline.spans[name]
            values = batch.numbers[row, numbers].tolist() + batch.categories[row, categories].tolist()
            features.update(zip(sensor.numbers + sensor.categories, values, strict=True))
    return features
