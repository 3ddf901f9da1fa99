"""A daemon in a process of its own, reached as any user would reach it: through files, or through Kafka."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

import msgspec

from hullwatch.config.loading import load_pipeline
from hullwatch.config.pipeline import Pipeline
from hullwatch.data.label import Label
from hullwatch.demo.simulator import FIRST_SECOND, Simulator
from hullwatch.errors import HullwatchError
from hullwatch.incidents.case_story import CaseStory, stories
from hullwatch.incidents.incident import MEDIUM
from hullwatch.service.labels.label_intake import send_to_kafka, send_to_state
from hullwatch.store.incidents.incident_store import IncidentFilter
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster
from hullwatch.transport.kafka.producer import Producer
from hullwatch.transport.kafka.tail import KafkaTail
from hullwatch.transport.kafka.topics import stream_topics, topics_for
from hullwatch.transport.kafka.watch import TopicWatch

HULLWATCH = (sys.executable, "-P", "-m", "hullwatch")
NIGHT_SECONDS, NIGHT_CONNECTIONS = 8 * 3600, 8000
SETTINGS = ("output.publish=all", "retrain.every=3", "baseline.connections=4000")


@dataclass(frozen=True)
class Site:
    pipeline: Pipeline
    state: State
    send: Callable[[Sequence[bytes]], object]
    receive: Callable[[], Sequence[bytes]]
    label: Callable[[Sequence[Label]], None]
    process: subprocess.Popen[bytes]
    log: Path
    found: list[CaseStory]
    """What `hunt` found in last night's log."""

    def verdicts(self) -> list[dict[str, Any]]:
        """Those that have come since the last call."""
        if self.process.poll() is not None:
            last_words = self.log.read_text().strip().rpartition("\n")[2]
            raise HullwatchError(f"The demo's daemon has stopped: {last_words}")
        return [msgspec.json.decode(line) for line in self.receive()]


@contextmanager
def site(folder: Path, brokers: str | None) -> Iterator[Site]:
    # With a name of its own, the demo touches no real pipeline's topics or consumer group.
    settings = (*SETTINGS, f"name=demo-{token_hex(3)}")
    pipeline = load_pipeline("zeek", settings)
    with ExitStack() as stack:
        state = stack.enter_context(State(folder / "state", pipeline, create=True))
        output = stack.enter_context((folder / "verdicts.jsonl").open("wb"))
        if brokers:
            source, label = ["--brokers", brokers], partial(send_to_kafka, pipeline, brokers)
            send, receive = _through_kafka(pipeline, Cluster(brokers, pipeline.kafka), stack)
        else:
            source, label = ["--follow", "conn.log"], partial(send_to_state, pipeline, state)
            send, receive = _through_files(folder / "conn.log", folder / "verdicts.jsonl", stack)
        options = ["zeek", "--state", "state", *(f"--set={setting}" for setting in settings)]
        _hunt(folder, options)
        found = stories(state.incidents.find(IncidentFilter(severity=MEDIUM)))
        command = [*HULLWATCH, "run", *options, "--listen", "127.0.0.1:0", *source]
        errors = stack.enter_context((log := folder / "daemon.log").open("wb"))
        process = stack.enter_context(
            subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors, process_group=0)
        )
        stack.callback(process.terminate)
        yield Site(pipeline, state, send, receive, label, process, log, found)


def last_night() -> bytes:
    start, rate = FIRST_SECOND - NIGHT_SECONDS - 600, NIGHT_CONNECTIONS / NIGHT_SECONDS
    return b"\n".join(Simulator(1, start=start, rate=rate, implant=True, intruder=True).take(NIGHT_CONNECTIONS)[0])


def _hunt(folder: Path, options: Sequence[str]) -> None:
    (folder / "night.log").write_bytes(last_night())
    done = subprocess.run([*HULLWATCH, "hunt", *options, "night.log"], cwd=folder, capture_output=True)
    if done.returncode:
        raise HullwatchError(f"The demo's hunt failed: {done.stderr.decode().strip().splitlines()[-1:]}")


Ends = tuple[Callable[[Sequence[bytes]], object], Callable[[], Sequence[bytes]]]


def _through_files(records: Path, verdicts: Path, stack: ExitStack) -> Ends:
    writer, reader = stack.enter_context(records.open("wb", buffering=0)), stack.enter_context(verdicts.open("rb"))

    def receive() -> list[bytes]:
        *lines, unfinished = reader.read().split(b"\n")
        reader.seek(-len(unfinished), 1)
        return lines

    return lambda lines: writer.write(b"\n".join((*lines, b""))), receive


def _through_kafka(pipeline: Pipeline, cluster: Cluster, stack: ExitStack) -> Ends:
    topics = stream_topics(pipeline, ()) | topics_for(pipeline, ["verdicts"])
    watch = stack.enter_context(closing(TopicWatch(cluster, topics)))
    producer, (topic,) = stack.enter_context(closing(Producer(cluster))), pipeline.streams.values()
    tail = stack.enter_context(closing(KafkaTail(watch, {"verdicts": pipeline.topic("verdicts")}, lambda *_: 0)))

    def send(lines: Sequence[bytes]) -> None:
        producer.send(topic, [None] * len(lines), lines)
        producer.finish()

    return send, lambda: [value for delivery in tail.poll(0.02) for value in delivery.values]
