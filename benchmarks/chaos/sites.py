"""A daemon with its sensor, its analyst and its reader, on files or on Kafka, and the faults that can befall them."""

import gzip
import json
import os
import resource
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from random import Random
from secrets import token_hex
from threading import Thread

from benchmarks.chaos.capture import Capture
from hullwatch.config.loading import load_pipeline
from hullwatch.data.label import Label
from hullwatch.service.labels.label_intake import send_to_state
from hullwatch.store.state import State
from hullwatch.transport.kafka.cluster import Cluster, Topic
from hullwatch.transport.kafka.label_topic import send_labels
from hullwatch.transport.kafka.producer import Producer
from hullwatch.transport.kafka.topics import topics_for
from tests.rig import COMMAND, Broker, Daemon, until

PARTITIONS = 6
Rows = Sequence[tuple[str, bytes]]


class Site(ABC):
    daemon: Daemon

    def __init__(self, folder: Path, settings: Sequence[str], random: Random) -> None:
        self.folder, self.random, self.stack = folder, random, ExitStack()
        settings = [f"name=chaos-{token_hex(3)}", "output.publish=all", *settings]
        self.pipeline, self.options = load_pipeline("zeek", settings), [f"--set={each}" for each in settings]
        self.state, self.history = folder / "state", folder / "state" / "history"
        """Where the labels and the incidents end up, and the history's files."""
        folder.mkdir()

    @abstractmethod
    def write(self, rows: Rows) -> None: ...

    @abstractmethod
    def label(self, labels: Sequence[Label]) -> None: ...

    @abstractmethod
    def verdict_ids(self) -> list[str]: ...

    @abstractmethod
    def faults(self) -> dict[Callable[[], None], int]:
        """Each with its weight."""

    def launch(self) -> None:
        self.daemon.start()

    def start(self) -> None:
        """Returns once the daemon's loop runs."""
        self.launch()
        self.daemon.until(lambda: self.daemon.get("/readyz")[1] not in ("", "starting\n"), 180)

    def finish(self) -> None:
        self.daemon.stop()

    def close(self) -> None:
        if self.daemon.process.poll() is None:
            self.daemon.kill()
        self.stack.close()

    def daemon_killed(self) -> None:
        self.daemon.kill()
        self.start()

    def daemon_stopped(self) -> None:
        self.daemon.stop()
        self.start()

    def daemon_frozen(self) -> None:
        self.daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(0.2, 1))
        self.daemon.process.send_signal(signal.SIGCONT)

    def workers_killed(self) -> None:
        """The reading process, and the training process if there is one."""
        for pid in self.daemon.until(self.daemon.children, 180):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def disk_full(self) -> None:
        """No file may grow, as the kernel's limit on file size has it. The daemon must stop with a message."""
        resource.prlimit(self.daemon.process.pid, resource.RLIMIT_FSIZE, (100, 100))
        self.daemon.process.wait(120)
        self.start()


