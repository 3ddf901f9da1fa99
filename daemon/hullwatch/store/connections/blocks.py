"""A checkpoint's connections as blocks of bytes, which serve both the labels and the history. It does no I/O."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Floats, Ids, Ints, Strings
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import SAME_RECORD
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.connections.packing import pack
from hullwatch.store.incidents.search_index import connection_terms
from hullwatch.text import LAST_TIME

BLOCK_ROWS = 4096
SPARED_ALERTS = 200
"""So many of each incident outlast all other alerts, until it is decided."""
OTHER, ALERT, SPARED = range(3)


@dataclass(frozen=True)
class Block:
    """Connections of one site, one day and one kind."""

    data: bytes
    site: str
    kind: int
    first: float
    last: float
    ids: Ids
    hashes: NDArray[np.uint64]
    incidents: Mapping[str, int]
    """How many connections each has here."""
    terms: Set[tuple[str, str]]
    """Each of those with each address and port that it has here."""
    new_rows: int
    """Those whose record had not come before."""


def encode(scored: ScoredBatch, spared: Mapping[str, int]) -> list[Block]:
    """`spared` says how many alerts of each incident are spared already. Any thread may call it."""
    sites, alerts, kinds = scored.batch.flows.site, scored.alerts, np.full(len(scored), OTHER)
    kinds[alerts] = np.where(_places(scored.incidents[alerts], spared) < SPARED_ALERTS, SPARED, ALERT)
    keys = (microseconds(scored.times) // 86_400_000_000 * len(sites.values) + sites.codes) * (SPARED + 1) + kinds
    order, blocks = np.argsort(keys, kind="stable"), []
    for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if scored else ():
        site, kind = sites.values[sites.codes[group[0]]], int(kinds[group[0]])
        for rows in np.array_split(group, -(-len(group) // BLOCK_ROWS)):
            is_run = rows[-1] - rows[0] < len(rows)  # A slice copies nothing.
            blocks.append(_block(scored.take(slice(rows[0], rows[-1] + 1) if is_run else rows), site, kind))
    return blocks


def id_hashes(ids: Iterable[str]) -> NDArray[np.uint64]:
    """In the upper half of each number."""
    return np.fromiter(map(crc32, map(str.encode, ids)), np.uint64) << np.uint64(32)


def microseconds(seconds: Floats | float) -> NDArray[np.int64]:
    return np.asarray(np.round(np.clip(seconds, 0, LAST_TIME) * 1e6), np.int64)


def _block(scored: ScoredBatch, site: str, kind: int) -> Block:
    return Block(
        pack(scored),
        site,
        kind,
        float(scored.times.min()),
        float(scored.times.max()),
        scored.batch.ids.copy(),
        id_hashes(scored.batch.ids.tolist()),
        Counter(filter(None, scored.incidents.tolist())),
        connection_terms(scored),
        int(np.count_nonzero(scored.batch.flows.repeated != SAME_RECORD)),
    )


def _places(incidents: Strings, earlier: Mapping[str, int]) -> Ints:
    """For each alert, how many of its incident came before it."""
    column = Categorical.of(incidents)
    order, places = np.argsort(column.codes, kind="stable"), column.apply(lambda id_: earlier.get(id_, 0), int)
    places[order] += np.arange(len(order)) - np.searchsorted(column.codes[order], column.codes[order])
    return places
