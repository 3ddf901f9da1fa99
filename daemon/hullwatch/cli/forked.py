"""Run a generator in a process of its own, ahead of its use. A thread would share the interpreter."""

import os
import signal
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Queue
from socket import socketpair
from threading import Event, Thread
from typing import Any, NoReturn, TypeVar

from hullwatch.errors import HullwatchError
from hullwatch.service.child import GONE, Channel, Snapshot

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
    waiting = Queue[Snapshot](ITEMS_AHEAD)

    def read() -> None:
        try:
            for item in items():
                waiting.put(Snapshot(item))
            last: Exception = StopIteration()
        except Exception as error:  # noqa: BLE001 (The parent raises it.)
            error.add_note(traceback.format_exc())
            last = error
        waiting.put(Snapshot(last))

    def send() -> None:
        while True:
            channel.send(waiting.get())

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for work in (send, channel.recv):  # Nothing comes, so `recv` ends only when the parent is gone.
        Thread(target=_then_exit, args=(work,)).start()
    _then_exit(read, Event().wait)


def _then_exit(*steps: Callable[[], object]) -> NoReturn:
    try:
        for step in steps:
            step()
    finally:
        os._exit(1)
