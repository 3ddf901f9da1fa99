"""Settings of the whole process that scoring needs."""

import gc

from threadpoolctl import threadpool_limits


def tune_for_scoring() -> None:
    """One BLAS thread, since blocks are small and idle threads spin. Rare collections, since batches make no cycles."""
    threadpool_limits(1)
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
