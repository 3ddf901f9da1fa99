"""Numba, for the loops that cannot be written as array operations."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba sets up its whole compiler, SciPy included, before it looks in the cache. Its runtime is enough."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not hasattr(self, "_load_overload"):  # It is private, so a later Numba may lack it.
            return super().load_overload(signature, context)
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def compiled(function: Function) -> Function:
    """Compile on first use, without the interpreter's lock, and keep the code on disk for later processes.

    The function must not call `hash`, whose secret Numba defines only along with its compiler.
    """
    dispatcher = njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
        dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)
