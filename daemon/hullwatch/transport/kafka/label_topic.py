"""Write to the labels topic."""

from collections.abc import Sequence

import msgspec

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label
from hullwatch.transport.kafka.producer import Producer


def send_labels(pipeline: Pipeline, producer: Producer, labels: Sequence[Label]) -> None:
    """Keyed by id, so that the labels of one connection stay in order."""
    keys = [str(label.id).encode() for label in labels]
    producer.send(pipeline.topic("labels"), keys, list(map(msgspec.json.encode, labels)))
