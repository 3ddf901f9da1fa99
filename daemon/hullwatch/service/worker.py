"""The daemon's handle on the training process.

The process stays between retrains, so that it has its libraries loaded and the training set in memory.
"""

import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from hullwatch.pipeline.settings import Pipeline
from hullwatch.store.models import Version

IDLE_SECONDS = 900
TIME_LIMIT_SECONDS = 3600


class Job(msgspec.Struct, frozen=True):
    number: int
    parent: Version | None
    gated: bool
    afresh: bool


class Worker:
    def __init__(self, pipeline: Pipeline, folder: Path) -> None:
        self._pipeline, self._folder = pipeline, folder
        self._process: subprocess.Popen[bytes] | None = None
        self.job: Job | None = None
        self.since = time.monotonic()
        """When the job began, or the last one ended."""

    def warm(self) -> None:
        if self._process and self._process.poll() is not None and not self.job:
            self.close()
        if self._process is None:
            command = [sys.executable, "-P", "-m", "hullwatch.service.training_process", str(self._folder)]
            # In a group of its own, so that Ctrl-C reaches only the daemon, which then ends it.
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
            os.setpriority(os.PRIO_PROCESS, self._process.pid, 19)  # Scoring comes first.
            self.since = time.monotonic()
            self._send(self._pipeline)

    def start(self, job: Job) -> None:
        self.warm()
        self.job, self.since = job, time.monotonic()
        self._send(job)

    def result(self) -> Version | str | None:
        """The job's version, or why it failed, or None while it runs."""
        if not (self._process and self._process.stdout):
            return None
        elapsed = time.monotonic() - self.since
        if self.job is None:
            if elapsed > IDLE_SECONDS:
                self.close()
            return None
        if not select.select([self._process.stdout], [], [], 0)[0]:
            if elapsed < TIME_LIMIT_SECONDS:
                return None
            self.close()
            return f"it took more than {TIME_LIMIT_SECONDS} s"
        self.job, self.since = None, time.monotonic()
        if (line := self._process.stdout.readline()).endswith(b"\n"):
            result: Version | str = msgspec.json.decode(line, type=Version | str)
            return result
        status = self._process.wait()
        self.close()
        return (
            f"the training process was killed by signal {-status}"
            if status < 0
            else f"the training process ended with status {status}"
        )

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._process = self.job = None

    def _send(self, message: Pipeline | Job) -> None:
        assert self._process
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `result` tells of a process that has died.
            self._process.stdin.write(msgspec.json.encode(message) + b"\n")
            self._process.stdin.flush()
