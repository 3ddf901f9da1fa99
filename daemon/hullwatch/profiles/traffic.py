"""A batch of one site's records as detectors take it, and the counters that they can declare on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.flows import Flows
from hullwatch.data.keys import Keys, mix
from hullwatch.data.snapshot import Controller
from hullwatch.data.threat_lists import ThreatLists
from hullwatch.profiles.clock import Times
from hullwatch.profiles.columns import Columns
from hullwatch.profiles.duplicates import id_keys
from hullwatch.profiles.fading import FADING, HOST_MEMORY_SECONDS, fading_sums
from hullwatch.profiles.logs import CONN, Logs
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import ProfileTable, Records, Slots

MARKS = np.dtype([("bits", "u4")])
LATEST = np.dtype([("time", "f8")])


@dataclass(frozen=True, eq=False)
class Subject:
    """What a finding can be about, such as a source with a port."""

    name: str
    capacity: int
    """How many profiles a site keeps."""
    select: Callable[[Columns], tuple[Bools, Sequence[NDArray[Any]]]] | None = None
    """The records that it takes, and the columns of their key. It is None where the flows alone do not say."""
    idle_seconds: float = HOST_MEMORY_SECONDS
    """After so long a pause it is another finding."""
    distinct: Callable[[Columns], NDArray[Any]] | None = None
    """What its findings count exactly, such as a scan's hosts."""

    def keys(self, columns: Columns) -> tuple[Bools, Keys]:
        taken, key = self.select(columns) if self.select else (np.zeros(len(columns.port), bool), [columns.port])
        return taken, mix(*key)


class Traffic(Columns):
    def __init__(
        self, flows: Flows, times: Times, memory: Memory, lists: ThreatLists, logs: Logs | None = None
    ) -> None:
        """Without `logs`, all the records are connections."""
        super().__init__(flows)
        self.logs = logs or Logs(len(flows))
        self.connections = self.logs.of(CONN)
        self.starts, self.ends, self.now, self.hours = times.starts, times.ends, times.now, times.hours
        self.memory, self.lists, self.repeated = memory, lists, np.asarray(flows.repeated > 0)
        self.controllers: Mapping[str, Controller] = {}
        """By indicator: the confirmed incidents that the ranking has learned."""
        self.features: dict[str, Floats] = {}
        """What detectors hand to the SVMs."""
        self._located: dict[str, Profiles] = {}

    @cached_property
    def counted(self) -> Bools:
        """False for a repeated record, and for one of a connection that is still open."""
        return np.asarray(~self.repeated & (self.flows.ongoing != 1))

    @cached_property
    def timed(self) -> Bools:
        """The records that count towards a rhythm. A connection's own record stands for its first HTTP request."""
        if not self.logs.has("http"):
            return self.counted
        links = self.logs.spread("http", id_keys(self.logs.events.http.link))
        return np.asarray(self.counted | (links != 0) & ~self.first("requested", 1 << 17, links != 0, links))

    def profiles(self, subject: Subject, among: Bools | None = None) -> "Profiles":
        """The profiles of the connections that a subject selects, or of those that it selects `among` other records."""
        if subject.name not in self._located:
            taken, keys = subject.keys(self)
            self.profiles_by(subject, taken & (self.connections if among is None else among), keys)
        return self._located[subject.name]

    def profiles_by(self, subject: Subject, taken: Bools, *key: NDArray[Any]) -> "Profiles":
        """A subject's profiles, where the detector chooses the records and their key."""
        return self.keyed(subject.name, subject.capacity, taken, *key)

    def keyed(self, name: str, capacity: int, taken: Bools, *key: NDArray[Any]) -> "Profiles":
        """The profiles in the table of that name, with these columns as their key."""
        table, rows, keys = self.memory.table(name, capacity), np.flatnonzero(taken), np.zeros(len(taken), np.uint64)
        some = rows if len(rows) < len(taken) // 2 else slice(None)
        if len(rows):
            keys[some] = mix(keys[some] + self.memory.salt, *(column[some] for column in key))
        at = table.locate(keys, self.hours, taken)
        self._located[name] = Profiles(name, self, table, key[0] if len(key) == 1 else keys, at)
        return self._located[name]

    def first(self, name: str, capacity: int, taken: Bools, *key: NDArray[Any]) -> Bools:
        """Which of the records that are `taken` are the first with their key."""
        return self.keyed(name, capacity, taken, *key).fresh

    def knows(self, name: str, *key: NDArray[Any]) -> Bools:
        """Which keys that table holds. It adds none."""
        return self.memory.knows(name, mix(np.full(len(self.starts), self.memory.salt), *key))

    def came(self, name: str, capacity: int, taken: Bools, keys: Keys, asked: Keys) -> Bools:
        """Add the `keys` that are `taken` to a table. Returns which of the `asked` it held at their record."""
        salt = np.full(len(keys), self.memory.salt)
        return self.memory.came(name, capacity, taken, mix(salt, keys), mix(salt, asked), self.hours)

    def close(self) -> None:
        """Call when every detector has run."""
        for each in self._located.values():
            each.table.blank(each.at.slots[each.at.fresh], each.used)
        self._located, self._shared = {}, {}


