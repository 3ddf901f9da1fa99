"""Where labels meet the connections that they name, whichever comes first."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from hullwatch.config.pipeline import MAX_CLASSES, Pipeline
from hullwatch.data.arrays import Bools, Ids
from hullwatch.data.batch import Batch
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.errors import HullwatchError
from hullwatch.pace import Every
from hullwatch.service.metrics import Metrics
from hullwatch.store.connections.blocks import Block
from hullwatch.store.connections.packing import unpack
from hullwatch.store.history.spool import Spool
from hullwatch.store.labels.label_log import MAX_UNMATCHED
from hullwatch.store.state import State

LOOKUPS = 2000
"""In one step, so that scoring does not wait."""

log = logging.getLogger(__name__)


class TrainerClient(Protocol):
    """What a scorer tells the trainer, in the same process or over Kafka."""

    def labelled(self, scored: ScoredBatch) -> None: ...

    def alerts(self, blocks: Sequence[Block]) -> None:
        """Take the blocks that hold connections of incidents."""

    @property
    def refreshing(self) -> bool: ...

    def observe(self, batch: Batch, *, has_model: bool) -> int:
        """Take connections that are about to be scored, up to the next refresh. Returns their number."""

    def sample(self, scored: ScoredBatch) -> None: ...

    def signatures(self, labels: Sequence[Label]) -> None: ...

    def restore(self) -> None:
        """Forget what was observed since the last checkpoint, because it will be read again."""


def store_labels(state: State, pipeline: Pipeline, labels: Sequence[Label]) -> dict[int, str]:
    """Store labels, with the records that some carry. Returns why any were refused, by their places."""
    refused, records = {}, {}
    for place, label in enumerate(labels):
        try:
            if label.label is not None and not pipeline.is_label(label.class_ or label.label):
                raise HullwatchError(f"{label.label!r} means that there is no label. Give a class, or null to retract.")
            if label.record is not None:
                from hullwatch.formats.files.messages import record_from  # The readers take a second to import.

                records[place] = record_from(pipeline, str(label.id), label.record)
        except HullwatchError as error:
            refused[place] = str(error)
    sound = [place for place in range(len(labels)) if place not in refused]
    with state.db.transaction():
        for place in state.labels.add(pipeline, [labels[place] for place in sound]):
            refused[sound[place]] = f"The label would make more than {MAX_CLASSES} classes. Give it an existing class."
        if carried := [batch for place, batch in records.items() if place not in refused]:
            state.labels.attach(pipeline, Batch.concatenate(carried))
    return refused


class LabelMatcher:
    def __init__(self, pipeline: Pipeline, state: State, trainer: TrainerClient, metrics: Metrics) -> None:
        self._pipeline, self._state, self._trainer, self._metrics = pipeline, state, trainer, metrics
        self.unmatched: dict[str, None] = {}
        self._looked_up, self._counted = 0, state.labels.ever_stored()
        self._news = Every(60)
        self._measure()

    def remember(self, blocks: Sequence[Block], spool: Spool | None = None) -> None:
        """Keep connections whose verdicts have been delivered. With a spool, they also go to the history."""
        self._state.recent.add_blocks(blocks, self._pipeline.store.megabytes, spool)
        self._trainer.alerts([block for block in blocks if block.incidents])
        named = [
            unpack(block.data).take(rows)
            for block in blocks
            if self.unmatched and (rows := np.array([id_ in self.unmatched for id_ in block.ids.tolist()])).any()
        ]
        if named:
            self.found(ScoredBatch.concatenate(named))
        self._measure()

    def found(self, scored: ScoredBatch) -> None:
        """Hand on labelled connections. A fusion centre's have no features to learn from."""
        if len(scored := scored.take(np.flatnonzero(scored.batch.reported.any(axis=1)))):
            self._trainer.labelled(scored)
            for id_ in scored.batch.ids.tolist():
                self.unmatched.pop(id_, None)
        self._metrics.unmatched.set(len(self.unmatched))

    def spared(self, scored: ScoredBatch) -> dict[str, int]:
        return self._state.recent.spared(scored)

    def holds(self, ids: Ids) -> Bools:
        return self._state.recent.holds(ids)

    def step(self) -> bool:
        """Look up the labels that have been stored since the last step, by this process or by a command."""
        stored = self._state.labels.ever_stored()
        self._metrics.labels.inc(stored - self._counted)
        self._counted = stored
        if not (labels := self._state.labels.unmatched(self._looked_up, LOOKUPS)):
            return False
        self._looked_up, ids = labels[-1][0], dict.fromkeys(id_ for _, id_ in labels)
        self.unmatched |= ids
        if found := list(self._state.recent.find(ids)):
            self.found(ScoredBatch.concatenate(found))
        if len(self.unmatched) > MAX_UNMATCHED:
            self._drop(list(islice(self.unmatched, len(self.unmatched) - MAX_UNMATCHED + LOOKUPS)))
        self._metrics.unmatched.set(len(self.unmatched))
        if (missing := [id_ for id_ in ids if id_ in self.unmatched]) and self._news.due():
            log.info("Labels that wait for their connections: %d, such as %r.", len(self.unmatched), missing[0])
        return True

    def _drop(self, ids: list[str]) -> None:
        self._state.labels.drop_unmatched(ids)
        for id_ in ids:
            del self.unmatched[id_]
        self._metrics.dropped.inc(len(ids))

    def _measure(self) -> None:
        for kind, store in (("alerts", self._state.recent.alerts), ("others", self._state.recent.others)):
            self._metrics.stored.labels(kind).set(store.size())
            self._metrics.reach.labels(kind).set(store.oldest() or np.nan)
