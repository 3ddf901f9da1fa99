"""Values between two of Hullwatch's processes, over a socket that closes when either dies, however it dies."""

import os
import pickle
import select
import socket
import struct
from array import array
from collections.abc import Callable
from contextlib import suppress
from queue import Queue
from threading import Thread
from typing import Any

GONE = (EOFError, OSError)
MIN_UNCOPIED_BYTES = 1 << 16
"""A smaller array is copied into the pickle, which costs less than a call to send it."""
SIZE_BYTES = array("Q").itemsize


class Message:
    """A value as it is now, for another thread to send. Its large arrays are not copied, and must not change."""

    def __init__(self, value: object) -> None:
        self._arrays: list[memoryview] = []
        rest = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=self._is_copied)
        sizes = [len(rest), *map(len, self._arrays)]
        self.parts: list[bytes | memoryview] = [array("Q", [len(sizes), *sizes]).tobytes(), rest, *self._arrays]

    def _is_copied(self, buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := len(buffer.raw()) < MIN_UNCOPIED_BYTES):
            self._arrays.append(buffer.raw())
        return is_small


class Channel:
    """Each part passes in one call, so the interpreter's lock is free for all of that time."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def limit_stalls(self, seconds: int) -> None:
        """After so long, a message that is stuck halfway raises `BlockingIOError`."""
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", seconds, 0))

    def send(self, message: Message) -> None:
        for part in message.parts:
            self._socket.sendall(part)

    def poll(self, timeout: float) -> bool:
        (waiting := select.poll()).register(self._socket, select.POLLIN)
        return bool(waiting.poll(timeout * 1000))

    def recv(self) -> Any:
        (count,) = array("Q", self._read(SIZE_BYTES))
        rest, *arrays = map(self._read, array("Q", self._read(count * SIZE_BYTES)))
        return pickle.loads(rest, buffers=arrays)

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> bytearray:
        missing = memoryview(data := bytearray(size))
        while missing:
            if not (count := self._socket.recv_into(missing, 0, socket.MSG_WAITALL)):
                raise EOFError
            missing = missing[count:]
        return data


class Parent:
    """A child's end. The child ends at once when its parent is gone, and with it the lock on the state folder."""

    def __init__(self, channel: Channel, take: Callable[[Any], None], ahead: int = 1) -> None:
        """`take` is called in a thread with what the parent sends. Only when `ahead` values wait does `send` block."""
        self._channel, self._unsent = channel, Queue[Message](ahead)
        Thread(target=self._listen, args=(take,), daemon=True).start()
        Thread(target=self._forward, daemon=True).start()

    def send(self, value: object) -> None:
        self._unsent.put(Message(value))

    def flush(self) -> None:
        self._unsent.join()

    def _listen(self, take: Callable[[Any], None]) -> None:
        try:
            while True:
                take(self._channel.recv())
        finally:
            os._exit(0)

    def _forward(self) -> None:
        while True:
            with suppress(OSError):  # The parent is gone.
                self._channel.send(self._unsent.get())
            self._unsent.task_done()
