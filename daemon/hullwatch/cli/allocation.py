"""Settings of the allocators, for a command that starts, runs through its files and ends."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@contextmanager
def starting() -> Iterator[None]:
    """Imports make many objects that all stay, so a search for cycles among them is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """glibc would give back each large array's pages, and take a fault for each of them again in the next batch."""
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(M_TRIM_THRESHOLD, 1 << 28)
        tune(M_MMAP_THRESHOLD, 1 << 25)
