"""Settings of glibc's allocator. Other C libraries lack them, and need none."""

import ctypes
import os

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def use_one_heap() -> None:
    """Each thread's heap, and Arrow's own allocator, would keep what it has freed. Call before Arrow is imported."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _call("mallopt", M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """It would give back each large array's pages, and take a fault for each of them again in the next batch."""
    _call("mallopt", M_TRIM_THRESHOLD, 1 << 28)
    _call("mallopt", M_MMAP_THRESHOLD, 1 << 25)


def release_free_memory() -> None:
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if function := getattr(ctypes.CDLL(None), name, None):
        function(*arguments)
