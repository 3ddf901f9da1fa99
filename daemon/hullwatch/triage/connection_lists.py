"""The stored connections of an incident or a host: figures, pages and CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from hullwatch.data.addresses import Addresses
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.incidents.activity import Activity
from hullwatch.incidents.incident import Incident
from hullwatch.store.state import State
from hullwatch.text import printable
from hullwatch.triage.wording import moment

RUN_ROWS = 100_000
"""Connections are sorted by time in runs of about this many, so that a flood needs little memory."""
HOST_BLOCKS = 300
"""A host's page reads this many of the newest blocks of each store."""
FORMULA_STARTS = ("=", "+", "-", "@")


class ConnectionRow(NamedTuple):
    id: str
    start: float
    seconds: float | None
    source_ip: str
    source_port: int | None
    destination_ip: str
    destination_port: int | None
    destination_domain: str
    transport: str
    protocol: str
    source_bytes: int | None
    destination_bytes: int | None
    site: str
    verdict: str


def runs_of(state: State, incident: str) -> Iterator[ScoredBatch]:
    blocks, size = [], 0
    for block in state.recent.of_incident(incident):
        blocks.append(block)
        if (size := size + len(block)) >= RUN_ROWS:
            yield _by_time(blocks)
            blocks, size = [], 0
    if blocks:
        yield _by_time(blocks)


def page_of(runs: Iterable[ScoredBatch], limit: int, offset: int) -> list[ConnectionRow]:
    found: list[ConnectionRow] = []
    for run in runs:
        found += _rows(run.take(slice(offset, offset + limit - len(found))))
        if len(found) == limit:
            break
        offset = max(offset - len(run), 0)
    return found


def as_csv(runs: Iterable[ScoredBatch]) -> Iterator[str]:
    yield ",".join(ConnectionRow._fields) + "\n"
    for run in runs:
        rows = ((row.id, moment(row.start, "%Y-%m-%dT%H:%M:%S.%fZ"), *row[2:]) for row in _rows(run))
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_inert, row) for row in rows)
        yield text.getvalue()


def incident_activity(state: State, incident: Incident) -> Activity | None:
    """From its first run of connections."""
    run = next(runs_of(state, incident.id), None)
    return None if run is None else Activity.of(run.batch.flows, run.times, incident.start, incident.end)


def host_activity(state: State, address: str) -> tuple[Activity | None, Activity | None]:
    """What a host began, and what reached it, among the newest stored connections."""
    sides: tuple[list[ScoredBatch], list[ScoredBatch]] = [], []
    (key,) = Addresses.of([address]).keys
    for store in (state.recent.alerts, state.recent.others):
        for block in filter(None, map(store.read, sorted(store.overlapping(-inf, inf))[-HOST_BLOCKS:])):
            for side, column in zip(
                sides, (block.batch.flows.source_ip, block.batch.flows.destination_ip), strict=True
            ):
                if (rows := column.keys == key).any():
                    side.append(block.take(rows))
    began, reached = (_activity(_by_time(side)) if side else None for side in sides)
    return began, reached


def _activity(scored: ScoredBatch) -> Activity:
    return Activity.of(scored.batch.flows, scored.times, scored.times[0], scored.times[-1])


def _by_time(blocks: list[ScoredBatch]) -> ScoredBatch:
    joined = ScoredBatch.concatenate(blocks)
    return joined.take(np.argsort(joined.times, kind="stable"))


def _rows(scored: ScoredBatch) -> list[ConnectionRow]:
    flows = scored.batch.flows
    ports, target_ports, sent, received = (
        [None if isnan(value) else int(value) for value in column.tolist()]
        for column in (flows.source_port, flows.destination_port, flows.source_bytes, flows.destination_bytes)
    )
    seconds = [None if isnan(value) else round(value, 6) for value in (flows.end - flows.start).tolist()]
    columns = (
        *(scored.batch.ids.tolist(), scored.times.tolist(), seconds),
        *(flows.source_ip.tolist(), ports, flows.destination_ip.tolist(), target_ports, flows.domain.tolist()),
        *(flows.transport.tolist(), flows.protocol.tolist(), sent, received),
        *(flows.site.tolist(), scored.verdicts.classes.tolist()),
    )
    return list(map(ConnectionRow._make, zip(*columns, strict=True)))


def _inert(cell: object) -> object:
    r"""A spreadsheet would run a cell that begins like a formula.

    >>> _inert("=1+1"), _inert("\t=1"), _inert("a.example"), _inert(-1)
    ("'=1+1", '\\t=1', 'a.example', -1)
    """
    if not isinstance(cell, str):
        return cell
    return "'" * printable(cell).lstrip().startswith(FORMULA_STARTS) + printable(cell)
