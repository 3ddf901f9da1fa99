"""When labels may next be learned. The caller passes the time in."""

QUIET_SECONDS = 1.0
"""A batch comes in pieces, and the gate should see it whole. So a retrain waits for a pause in the labels."""


class Schedule:
    def __init__(self, every: float, now: float) -> None:
        self._every, self._next, self._quiet_from = every, now + every, now
        self.failures = 0

    def due(self, now: float) -> bool:
        return now >= self._next and now >= min(self._quiet_from, self._next + self._every)

    def labels_arrived(self, now: float) -> None:
        if now >= self._quiet_from and now >= self._next:
            self._next = now
        self._quiet_from = now + min(QUIET_SECONDS, self._every)

    def hurry(self, now: float) -> None:
        if not self.failures:
            self._next = min(self._next, now)

    def finished(self, now: float, *, on_labels: bool) -> None:
        self.failures = 0
        if on_labels:
            self._next = now + self._every

    def failed(self, now: float) -> float:
        """Returns the pause before the next try, which doubles with each failure."""
        pause = self._every * 2.0 ** min(self.failures, 8)
        self._next, self.failures = now + pause, self.failures + 1
        return pause
