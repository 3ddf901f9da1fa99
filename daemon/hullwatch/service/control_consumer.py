"""The topics beside the sensors': labels for everyone, models for scorers, and connections for the trainer."""

import logging
from collections.abc import Collection, Sequence

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label, labels_in
from hullwatch.errors import HullwatchError
from hullwatch.incidents.rule import Rule
from hullwatch.model.model_file import load
from hullwatch.model.overrides import Overrides
from hullwatch.service.forwarding import Forwarded, ScorerReports, receive, receive_incident
from hullwatch.service.labels.label_matcher import LabelMatcher, TrainerClient
from hullwatch.service.labels.outbox_relay import store_from_topic, store_on_scorer
from hullwatch.service.metrics import BAD_FORWARD, BAD_LABEL, Metrics
from hullwatch.service.scoring.serving import Serving
from hullwatch.store.positions import Offsets, TopicPositions
from hullwatch.store.state import State
from hullwatch.transport.interfaces import Delivery, Partition, Sink
from hullwatch.transport.kafka.chunking import Reassembler
from hullwatch.transport.kafka.tail import KafkaTail
from hullwatch.transport.kafka.watch import TopicWatch

log = logging.getLogger(__name__)


class ControlConsumer:
    def __init__(
        self,
        pipeline: Pipeline,
        state: State,
        watch: TopicWatch,
        purposes: Collection[str],
        serving: Serving,
        matcher: LabelMatcher,
        trainer: TrainerClient,
        sink: Sink,
        metrics: Metrics,
    ) -> None:
        """Reads the topics of some of the purposes labels, models and connections."""
        self._pipeline, self._state, self._serving = pipeline, state, serving
        self._matcher, self._trainer, self._sink, self._metrics = matcher, trainer, sink, metrics
        self._trains = "connections" in purposes
        self._databases = {"labels": state.db, "connections": state.recent_db}
        """Where each topic's messages take effect. Its offsets are stored there, in the same transaction."""
        self._positions = {purpose: TopicPositions(db) for purpose, db in self._databases.items()}
        self._reassembler, self._payloads, self._served = Reassembler(), dict[str, bytes](), b""
        self.scorers = ScorerReports()
        self.labels_until = 0.0
        """When the last label so far was sent."""
        self.tail = KafkaTail(watch, {purpose: pipeline.topic(purpose) for purpose in purposes}, self._offset)
        self.starting = "models" in purposes
        """Whether the current model may still lie ahead in its topic."""

    def step(self, timeout: float) -> bool:
        """Returns whether more may be waiting."""
        deliveries = self.tail.poll(timeout)
        for delivery in deliveries:
            if (purpose := delivery.stream) == "models":
                self._take_chunks(delivery)
                continue
            with self._databases[purpose].transaction():
                (self._take_labels if purpose == "labels" else self._take_connections)(delivery)
                topic_id, offsets = self.tail.topic_id(purpose), Offsets.at(int(delivery.offsets[-1]) + 1)
                self._positions[purpose].put(delivery.origin, topic_id, delivery.partition.number, offsets)
        if deliveries and not self._trains and (subjects := self._state.decisions.unapplied()):
            self._state.incidents.follow_decisions(subjects)
            self._state.decisions.mark_applied(subjects)
        self.starting = self.starting and not self.tail.has_read("models")
        if self._payloads and not self.starting:
            self._serve_payloads()
        return bool(deliveries)

    def _offset(self, partition: Partition, topic_id: str) -> int:
        purpose, number = partition
        positions = self._positions.get(purpose)
        stored = positions.get(self._pipeline.topic(purpose), topic_id, number) if positions else None
        return stored.resume if stored else 0

    def _take_labels(self, delivery: Delivery) -> None:
        labels: list[Label] = []
        places: list[int] = []
        faults: list[tuple[int, str]] = []
        for place, value in enumerate(delivery.values):
            for label in labels_in(value) if value else ():  # A tombstone has none.
                if isinstance(label, Label) and label.record and not self._trains:
                    continue  # It needs nothing from a scorer.
                if isinstance(label, Label):
                    labels.append(label)
                    places.append(place)
                else:
                    faults.append((place, label))
        refused = (store_from_topic if self._trains else store_on_scorer)(self._state, self._pipeline, labels)
        self.labels_until = float(delivery.sent[-1])
        # Every scorer sees the same faults. The trainer alone reports them.
        if (faults := faults + [(places[index], why) for index, why in refused.items()]) and self._trains:
            self._reject(delivery, BAD_LABEL, faults)

    def _take_connections(self, delivery: Delivery) -> None:
        for place, (key, value) in enumerate(zip(delivery.keys, delivery.values, strict=True)):
            try:
                if key == Forwarded.STATUS:
                    self.scorers.take(value)
                elif key == Forwarded.INCIDENTS:
                    receive_incident(self._pipeline, value, self._state, self._sink)
                else:
                    receive(self._pipeline, key, value, self._matcher, self._trainer)
            except HullwatchError as error:
                self._reject(delivery, BAD_FORWARD, [(place, str(error))])

    def _take_chunks(self, delivery: Delivery) -> None:
        for key, value in zip(delivery.keys, delivery.values, strict=True):
            try:
                if payload := self._reassembler.add(key, value):
                    self._payloads[payload[0]] = payload[1]
            except ValueError as error:
                self._damaged(error)

    def _serve_payloads(self) -> None:
        payloads, self._payloads = self._payloads, {}
        try:
            if "rules" in payloads:
                self._adopt_rules(payloads["rules"])
            if (data := payloads.get("model", self._served)) != self._served:
                self._serving.swap(load(data, self._pipeline).with_settings(self._pipeline))
                self._served = data
            if "corrections" in payloads and self._pipeline.retrain.corrections:
                self._serving.engine.overrides = Overrides.load(payloads["corrections"])
        except HullwatchError as error:
            self._damaged(error)

    def _adopt_rules(self, announced: bytes) -> None:
        """Make this scorer's rules those that the trainer announced, besides its pipeline's."""
        store = self._state.incidents
        try:
            rules = msgspec.json.decode(announced, type=list[Rule])
        except msgspec.DecodeError as error:
            raise HullwatchError(f"Not a list of rules: {error}.") from None
        store.replace_rules([rule for rule in store.rules() if not rule.in_pipeline], rules)

    def _damaged(self, error: Exception) -> None:
        self._metrics.damaged.inc()
        log.error("%s: %s The model in service stays.", self._pipeline.topic("models"), error)

    def _reject(self, delivery: Delivery, reason: str, faults: Sequence[tuple[int, str]]) -> None:
        self._metrics.rejects.labels(reason).inc(len(faults))
        texts = (delivery.values[place][:1000].decode(errors="replace") for place, _ in faults)
        self._sink.reject(
            [delivery.rejected(place, reason, why, text) for (place, why), text in zip(faults, texts, strict=True)]
        )
