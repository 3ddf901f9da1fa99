"""A process of the daemon's own, with a private channel to it."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from socket import socket, socketpair
from typing import Any

from hullwatch.allocator import use_one_heap
from hullwatch.service.channel import Channel, Parent

_running: set[int] = set()


class Child:
    def __init__(self, module: str, *, niceness: int = 0) -> None:
        """`niceness` is added to the daemon's, since only root may set a lower one."""
        ours, theirs = socketpair()
        with theirs:
            # In a group of its own, so that Ctrl-C reaches only the daemon. Standard output is for verdicts alone.
            command = [sys.executable, "-P", "-m", module]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0)
        self.channel = Channel(ours)
        _running.add(self._process.pid)
        os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + niceness)

    def kill(self) -> None:
        self._process.kill()

    def end(self) -> str:
        """End it, if it still runs. Returns how it ended."""
        self.kill()
        _running.discard(self._process.pid)
        status = self._process.wait()
        self.channel.close()
        return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def memory_bytes() -> int:
    """Resident in this process and its children. They map the same libraries, so only its own files are counted."""
    pages = 0
    for pid in (os.getpid(), *_running.copy()):
        with suppress(OSError):
            resident, of_files = map(int, Path(f"/proc/{pid}/statm").read_bytes().split()[1:3])
            pages += resident if pid == os.getpid() else resident - of_files
    return pages * os.sysconf("SC_PAGE_SIZE")


def join_daemon(take: Callable[[Any], None], ahead: int = 1) -> Parent:
    """What a child calls first. The arguments are those of `Parent`."""
    use_one_heap()
    return Parent(Channel(socket(fileno=0)), take, ahead)
