"""Settings of the whole process that scoring needs."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import LazyLoader, find_spec, module_from_spec

from threadpoolctl import threadpool_limits

from hullwatch.allocator import keep_freed_memory, release_free_memory
from hullwatch.compiled import load_numba
from hullwatch.pace import Every


def defer_scipy_stats() -> None:
    """River imports it for a detector that is not used here. That would take 50 MB, and most of a second."""
    if "scipy.stats" not in sys.modules and (spec := find_spec("scipy.stats")) and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        vars(import_module("scipy"))["stats"] = sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def schedule_as_batch() -> None:
    """Call before any thread or child starts. One that wakes then waits for its turn, and does not preempt another.

    The threads pass the interpreter's lock thousands of times a second. A policy that the user has chosen stays.
    """
    with suppress(AttributeError, OSError):  # Only Linux has it, and a sandbox may refuse it.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def tune_for_scoring() -> None:
    """One BLAS thread, since blocks are small and idle threads spin. Rare collections, since batches make no cycles."""
    load_numba()
    threadpool_limits(1)
    keep_freed_memory()
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)


def spare_cores() -> int:
    """Beside the loop's and the reading process's, but at least one. Eight keep up with any loop."""
    return min(max((os.cpu_count() or 1) - 2, 1), 8)


class Sweeper:
    """Collects cycles by the clock, since a few of them can hold much, and gives free memory back.

    Each poll that times out in kafka-python leaves one, with its callers' frames and so their batches and model.
    """

    def __init__(self) -> None:
        self._young, self._all, self._free = Every(1), Every(60), Every(5)

    def step(self) -> None:
        if self._young.due():
            gc.collect(2 if self._all.due() else 1)
        if self._free.due():
            release_free_memory()
