"""A process of the daemon's own, and the private socket to it. The socket closes when either dies, however it dies."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from functools import cached_property, partial
from socket import socket, socketpair
from typing import Any

GONE = (EOFError, OSError, pickle.UnpicklingError)
"""The last is for a value that was cut short."""
ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}
"""glibc would give each thread a heap, which keeps what that thread has freed."""


class Snapshot:
    """A value as it is now, for another thread to send. Its arrays are not copied. It arrives as the value."""

    def __init__(self, value: object) -> None:
        self._arrays: list[pickle.PickleBuffer] = []
        self._rest = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=self._arrays.append)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(pickle.loads, buffers=self._arrays), (self._rest,)


class Channel:
    """Large arrays pass straight between their memory and the socket, without the interpreter's lock."""

    def __init__(self, end: socket) -> None:
        with end:
            self._reader, self._writer = end.makefile("rb"), end.makefile("wb")

    def send(self, value: object) -> None:
        pickle.dump(value, self._writer, pickle.HIGHEST_PROTOCOL)
        self._writer.flush()

    def recv(self) -> Any:
        return pickle.load(self._reader)

    def close(self) -> None:
        self._reader.close()
        with suppress(OSError):  # What is still buffered has nobody to go to.
            self._writer.close()


class Child:
    def __init__(self, module: str, *, niceness: int = 0) -> None:
        self.socket, theirs = socketpair()
        with theirs:
            # In a group of its own, so that Ctrl-C reaches only the daemon. Standard output is for verdicts alone.
            command = [sys.executable, "-P", "-m", module]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0, env=ONE_HEAP | os.environ
            )
        if niceness:
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)

    @cached_property
    def channel(self) -> Channel:
        return Channel(self.socket)

    def kill(self) -> None:
        self._process.kill()

    def end(self) -> str:
        """End it, if it still runs. Returns how it ended."""
        self.kill()
        status = self._process.wait()
        if self.socket.fileno() >= 0:
            self.channel.close()
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def parent() -> Channel:
    """The child's end of the socket."""
    return Channel(socket(fileno=0))