class FileSite(Site):
    """Zeek's folder as zeekctl keeps it. Verdicts go through a pipe, as into a shipper."""

    def __init__(self, folder: Path, settings: Sequence[str], random: Random, capture: Capture) -> None:
        super().__init__(folder, settings, random)
        self._capture, self._logs, self._clock = capture, folder / "logs", datetime(2027, 1, 1)
        (self._logs / "current").mkdir(parents=True)
        self.write([])
        self.daemon = Daemon("zeek", folder / "state", "--follow", self._logs, *self.options)
        self._ids, self._slow_until = list[str](), 0.0

    def launch(self) -> None:
        command, unbuffered = [*COMMAND, *map(str, self.daemon.arguments)], os.environ | {"PYTHONUNBUFFERED": "1"}
        with self.daemon.log_file.open("a") as log:
            self.daemon.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=unbuffered)
        Thread(target=self._read, args=(self.daemon.process,), daemon=True).start()

    def write(self, rows: Rows) -> None:
        for name, header in reversed(self._capture.headers.items()):
            with (self._logs / "current" / f"{name}.log").open("ab") as file:
                lines = [*(() if file.tell() else header), *(line for log, line in rows if log == name)]
                file.write(b"".join(line + b"\n" for line in lines))

    def label(self, labels: Sequence[Label]) -> None:
        with State(self.daemon.state) as state:
            send_to_state(self.pipeline, state, labels)

    def verdict_ids(self) -> list[str]:
        return list(self._ids)

    def faults(self) -> dict[Callable[[], None], int]:
        restarts = {self.daemon_killed: 7, self.disk_full: 2, self.stopped_behind_slow_reader: 2}
        return restarts | {
            self.killed_over_rotations: 2,
            self.logs_rotated: 14,
            self.reader_slow: 13,
            self.daemon_frozen: 10,
            self.workers_killed: 5,
        }

    def logs_rotated(self) -> None:
        began, self._clock = self._clock, self._clock + timedelta(hours=1)
        (archive := self._logs / f"{began:%F}").mkdir(exist_ok=True)
        for name in self._capture.headers:
            live = self._logs / "current" / f"{name}.log"
            renamed = live.rename(live.with_name(f"{name}.{began:%F-%H-%M-%S}.log"))
            (archive / f"{name}.{began:%T}-{self._clock:%T}.log.gz").write_bytes(gzip.compress(renamed.read_bytes()))
            renamed.unlink()
        self.write([])

    def killed_over_rotations(self) -> None:
        self.daemon.kill()
        for _ in range(2):
            self.logs_rotated()
        self.start()

    def reader_slow(self) -> None:
        self._slow_until = time.monotonic() + self.random.uniform(1, 3)

    def stopped_behind_slow_reader(self) -> None:
        self._slow_until = time.monotonic() + self.random.uniform(1, 8)
        self.daemon_stopped()

    def _read(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout is not None
        for line in process.stdout:
            time.sleep(max(self._slow_until - time.monotonic(), 0))
            self._ids.append(json.loads(line)["event"]["id"])


class KafkaSite(Site):
    """All logs on one topic, spread over its partitions without keys, as zeek-kafka sends them."""

    def __init__(self, folder: Path, settings: Sequence[str], random: Random, capture: Capture, broker: Broker) -> None:
        super().__init__(folder, settings, random)
        self._broker, (self._topic,) = broker, self.pipeline.streams.values()
        cluster = Cluster(broker.address, self.pipeline.kafka)
        cluster.ensure({self._topic: Topic(PARTITIONS)} | topics_for(self.pipeline, ["labels"]))
        self._producer = self.stack.enter_context(closing(Producer(cluster)))
        self._sensor = self.stack.enter_context(closing(cluster.producer()))
        self._milliseconds, self._partitioner = count(int(1000 * (time.time() - 3600))), Random(0)
        self.write([(name, b"\n".join(header)) for name, header in capture.headers.items()])
        self.daemon = Daemon("zeek", folder / "state", "--brokers", broker.address, *self.options)

    def write(self, rows: Rows) -> None:
        """A millisecond apart, so that both runs get the very same input however fast it is sent."""
        sent = [
            self._sensor.send(self._topic, line, None, None, self._partitioner.randrange(PARTITIONS), milliseconds)
            for (_, line), milliseconds in zip(rows, self._milliseconds, strict=False)
        ]
        for future in sent:
            future.get(180)

    def label(self, labels: Sequence[Label]) -> None:
        send_labels(self.pipeline, self._producer, labels)
        self._producer.finish(180)

    def verdict_ids(self) -> list[str]:
        return [message.key.decode() for message in self._broker.messages(self.pipeline.topic("verdicts"))]

    def faults(self) -> dict[Callable[[], None], int]:
        restarts = {self.daemon_killed: 6, self.daemon_stopped: 1, self.disk_full: 1}
        return restarts | {
            self.broker_killed: 1,
            self.broker_restarted: 1,
            self.group_rebalanced: 3,
            self.daemon_frozen: 21,
            self.workers_killed: 6,
        }

    def broker_killed(self) -> None:
        self._broker.process.kill()
        self._broker.process.wait()
        self._broker.start()

    def broker_restarted(self) -> None:
        self._broker.stop()
        self._broker.start()

    def group_rebalanced(self) -> None:
        """A standby scorer joins, and then leaves or is killed."""
        arguments = "--brokers", self._broker.address, "--role", "scorer", *self.options
        self.daemon.until(lambda: "joining" not in (why := self.daemon.get("/readyz")[1]) and "Kafka" not in why, 180)
        with Daemon("zeek", self.folder / f"standby-{token_hex(3)}", *arguments) as standby:
            until(lambda: "Standing by" in standby.log(), 180, standby.log)
            if self.random.random() < 0.25:
                standby.kill()
