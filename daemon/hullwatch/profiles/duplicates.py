"""Records of a connection that came before: the same record again, or another sensor's.

Another sensor gives the same addresses and ports, at a start that differs by the skew of its clock. A client that
reuses a port does so too, but not by one amount across many hosts. So the skew is put to a vote.
"""

from dataclasses import replace

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ids, Ints
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.clock import Times
from hullwatch.profiles.columns import Columns
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import Records

REMEMBERED_RECORDS = 1 << 20
ID_CHARACTERS = 256
SAME_START_SECONDS = 0.001
"""Two records that agree so well are of one connection, with no vote."""
SKEW_TOLERANCE_SECONDS = 0.25
MIN_VOTES, MAX_VOTES = 6, 100
MIN_SHIFTED_SECONDS = 10.0
"""The records of a sensor that is so far behind are moved to the site's clock."""
SOCKET = np.dtype([("start", "f8")])
SKEW = np.dtype([("seconds", "f8"), ("votes", "i8"), ("voter", "u8"), ("copies", "i8")])


def find_duplicates(memory: Memory, ids: Ids, columns: Columns, times: Times) -> tuple[Bools, Times]:
    """Which records are repeats, and the times with a second sensor's skew taken out."""
    flows, known = columns.flows, columns.flows.direction.known
    salt, ends = np.full(len(ids), memory.salt), (columns.source, columns.destination)
    # An id need not be unique across files, so the start and the ends must match too.
    keys = mix(salt, id_keys(ids), np.nan_to_num(flows.start).view(np.uint64), *ends)
    repeated = known.copy()
    repeated[known] = ~memory.table("records", REMEMBERED_RECORDS).locate(keys, times.hours, known).fresh

    sockets, ports = memory.table("sockets", REMEMBERED_RECORDS), np.nan_to_num(flows.source_port)
    taken = known & ~repeated & (flows.ongoing != 1) & ~np.isnan(flows.start + flows.source_port)
    at = sockets.locate(mix(*ends, ports, columns.port, columns.tcp), times.hours, taken)
    # Retries and fixed ports repeat by design, so only connections from a passing port that carried data vote.
    voters = mix(*ends) * (~columns.empty & (ports >= 1024) & (ports != columns.port))
    state = sockets.part("socket", SOCKET), memory.value("skew", SKEW)
    shifts = _match(*state, at.rows, at.slots, at.fresh, times.starts, times.ends, times.now, voters, repeated)
    return repeated, replace(times, starts=times.starts + shifts, ends=times.ends + shifts)


@compiled
def _match(
    sockets: Records,
    skews: Records,
    rows: Ints,
    slots: Ints,
    fresh: Bools,
    starts: Floats,
    ends: Floats,
    now: Floats,
    voters: Keys,
    repeated: Bools,
) -> Floats:
    """Marks the copies in `repeated`, and returns the seconds to add to each record's times."""
    skew, shifts = skews[0], np.zeros(len(starts))
    for i, row in enumerate(rows):
        socket, settled = sockets[slots[i]], skew["votes"] >= MIN_VOTES
        behind = now[row] - ends[row]
        is_shifting = settled and skew["seconds"] >= MIN_SHIFTED_SECONDS
        if is_shifting and abs(behind / skew["seconds"] - 1) < 0.5:
            shifts[row] = skew["seconds"]
        if not fresh[i]:
            apart = abs(starts[row] - socket["start"])
            agrees = abs(apart - skew["seconds"]) <= SKEW_TOLERANCE_SECONDS
            agrees |= is_shifting and abs(starts[row] + shifts[row] - socket["start"]) <= SKEW_TOLERANCE_SECONDS
            if voters[row] and voters[row] != skew["voter"]:
                skew["voter"] = voters[row]
                skew["votes"] = min(skew["votes"] + (1 if agrees or not skew["votes"] else -1), MAX_VOTES)
                skew["seconds"] = apart if skew["votes"] == 1 else skew["seconds"]
            if (voters[row] and apart <= SAME_START_SECONDS) or (settled and agrees):
                repeated[row] = True
                skew["copies"] += 1
                continue
        socket["start"] = starts[row] + shifts[row]
    return shifts


def id_keys(ids: Ids) -> Keys:
    """A hash of each id's characters, with no Python object made. Padding adds nothing to it."""
    width = int(np.strings.str_len(ids).max(initial=1).clip(1, ID_CHARACTERS))
    characters = ids.astype(f"U{width}").view(np.uint32).reshape(len(ids), width)
    return np.asarray(characters @ mix(np.arange(1, width + 1), np.arange(width)))
