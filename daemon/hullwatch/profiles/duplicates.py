"""Records of a connection that came before: the same record again, or another sensor's.

Another sensor gives the same addresses and ports, at a start that differs by the skew of its clock. A client that
reuses a port does so too, but not by one amount across many hosts. So skews are put to a vote, which a few
can win at once, and each follows its sensor's drift.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Floats, Ids, Ints, id_characters
from hullwatch.data.flows import SAME_RECORD, SECOND_REPORT
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.clock import Times
from hullwatch.profiles.columns import Columns
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import Records

REMEMBERED_RECORDS = 1 << 20
SAME_START_SECONDS = 0.001
"""Two records that agree so well are of one connection, with no vote."""
SKEW_TOLERANCE_SECONDS = 0.25
MIN_VOTES, MAX_VOTES = 6, 100
MAX_SKEWS = 4
"""Three sensors differ by three."""
DRIFT_STEP = 0.25
VOTER_SECONDS = 10.0
"""A longer connection may be one slice of a flow, which an exporter cuts at a fixed interval."""
MIN_SHIFTED_SECONDS = 10.0
"""Where sensors that differ by so much take turns to be first, the records of the one behind are moved forward."""
SOCKET = np.dtype([("start", "f8"), ("before", "f8")])
"""The starts of its last two connections."""
SKEW = np.dtype([("seconds", "f8"), ("votes", "i8"), ("voter", "u8"), ("port", "f8"), ("firsts", "i8", 2)])
"""`firsts` counts the connections that the sensor ahead gave first, and those that the one behind did."""
SKEWS = np.dtype([("each", SKEW, MAX_SKEWS)])


def find_duplicates(
    memory: Memory, ids: Keys, connections: Bools, columns: Columns, times: Times
) -> tuple[Ints, Times]:
    """`Flows.repeated` for the `connections`, and the times with a second sensor's skew taken out."""
    flows, known = columns.flows, columns.flows.direction.known & connections
    keys = record_keys(memory.salt, ids, flows.start, *(ends := (columns.source, columns.destination)))
    repeated = known.copy()
    repeated[known] = ~memory.table("records", REMEMBERED_RECORDS).locate(keys, times.hours, known).fresh

    sockets, ports = memory.table("sockets", REMEMBERED_RECORDS), np.nan_to_num(flows.source_port)
    taken = known & ~repeated & (flows.ongoing != 1) & ~np.isnan(flows.start + flows.source_port)
    at = sockets.locate(mix(*ends, ports, columns.port, columns.tcp), times.hours, taken)
    # Retries and fixed ports repeat by design, so only connections from a passing port that carried data vote.
    passing = (ports >= 1024) & (ports != columns.port) & (times.ends - times.starts < VOTER_SECONDS)
    voters = mix(*ends) * (passing & ~columns.empty)
    state = sockets.part("socket", SOCKET), _skews(memory), at.rows, at.slots, at.fresh
    shifts = _match(*state, times.starts, times.ends, times.now, voters, ports, copies := np.zeros(len(ids), bool))
    times = replace(times, starts=times.starts + shifts, ends=times.ends + shifts)
    return SAME_RECORD * repeated + SECOND_REPORT * copies, times


def record_keys(salt: np.uint64, ids: Keys, starts: Floats, sources: Keys, destinations: Keys) -> Keys:
    """An id need not be unique across files, so the start and the ends must match too."""
    return mix(np.full(len(ids), salt), ids, np.nan_to_num(starts).view(np.uint64), sources, destinations)


def largest_skew(memory: Memory) -> float:
    """The most seconds by which two sensors that see the same connections differ."""
    skews = _skews(memory)
    return float(skews["seconds"][skews["votes"] >= MIN_VOTES].max(initial=0))


def _skews(memory: Memory) -> Records:
    skews: Records = memory.value("skews", SKEWS)["each"][0]
    return skews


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
    ports: Floats,
    repeated: Bools,
) -> Floats:
    """Marks the copies in `repeated`, and returns the seconds to add to each record's times."""
    shifts = np.zeros(len(starts))
    for i, row in enumerate(rows):
        socket, takes_turns = sockets[slots[i]], False
        for skew in skews:
            if min(skew["votes"], skew["firsts"][0], skew["firsts"][1]) >= MIN_VOTES:
                takes_turns, behind = True, now[row] - ends[row]
                if skew["seconds"] >= MIN_SHIFTED_SECONDS and abs(behind / skew["seconds"] - 1) < 0.5:
                    shifts[row] = skew["seconds"]
        if not fresh[i]:
            later, voter = starts[row] - socket["start"], np.uint64(0) if socket["before"] else voters[row]
            is_same = voters[row] != 0 and abs(later) <= SAME_START_SECONDS
            if not (is_copy := _is_copy(skews, later, voter, ports[row]) or is_same) and socket["before"]:
                later = starts[row] - socket["before"]
                is_copy = _is_copy(skews, later, voter, ports[row])
            if is_copy:
                repeated[row], shifts[row] = True, shifts[row] if takes_turns else -later
                continue
        socket["start"], socket["before"] = starts[row], 0.0 if fresh[i] else socket["start"]
    return shifts


@compiled
def _is_copy(skews: Records, later: float, voter: Any, port: float) -> bool:
    """Whether a start that is so much later than its socket's last is a settled skew. It votes, if it may.

    The count is Misra and Gries's. A timer on a fixed port repeats by one amount too, so a vote needs other hosts and
    another port than the last, and is taken back if the socket comes again after twice the time.
    """
    apart = abs(later)
    for skew in skews:
        if skew["votes"] and abs(apart - skew["seconds"]) <= SKEW_TOLERANCE_SECONDS:
            if voter:
                skew["seconds"] += DRIFT_STEP * (apart - skew["seconds"])
                skew["firsts"][int(later > 0)] += 1
            if voter and voter != skew["voter"] and port != skew["port"]:
                skew["votes"], skew["voter"], skew["port"] = min(skew["votes"] + 1, MAX_VOTES), voter, port
            return bool(skew["votes"] >= MIN_VOTES)
    for skew in skews:
        if voter and skew["votes"] and abs(apart - 2 * skew["seconds"]) <= SKEW_TOLERANCE_SECONDS < skew["seconds"]:
            skew["votes"] -= 1
    for skew in skews:
        if voter and not skew["votes"]:
            skew["seconds"], skew["votes"], skew["voter"], skew["port"], skew["firsts"][:] = apart, 1, voter, port, 0
            return False
    for skew in skews:
        skew["votes"] -= voter != 0
    return False


def id_keys(ids: Ids) -> Keys:
    """A hash of each id's characters, with no Python object made. Padding adds nothing to it."""
    fixed = np.ascontiguousarray(id_characters(ids))[:, None]
    characters: Any = fixed.view(np.uint8 if fixed.dtype.kind == "S" else np.uint32)
    return _weighted_sums(characters, mix(np.arange(1, (width := characters.shape[1]) + 1), np.arange(width)))


@compiled
def _weighted_sums(characters: Ints, weights: Keys) -> Keys:
    sums = np.zeros(len(characters), np.uint64)
    for row in range(len(characters)):
        for place in range(len(weights)):
            sums[row] += characters[row, place] * weights[place]
    return sums
