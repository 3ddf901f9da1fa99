"""Threads for training. NumPy and the solver release the interpreter's lock."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from joblib import cpu_count, effective_n_jobs
from threadpoolctl import ThreadpoolController

_controller, _cores = cache(ThreadpoolController), cache(cpu_count)


@contextmanager
def thread_pool(n_jobs: int | None) -> Iterator[Executor]:
    """The products are too small for BLAS to split well, so each thread gets a BLAS of one."""
    with _controller().limit(limits=1):
        pool, interrupted = ThreadPoolExecutor(_cores() if n_jobs == -1 else effective_n_jobs(n_jobs)), False
        try:
            yield pool
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            pool.shutdown(wait=not interrupted, cancel_futures=True)
