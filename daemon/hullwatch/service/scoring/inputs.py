"""The reading process: what it opens, and its entry point."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import explained
from hullwatch.formats.decoders import decoder_for
from hullwatch.service.scoring.reader import read
from hullwatch.store.positions import TopicPositions
from hullwatch.store.state import State
from hullwatch.transport.file.source import FileSource
from hullwatch.transport.intake import Intake
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.consumer import KafkaSource
from hullwatch.transport.kafka.handover import Handover
from hullwatch.transport.kafka.watch import TopicWatch


@contextmanager
def followed_files(
    pipeline: Pipeline, folder: Path, paths: Sequence[Path], sites: Mapping[str, str], from_now: bool
) -> Iterator[Intake]:
    with (
        explained(folder),
        State(folder) as state,
        closing(FileSource(paths, pipeline, state.recent_db, from_now=from_now)) as source,
    ):
        yield Intake(pipeline, source, lambda path: decoder_for(pipeline, path, site=sites[path], lines=True))


@contextmanager
def kafka_topics(
    pipeline: Pipeline, folder: Path, brokers: str, client: str, group: str, from_now: bool
) -> Iterator[Intake]:
    """The daemon has made the topics, and makes them again when they are deleted."""
    cluster = Cluster(brokers, pipeline.kafka, client)
    with (
        explained(folder),
        State(folder) as state,
        closing(TopicWatch(cluster, dict.fromkeys(pipeline.streams.values()))) as watch,
    ):
        handover = None if pipeline.records.joined else Handover(cluster, pipeline, folder, group)
        positions, sites = TopicPositions(state.recent_db, group), state.sites
        with closing(KafkaSource(watch, pipeline, positions, folder, from_now=from_now, handover=handover)) as source:
            # A site that is taken over brings its name.
            yield Intake(
                pipeline, source, lambda each: decoder_for(pipeline, each, site=sites.of_topics(pipeline)[each])
            )


if __name__ == "__main__":
    read()
