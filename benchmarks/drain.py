"""Drain simulated Zeek JSON from Kafka, one record a message, beside a kafka-python loop that only consumes."""

import argparse
import gc
import shutil
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from kafka import KafkaConsumer

from benchmarks.daemon.bench import watch
from hullwatch.config.loading import load_pipeline
from hullwatch.demo.simulator import Simulator
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.consumer import FETCHING
from hullwatch.transport.kafka.producer import Producer
from tests.rig import Broker, Daemon, hullwatch

TOPIC = "zeek"


def fill(broker: Broker, simulator: Simulator, count: int, partitions: int) -> None:
    cluster = Cluster(broker.address, load_pipeline("zeek").kafka)
    cluster.ensure({TOPIC: Topic(partitions)})
    with closing(Producer(cluster)) as producer:
        for first in range(0, count, 5000):
            lines = simulator.take(min(5000, count - first))[0]
            producer.send(TOPIC, [None] * len(lines), lines)
            producer.finish()


def bare_rate(broker: Broker, count: int) -> float:
    """With the daemon's fetch sizes and garbage collection, so that only the work differs."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    options = {"bootstrap_servers": broker.address, "auto_offset_reset": "earliest", "metrics_enabled": False}
    with closing(KafkaConsumer(TOPIC, **options, **FETCHING)) as consumer:
        while not (first := sum(map(len, consumer.poll(500).values()))):
            pass
        read, began = first, time.monotonic()
        while read < count:
            read += sum(map(len, consumer.poll(500).values()))
        return (count - first) / (time.monotonic() - began)


def daemon_rate(broker: Broker, state: Path, count: int) -> float:
    """From the first verdicts to the last. The baseline stays as it is, since a backlog waits at each refresh."""
    settings = f"--set=name={state.name}", "--set=baseline.every=1e9"
    with Daemon("zeek", state, "--brokers", broker.address, "--topic", TOPIC, *settings) as daemon:
        (began, before), *_, (ended, _) = [each for each in watch(daemon, "verdicts_total", count) if each[1]]
    return (count - before) / (ended - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300_000)
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, simulator, rounds = parser.parse_args(), Simulator(), []
    with TemporaryDirectory() as name, Broker((folder := Path(name)) / "kafka") as broker:
        (folder / "conn.log").write_bytes(b"\n".join(simulator.take(20_000)[0]))
        hullwatch("train", "zeek", folder / "conn.log", "--state", folder / "trained")
        fill(broker, simulator, arguments.count, arguments.partitions)
        for number in range(arguments.rounds):
            state = shutil.copytree(folder / "trained", folder / f"round-{number}")
            rounds.append((daemon_rate(broker, state, arguments.count), bare_rate(broker, arguments.count)))
    print("| Hullwatch, records a second | The bare loop | Share |\n|---|---|---|")
    rates, bares = zip(*rounds, strict=True)
    print(f"| {median(rates):,.0f} | {median(bares):,.0f} | {median(rate / bare for rate, bare in rounds):.0%} |")


if __name__ == "__main__":
    main()