@dataclass(frozen=True)
class Profiles:
    """The profiles of a batch's records in one table. Columns in and out have a value for every record of the batch."""

    name: str
    traffic: Traffic
    table: ProfileTable
    keys: Keys
    at: Slots
    used: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return len(self.at.rows) > 0

    @cached_property
    def taken(self) -> Bools:
        return self.spread(np.ones(len(self.at.rows), bool))

    @cached_property
    def fresh(self) -> Bools:
        """The records that began their profile."""
        return self.spread(self.at.fresh)

    def only(self, kept: Bools) -> "Profiles":
        """Without the other records, for all that is counted from here on."""
        at, stay = self.at, kept[self.at.rows]
        self.table.blank(at.slots[at.fresh & ~stay], self.used)
        return replace(self, at=Slots(at.rows[stay], at.slots[stay], at.fresh[stay]))

    def fading(self, name: str, terms: NDArray[Any], seconds: float, least: float = 0.0) -> Floats:
        """A counter: each profile's sum of terms so far, which falls by a factor of e in `seconds`."""
        part, at = self.part(name, FADING), self.at
        if not self:
            return np.zeros(len(self.keys))
        times, terms = self.traffic.starts, np.ascontiguousarray(terms, float)
        return fading_sums(part, at.rows, at.slots, at.fresh, times, terms, float(seconds), least)

    def marks(self, name: str, bits: NDArray[Any]) -> tuple[Ints, Ints]:
        """The bits that each profile's records have set, before each record and with it."""
        before = self.run(_mark, name, MARKS, bits.astype(np.uint32))
        return before, before | bits.astype(np.uint32) * self.taken

    def returned(self, seconds: float) -> Bools:
        """The records that began their profile, or came after so long a pause."""
        return np.asarray(self.run(partial(_returned, seconds), "latest", LATEST, self.traffic.starts))

    def run(self, loop: Callable[..., Any], name: str, dtype: np.dtype[Any], *columns: NDArray[Any]) -> Any:
        """Run a compiled loop over a part of the profiles, their slots, which are fresh, and these columns."""
        at = self.at
        return self.spread(loop(self.part(name, dtype), at.slots, at.fresh, *(column[at.rows] for column in columns)))

    def part(self, name: str, dtype: np.dtype[Any]) -> Records:
        self.used.add(name)
        return self.table.part(name, dtype)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each record that has a profile to one for every record."""
        found = np.zeros(len(self.keys), values.dtype)
        found[self.at.rows] = values
        return found


@compiled
def _returned(seconds: float, profiles: Records, slots: Ints, fresh: Bools, times: Floats) -> Bools:
    returned = fresh.copy()
    for i, slot in enumerate(slots):
        latest = 0.0 if fresh[i] else profiles[slot]["time"]
        returned[i] |= latest > 0 and abs(times[i] - latest) > seconds
        profiles[slot]["time"] = times[i] if returned[i] else max(latest, times[i])
    return returned


@compiled
def _mark(profiles: Records, slots: Ints, fresh: Bools, bits: Ints) -> Ints:
    before = np.zeros_like(bits)
    for i, slot in enumerate(slots):
        before[i] = 0 if fresh[i] else profiles[slot]["bits"]
        profiles[slot]["bits"] = before[i] | bits[i]
    return before
