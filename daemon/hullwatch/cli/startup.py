"""The garbage collector in a command that starts, runs through its files and ends."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def starting() -> Iterator[None]:
    """Imports make many objects that all stay, so a search for cycles among them is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
