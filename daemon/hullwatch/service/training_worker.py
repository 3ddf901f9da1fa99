"""The daemon's handle on the training process.

The process stays between retrains, so that it has its libraries loaded and the training set in memory.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hullwatch.config.pipeline import Pipeline
from hullwatch.service.child import GONE, Child
from hullwatch.store.model_store import Version

IDLE_SECONDS = 900
TIME_LIMIT_SECONDS = 3600


@dataclass(frozen=True)
class Job:
    number: int
    parent: Version | None
    gated: bool
    afresh: bool = False
    until: int | None = None
    """The last revision to learn. A job that skips the gate must not take along labels that nobody vouched for."""


class TrainingWorker:
    def __init__(self, pipeline: Pipeline, folder: Path) -> None:
        self._pipeline, self._folder = pipeline, folder
        self._child: Child | None = None
        self._since = time.monotonic()
        """When the job began, or the last one ended."""
        self.job: Job | None = None

    def warm(self) -> Child:
        if self._child is None:
            self._child, self._since = Child("hullwatch.service.training_process", niceness=10), time.monotonic()
            self._child.channel.send((self._pipeline, self._folder))
        return self._child

    def start(self, job: Job) -> None:
        child, self.job, self._since = self.warm(), job, time.monotonic()
        with suppress(*GONE):  # `result` tells of a process that has died.
            child.channel.send(job)

    def result(self) -> Version | str | None:
        """The job's version, or why it failed, or None while it runs."""
        if self._child is None:
            return None
        if not self._child.channel.poll():
            if time.monotonic() - self._since < (TIME_LIMIT_SECONDS if self.job else IDLE_SECONDS):
                return None
            self.close()
            return f"it took more than {TIME_LIMIT_SECONDS} s"
        self.job, self._since = None, time.monotonic()
        try:
            result: Version | str = self._child.channel.recv()
        except GONE:
            result, self._child = f"the training process {self._child.end()}", None
        return result

    def close(self) -> None:
        if self._child:
            self._child.end()
        self._child = self.job = None
