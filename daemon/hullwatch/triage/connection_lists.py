"""The stored connections of an incident or a host: figures, pages and CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import isnan
from typing import NamedTuple

import numpy as np

from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.incidents.activity import Activity, Histogram
from hullwatch.incidents.incident import Incident
from hullwatch.model.geometry import evenly
from hullwatch.service.labels.label_selection import thinned
from hullwatch.store.connections.recent import BlockPlace
from hullwatch.store.state import State
from hullwatch.text import moment, printable

RUN_ROWS, RUN_BLOCKS = 100_000, 200
"""The most that a page reads. A live daemon stores a block a second, so a slow beacon has one for each connection."""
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


def runs_of(state: State, incident: str, places: Sequence[BlockPlace] | None = None) -> Iterator[ScoredBatch]:
    """Sorted by time a run at a time, so that a flood needs little memory."""
    blocks, size = [], 0
    for block in state.recent.of_incident(incident, places):
        blocks.append(block)
        if (size := size + len(block)) >= RUN_ROWS or len(blocks) == RUN_BLOCKS:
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
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(inert, row) for row in rows)
        yield text.getvalue()


def sample_of(state: State, incident: str, until: float) -> tuple[ScoredBatch | None, int]:
    """The connections to label, evenly spread over the incident up to a time, and how many are stored."""
    places = state.recent.blocks_of(incident)
    blocks = state.recent.of_incident(incident, [places[n] for n in evenly(len(places), 2 * RUN_BLOCKS)])
    found, count = thinned(each if each.times.max() <= until else each.take(each.times <= until) for each in blocks)
    if len(places) > 2 * RUN_BLOCKS:
        count = max(count, sum(rows for _, rows in state.recent.arrivals(incident)))
    return found, count


def incident_activity(state: State, incident: Incident) -> Activity | None:
    """From its latest run of connections. If there are more, the timeline comes from the store's index."""
    places = state.recent.blocks_of(incident.id)
    if (run := next(runs_of(state, incident.id, places[::-1][:RUN_BLOCKS]), None)) is None:
        return None
    activity = Activity.of(run.batch.flows, run.times, incident.start, incident.end)
    if (len(places) > RUN_BLOCKS or len(run) >= RUN_ROWS) and (arrivals := state.recent.arrivals(incident.id)):
        (times, rows), edges = np.array(arrivals).T, activity.timeline.edges
        counts, _ = np.histogram(times.clip(edges[0], edges[-1]), edges, weights=rows)
        return replace(activity, timeline=Histogram(edges, counts.astype(int).tolist()))
    return activity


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


def inert(cell: object) -> object:
    r"""A spreadsheet would run a cell that begins like a formula.

    >>> inert("=1+1"), inert("\t=1"), inert("a.example"), inert(-1)
    ("'=1+1", '\\t=1', 'a.example', -1)
    """
    if not isinstance(cell, str):
        return cell
    return "'" * printable(cell).lstrip().startswith(FORMULA_STARTS) + printable(cell)
