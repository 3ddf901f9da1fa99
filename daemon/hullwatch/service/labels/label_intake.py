"""An analyst's labels on their way in, from the command line or the console."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.errors import HullwatchError
from hullwatch.service.labels.label_matcher import store_labels
from hullwatch.store.daemon_status import trains_elsewhere
from hullwatch.store.state import State

CHUNK = 2000


def deliver(
    pipeline: Pipeline, state: State, brokers: str | None, labels: Sequence[Label], found: Sequence[ScoredBatch] = ()
) -> None:
    """To Kafka, or else to the state folder, all or none. `found` are labelled connections that are at hand."""
    if brokers and labels:
        send_to_kafka(pipeline, brokers, labels)
    elif labels:
        with state.db.transaction():
            send_to_state(pipeline, state, labels)
            for scored in found:
                scored = scored.take(np.flatnonzero(scored.batch.reported.any(axis=1)))
                state.labels.attach(pipeline, scored.batch, scored.verdicts.classes.tolist())
        match(pipeline, state, [str(label.id) for label in labels if label.label])


def send_to_kafka(pipeline: Pipeline, brokers: str, labels: Sequence[Label]) -> None:
    # The Kafka client takes longer to import than a list of incidents takes to print.
    from hullwatch.transport.kafka.cluster import Cluster
    from hullwatch.transport.kafka.label_topic import send_labels
    from hullwatch.transport.kafka.producer import Producer
    from hullwatch.transport.kafka.topics import topics_for

    cluster = Cluster(brokers, pipeline.kafka)
    cluster.ensure(topics_for(pipeline, ["labels"]))
    with closing(Producer(cluster)) as producer:
        for chunk in _chunks(labels):
            send_labels(pipeline, producer, chunk)
            producer.finish()


def send_to_state(pipeline: Pipeline, state: State, labels: Sequence[Label]) -> None:
    """A daemon that runs on this state folder sees them at once, and otherwise the next `run` or `train` does."""
    if trains_elsewhere(state.path):
        raise HullwatchError(
            f"{state.path}: a scorer's state, which the trainer does not see. Send labels with --brokers."
        )
    for chunk in _chunks(labels):
        with state.db.transaction():
            if refused := store_labels(state, pipeline, chunk):
                place, why = min(refused.items())
                raise HullwatchError(
                    f"The label for {chunk[place].id}: {why} Send the labels again once that is mended."
                )


def match(pipeline: Pipeline, state: State, ids: Sequence[str]) -> int:
    """Give labels their connections, as a daemon would if one ran. Returns how many connections were not found."""
    waiting = {label.id for label in state.labels.listed(ids=ids) if not label.matched}
    if not (waiting and (found := list(state.recent.find(waiting)))):
        return len(waiting)
    scored = ScoredBatch.concatenate(found)
    state.labels.attach(pipeline, scored.batch, scored.verdicts.classes.tolist())
    return len(waiting) - len(scored)


def _chunks(labels: Sequence[Label]) -> Iterator[Sequence[Label]]:
    return (labels[start : start + CHUNK] for start in range(0, len(labels), CHUNK))
