"""What every profile keeps beside its behaviour's own state: its extent, its sums, and its highest evidence."""

from dataclasses import dataclass

import numpy as np

from hullwatch.behaviours.clock import PLAUSIBLE_SECONDS
from hullwatch.behaviours.profiles import Records
from hullwatch.behaviours.subjects import Keys, Subject
from hullwatch.behaviours.traffic import Evidence, Traffic
from hullwatch.behaviours.weights import OPENS
from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ints, Strings

SOURCES, DESTINATIONS, PORTS, TRANSPORTS, NAMES = 1, 2, 4, 8, 16
TOTALS = np.dtype(
    [
        *((name, "f8") for name in ("born", "start", "end", "sent", "received")),
        ("connections", "i8"),
        ("source", "u4"),
        ("destination", "u4"),
        ("name", "u4"),
        ("peak", "f4"),
        ("lead", "i4"),
        ("port", "u2"),  # The commonest, by Boyer and Moore's vote, with its lead over all the others together.
        ("tcp", "?"),
        ("several", "u1"),  # Bits that say what its connections have more than one of.
    ],
    align=True,
)


@dataclass(frozen=True)
class Claims:
    """The connections that one behaviour's findings took. Each array has a value for each, as of its arrival."""

    subject: Subject
    rows: Ints
    keys: Keys
    totals: Records
    kinds: dict[str, Floats]
    measures: dict[str, Floats]
    notes: Strings | None


def claim(traffic: Traffic, evidence: Evidence, idle: float) -> Claims:
    """Update the totals, and take the connections of open findings. After `idle` seconds a profile starts anew."""
    profiled = evidence.profiled
    at = profiled.at
    strongest = np.maximum.reduce(list(evidence.kinds.values()))
    totals = np.empty(len(at.rows), TOTALS)
    columns = traffic.starts, traffic.ends, traffic.sent, traffic.received, traffic.counted, traffic.repeated
    ends = traffic.port, traffic.tcp, traffic.source, traffic.destination, traffic.names
    restart = np.zeros(len(at.rows), bool) if evidence.restart is None else evidence.restart
    places = _add(
        profiled.table["totals"], at.slots, at.fresh, at.rows, *columns, *ends, strongest, restart, idle, totals
    )
    free = traffic.unclaimed[at.rows[places]]
    totals, places = totals[: len(places)][free], places[free]
    rows = at.rows[places]
    traffic.unclaimed[rows] = False
    kinds, measures = ({name: part[name][places] for name in part} for part in (evidence.kinds, evidence.measures))
    notes = None if evidence.notes is None else evidence.notes[places]
    return Claims(profiled.subject, rows, profiled.keys[rows], totals, kinds, measures, notes)


@compiled
def _add(
    profiles: Records,
    slots: Ints,
    fresh: Bools,
    rows: Ints,
    starts: Floats,
    ends: Floats,
    sent: Floats,
    received: Floats,
    counted: Bools,
    repeated: Bools,
    ports: Ints,
    tcp: Bools,
    sources: Keys,
    destinations: Keys,
    names: Keys,
    evidence: Floats,
    restart: Bools,
    idle: float,
    out: Records,
) -> Ints:
    """Returns the places of the connections whose profile is open, and copies their totals to `out`."""
    places, found = np.empty(len(rows), np.int64), 0
    for i, row in enumerate(rows):
        source, destination, name = np.uint32(sources[row]), np.uint32(destinations[row]), np.uint32(names[row])
        totals = profiles[slots[i]]
        if repeated[row] and not fresh[i]:
            if totals["peak"] >= OPENS and totals["start"] <= starts[row]:
                out[found], places[found] = totals, i
                found += 1
            continue
        # The clock cannot check its very first records.
        misdated = totals["connections"] <= 2 and abs(ends[row] - totals["end"]) > PLAUSIBLE_SECONDS
        if fresh[i] or restart[i] or misdated or starts[row] - totals["end"] > idle:
            profiles[slots[i]] = profiles[0]
            totals["born"] = totals["start"] = totals["end"] = starts[row]
            totals["source"], totals["destination"], totals["peak"] = source, destination, evidence[i]
            totals["port"], totals["tcp"] = ports[row], tcp[row]
        totals["start"], totals["end"] = min(totals["start"], starts[row]), max(totals["end"], ends[row])
        if counted[row]:
            totals["connections"] += 1
            totals["sent"] += sent[row]
            totals["received"] += received[row]
        totals["name"] = totals["name"] or name
        totals["several"] |= (
            SOURCES * (totals["source"] != source)
            + DESTINATIONS * (totals["destination"] != destination)
            + PORTS * (totals["port"] != ports[row])
            + TRANSPORTS * (totals["tcp"] != tcp[row])
            + NAMES * (name != 0 and totals["name"] != name)
        )
        if counted[row]:
            totals["port"] = totals["port"] if totals["lead"] else ports[row]
            totals["lead"] += 1 if totals["port"] == ports[row] else -1
        totals["peak"] = max(totals["peak"], evidence[i])
        if totals["peak"] >= OPENS:
            out[found], places[found] = totals, i
            found += 1
    return places[:found]
