"""Count what each input brings, and notice one that brings nothing usable."""

import logging
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from hullwatch.pace import Every
from hullwatch.service.metrics import Metrics
from hullwatch.store.daemon_status import InputStatus
from hullwatch.transport.intake import Arrivals, InputState, StreamCounts

PATIENCE = ((100, 10.0), (1, 300.0))
"""An input that once gave usable records is in trouble after so many messages and seconds without one."""
SILENCE_SECONDS = 600
CONNECTION_WAIT_SECONDS = 10
"""A sensor's other logs may begin a little before its connections."""
PLAIN_KIND = re.compile(r"[\w .-]{1,40}", re.ASCII)

log = logging.getLogger(__name__)


@dataclass
class Unusable:
    """What an input has brought since its last usable record."""

    since: float = field(default_factory=time.monotonic)
    kinds: Counter[str] = field(default_factory=Counter)
    detail: str = ""
    """Why the last of them was rejected."""

    def add(self, counts: StreamCounts) -> None:
        self.kinds += counts.others + Counter(f"records rejected as {each.reason}" for each in counts.rejected)
        self.detail = counts.rejected[-1].detail if counts.rejected else self.detail

    def has_lasted(self) -> bool:
        return any(self.kinds.total() >= n and time.monotonic() - self.since >= seconds for n, seconds in PATIENCE)

    def __str__(self) -> str:
        kinds = ", ".join(kind for kind, _ in self.kinds.most_common(3))
        return f"{kinds} ({self.detail.rstrip('.')})" if self.detail else kinds


class InputMonitor:
    def __init__(self, origins: Mapping[str, str], metrics: Metrics) -> None:
        """`origins` are the topic or the path of each stream."""
        self._origins, self._metrics, self.state = origins, metrics, InputState("starting")
        self._records, self._last_record = Counter[str](), dict[str, float]()
        self._events = {stream: Counter[str]() for stream in self._origins}
        self._unusable: dict[str, Unusable] = {}
        self._proven: set[str] = set()
        """The streams that have brought a connection, also before the last restart."""
        self._silence = {stream: Every(SILENCE_SECONDS, at_once=False) for stream in self._origins}
        self._late_warning = Every(60)
        self._other_logs_since: float | None = None
        self._no_connections_warning = Every(3600)

    def count(self, arrivals: Arrivals) -> None:
        metrics, self.state = self._metrics, arrivals.state
        metrics.lost.inc(arrivals.lost)
        for stream, counts in arrivals.streams.items():
            metrics.passed_over.inc(counts.passed_over)
            for each in counts.rejected:
                metrics.rejects.labels(each.reason).inc()
            self._events[stream] += counts.events
            if counts.records or counts.reread:
                self._proven.add(stream)
            if counts.records:
                self._records[stream] += counts.records
                metrics.records.labels(stream).inc(counts.records)
                self._note_usable(stream)
            elif counts.event_records and stream not in self._proven:  # Such as dns.log alone.
                self._other_logs_since = self._other_logs_since or time.monotonic()
                self._note_usable(stream)
            elif counts.others or counts.rejected:
                self._unusable.setdefault(stream, Unusable()).add(counts)
        metrics.late.inc(arrivals.late)
        if arrivals.late and self._late_warning.due():
            log.warning("Passing over records that came twice, or after their connection was scored.")

    def measure(self) -> None:
        """Bring the gauges up to date."""
        metrics, state = self._metrics, self.state
        if not (state.lags or state.trouble):
            metrics.last_progress.set_to_current_time()
        for stream, lag in state.lag.items():
            metrics.lag.labels(stream).set(lag)
        metrics.joining.set(state.joining)
        metrics.unusable.clear()
        for stream in self._origins.keys() - self._troubled():
            metrics.unusable.labels(stream, "")
        for stream, unusable in self._troubled().items():
            ((kind, _),) = unusable.kinds.most_common(1)
            metrics.unusable.labels(stream, kind if PLAIN_KIND.fullmatch(kind) else "records of other kinds").set(1)
        for stream in state.streams - self._unusable.keys():
            if self._silence[stream].due() and not state.lag.get(stream):
                log.warning("Nothing has come from %s for %d minutes.", self._origins[stream], SILENCE_SECONDS // 60)
        if self.has_only_other_logs() and self._no_connections_warning.due():
            log.warning("No connection has come, only other logs. They can raise incidents, but get no verdicts.")

    def has_only_other_logs(self) -> bool:
        """Then there is nothing to learn a model from, and nothing that needs one."""
        since = self._other_logs_since
        return not self._proven and since is not None and time.monotonic() - since >= CONNECTION_WAIT_SECONDS

    def trouble(self) -> str | None:
        for stream, unusable in self._troubled().items():
            return f"no usable record in {self._origins[stream]}, only {unusable}"
        return None

    def first_read(self) -> str | None:
        """Until messages that wait have been looked at, it is too early to say that they are usable."""
        waits = not self._last_record and self.state.lags
        return "reading the first records" if waits else None

    def status(self) -> tuple[InputStatus, ...]:
        return tuple(
            InputStatus(
                name,
                origin,
                self._records[name],
                self.state.lag.get(name, 0),
                self._last_record.get(name),
                dict(self._events[name]),
            )
            for name, origin in self._origins.items()
        )

    def _note_usable(self, stream: str) -> None:
        self._last_record[stream] = time.time()
        self._unusable.pop(stream, None)
        self._silence[stream].postpone(SILENCE_SECONDS)
        self._metrics.last_record.labels(stream).set_to_current_time()

    def _troubled(self) -> dict[str, Unusable]:
        return {
            stream: unusable
            for stream, unusable in self._unusable.items()
            if stream in self.state.streams
            and (stream not in {*self._proven, *self._last_record} or unusable.has_lasted())
        }
