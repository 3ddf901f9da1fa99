"""How many connections several subjects hold together, where one connection can be in more than one of them.

Once a profile is open, each connection counts for the first that holds it. Those from before are counted when it
opens, less any that another has counted by then. To know those, the latest unheld connections are kept in a ring.
"""

from collections.abc import Sequence

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Ints
from hullwatch.data.keys import Keys, mix
from hullwatch.profiles.table import Records
from hullwatch.profiles.totals import Tally

MAX_SUBJECTS, REMEMBERED = 3, 8192
UNHELD = np.dtype([("keys", "u8", MAX_SUBJECTS), ("counted", "?")])


def share_out(name: str, tallies: Sequence[Tally]) -> list[Ints]:
    """For each tally's `rows`: its share of the connections so far. The shares of all open profiles add up."""
    traffic = tallies[0].profiles.traffic
    shape = MAX_SUBJECTS, len(traffic.starts)
    keys, held, opening = np.zeros(shape, np.uint64), np.zeros(shape, bool), np.zeros(shape, bool)
    for at, each in enumerate(tallies):
        rows = each.profiles.at.rows
        keys[at, rows] = mix(each.profiles.keys[rows], each.born[rows].view(np.uint64))
        held[at, each.rows] = True
        opening[at, each.rows] = each.count("held", held[at]) == 1
    unheld, gains = traffic.counted & keys.any(axis=0), np.zeros(shape, np.int64)
    for at in range(len(tallies)):
        gains[at], unheld = unheld & held[at], unheld & ~held[at]
    for at, each in enumerate(tallies):
        gains[at, each.rows] += each.count("unheld", unheld) * opening[at, each.rows]
    ring = traffic.memory.table(f"{name} unheld", REMEMBERED)
    if _discount(ring.part("unheld", UNHELD), ring.append(int(unheld.sum())), keys, unheld, opening, gains):
        ring.mark_all_changed()
    return [each.count("share", gains[at]) for at, each in enumerate(tallies)]


@compiled
def _discount(ring: Records, number: int, keys: Keys, unheld: Bools, opening: Bools, gains: Ints) -> bool:
    """Takes from `gains` what is counted already. Returns whether it marked anything in the ring."""
    marked = False
    for row in range(len(unheld)):
        if unheld[row]:
            entry = ring[number % REMEMBERED + 1]
            entry["keys"][:], entry["counted"] = keys[:, row], False
            number += 1
        for at in range(MAX_SUBJECTS):
            for slot in range(1, min(number, REMEMBERED) + 1 if opening[at, row] else 0):
                if ring[slot]["keys"][at] == keys[at, row]:
                    gains[at, row] -= ring[slot]["counted"]
                    ring[slot]["counted"] = marked = True
    return marked
