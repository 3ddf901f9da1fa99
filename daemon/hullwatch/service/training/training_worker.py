"""The training process, and the daemon's handle on it. It stays between retrains, with its libraries loaded."""

import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from queue import SimpleQueue

from threadpoolctl import threadpool_limits

from hullwatch.allocator import release_free_memory
from hullwatch.compiled import load_numba
from hullwatch.errors import HullwatchError
from hullwatch.learning.jobs import Job, Outcome, run_job
from hullwatch.service.channel import GONE, Message, Parent
from hullwatch.service.child import Child, join_daemon

IDLE_SECONDS = 120
TIME_LIMIT_SECONDS = 3600
LARGE_JOB_LABELS = 5000
"""Only around such a job is free memory given back. In a backlog, small ones would at once take faults for it again."""


class TrainingWorker:
    def __init__(self) -> None:
        self._child: Child | None = None
        # A job and its outcome are larger than the socket's buffer, and the scoring loop must not wait for them.
        self._thread = ThreadPoolExecutor(1)
        self._answer: Future[Outcome | str] = Future()
        self._used = self.began = time.monotonic()
        self.job: Job | None = None

    def keep_warm(self, needed: bool) -> None:
        """Start the process before its first job is due, and end it once it has long had none."""
        if needed or self.job:
            self._running()
        elif time.monotonic() - self._used > IDLE_SECONDS:
            self.close()

    def start(self, job: Job) -> None:
        self.job, self.began = job, time.monotonic()
        self._answer = self._thread.submit(_exchange, self._running(), Message(job), _is_large(job))

    def result(self) -> Outcome | str | None:
        """The job's outcome, or why it failed, or None while it runs."""
        if not self._answer.done():
            if time.monotonic() - self.began < TIME_LIMIT_SECONDS:
                return None
            self.close()
            return f"it took more than {TIME_LIMIT_SECONDS} s"
        self.job = None
        try:
            return self._answer.result()
        except GONE:
            return f"the training process {self.close()}"

    def close(self) -> str | None:
        """End the process. Returns how it ended."""
        child, self._child, self.job = self._child, None, None
        if child is None:
            return None
        child.kill()
        self._thread.submit(int).result()
        return child.end()

    def _running(self) -> Child:
        self._child, self._used = self._child or Child(__name__, niceness=10), time.monotonic()
        return self._child


def _is_large(job: Job) -> bool:
    return sum(map(len, job.parts)) >= LARGE_JOB_LABELS


def _exchange(child: Child, job: Message, is_large: bool) -> Outcome | str:
    child.channel.send(job)
    if is_large:
        release_free_memory()
    answer: Outcome | str = child.channel.recv()
    return answer


def work() -> None:
    jobs = SimpleQueue[Job]()
    daemon = join_daemon(jobs.put)
    sys.modules["pandas"] = None  # type: ignore[assignment]  # scikit-learn would load it and PyArrow, for nothing.
    import_module("hullwatch.learning.fitting.fit")
    load_numba()
    threadpool_limits(1)  # Idle BLAS threads spin, on a core that scoring needs.
    while True:
        if _answer(jobs.get(), daemon):
            release_free_memory()


def _answer(job: Job, daemon: Parent) -> bool:
    """Returns whether the job was large."""
    is_large = _is_large(job)
    try:
        daemon.send(run_job(job, lambda stage: release_free_memory() if is_large else None))
    except HullwatchError as error:
        daemon.send(str(error))
    daemon.flush()
    return is_large


if __name__ == "__main__":
    work()
