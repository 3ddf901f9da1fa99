"""The history's files are written in a thread of their own, so that a slow or absent place stops no scoring."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from hullwatch.config.pipeline import Pipeline
from hullwatch.errors import HullwatchError
from hullwatch.pace import Every
from hullwatch.service.metrics import Metrics
from hullwatch.store.history.archiver import Archiver
from hullwatch.store.state import State

STEP_SECONDS = 2
STOP_SECONDS = 5
"""For the last step, and then again for the file that is being written."""

log = logging.getLogger(__name__)


@contextmanager
def archiving(pipeline: Pipeline, state: State, metrics: Metrics) -> Iterator[None]:
    """What is not in a file when the daemon stops stays in the spool, where searches find it."""
    stopping, overdue = Event(), Event()
    thread = Thread(target=_archive, args=(pipeline, state, metrics, stopping, overdue), name="history", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(STOP_SECONDS)
        overdue.set()
        thread.join(STOP_SECONDS)


def _archive(pipeline: Pipeline, daemons: State, metrics: Metrics, stopping: Event, overdue: Event) -> None:
    with State(daemons.path, pipeline) as state:  # A connection to SQLite serves one thread.
        archiver, warnings, is_last = Archiver(state.history, lambda: not overdue.is_set()), Every(60), False
        while not is_last:
            is_last = stopping.wait(STEP_SECONDS)
            try:
                archiver.step()
                metrics.history_written.set_to_current_time()
            except (OSError, sqlite3.Error, HullwatchError) as error:
                if warnings.due():
                    log.warning("The history cannot be written, so connections wait in the state folder: %s", error)
            for kind, size in zip(("files", "waiting"), archiver.sizes(), strict=True):
                metrics.history_size.labels(kind).set(size)
