"""Put a daemon together from the parts that its role needs."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoders import decoder_for
from hullwatch.service.control_consumer import ControlConsumer
from hullwatch.service.daemon import Daemon
from hullwatch.service.edge.evidence import EdgeSensor, FusionCentre, evidence_topic
from hullwatch.service.forwarding import Forwarder
from hullwatch.service.health import Health
from hullwatch.service.label_matcher import LabelMatcher, TrainerClient
from hullwatch.service.metrics import Metrics
from hullwatch.service.publishing import Decide, Publisher
from hullwatch.service.scorer import Scorer
from hullwatch.service.serving import Serving
from hullwatch.service.trainer import Trainer
from hullwatch.store.state import State
from hullwatch.transport.file.file_transport import FileSink, FileSource
from hullwatch.transport.intake import Intake
from hullwatch.transport.kafka.chunking import split
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.consumer import SESSION_SECONDS, KafkaSource
from hullwatch.transport.kafka.producer import KafkaSink, Producer
from hullwatch.transport.kafka.topics import stream_topics, topics_for

READS = {
    "all": ("labels", "connections"),
    "trainer": ("labels", "connections"),
    "scorer": ("labels", "models"),
    "sensor": ("labels", "models"),
    "fusion": ("models",),
}
WRITES = {
    "all": ("verdicts", "rejects", "models"),
    "trainer": ("rejects", "models"),
    "scorer": ("verdicts", "rejects", "connections"),
    "sensor": ("rejects", "connections"),
    "fusion": ("verdicts", "rejects", "connections"),
}


@dataclass(frozen=True)
class Role:
    name: Literal["all", "scorer", "trainer", "sensor", "fusion"] = "all"
    sensor: str = ""

    @property
    def trains(self) -> bool:
        return self.name in ("all", "trainer")

    def check(self, pipeline: Pipeline) -> None:
        if self.name in ("sensor", "fusion") and not pipeline.records.joined:
            raise HullwatchError(
                f"--role {self.name}: the sensors of {pipeline.name} share one record. Use --role scorer at each site."
            )
        if self.name == "sensor" and self.sensor not in pipeline.sensors:
            raise HullwatchError(f"--role sensor NAME: name one of {', '.join(pipeline.sensors)}.")
        if self.name != "sensor" and self.sensor:
            raise HullwatchError(
                f"Unexpected argument {self.sensor!r}. Only --role sensor takes a name, and files go with --follow."
            )


@contextmanager
def on_files(
    pipeline: Pipeline, state: State, paths: Sequence[Path], output: BinaryIO, *, from_now: bool = False
) -> Iterator[Daemon]:
    """A followed file has whole records, even where the sensors have a topic each."""
    whole = replace(pipeline, records=replace(pipeline.records, joined=False))
    metrics = Metrics(map(str, paths), (NORMAL, *pipeline.classes))
    serving, sink = Serving(pipeline, metrics), FileSink(output)
    state.db.set_mark("role", "all")
    with (
        closing(serving.assistant),
        closing(FileSource(paths, state.recent_db, from_now=from_now)) as source,
        closing(Trainer(pipeline, state, serving, lambda kind, data: None, metrics)) as trainer,
    ):
        archive = LabelMatcher(pipeline, state, trainer, metrics)
        intake = Intake(whole, source, lambda site: decoder_for(whole, site, lines=True).decode)
        decide = Publisher(pipeline, serving.score, sink, state, metrics)
        scorer = Scorer(pipeline, intake, decide, serving, sink, archive, trainer, metrics, assisted=True)
        yield Daemon(serving, archive, sink, Health(metrics), scorer, trainer, None, None)


@contextmanager
def on_kafka(
    pipeline: Pipeline,
    state: State,
    brokers: str,
    role: Role,
    *,
    existing: Collection[str] = (),
    from_now: bool = False,
) -> Iterator[Daemon]:
    role.check(pipeline)
    cluster, centre = Cluster(brokers, pipeline.kafka, f"hullwatch-{role.name}"), FusionCentre(pipeline)
    reading = _reading(pipeline, role, centre)
    topics = topics_for(pipeline, READS[role.name] + WRITES[role.name])
    if role.name in ("sensor", "fusion"):
        topics |= {evidence_topic(pipeline, name): Topic() for name in pipeline.sensors if role.sensor in ("", name)}
    ids = cluster.ensure((stream_topics(reading, existing) if reading else {}) | topics)
    if role.trains:
        _require_no_rival(cluster, _group(pipeline, role))
    metrics = Metrics(reading.streams if reading else (), (NORMAL, *pipeline.classes))
    serving = Serving(pipeline, metrics)
    state.db.set_mark("role", role.name)

    with ExitStack() as stack:
        stack.callback(serving.assistant.close)
        producer = stack.enter_context(closing(Producer(cluster)))
        producer.prepare(topics)
        sink = KafkaSink(producer, pipeline)
        outbox: TrainerClient
        trainer = forwarder = scorer = None
        if role.trains:
            announce = partial(_announce, pipeline, producer)
            outbox = trainer = stack.enter_context(closing(Trainer(pipeline, state, serving, announce, metrics)))
        else:
            outbox = forwarder = Forwarder(pipeline, producer, state.labels, samples=role.name == "scorer")
            if state.models.current_number():
                serving.swap(state.models.load(pipeline))
        archive = LabelMatcher(pipeline, state, outbox, metrics)
        read = {purpose: ids[pipeline.topic(purpose)] for purpose in READS[role.name]}
        link = ControlConsumer(pipeline, state, cluster, read, serving, archive, outbox, sink, metrics)
        stack.enter_context(closing(link.tail))
        if reading:
            joined, group = reading.records.joined, _group(pipeline, role)
            source = stack.enter_context(
                closing(KafkaSource(cluster, reading.streams, group, joined=joined, from_now=from_now))
            )
            decide: Decide
            if role.name == "fusion":
                intake = Intake(reading, source, centre.decoder, centre.behind)
                decide = Publisher(pipeline, centre, sink, state, metrics)
            else:
                intake = Intake(reading, source, lambda stream: decoder_for(pipeline, stream).decode)
                classifier = Publisher(pipeline, serving.score, sink, state, metrics)
                decide = EdgeSensor(pipeline, role.sensor, source, producer) if role.sensor else classifier
            assisted = role.name in ("all", "scorer")
            scorer = Scorer(pipeline, intake, decide, serving, sink, archive, outbox, metrics, assisted=assisted)
        yield Daemon(serving, archive, sink, Health(metrics), scorer, trainer, link, forwarder)


def _require_no_rival(cluster: Cluster, group: str) -> None:
    """Two daemons that both train would each learn from a part of the labels, and hand out different models."""
    deadline = time.monotonic() + 1.5 * SESSION_SECONDS
    while host := cluster.members(group).get("hullwatch-all"):
        if time.monotonic() > deadline:
            raise HullwatchError(
                f"A daemon on {host} already trains for the consumer group {group}. Start this one with"
                " --role scorer, or give it a `name` of its own."
            )
        time.sleep(0.5)


def _reading(pipeline: Pipeline, role: Role, centre: FusionCentre) -> Pipeline | None:
    """The pipeline as a role's intake sees it."""
    if role.name == "sensor":
        alone = {role.sensor: pipeline.streams[role.sensor]}
        return replace(pipeline, records=replace(pipeline.records, joined=False), sites=alone)
    return {"trainer": None, "fusion": centre.joining}.get(role.name, pipeline)


def _group(pipeline: Pipeline, role: Role) -> str:
    group = pipeline.kafka.group or f"hullwatch.{pipeline.name}"
    return {"sensor": f"{group}.sensor.{role.sensor}", "fusion": f"{group}.fusion"}.get(role.name, group)


def _announce(pipeline: Pipeline, producer: Producer, kind: str, data: bytes) -> None:
    producer.send(pipeline.topic("models"), *split(kind, data))
