"""`train`'s side of the state folder: store what files teach, and remember the rest for later labels."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL, Pipeline
from hullwatch.data.arrays import Bools
from hullwatch.data.batch import Batch
from hullwatch.data.label import SIGNATURE, Label, checked, new_batch
from hullwatch.engine import Engine
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Decoded
from hullwatch.model.model import Model
from hullwatch.offline.hunting import Hunt
from hullwatch.offline.label_queue import LabelQueue
from hullwatch.store.labels.label_retention import evict
from hullwatch.store.state import State


def store_files(pipeline: Pipeline, state: State, chunks: Iterable[tuple[str, Decoded]]) -> tuple[int, int]:
    """Store the labelled records and a sample of the others, all or nothing. Returns how many there were of each."""
    labels, sample, batch = state.labels, state.sample.load(pipeline), new_batch()
    labelled = unlabelled = evicted_at = 0
    with state.db.transaction():
        state.sample.relearn_if_requested(sample)
        earlier = sample.baseline.established.take(slice(0 if sample.first else None))
        seen = replace(sample, parts=[*(sample.parts if sample.first else ()), earlier], first=True, highest_hash=1.0)
        unmatched = {id_ for _, id_ in labels.unmatched()}
        if found := list(state.recent.find(unmatched)):
            labels.attach(pipeline, Batch.concatenate([each.batch for each in found]))
        engine = Engine(pipeline)
        for name, read in chunks:
            chunk = replace(read, batch=engine.observe(read.batch, time.time()))
            rows, ids = np.flatnonzero(chunk.labels != ""), chunk.batch.ids
            check_names(name, chunk)
            signed = [Label(id_, class_, source=SIGNATURE, batch=batch) for id_, class_ in chunk.signatures]
            given = [Label(ids[row], chunk.labels[row], source="file", batch=batch) for row in rows.tolist()]
            if refused := labels.add(pipeline, [*given, *signed], live=False):
                place = f", line {chunk.places[rows[refused[0]]]}" if refused[0] < len(rows) else ""
                raise HullwatchError(
                    f"{name}{place}: more than {MAX_CLASSES} classes. Group the labels under [classes] in the pipeline."
                )
            unmatched.update(str(label.id) for label in signed)
            named = (chunk.labels != "") | np.array([id_ in unmatched for id_ in ids.tolist()], dtype=bool)
            labels.attach(pipeline, chunk.batch.take(named))
            if pipeline.records.format == "table":
                _check_ids(name, chunk, named, labels.records.read(pipeline, ids[named].tolist()))
            seen.add(chunk.batch.take(~named))
            labelled, unlabelled = labelled + int(named.sum()), unlabelled + int((~named).sum())
            if labelled - evicted_at > 2 * pipeline.store.labels:
                evicted_at = labelled
                evict(labels, pipeline.store.labels, files_only=True)
        if labelled:
            evict(labels, pipeline.store.labels, files_only=True)
        if unlabelled or (sample.first and len(seen.rows())):
            seen.close(time.time())
            sample = seen
        elif labelled and sample.first and not len(sample.baseline.anchor):
            sample.restart(first=not _has_normal_rows(state))
        state.sample.save(sample)
    return labelled, unlabelled


def _has_normal_rows(state: State) -> bool:
    """With these, the daemon need not take its first traffic for normal."""
    return bool(state.db.value("SELECT 1 FROM labels WHERE class = ? AND NOT live", NORMAL))


def _check_ids(file: str, chunk: Decoded, named: Bools, stored: Batch) -> None:
    """An id names one connection. Of two different rows with one id, the second would be lost."""
    given = chunk.batch.take(named)
    same = np.isclose(given.numbers, stored.numbers, equal_nan=True).all(axis=1)
    if len(others := np.flatnonzero(~same | (given.categories.text() != stored.categories.text()).any(axis=1))):
        raise HullwatchError(
            f"{file}, line {chunk.places[named][others[0]]}: the id {given.ids[others[0]]} is already that of another"
            " record. Make the ids unique, or leave them out."
        )


def check_names(file: str, chunk: Decoded) -> None:
    for label in set(chunk.labels.tolist()) - {""}:
        try:
            checked({"id": "any", "label": label})
        except HullwatchError as error:
            raise HullwatchError(f"{file}, line {chunk.places[chunk.labels == label][0]}: {error}") from None


def remember_files(pipeline: Pipeline, state: State, model: Model, chunks: Iterable[tuple[str, Decoded]]) -> None:
    """Decide the records that have no label, so that they can be reviewed and labelled like a daemon's."""
    unlabelled = (chunk.batch.take((chunk.labels == "") & ~state.recent.holds(chunk.batch.ids)) for _, chunk in chunks)
    Hunt(pipeline, state).read(unlabelled)
    queue = LabelQueue(pipeline, state)
    queue.offer(state.sample.load(pipeline).previous)
    queue.renew(model)
