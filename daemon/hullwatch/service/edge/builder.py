"""Put together the daemon of an edge sensor, or of the fusion centre."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from hullwatch.config.pipeline import Pipeline
from hullwatch.formats.decoders import decoder_for
from hullwatch.service.daemon import Daemon
from hullwatch.service.edge.evidence import evidence_topic
from hullwatch.service.edge.fusion_centre import EvidenceStore, FusionCentre
from hullwatch.service.edge.sensor import EdgeSensor
from hullwatch.service.roles import KafkaBuilder, group_of
from hullwatch.store.daemon_status import Role
from hullwatch.store.state import State
from hullwatch.transport.intake import Intake
from hullwatch.transport.kafka.cluster import Topic
from hullwatch.transport.kafka.topics import stream_topics


@contextmanager
def sensor_daemon(
    pipeline: Pipeline, state: State, brokers: str, sensor: str, *, existing: Collection[str], from_now: bool
) -> Iterator[Daemon]:
    """It reads its sensor's topic as if that were a site's, since it joins nothing."""
    alone = replace(pipeline, records=replace(pipeline.records, joined=False), sites={sensor: pipeline.streams[sensor]})
    topics = stream_topics(alone, existing) | {evidence_topic(pipeline, sensor): Topic()}
    with ExitStack() as stack:
        builder = KafkaBuilder(stack, pipeline, state, brokers, Role.SENSOR, [sensor], topics)
        source = builder.source(alone, f"{group_of(pipeline)}.sensor.{sensor}", from_now=from_now)
        intake = Intake(alone, source, lambda stream: decoder_for(pipeline, stream))
        yield builder.daemon(
            builder.scorer(intake, alone.streams, EdgeSensor(pipeline, sensor, source, builder.producer))
        )


@contextmanager
def fusion_daemon(pipeline: Pipeline, state: State, brokers: str, *, from_now: bool) -> Iterator[Daemon]:
    """The centre has no features. So it applies no corrections, and reads nothing ahead for a first baseline."""
    pipeline = replace(pipeline, baseline=replace(pipeline.baseline, connections=0))
    pipeline = replace(pipeline, retrain=replace(pipeline.retrain, corrections=False))
    evidence = EvidenceStore(pipeline)
    topics = {evidence_topic(pipeline, sensor): Topic() for sensor in pipeline.sensors}
    with ExitStack() as stack:
        builder = KafkaBuilder(stack, pipeline, state, brokers, Role.FUSION, pipeline.sensors, topics)
        source = builder.source(evidence.references, f"{group_of(pipeline)}.fusion", from_now=from_now)
        intake = Intake(evidence.references, source, evidence.decoder, evidence.behind)
        stage = FusionCentre(pipeline, evidence, intake, builder.publisher())
        yield builder.daemon(builder.scorer(intake, evidence.references.streams, stage))
