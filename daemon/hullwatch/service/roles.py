"""Put a daemon together from the parts that its role needs. `edge/builder.py` does so for the edge roles."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from hullwatch.config.pipeline import Pipeline
from hullwatch.service.archiving import archiving
from hullwatch.service.control_consumer import ControlConsumer
from hullwatch.service.daemon import Daemon, KafkaParts
from hullwatch.service.forwarding import Forwarder
from hullwatch.service.health import Health
from hullwatch.service.labels.label_matcher import LabelMatcher, TrainerClient
from hullwatch.service.metrics import Metrics
from hullwatch.service.scoring.input_monitor import InputMonitor
from hullwatch.service.scoring.inputs import followed_files, kafka_topics
from hullwatch.service.scoring.publishing import Publisher
from hullwatch.service.scoring.reader import Reader
from hullwatch.service.scoring.scorer import Scorer, ScoringStage
from hullwatch.service.scoring.serving import Serving
from hullwatch.store.daemon_status import Role
from hullwatch.store.positions import TopicPositions
from hullwatch.store.site_state import end_leases
from hullwatch.store.state import State
from hullwatch.transport.file.sink import FileSink
from hullwatch.transport.intake import Input
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.consumer import KafkaSource
from hullwatch.transport.kafka.group import TrainerLock
from hullwatch.transport.kafka.model_topic import ModelPublisher
from hullwatch.transport.kafka.producer import KafkaSink, Producer
from hullwatch.transport.kafka.topics import state_topics, stream_topics, topics_for
from hullwatch.transport.kafka.watch import TopicWatch

if TYPE_CHECKING:
    from hullwatch.service.training.trainer import Trainer

READS = {
    Role.ALL: ("labels", "connections"),
    Role.TRAINER: ("labels", "connections"),
    Role.SCORER: ("labels", "models"),
    Role.SENSOR: ("labels", "models"),
    Role.FUSION: ("models",),
}
WRITES = {
    Role.ALL: ("verdicts", "incidents", "rejects", "models"),
    Role.TRAINER: ("incidents", "rejects", "models"),
    Role.SCORER: ("verdicts", "incidents", "rejects", "connections"),
    Role.SENSOR: ("rejects", "connections"),
    Role.FUSION: ("verdicts", "incidents", "rejects", "connections"),
}


@contextmanager
def on_files(
    pipeline: Pipeline, state: State, paths: Sequence[Path], output: int, *, site: str = "", from_now: bool = False
) -> Iterator[Daemon]:
    """`output` is a file descriptor. A followed file has whole records, even where the sensors have a topic each."""
    whole = replace(pipeline, records=replace(pipeline.records, joined=False))
    metrics = Metrics(map(str, paths), pipeline.classes)
    serving, sink = Serving(pipeline, metrics), FileSink(output, state.path / "incidents.jsonl")
    end_leases(state)
    with ExitStack() as stack:
        opener = partial(followed_files, whole, state.path, paths, state.sites.of_paths(paths, site), from_now)
        reader = stack.enter_context(closing(Reader(opener)))
        trainer = stack.enter_context(closing(_trainer(pipeline, state, serving, lambda kind, data: None, metrics)))
        matcher = LabelMatcher(pipeline, state, trainer, metrics)
        stage = Publisher(pipeline, serving.engine, sink, state, metrics)
        inputs = InputMonitor({str(path): str(path) for path in paths}, metrics)
        scorer = Scorer(pipeline, reader, inputs, stage, serving, sink, matcher, trainer, metrics, state)
        stack.enter_context(archiving(pipeline, state, metrics))
        yield Daemon(Role.ALL, state, serving, matcher, sink, Health(metrics), scorer, trainer)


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
    """`existing` are the topics that the user named, which are never created."""
    with ExitStack() as stack:
        if role is Role.TRAINER:
            yield KafkaBuilder(stack, pipeline, state, brokers, role).daemon(None)
            return
        opener = partial(kafka_topics, pipeline, state.path, brokers, f"hullwatch-{role}", group_of(pipeline), from_now)
        reader = stack.enter_context(closing(Reader(opener)))
        topics = stream_topics(pipeline, existing) | (state_topics(pipeline) if role is Role.SCORER else {})
        builder = KafkaBuilder(stack, pipeline, state, brokers, role, pipeline.streams, topics)
        daemon = builder.daemon(builder.scorer(reader, pipeline.streams, builder.publisher()))
        stack.callback(reader.close)  # First, since the history waits until the state topic has the last checkpoint.
        yield daemon


def group_of(pipeline: Pipeline) -> str:
    return pipeline.kafka.group or f"hullwatch.{pipeline.name}"


class KafkaBuilder:
    """The parts that all roles on Kafka have. Whatever it opens is closed with `stack`."""

    def __init__(
        self,
        stack: ExitStack,
        pipeline: Pipeline,
        state: State,
        brokers: str,
        role: Role,
        streams: Collection[str] = (),
        own_topics: Mapping[str, Topic | None] | None = None,
    ) -> None:
        """`streams` are the sensors or sites that it reads, and `own_topics` all that `READS` and `WRITES` lack."""
        self._stack, self._pipeline, self._state, self._role = stack, pipeline, state, role
        cluster = Cluster(brokers, pipeline.kafka, f"hullwatch-{role}")
        topics = {**(own_topics or {}), **topics_for(pipeline, READS[role] + WRITES[role])}
        self._watch = watch = stack.enter_context(closing(TopicWatch(cluster, topics)))
        self.producer = stack.enter_context(closing(Producer(cluster)))
        self.producer.prepare(topics)
        self._sink, self._metrics = KafkaSink(self.producer, pipeline), Metrics(streams, pipeline.classes)
        self._serving = serving = Serving(pipeline, self._metrics)
        self._client: TrainerClient
        self._trainer = forwarder = models = lock = None
        if role.trains:
            group = f"{group_of(pipeline)}.trainer"
            lock = stack.enter_context(closing(TrainerLock(cluster, group, pipeline.topic("labels"), state.path)))
            lock.acquire()
            models = stack.enter_context(closing(ModelPublisher(watch, self.producer, pipeline.topic("models"))))
            trainer = _trainer(pipeline, state, serving, models.publish, self._metrics)
            self._client = self._trainer = stack.enter_context(closing(trainer))
        else:
            self._client = forwarder = Forwarder(pipeline, self.producer, state, samples=role is Role.SCORER)
            if state.models.current_number():
                serving.swap(state.models.load(pipeline))
        self._matcher = LabelMatcher(pipeline, state, self._client, self._metrics)
        control = ControlConsumer(
            pipeline, state, watch, READS[role], serving, self._matcher, self._client, self._sink, self._metrics
        )
        stack.enter_context(closing(control.tail))
        self._parts = KafkaParts(watch, control, forwarder, models, lock)

    def source(self, reading: Pipeline, group: str, *, from_now: bool) -> KafkaSource:
        positions, folder = TopicPositions(self._state.recent_db, group), self._state.path
        source = KafkaSource(self._watch, reading, positions, folder, from_now=from_now)
        return self._stack.enter_context(closing(source))

    def publisher(self) -> Publisher:
        forward = self._parts.forwarder.incidents if self._parts.forwarder else None
        return Publisher(self._pipeline, self._serving.engine, self._sink, self._state, self._metrics, forward)

    def scorer(self, input: Input, origins: Mapping[str, str], stage: ScoringStage) -> Scorer:
        parts = self._serving, self._sink, self._matcher, self._client, self._metrics, self._state
        return Scorer(self._pipeline, input, InputMonitor(origins, self._metrics), stage, *parts)

    def daemon(self, scorer: Scorer | None) -> Daemon:
        serving, matcher, health = self._serving, self._matcher, Health(self._metrics)
        self._stack.enter_context(archiving(self._pipeline, self._state, self._metrics))
        return Daemon(self._role, self._state, serving, matcher, self._sink, health, scorer, self._trainer, self._parts)


def _trainer(
    pipeline: Pipeline, state: State, serving: Serving, announce: Callable[[str, bytes], None], metrics: Metrics
) -> "Trainer":
    """Imported here, so that a scorer loads no training code."""
    from hullwatch.service.training.trainer import Trainer

    return Trainer(pipeline, state, serving, announce, metrics)
