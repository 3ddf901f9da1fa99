"""What a subject's profile keeps beside its detectors' state: its extent, its sums, and whether it has a finding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.clock import AHEAD_SECONDS, PLAUSIBLE_SECONDS
from hullwatch.profiles.fading import DISORDER_SECONDS
from hullwatch.profiles.table import Records
from hullwatch.profiles.traffic import Profiles, Subject

SOURCES, DESTINATIONS, PORTS, TRANSPORTS, NAMES = 1, 2, 4, 8, 16
TOTALS = np.dtype(
    [
        *((name, "f8") for name in ("born", "start", "end", "sent", "received")),
        ("connections", "i8"),
        *((name, "u4") for name in ("unanswered", "source", "destination", "name")),
        ("lead", "i4"),
        ("port", "u2"),  # The commonest, by Boyer and Moore's vote, with its lead over all the others together.
        ("tcp", "?"),
        ("open", "?"),
        ("calm", "?"),  # Whether its only record said to restart.
        ("several", "u1"),  # Bits that say what its connections have more than one of.
    ]
)
COUNT = np.dtype([("count", "i8")])
FIRST_VALUE = np.dtype([("key", "u8")])
REMEMBERED_DISTINCT = 1 << 20
SAME_BURST_SECONDS = 25.0
"""A lone record that arrives before a burst, and began at most so long after it, is one of the burst's."""


@dataclass(frozen=True)
class Tally:
    """The records whose profile has a finding, each with the totals as of its arrival."""

    profiles: Profiles
    rows: Ints
    totals: Records
    began: Bools
    """For every record of the batch: whether it began its profile's totals anew."""
    born: Floats
    """For every record of the batch: when its totals began."""

    def count(self, name: str, marked: Bools | Ints) -> Ints:
        """For each of `rows`: how many records were marked since its totals began."""
        at = self.profiles.at
        counts = _count(
            self.profiles.part(name, COUNT), at.slots, self.began[at.rows], marked[at.rows].astype(np.int64)
        )
        return np.asarray(self.profiles.spread(counts)[self.rows])

    def distinct(self, subject: Subject) -> Ints:
        """For each of `rows`: how many different values the subject's records have had."""
        profiles, traffic = self.profiles, self.profiles.traffic
        if subject.distinct is None:
            return np.zeros(len(self.rows), int)
        key, others, at = np.zeros(len(profiles.keys), np.uint64), np.zeros(len(profiles.keys), bool), profiles.at
        # Most profiles only ever have one value, as a flood's sources do. They keep it themselves.
        firsts, rows = profiles.part("first value", FIRST_VALUE), at.rows
        if len(rows):
            key[rows] = mix(profiles.keys[rows], self.born[rows].view(np.uint64), subject.distinct(traffic)[rows])
            others[rows] = _differ_from_first(firsts, at.slots, self.began[rows], key[rows])
        new = traffic.first(f"{subject.name} values", REMEMBERED_DISTINCT, others, key)
        return self.count("distinct", self.began | new)


def tally(profiles: Profiles, idle: float, opens: Bools, restart: Bools) -> Tally:
    """Update the totals. They begin anew after `idle` seconds, and at a record that says to `restart`."""
    traffic, at, count = profiles.traffic, profiles.at, len(profiles.keys)
    out, began, born = np.empty(len(at.rows), TOTALS), np.zeros(count, bool), np.zeros(count)
    times, sizes = (traffic.starts, traffic.ends, traffic.now), (traffic.sent, traffic.received)
    flags = traffic.answered, traffic.counted, traffic.repeated
    ends = traffic.port, traffic.tcp, traffic.source, traffic.destination, traffic.names
    stored = profiles.part("totals", TOTALS), at.slots, at.fresh, at.rows
    columns: tuple[Any, ...] = (*times, *sizes, *flags, *ends, opens, restart, float(idle), out, began, born)
    rows = _add(*stored, *columns)
    return Tally(profiles, rows, out[: len(rows)], began, born)


