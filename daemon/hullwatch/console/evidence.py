"""The stored records behind a case. Only a few blocks are read, so that a flood does not slow the page."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from hullwatch.config.pipeline import Pipeline
from hullwatch.console.cases import Case, time_of
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.labelled_records import features_of
from hullwatch.store.recent import RecentConnections

BLOCKS = 40
EXAMPLES = 5
ROUNDING = 0.001
"""A verdict's time is rounded, and the stored one is not."""


@dataclass(frozen=True)
class Example:
    time: float
    id: str
    destination: dict[str, str | int]
    confidence: float


def features(pipeline: Pipeline, recent: RecentConnections, case: Case) -> dict[str, float | str]:
    """What the sensors saw of the connection whose verdict is shown. Empty if it is no longer stored."""
    time = time_of(case.verdict)
    for shelf in (recent.alerts, recent.others):
        for block in islice(shelf.between(time - ROUNDING, time + ROUNDING), BLOCKS):
            if found := block.batch.take(block.batch.ids == case.connection):
                return features_of(pipeline, found, 0)
    return {}


def examples(recent: RecentConnections, case: Case) -> list[Example]:
    """Some of an incident's early connections."""
    if case.count == 1:
        return []
    blocks = islice(recent.alerts.between(case.first, case.last), BLOCKS)
    found = (example for block in blocks for example in _examples(block.take(block.incidents == case.key)))
    return sorted(islice(found, min(EXAMPLES, case.count)), key=lambda example: example.time)


def _examples(alerts: ScoredBatch) -> Iterator[Example]:
    ips, ports = alerts.batch.flows.destination_ip.text(), alerts.batch.flows.destination_port
    for time, id_, ip, port, confidence in zip(
        alerts.times, alerts.batch.ids, ips, ports, alerts.verdicts.confidence, strict=True
    ):
        yield Example(time, id_, {"ip": ip} | ({"port": int(port)} if 0 <= port < 1 << 16 else {}), confidence)
