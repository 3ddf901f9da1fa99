"""A timer for work that a fast loop does only now and then."""

import time


class Every:
    def __init__(self, seconds: float, *, at_once: bool = True) -> None:
        self._seconds = seconds
        self._next = 0.0 if at_once else time.monotonic() + seconds

    def due(self) -> bool:
        if time.monotonic() < self._next:
            return False
        self.postpone(self._seconds)
        return True

    def postpone(self, seconds: float) -> None:
        self._next = time.monotonic() + seconds
