"""Why a batch of labels is in quarantine; releasing, discarding and retracting it; and the way back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hullwatch.config.pipeline import MAX_CLASSES, NORMAL
from hullwatch.data.label import Label
from hullwatch.errors import HullwatchError
from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.labels.discards import KEPT_DAYS, Discard, discard_labels, discards, restore_labels
from hullwatch.store.labels.label_groups import QuarantinedBatch, quarantined_batches
from hullwatch.store.labels.label_log import StoredLabel
from hullwatch.store.state import State
from hullwatch.triage.review_service import NotFoundError, ReviewService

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


def in_quarantine(state: State, name: str, checksum: int | None = None) -> QuarantinedBatch:
    """`checksum` is the one that the batch had when the analyst was asked."""
    if (batch := next((each for each in quarantined_batches(state.labels) if each.name == name), None)) is None:
        raise NotFoundError(f"The batch {name} is not in quarantine, or no longer.")
    if checksum not in (None, batch.checksum):
        raise HullwatchError(f"The batch {name} has changed in the meantime. Nothing was done; look again.")
    return batch


def spared(state: State, name: str) -> int:
    """How many labels of a batch are not in quarantine. A discard leaves them, and the decision that gave them."""
    return sum(not label.quarantine for label in _labels_of(state, name))


def decision_behind(state: State, name: str) -> Decision | None:
    """The one that gave a batch, unless it is undone."""
    return decision if (decision := state.decisions.get(name)) and decision.undone is None else None


def release(review: ReviewService, name: str, checksum: int) -> int:
    """Returns the number of labels."""
    with review.changing():
        return review.state.labels.release(in_quarantine(review.state, name, checksum).name)


def discard(review: ReviewService, name: str, checksum: int | None = None) -> Discard:
    """Throw away those labels of a batch that are in quarantine."""
    with review.changing(_subjects(review.state, name)):
        in_quarantine(review.state, name, checksum)
        return _throw_away(review, [label for label in _labels_of(review.state, name) if label.quarantine])


def retract(review: ReviewService, name: str) -> Discard | None:
    """Throw away all labels of a batch. Returns None for a decision that has none, which is only undone."""
    with review.changing(_subjects(review.state, name)):
        if labels := _labels_of(review.state, name):
            return _throw_away(review, labels)
        if not decision_behind(review.state, name):
            raise NotFoundError(f"There is no batch {name}. `hullwatch labels list` shows them.")
        review.take_back([name])
        return None


def restorable(state: State, name: str, number: int | None = None) -> Discard:
    """By default, the last discard of that batch."""
    if (found := next((each for each in discards(state.labels, name) if number in (None, each.number)), None)) is None:
        raise NotFoundError(
            f"No discarded labels of the batch {name} are kept. They can be restored for {KEPT_DAYS} days."
        )
    return found


def restore(review: ReviewService, name: str, number: int | None = None) -> Discard:
    """Undo a discard or a retraction, with the decision that it undid."""
    with review.changing(_subjects(review.state, name)):
        found = restorable(review.state, name, number)
        if len({NORMAL, *review.classes(), *found.classes}) > MAX_CLASSES:
            raise HullwatchError(f"That would make more than {MAX_CLASSES} classes. Merge or remove some first.")
        labels = restore_labels(review.state.labels, found.number)
        review.copy_to_kafka([Label(each.id, each.label, each.class_, each.source, name) for each in labels])
        if review.state.decisions.get(name) or found.with_decision:
            _require_decision(review, found)
    return found


def _require_decision(review: ReviewService, found: Discard) -> None:
    """Only the decision that stands on a subject has labels."""
    if found.with_decision:
        review.reinstate(found.batch)
    standing = review.state.decisions.standing(_subjects(review.state, found.batch)).values()
    if found.batch not in (decision.id for decision in standing):
        raise HullwatchError(f"The decision {found.batch} was undone or replaced since. Nothing was restored.")


def _throw_away(review: ReviewService, labels: Sequence[StoredLabel]) -> Discard:
    state, name, places = review.state, labels[0].batch, {label.sequence for label in labels}
    kept = {label.id for label in _labels_of(state, name) if label.sequence not in places}
    found = discard_labels(
        state.labels, labels, review.author, with_decision=not kept and bool(decision_behind(state, name))
    )
    if found.with_decision:
        review.take_back([name])
    else:
        # A retraction would take all that a batch says of a connection.
        ids = dict.fromkeys(label.id for label in labels if label.id not in kept)
        review.copy_to_kafka([Label(id_, None, batch=name) for id_ in ids])
    return found


def _labels_of(state: State, name: str) -> list[StoredLabel]:
    return [label for label in state.labels.rows(state.labels.ids_in(name)) if label.batch == name and label.label]


def _subjects(state: State, name: str) -> list[str]:
    return [decision.subject] if (decision := state.decisions.get(name)) else []
