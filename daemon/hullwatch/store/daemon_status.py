"""What the daemon says about itself in the state folder, for `hullwatch status` and the console."""

import fcntl
import time
from enum import StrEnum
from pathlib import Path

import msgspec

from hullwatch.data.time_faults import TimeFaults

STUCK_SECONDS = 60
"""A daemon whose loop has not run for this long is not working."""
STATUS_FILE, LOCK_FILE = "daemon.json", "daemon.lock"


class Role(StrEnum):
    ALL = "all"
    SCORER = "scorer"
    TRAINER = "trainer"
    SENSOR = "sensor"
    FUSION = "fusion"

    @property
    def trains(self) -> bool:
        return self in (Role.ALL, Role.TRAINER)


class InputStatus(msgspec.Struct, frozen=True):
    name: str
    """The site or the sensor."""
    origin: str
    """Its topic or path."""
    records: int = 0
    """Usable records since the daemon started."""
    lag: int = 0
    """Messages not yet read. For a file, an estimate."""
    last_record: float | None = None
    """When the last usable record was read."""
    events: dict[str, int] = {}
    """The rows of each table of `Events` since the daemon started."""


class SiteStatus(msgspec.Struct, frozen=True):
    name: str
    clock_offset: float
    """Seconds by which its latest records' times are ahead of when they were sent, or read from a file."""
    faults: TimeFaults
    """Since the daemon started."""


class DaemonStatus(msgspec.Struct, frozen=True):
    """Times are epoch seconds."""

    role: Role
    brokers: str | None = None
    """None with `--follow`."""
    started: float = 0.0
    updated: float = 0.0
    inputs: tuple[InputStatus, ...] = ()
    model: int | None = None
    trouble: str | None = None
    """What keeps it from its work, as `/readyz` says it. After a stop, the error that ended it, if any."""
    running: bool = False
    scorers: tuple["DaemonStatus", ...] = ()
    """A trainer's: the scorers in other processes that have lately reported to it."""
    learning: bool = False
    """Whether `trouble` is only that the first baseline is being learned."""
    sites: tuple[SiteStatus, ...] = ()

    @property
    def problem(self) -> str | None:
        """Why it is not working, or None if it is."""
        if not self.running:
            return f"stopped: {self.trouble}" if self.trouble else "not running"
        if (silence := time.time() - self.updated) > STUCK_SECONDS:
            return f"stuck: no sign of life for {silence:.0f} s"
        return self.trouble


class StatusWriter:
    """Holds a lock that ends with the process, so that readers can tell a killed daemon from a running one."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / STATUS_FILE, (folder / LOCK_FILE).open("a")
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def write(self, status: DaemonStatus) -> None:
        """Replaced whole, but not synced: the next one follows in a second."""
        partial = self._path.with_suffix(".partial")
        partial.write_bytes(msgspec.json.encode(status))
        partial.replace(self._path)

    def close(self) -> None:
        self._lock.close()


def read_status(folder: Path) -> DaemonStatus | None:
    """The status of the daemon that runs on a state folder, or that last did."""
    try:
        status = msgspec.json.decode((folder / STATUS_FILE).read_bytes(), type=DaemonStatus)
    except (FileNotFoundError, msgspec.DecodeError):  # A power cut can leave the file empty.
        return None
    return msgspec.structs.replace(status, running=_is_locked(folder / LOCK_FILE))


def trains_elsewhere(folder: Path) -> bool:
    """Whether the folder is a scorer's, whose labels and incidents are kept by a trainer in another process."""
    return (status := read_status(folder)) is not None and not status.role.trains


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
