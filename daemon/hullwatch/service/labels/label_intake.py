"""An analyst's labels on their way in, from the command line or the console."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.errors import HullwatchError
from hullwatch.service.labels.label_matcher import store_labels
from hullwatch.store.daemon_status import trains_elsewhere
from hullwatch.store.state import State

CHUNK = 2000


def send_to_kafka(pipeline: Pipeline, brokers: str, labels: Sequence[Label]) -> None:
    with labels_topic(pipeline, brokers) as send:
        send(labels)


@contextmanager
def labels_topic(pipeline: Pipeline, brokers: str) -> Iterator[Callable[[Sequence[Label]], None]]:
    """Yields a function that returns once Kafka has the labels."""
    # The Kafka client takes longer to import than a list of incidents takes to print.
    from hullwatch.transport.kafka.cluster import Cluster
    from hullwatch.transport.kafka.label_topic import send_labels
    from hullwatch.transport.kafka.producer import Producer
    from hullwatch.transport.kafka.topics import topics_for

    def send(labels: Sequence[Label]) -> None:
        for chunk in _chunks(labels):
            send_labels(pipeline, producer, chunk)
            producer.finish()

    cluster = Cluster(brokers, pipeline.kafka)
    cluster.ensure(topics_for(pipeline, ["labels"]))
    with closing(Producer(cluster)) as producer:
        yield send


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