@compiled
def _add(
    profiles: Records,
    slots: Ints,
    fresh: Bools,
    rows: Ints,
    starts: Floats,
    ends: Floats,
    now: Floats,
    sent: Floats,
    received: Floats,
    answered: Bools,
    counted: Bools,
    repeated: Bools,
    ports: Ints,
    tcp: Bools,
    sources: Keys,
    destinations: Keys,
    names: Keys,
    opens: Bools,
    restart: Bools,
    idle: float,
    out: Records,
    began: Bools,
    born: Floats,
) -> Ints:
    """Returns the rows whose profile is open, and copies their totals to `out`."""
    places, found = np.empty(len(rows), np.int64), 0
    for i, row in enumerate(rows):
        source, destination, name = np.uint32(sources[row]), np.uint32(destinations[row]), np.uint32(names[row])
        totals, start, end = profiles[slots[i]], starts[row], ends[row]
        born[row], is_blank = totals["born"], fresh[i] or not (totals["born"] or totals["connections"])
        if repeated[row] and not is_blank:
            if totals["open"] and totals["start"] - DISORDER_SECONDS <= start:
                out[found], places[found] = totals, row
                found += 1
            continue
        is_stray = not -PLAUSIBLE_SECONDS <= end - now[row] <= AHEAD_SECONDS
        is_far = max(start - totals["end"], totals["start"] - end) > PLAUSIBLE_SECONDS
        is_far |= not is_stray and totals["start"] > now[row] + AHEAD_SECONDS
        if is_blank or (is_far and not is_stray) or (not is_far and start - totals["end"] > idle):
            began[row] = True
        elif restart[row] and not is_far:
            if start < totals["start"] - 1:  # It belongs to the quiet before.
                continue
            began[row] = start >= totals["end"] or not totals["open"]
        elif totals["calm"] and not totals["open"] and start < totals["start"] - SAME_BURST_SECONDS:
            began[row] = True  # A burst that comes late.
        if began[row]:
            profiles[slots[i]], is_far = profiles[0], False
            totals["born"] = totals["start"] = totals["end"] = born[row] = start
            totals["source"], totals["destination"] = source, destination
            totals["port"], totals["tcp"] = ports[row], tcp[row]
        if not is_far:
            totals["start"] = min(totals["start"], start)
            if not is_stray and totals["end"] > now[row] + 2 * AHEAD_SECONDS:  # The clock has come back.
                totals["end"] = end
            elif end <= max(now[row], totals["end"]) + AHEAD_SECONDS:
                totals["end"] = max(totals["end"], end)
        totals["name"] = totals["name"] or name
        if counted[row] and not totals["connections"]:  # Other logs do not tell the transport.
            totals["tcp"] = tcp[row]
        totals["several"] |= (
            SOURCES * (totals["source"] != source)
            + DESTINATIONS * (totals["destination"] != destination)
            + PORTS * (totals["port"] != ports[row])
            + TRANSPORTS * (counted[row] and totals["tcp"] != tcp[row])
            + NAMES * (name != 0 and totals["name"] != name)
        )
        if counted[row]:
            totals["connections"] += 1
            totals["unanswered"] += not answered[row]
            totals["sent"] += sent[row]
            totals["received"] += received[row]
            totals["port"] = totals["port"] if totals["lead"] else ports[row]
            totals["lead"] += 1 if totals["port"] == ports[row] else -1
        totals["open"] |= opens[row]
        totals["calm"] = began[row] and restart[row]
        if totals["open"]:
            out[found], places[found] = totals, row
            # An end far ahead of the clock stands only until a record with an ordinary one comes.
            out[found]["end"] = totals["end"] if is_far else max(totals["end"], end)
            found += 1
    return places[:found]


@compiled
def _differ_from_first(profiles: Records, slots: Ints, began: Bools, keys: Keys) -> Bools:
    differ = np.empty(len(slots), np.bool_)
    for i, slot in enumerate(slots):
        if began[i]:
            profiles[slot]["key"] = keys[i]
        differ[i] = profiles[slot]["key"] != keys[i]
    return differ


@compiled
def _count(profiles: Records, slots: Ints, began: Bools, marked: Ints) -> Ints:
    counts = np.empty(len(slots), np.int64)
    for i, slot in enumerate(slots):
        profiles[slot]["count"] = counts[i] = (0 if began[i] else profiles[slot]["count"]) + marked[i]
    return counts
