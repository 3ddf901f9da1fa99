"""A process of the daemon's own, and the private socket to it. The socket closes when either dies, however it dies."""

import os
import subprocess
import sys
from multiprocessing.connection import Connection, Pipe
from typing import Any

GONE = (EOFError, OSError)
ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}
"""glibc would give each thread a heap, which keeps what that thread has freed."""


class Child:
    def __init__(self, module: str, *, niceness: int = 0) -> None:
        self.channel, theirs = Pipe()
        with theirs:
            # In a group of its own, so that Ctrl-C reaches only the daemon. Standard output is for verdicts alone.
            command = [sys.executable, "-P", "-m", module]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0, env=ONE_HEAP | os.environ
            )
        if niceness:
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)

    def kill(self) -> None:
        self._process.kill()

    def end(self) -> str:
        """End it, if it still runs. Returns how it ended."""
        self.channel.close()
        self.kill()
        status = self._process.wait()
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def parent() -> "Connection[Any, Any]":
    """The child's end of the socket."""
    return Connection(0)
