"""Deciding at the edge: each sensor sends its evidence, and a fusion centre combines it.

At the centre, evidence goes through the usual join. There a sensor has two features: its evidence as text, and the
number of the list of classes that the evidence is about, which differs among sensors while a new model spreads.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.data.arrays import Floats, strings
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.engine import Engine
from hullwatch.formats.decoded import Decoded, Reject
from hullwatch.model.model import Model
from hullwatch.store.packing import pack_columns, unpack_columns
from hullwatch.transport.intake import Decode
from hullwatch.transport.interfaces import Source
from hullwatch.transport.kafka.producer import Producer

MESSAGE_ROWS = 1000
RULED_OUT = -30.0
"""The log odds of a class that a sensor's model does not know yet."""


def evidence_topic(pipeline: Pipeline, sensor: str) -> str:
    return f"{pipeline.topic('evidence')}.{sensor}"


class EdgeSensor:
    def __init__(self, pipeline: Pipeline, sensor: str, source: Source, producer: Producer) -> None:
        self._pipeline, self._sensor, self._source, self._producer = pipeline, sensor, source, producer

    def __call__(self, model: Model, batch: Batch) -> ScoredBatch:
        evidence = model.evidence(self._sensor, batch).astype("<f4")
        behind = time.monotonic() - self._source.caught_up.get(self._sensor, -np.inf)
        common = {"classes": strings(model.classes), "behind": np.array([behind])}
        messages = [
            pack_columns(common | {"ids": batch.ids[rows], "evidence": evidence[rows]})
            for rows in (slice(start, start + MESSAGE_ROWS) for start in range(0, len(batch), MESSAGE_ROWS))
        ]
        self._producer.send(evidence_topic(self._pipeline, self._sensor), [None] * len(messages), messages)
        # The verdict is the centre's to give. A sensor only keeps its records, for the labels that may come.
        local = model.fuse(evidence[:, None].repeat(len(self._pipeline.sensors), axis=1), batch.reported)
        blank = np.full(len(batch), "", dtype=object)
        return ScoredBatch(batch, replace(local, classes=blank), batch.flows.sent, blank, np.zeros(len(batch)))


class FusionCentre:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._engine = Engine(pipeline)
        self._class_lists: list[list[str]] = []
        self._heard: dict[str, tuple[float, float]] = {}
        sensors = {
            name: Sensor((f"{name} classes",), (f"{name} evidence",), evidence_topic(pipeline, name))
            for name in pipeline.sensors
        }
        self.joining = msgspec.structs.replace(pipeline, sensors=sensors)

    def behind(self, sensor: str) -> float:
        """A sensor that works through a backlog is not silent, though its topic is drained. One that has stopped is."""
        heard, behind = self._heard.get(sensor, (-np.inf, 0.0))
        return behind if time.monotonic() - heard < 3 * self._pipeline.join.wait else 0.0

    def decoder(self, sensor: str) -> Decode:
        column = list(self._pipeline.sensors).index(sensor)

        def decode(values: Sequence[bytes], keys: Sequence[bytes | None]) -> Decoded:
            batches, places, rejects = [Batch.unset(self.joining)], list[int](), []
            for place, value in enumerate(values):
                try:
                    batches.append(self._read(column, value))
                    places += [place] * len(batches[-1])
                except ValueError as error:
                    rejects.append(Reject(place, "malformed", f"Not a sensor's evidence: {error}.", ""))
            return Decoded(
                Batch.concatenate(batches), np.array(places, dtype=int), strings([""] * len(places)), tuple(rejects)
            )

        return decode

    def __call__(self, model: Model, joined: Batch) -> ScoredBatch:
        evidence = np.zeros((*joined.reported.shape, len(model.classes) + 1))
        for number in np.unique(joined.numbers[joined.reported]).astype(int):
            cells = joined.numbers == number
            evidence[cells] = self._aligned(joined.categories[cells].tolist(), self._class_lists[number], model)
        batch = replace(Batch.unset(self._pipeline, joined.ids.tolist()), flows=joined.flows)
        return self._engine.process(batch, time.time(), model.fuse(evidence, joined.reported))

    def _read(self, column: int, message: bytes) -> Batch:
        found = unpack_columns(message, ("ids", "classes", "evidence", "behind"))
        classes, evidence = found["classes"].tolist(), found["evidence"].astype("<f4", order="C")
        if found["ids"].dtype != object or evidence.shape != (len(found["ids"]), len(classes) + 1):
            raise ValueError("its columns do not fit together")
        self._heard[list(self._pipeline.sensors)[column]] = (time.monotonic(), float(found["behind"].sum()))
        if classes not in self._class_lists:
            self._class_lists.append(classes)
        batch = Batch.unset(self.joining, found["ids"].tolist())
        batch.numbers[:, column], batch.reported[:, column] = self._class_lists.index(classes), True
        batch.categories[:, column] = Categorical.of([row.tobytes().hex() for row in evidence])
        return batch

    @staticmethod
    def _aligned(cells: list[str], classes: list[str], model: Model) -> Floats:
        """Evidence in the model's order of classes, and then the distance from normal traffic."""
        given = np.frombuffer(bytes.fromhex("".join(cells)), "<f4").reshape(len(cells), -1)
        padded = np.column_stack([given, np.full(len(cells), RULED_OUT)])
        return padded[:, [*(classes.index(name) if name in classes else -1 for name in model.classes), -2]]
