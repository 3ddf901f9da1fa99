"""Why a batch of labels is in quarantine, and what releasing it would change."""

from collections import Counter
from dataclasses import dataclass

from hullwatch.store.labels.label_groups import QuarantinedBatch
from hullwatch.store.state import State

VERSIONS_SEARCHED = 200


@dataclass(frozen=True)
class Objection:
    reason: str
    examples: tuple[str, ...]
    """The traffic that the labels would change, in words."""
    overruled: Counter[str]
    """By batch, the earlier labels that a release would put into quarantine."""


def objection(state: State, batch: QuarantinedBatch) -> Objection:
    overruled = Counter(label.batch for label in state.labels.disputed_by(batch.name))
    for version in state.models.history(VERSIONS_SEARCHED):
        if batch.why == f"model {version.number} was refused":
            reason = f"The model that learned these labels was refused: {version.reason}"
            return Objection(reason, version.examples, overruled)
    return Objection(f"These labels were set aside because {batch.why}.", (), overruled)
