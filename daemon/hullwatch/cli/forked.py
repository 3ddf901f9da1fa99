"""Run a generator in a process of its own, ahead of its use. A thread would share the interpreter."""

import os
import signal
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from socket import socketpair
from typing import Any, NoReturn, TypeVar

from hullwatch.errors import HullwatchError
from hullwatch.service.channel import GONE, Channel, Parent

Item = TypeVar("Item")
ITEMS_AHEAD = 6
"""About what is read while the engine starts."""


@contextmanager
def forked(items: Callable[[], Iterable[Item]]) -> Iterator[Iterator[Item]]:
    """The work begins at once. Call it before any thread starts. An error is raised after the items before it."""
    ours, theirs = map(Channel, socketpair())
    if not (child := os.fork()):
        ours.close()
        _produce(items, theirs)
    theirs.close()
    try:
        yield _received(ours)
    finally:
        ours.close()
        with suppress(ProcessLookupError, ChildProcessError):  # Where SIGCHLD is ignored, the system reaps it.
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _received(channel: Channel) -> Iterator[Any]:
    while True:
        try:
            item = channel.recv()
        except GONE:
            raise HullwatchError("The process that reads the files was killed. Check that memory is free.") from None
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        yield item


def _produce(items: Callable[[], Iterable[Any]], channel: Channel) -> NoReturn:
    """It ends without any clean-up, since all that it has inherited is still its parent's."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        parent = Parent(channel, lambda order: None, ITEMS_AHEAD)
        try:
            for item in items():
                parent.send(item)
            parent.send(StopIteration())
        except Exception as error:  # noqa: BLE001 (The parent raises it.)
            error.add_note(traceback.format_exc())
            parent.send(error)
        parent.flush()
    finally:
        os._exit(1)
