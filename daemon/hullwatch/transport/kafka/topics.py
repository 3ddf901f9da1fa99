"""A pipeline's topics, and how the missing ones are made."""

from collections.abc import Collection, Iterable

from hullwatch.config.pipeline import Pipeline
from hullwatch.transport.kafka.cluster import Topic

COMPACTED = {"cleanup.policy": "compact"}
SMALL_SEGMENTS = {"segment.bytes": str(64 << 20)}
"""Only closed segments are compacted. Confluent Cloud refuses a size under 50 MiB, and MSK Serverless any size."""


def topics_for(pipeline: Pipeline, purposes: Iterable[str]) -> dict[str, Topic | None]:
    """Order matters in the topics between roles, so they have one partition."""
    kinds = {
        "labels": Topic(irreplaceable=True),
        "models": Topic(configs=COMPACTED, irreplaceable=True, optional=SMALL_SEGMENTS),
        "incidents": Topic(optional=COMPACTED | SMALL_SEGMENTS),
        "verdicts": Topic(pipeline.kafka.partitions),
    }
    return {pipeline.topic(purpose): kinds.get(purpose, Topic()) for purpose in purposes}


def stream_topics(pipeline: Pipeline, existing: Collection[str]) -> dict[str, Topic | None]:
    """A topic that the user named as existing is never made: a typing error must not yield a silent daemon."""
    partitions = pipeline.kafka.partitions if pipeline.records.joined else 1
    return {topic: None if topic in existing else Topic(partitions) for topic in pipeline.streams.values()}


def state_topic(pipeline: Pipeline, stream: str) -> str:
    return f"{pipeline.topic('state')}.{stream}"


def state_topics(pipeline: Pipeline) -> dict[str, Topic | None]:
    """One for each site. No reader depends on tombstones, so they need not be kept."""
    topic = Topic(configs=COMPACTED, optional={"delete.retention.ms": "60000"} | SMALL_SEGMENTS)
    return {} if pipeline.records.joined else {state_topic(pipeline, stream): topic for stream in pipeline.streams}
