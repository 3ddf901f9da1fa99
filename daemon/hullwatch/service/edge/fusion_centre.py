"""The scoring stage of `--role fusion`: it joins the sensors' evidence by id, and fuses it into verdicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.data.arrays import Floats
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.formats.decoded import Decoded, Reject
from hullwatch.model.model import Model
from hullwatch.service.edge.evidence import EvidenceMessage, evidence_topic
from hullwatch.service.scoring.publishing import Publisher
from hullwatch.transport.intake import Intake


class EvidenceStore:
    """Holds messages while their connections are in the join, which carries only references to them."""

    def __init__(self, pipeline: Pipeline) -> None:
        sensors = {
            name: Sensor((f"{name} message", f"{name} row"), topic=evidence_topic(pipeline, name))
            for name in pipeline.sensors
        }
        self.references = msgspec.structs.replace(pipeline, sensors=sensors)
        """The pipeline that the join sees. A sensor's features are the number of a message, and a row in it."""
        self._messages, self._numbers = dict[int, EvidenceMessage](), count()
        self._last_heard: dict[str, tuple[float, float]] = {}

    def decoder(self, sensor: str) -> "EvidenceDecoder":
        return EvidenceDecoder(self, sensor)

    def add(self, sensor: str, messages: Sequence[EvidenceMessage]) -> Batch:
        """Returns references to their rows."""
        batch = Batch.unset(self.references, [id_ for message in messages for id_ in message.ids])
        column, first = list(self.references.sensors).index(sensor), 0
        batch.reported[:, column] = True
        for message, number in zip(messages, self._numbers, strict=False):
            self._messages[number], self._last_heard[sensor] = message, (time.monotonic(), message.behind)
            rows = slice(first, first := first + len(message.ids))
            batch.numbers[rows, 2 * column], batch.numbers[rows, 2 * column + 1] = number, np.arange(len(message.ids))
        return batch

    def evidence(self, joined: Batch, classes: tuple[str, ...]) -> Floats:
        """By connection, sensor and class."""
        numbers, rows = (joined.numbers[:, first::2][joined.reported].astype(int) for first in (0, 1))
        distinct = np.flatnonzero(np.bincount(numbers - numbers.min())) + numbers.min()
        which = np.searchsorted(distinct, numbers)
        tables = [self._messages[number].evidence_for(classes) for number in distinct.tolist()]
        evidence = np.zeros((*joined.reported.shape, len(classes) + 1))
        evidence[joined.reported] = np.concatenate(tables)[np.cumsum([0, *map(len, tables)])[which] + rows]
        return evidence

    def keep_only(self, waiting: Batch) -> None:
        numbers = np.unique(waiting.numbers[:, ::2][waiting.reported]).astype(int).tolist()
        self._messages = {number: self._messages[number] for number in numbers}

    def behind(self, sensor: str) -> float:
        """A sensor that works through a backlog is not silent, though its topic is drained. One that has stopped is."""
        heard, behind = self._last_heard.get(sensor, (-np.inf, 0.0))
        return behind if time.monotonic() - heard < 3 * self.references.join.wait else 0.0


@dataclass(frozen=True)
class EvidenceDecoder:
    store: EvidenceStore
    sensor: str

    def decode(self, values: Sequence[bytes], keys: Sequence[bytes | None]) -> Decoded:
        messages, rejects = {}, []
        for place, value in enumerate(values):
            try:
                messages[place] = EvidenceMessage.decode(value)
            except ValueError as error:
                rejects.append(Reject(place, "malformed", f"Not a sensor's evidence: {error}.", ""))
        places = np.array(list(messages), int).repeat([len(message.ids) for message in messages.values()])
        batch = self.store.add(self.sensor, list(messages.values()))
        return Decoded(batch, places, np.full(len(batch), "", object), tuple(rejects))

    def flush(self, idle: float) -> Decoded:
        return self.decode([], [])


class FusionCentre:
    gives_verdicts, classifies = True, False

    def __init__(self, pipeline: Pipeline, store: EvidenceStore, intake: Intake, publisher: Publisher) -> None:
        self._pipeline, self._store, self._intake, self._publisher = pipeline, store, intake, publisher

    def observe(self, batch: Batch, events: Events) -> Batch:
        return batch

    def score(self, model: Model, batch: Batch, verdicts: Verdicts | None) -> ScoredBatch:
        fused = model.fuse(self._store.evidence(batch, tuple(model.classes)), batch.reported)
        featureless = replace(Batch.unset(self._pipeline, batch.ids.tolist()), flows=batch.flows)
        return self._publisher.score(model, featureless, fused)

    def flush(self) -> None:
        self._publisher.flush()

    def save(self) -> None:
        """At a checkpoint, every connection that has left the join is scored."""
        self._store.keep_only(self._intake.waiting_connections())
        self._publisher.save()

    def restore(self) -> None:
        self._publisher.restore()
