"""The scoring stage of `--role sensor`: it runs one sensor's SVMs, and sends their evidence to the fusion centre."""

import time
from dataclasses import replace

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.batch import Batch
from hullwatch.data.events import Events
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.model.model import Model
from hullwatch.service.edge.evidence import EvidenceMessage, evidence_topic
from hullwatch.transport.interfaces import Source
from hullwatch.transport.kafka.producer import Producer

MESSAGE_ROWS = 1000


class EdgeSensor:
    gives_verdicts = classifies = False

    def __init__(self, pipeline: Pipeline, sensor: str, source: Source, producer: Producer) -> None:
        self._pipeline, self._sensor, self._source, self._producer = pipeline, sensor, source, producer

    def observe(self, batch: Batch, events: Events) -> Batch:
        return batch

    def score(self, model: Model, batch: Batch, verdicts: Verdicts | None) -> ScoredBatch:
        evidence = model.evidence(self._sensor, batch).astype("<f4")
        behind = time.monotonic() - self._source.caught_up.get(self._sensor, -np.inf)
        messages = [
            EvidenceMessage(batch.ids[rows].tolist(), tuple(model.classes), evidence[rows], behind).encode()
            for rows in (slice(start, start + MESSAGE_ROWS) for start in range(0, len(batch), MESSAGE_ROWS))
        ]
        self._producer.send(evidence_topic(self._pipeline, self._sensor), [None] * len(messages), messages)
        # The verdict is the centre's to give. A sensor only keeps its records, for the labels that may come.
        local = model.fuse(evidence[:, None].repeat(len(self._pipeline.sensors), axis=1), batch.reported)
        blank = np.full(len(batch), "", dtype=object)
        return ScoredBatch(batch, replace(local, classes=blank), batch.flows.sent, blank, np.zeros(len(batch)))

    def flush(self) -> None:
        """Evidence is sent as it is computed."""

    def save(self) -> None:
        """A sensor has no state across batches."""

    def restore(self) -> None:
        """A sensor has no state across batches."""
