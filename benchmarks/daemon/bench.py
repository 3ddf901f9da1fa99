"""A broker, a trained state folder, and traffic drawn from KDDTrain+."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

import msgspec
import numpy as np
import psutil

from benchmarks import DATA
from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import NORMAL, Pipeline
from hullwatch.data.arrays import Ints
from hullwatch.formats.files.messages import messages_from
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.producer import Producer
from hullwatch.transport.kafka.topics import stream_topics, topics_for
from tests.rig import Broker, Daemon, hullwatch

TRAIN = DATA / "nsl-kdd" / "KDDTrain+.txt.gz"
TEST = DATA / "nsl-kdd" / "KDDTest+.txt.gz"


class Traffic:
    """A file's rows as sensor messages without ids."""

    def __init__(self, file: Path) -> None:
        chunks = list(messages_from(load_pipeline("nsl-kdd"), [str(file)]))
        self.labels = np.concatenate([chunk.labels for chunk in chunks])
        self.values = {
            sensor: [self._without_id(value) for chunk in chunks for value in chunk.values[sensor]]
            for sensor in chunks[0].values
        }
        self._rng = np.random.default_rng(0)

    def draw(self, count: int, attacks: float) -> Ints:
        normal, attack = np.flatnonzero(self.labels == NORMAL), np.flatnonzero(self.labels != NORMAL)
        return np.where(
            self._rng.random(count) < attacks, self._rng.choice(attack, count), self._rng.choice(normal, count)
        )

    @staticmethod
    def _without_id(value: bytes) -> bytes:
        return msgspec.json.encode({name: cell for name, cell in msgspec.json.decode(value).items() if name != "id"})


@dataclass
class Bench:
    folder: Path
    broker: Broker
    trained: Path
    traffic: Traffic
    rounds: int

    def pipeline(self, **configs: str) -> Pipeline:
        """`nsl-kdd` on new topics. `configs` are the verdict topic's."""
        pipeline = load_pipeline("nsl-kdd", [f"name=bench-{token_hex(3)}"])
        topics = stream_topics(pipeline, ()) | topics_for(pipeline, ["labels"])
        Cluster(self.broker.address, pipeline.kafka).ensure(
            topics | {pipeline.topic("verdicts"): Topic(configs=configs)}
        )
        return pipeline

    def producer(self, pipeline: Pipeline) -> closing[Producer]:
        return closing(Producer(Cluster(self.broker.address, pipeline.kafka)))

    def daemon(self, pipeline: Pipeline, *arguments: str) -> Daemon:
        if not self.trained.exists():
            hullwatch("train", "nsl-kdd", TRAIN, "--state", self.trained)
        return self.daemon_from("nsl-kdd", self.trained, f"--set=name={pipeline.name}", *arguments)

    def daemon_from(self, pipeline: str, trained: Path, *arguments: str) -> Daemon:
        """On a copy of a state folder, and in a consumer group of its own."""
        shutil.copytree(trained, state := self.folder / f"state-{token_hex(3)}")
        return Daemon(pipeline, state, "--brokers", self.broker.address, f"--set=kafka.group={state.name}", *arguments)

    def zeek_site(self, lines: Sequence[bytes]) -> tuple[str, Path]:
        """A new topic, and a state folder that is trained on these lines."""
        topic = f"zeek-{token_hex(3)}"
        (first := self.folder / f"{topic}.json").write_bytes(b"\n".join(lines))
        hullwatch("train", "zeek", first, "--state", trained := self.folder / topic)
        Cluster(self.broker.address, load_pipeline("zeek").kafka).ensure({topic: Topic()})
        return topic, trained

    def send(self, producer: Producer, pipeline: Pipeline, rows: Ints, first: int, per_message: int = 1) -> None:
        """The connections are named by their numbers, from `first` on."""
        ids = [b"C%017d" % number for number in range(first, first + len(rows))]
        for sensor, topic in pipeline.streams.items():
            values = [self.traffic.values[sensor][row] for row in rows.tolist()]
            if per_message == 1:
                producer.send(topic, ids, values)
            else:
                lines = [b'{"id":"%b",%b' % (id_, value[1:]) for id_, value in zip(ids, values, strict=True)]
                values = [b"\n".join(lines[at : at + per_message]) for at in range(0, len(lines), per_message)]
                producer.send(topic, [None] * len(values), values)

    def label(self, producer: Producer, pipeline: Pipeline, numbers: Ints, labels: list[str]) -> None:
        values = [
            b'{"id":"C%017d","label":"%b"}' % (n, label.encode()) for n, label in zip(numbers, labels, strict=True)
        ]
        producer.send(pipeline.topic("labels"), [None] * len(values), values)

    def backlog(self, count: int, attacks: float, per_message: int = 1) -> Pipeline:
        pipeline = self.pipeline()
        with self.producer(pipeline) as producer:
            for first in range(0, count, 5000):
                self.send(producer, pipeline, self.traffic.draw(5000, attacks), first, per_message)
                producer.finish()
        return pipeline


def watch(daemon: Daemon, metric: str, until: float, every: float = 0.2) -> Iterator[tuple[float, float]]:
    """Times and values of a metric, until it reaches a value."""
    deadline, value = time.monotonic() + 600, -np.inf
    while value < until:
        if time.monotonic() > deadline or daemon.process.poll() is not None:
            raise RuntimeError(f"{metric} stopped at {value}:\n{daemon.log()}")
        time.sleep(every)
        value = daemon.metric(metric)
        yield time.monotonic(), value


def megabytes(daemon: Daemon) -> list[float]:
    """The daemon's memory, and then each child's. A page that several share is divided among them."""
    process = psutil.Process(daemon.process.pid)
    return [each.memory_full_info().pss / 1e6 for each in (process, *process.children())]
