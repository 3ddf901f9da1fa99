"""Find the stored connections that an analyst names, and tell an attack from its host's other traffic."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Bools
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.store.connections.recent import Selection
from hullwatch.store.state import State

MOST_SELECTED = 5000
"""More of one flood teaches nothing more, and would crowd the training set."""
DOMINANT = 0.8
"""One kind of traffic with this share of a selection is taken for what the analyst means."""
FEW_TARGETS = 5
"""A port that a host uses on more addresses than this, and with success, is more like browsing than like one thing."""


@dataclass(frozen=True)
class TrafficKind:
    rows: Bools
    words: str
    options: str
    """What narrows the selection to it."""


def select(
    state: State, selection: Selection, *, port: int | None = None, alerts: bool = False
) -> tuple[ScoredBatch | None, int]:
    """The connections, thinned evenly to `MOST_SELECTED`, and how many there are."""
    blocks = state.recent.select(selection)
    blocks = (block.take(block.verdicts.alerts) for block in blocks) if alerts else blocks
    return thinned(blocks if port is None else (b.take(b.batch.flows.destination_port == port) for b in blocks))


def thinned(blocks: Iterable[ScoredBatch]) -> tuple[ScoredBatch | None, int]:
    kept: list[ScoredBatch] = []
    total, stride = 0, 1
    for block in blocks:
        kept.append(block if stride == 1 else block.take(np.arange(-total % stride, len(block), stride)))
        total += len(block)
        while total > stride * MOST_SELECTED:
            kept, stride = [ScoredBatch.concatenate(kept).take(slice(None, None, 2))], stride * 2
    return ScoredBatch.concatenate(kept) if total else None, total


def kinds_of(found: ScoredBatch) -> list[TrafficKind]:
    """The main kinds of traffic, largest first. They may overlap."""
    flows = found.batch.flows
    targets, ports = flows.destination_ip.text(), np.nan_to_num(flows.destination_port, nan=-1).astype(int)
    kinds = [TrafficKind(found.verdicts.alerts, "that raised an alert", "--alerts")]
    for id_, _ in Counter(found.incidents[found.alerts].tolist()).most_common(5):
        kinds.append(TrafficKind(found.incidents == id_, f"of the incident {id_}", f"--incident {id_}"))
    for (target, port), _ in Counter(zip(targets.tolist(), ports.tolist(), strict=True)).most_common(5):
        if target and port >= 0:
            rows = (targets == target) & (ports == port)
            kinds.append(TrafficKind(rows, f"to {target} port {port}", f"--dst {target} --port {port}"))
    for port, _ in Counter(ports[ports >= 0].tolist()).most_common(3):
        if (count := len(set(targets[ports == port]))) > 1:
            kinds.append(TrafficKind(ports == port, f"to port {port} of {count:,} addresses", f"--port {port}"))
    return sorted((kind for kind in kinds if kind.rows.any()), key=lambda kind: -int(kind.rows.sum()))


def main_kind(found: ScoredBatch) -> TrafficKind | None:
    """The one thing that a selection mostly consists of, or None if it is a mixture."""
    flows = found.batch.flows
    failed = (flows.destination_packets == 0) | (flows.refused == 1)
    # A second attack of the same host has an incident of its own.
    incidents = sorted(Counter(found.incidents[found.alerts].tolist()).values())
    if len(incidents) > 1 and incidents[-2] > (1 - DOMINANT) / 2 * len(found):
        return None
    for kind in kinds_of(found):
        targets = len(set(flows.destination_ip.keys[kind.rows].tolist()))
        if kind.rows.mean() >= DOMINANT and (targets <= FEW_TARGETS or found.verdicts.alerts[kind.rows].all()):
            return kind
    return TrafficKind(failed, "that failed, as in a scan", "") if failed.mean() >= DOMINANT else None
