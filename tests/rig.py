"""Real brokers and real daemons on loopback, for tests and benchmarks."""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "hullwatch"]


def free_port():
    """Below the range of outgoing connections, one of which could take it before its server has started."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(12_000)))
            return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, seconds=90, why=lambda: ""):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{why()}"
        time.sleep(0.1)
    return value


def hullwatch(*arguments, status=0, seconds=280, **options):
    """Run a command to its end."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=seconds, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


class Broker:
    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder.mkdir(parents=True, exist_ok=True)

    def start(self):
        with (log := self.folder / "broker.log").open("a") as output:
            command = [ROOT / "deploy" / "local-kafka", str(self.port), self.folder]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        until(lambda: listening(self.port) or self.process.poll() is not None, 280, log.read_text)
        assert self.process.poll() is None, log.read_text()

    def follower(self, folder, node):
        """A further broker of this one's cluster, which this one controls."""
        other = Broker(folder)
        (voters,) = re.findall(r"controller.quorum.voters=.*", (self.folder / "server.properties").read_text())
        settings = "process.roles=broker", f"node.id={node}", voters, f"listeners=PLAINTEXT://{other.address}"
        security = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
        (other.folder / "extra.properties").write_text("\n".join((*settings, security, "")))
        return other

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def send(self, topic, messages, partition=lambda key: None):
        """Each message is a key and a value; a value that is not bytes is sent as JSON."""
        with closing(KafkaProducer(bootstrap_servers=self.address, linger_ms=20, batch_size=1 << 17)) as producer:
            sent = [
                producer.send(
                    topic,
                    value if isinstance(value, bytes) else json.dumps(value).encode(),
                    key and key.encode(),
                    partition=partition(key),
                )
                for key, value in messages
            ]
            producer.flush(60)
        assert all(future.succeeded() for future in sent)

    def messages(self, topic):
        """All that a topic holds now."""
        with closing(
            KafkaConsumer(bootstrap_servers=self.address, auto_offset_reset="earliest", fetch_max_wait_ms=50)
        ) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends, found = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                found += [record for records in consumer.poll(200, 10_000).values() for record in records]
        return found

    def read(self, topic):
        return [json.loads(record.value) for record in self.messages(topic)]


class Daemon:
    """`hullwatch run`, with its log and its standard output in files beside its state folder."""

    def __init__(self, pipeline, state, *arguments, **options):
        self.state, self.port, self.options = Path(state), free_port(), options
        self.arguments = ["run", pipeline, "--state", state, "--listen", f"127.0.0.1:{self.port}", *arguments]
        self.log_file, self.output_file = self.state.with_suffix(".log"), self.state.with_suffix(".jsonl")

    def start(self):
        with self.log_file.open("a") as log, self.output_file.open("a") as output:
            self.process = subprocess.Popen(
                [*COMMAND, *map(str, self.arguments)], stdout=output, stderr=log, **self.options
            )
        return self

    def ready(self):
        self.until(lambda: self.get("/readyz")[0] == 200)
        return self

    def until(self, condition, seconds=90):
        def checked():
            assert self.process.poll() is None, f"the daemon has ended:\n{self.log()}"
            return condition()

        return until(checked, seconds, self.log)

    def reaches(self, name, value, seconds=90, **labels):
        self.until(lambda: self.metric(name, **labels) >= value, seconds)

    def get(self, path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://127.0.0.1:{self.port}{path}", timeout=10
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def samples(self):
        return [
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        ]

    def metric(self, name, **labels):
        """The sum of the series of `hullwatch_NAME` that have these labels."""
        labels = {key.rstrip("_"): str(value) for key, value in labels.items()}
        return sum(
            s.value for s in self.samples() if s.name == f"hullwatch_{name}" and labels.items() <= s.labels.items()
        )

    def log(self):
        return self.log_file.read_text()

    def verdicts(self):
        """With `--follow`."""
        return [json.loads(line) for line in self.output_file.read_text().split("\n")[:-1]]

    def children(self):
        return [
            int(pid) for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        ]

    def child(self, module):
        """Wait for the daemon's process that runs this module."""

        def runs_it(pid):
            return Path(f"/proc/{pid}/cmdline").read_text().endswith(f".{module}\0")

        return self.until(lambda: next(filter(runs_it, self.children()), None))

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def kill(self):
        os.kill(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        if self.process.poll() is None:
            self.kill() if failure else self.stop()
        assert failure or "Traceback" not in self.log(), self.log()
