"""Numba, for the loops that cannot be written as array operations."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, without the interpreter's lock, and keep the code on disk for later processes."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return cast(Function, njit(function, cache=True, **options))
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return cast(Function, njit(function, **options))
