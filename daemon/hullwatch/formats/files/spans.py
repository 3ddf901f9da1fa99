"""The engine takes a block's events before its connections. So a block that covers a long time is cut into spans."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from hullwatch.data.arrays import Bools
from hullwatch.data.events import EventTable
from hullwatch.formats.decoded import Decoded
from hullwatch.formats.files.file_order import LEAD, running_clock

SPAN_SECONDS = 6 * 3600.0
"""The disorder that the engine allows for. A rest of under half a span joins the last, since each has a fixed cost."""


def in_spans(block: Decoded) -> Iterator[Decoded]:
    """What is counted or told of the block goes with its last span."""
    if not (block.events and block.batch):
        yield block
        return
    flows, first = block.batch.flows, 0
    clock, events = running_clock(np.nan_to_num(np.fmax(flows.start, flows.end), nan=-np.inf)), block.events
    while events and clock[-1] > (until := clock[first] + SPAN_SECONDS) + SPAN_SECONDS / 2:
        rows = slice(first, first := int(clock.searchsorted(until, "right")))
        due, events = (events.take(partial(_are_due, until, wanted)) for wanted in (True, False))
        yield Decoded(block.batch.take(rows), block.places[rows], block.labels[rows], headers=block.headers, events=due)
    rest = slice(first, None)
    yield replace(
        block, batch=block.batch.take(rest), places=block.places[rest], labels=block.labels[rest], events=events
    )


def _are_due(until: float, wanted: bool, table: EventTable) -> Bools:
    return np.asarray((table.time <= until + LEAD) == wanted)
