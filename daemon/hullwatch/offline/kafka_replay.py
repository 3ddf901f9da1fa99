"""Send files to Kafka as the sensors and analysts would."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import SIGNATURE, checked, new_batch
from hullwatch.formats.files.messages import Messages
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.label_topic import send_labels
from hullwatch.transport.kafka.producer import Producer
from hullwatch.transport.kafka.topics import stream_topics, topics_for

MOST_IN_FLIGHT = 20_000


def replay(
    pipeline: Pipeline,
    brokers: str,
    chunks: Iterable[Messages],
    *,
    rate: float | None,
    fraction: float,
    existing: Collection[str] = (),
    progress: Callable[[int], None] = lambda sent: None,
) -> int:
    """Returns the number of labels sent. Each follows its connection's records."""
    cluster, rng, batch = Cluster(brokers, pipeline.kafka), np.random.default_rng(0), new_batch()
    cluster.ensure(stream_topics(pipeline, existing) | topics_for(pipeline, ["labels"]))
    step = min(max(int(rate / 50), 1), 500) if rate else 500
    began, connections, labelled = time.monotonic(), 0, 0
    with closing(Producer(cluster)) as producer:
        for chunk in chunks:
            send_labels(
                pipeline,
                producer,
                [checked({"id": id_, "label": c, "source": SIGNATURE}) for id_, c in chunk.signatures],
            )
            chosen = (chunk.labels != "") & (rng.random(len(chunk.ids)) < fraction)
            for rows in (slice(start, start + step) for start in range(0, len(chunk.ids), step)):
                if rate:
                    time.sleep(max(began + connections / rate - time.monotonic(), 0))
                ids = chunk.ids[rows]
                for stream, values in chunk.values.items():
                    keys = [(id_ if pipeline.records.joined else stream).encode() for id_ in ids]
                    producer.send(pipeline.streams[stream], keys, values[rows])
                pairs = zip(ids[chosen[rows]], chunk.labels[rows][chosen[rows]], strict=True)
                labels = [
                    checked({"id": id_, "label": label, "source": "replay", "batch": batch}) for id_, label in pairs
                ]
                send_labels(pipeline, producer, labels)
                connections, labelled = connections + len(ids), labelled + len(labels)
                progress(connections)
                if producer.backlog() > MOST_IN_FLIGHT:
                    producer.finish()
        producer.finish()
    return labelled
