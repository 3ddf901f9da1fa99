"""Numba, for the loops that cannot be written as array operations. It is imported when the first of them is called."""

import time
from collections.abc import Callable
from functools import update_wrapper
from importlib import import_module
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

LOADED = time.time()

_declared: list["_Compiled"] = []


def compiled(function: Function) -> Function:
    """Compile on first use, without the interpreter's lock, and keep the code on disk for later processes."""
    _declared.append(wrapper := _Compiled(function))
    return cast(Function, update_wrapper(wrapper, function))


def load_numba() -> None:
    """For a process that will need it, and would otherwise spend 0.2 s on it after its first records have come."""
    import_module("numpy.ma")  # Numba looks for it in the first array that it is given.
    for function in _declared:
        function.dispatcher()


class _Compiled:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._dispatcher = function, None

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.dispatcher()(*arguments, **options)

    def dispatcher(self) -> Any:
        if self._dispatcher is None:
            from hullwatch.jit import dispatcher_of

            self._dispatcher = dispatcher_of(self._function, LOADED)
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this where one compiled function calls another."""
        return self.dispatcher()._numba_type_
