"""The topics beside the sensors': labels for everyone, models for scorers, and connections for the trainer."""

import logging
from collections.abc import Mapping, Sequence

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label, labels_in
from hullwatch.errors import HullwatchError
from hullwatch.model.model_file import load
from hullwatch.model.overrides import Overrides
from hullwatch.service.forwarding import receive
from hullwatch.service.label_matcher import LabelMatcher, TrainerClient, store_labels
from hullwatch.service.metrics import BAD_LABEL, BAD_PARCEL, Metrics
from hullwatch.service.serving import Serving
from hullwatch.store.state import State
from hullwatch.transport.interfaces import Delivery, Partition, Sink
from hullwatch.transport.kafka.chunking import Assembly
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.tail import KafkaTail

log = logging.getLogger(__name__)


class ControlConsumer:
    def __init__(
        self,
        pipeline: Pipeline,
        state: State,
        cluster: Cluster,
        topic_ids: Mapping[str, str],
        serving: Serving,
        archive: LabelMatcher,
        outbox: TrainerClient,
        sink: Sink,
        metrics: Metrics,
    ) -> None:
        """Reads the topics whose purposes `topic_ids` has: some of labels, models and connections."""
        self._pipeline, self._state, self._ids, self._serving = pipeline, state, topic_ids, serving
        self._archive, self._outbox, self._sink, self._metrics = archive, outbox, sink, metrics
        self._trains = "connections" in topic_ids
        self._assembly, self._parcels = Assembly(), dict[str, bytes]()
        self._models_read, self._served = 0, b""
        self.labels_until = 0.0
        """When the last label so far was sent."""
        self.tail = KafkaTail(cluster, {purpose: pipeline.topic(purpose) for purpose in topic_ids}, self._offset)
        self.starting = "models" in topic_ids
        """Whether the current model may still lie ahead in its topic."""

    def step(self, timeout: float) -> bool:
        deliveries = self.tail.poll(timeout)
        for delivery in deliveries:
            if delivery.part.stream == "models":
                self._take_pieces(delivery)
                continue
            if delivery.part.stream == "connections":
                self._take_connections(delivery)
            # The offset is stored with the labels, in one transaction. No crash can lose one or count it twice.
            with self._state.db.transaction():
                if delivery.part.stream == "labels":
                    self._take_labels(delivery)
                self._state.db.set_mark(self._mark(delivery.part), delivery.offsets[-1] + 1)
        self.starting = self.starting and not self.tail.has_read("models")
        if self._parcels and not self.starting:
            self._open_parcels()
        return bool(deliveries)

    def _mark(self, part: Partition) -> str:
        """By the topic's id, since offsets mean nothing in another topic of the same name."""
        return f"offset {self._pipeline.topic(part.stream)} {self._ids[part.stream]} {part.number}"

    def _offset(self, part: Partition) -> int | None:
        return self._models_read if part.stream == "models" else self._state.db.mark(self._mark(part))

    def _take_labels(self, delivery: Delivery) -> None:
        labels: list[Label] = []
        places: list[int] = []
        faults: list[tuple[int, str]] = []
        for place, value in enumerate(delivery.values):
            for label in labels_in(value):
                if isinstance(label, Label) and label.record and not self._trains:
                    continue  # It needs nothing from a scorer.
                if isinstance(label, Label):
                    labels.append(label)
                    places.append(place)
                else:
                    faults.append((place, label))
        refused = store_labels(self._state, self._pipeline, labels)
        self.labels_until = delivery.sent[-1]
        # Every scorer sees the same faults. The trainer alone reports them.
        if (faults := faults + [(places[index], why) for index, why in refused.items()]) and self._trains:
            self._reject(delivery, BAD_LABEL, faults)

    def _take_connections(self, delivery: Delivery) -> None:
        for place, (key, value) in enumerate(zip(delivery.keys, delivery.values, strict=True)):
            try:
                receive(self._pipeline, key, value, self._archive, self._outbox)
            except HullwatchError as error:
                self._reject(delivery, BAD_PARCEL, [(place, str(error))])

    def _take_pieces(self, delivery: Delivery) -> None:
        for key, value in zip(delivery.keys, delivery.values, strict=True):
            try:
                if parcel := self._assembly.add(key, value):
                    self._parcels[parcel[0]] = parcel[1]
            except ValueError as error:
                self._damaged(error)
        self._models_read = delivery.offsets[-1] + 1

    def _open_parcels(self) -> None:
        parcels, self._parcels = self._parcels, {}
        try:
            if (data := parcels.get("model", self._served)) != self._served:
                self._serving.swap(load(data, self._pipeline).with_settings(self._pipeline))
                self._served = data
            if "corrections" in parcels and self._pipeline.retrain.corrections:
                self._serving.engine.overrides = Overrides.load(parcels["corrections"])
        except HullwatchError as error:
            self._damaged(error)

    def _damaged(self, error: Exception) -> None:
        self._metrics.damaged.inc()
        log.error("%s: %s The model in service stays.", self._pipeline.topic("models"), error)

    def _reject(self, delivery: Delivery, reason: str, faults: Sequence[tuple[int, str]]) -> None:
        self._metrics.rejects.labels(reason).inc(len(faults))
        texts = (delivery.values[place][:1000].decode(errors="replace") for place, _ in faults)
        self._sink.reject(
            [delivery.rejected(place, reason, why, text) for (place, why), text in zip(faults, texts, strict=True)]
        )
