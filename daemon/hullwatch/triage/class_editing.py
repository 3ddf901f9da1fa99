"""List, rename, merge and remove attack classes. The next retrain follows, without asking the gate."""

from dataclasses import dataclass

from hullwatch.config.pipeline import NORMAL, normalize_label
from hullwatch.errors import HullwatchError
from hullwatch.store.incidents.decision_effects import deciding
from hullwatch.store.labels import label_groups
from hullwatch.text import counted
from hullwatch.triage.review_service import NotFoundError, ReviewService


@dataclass(frozen=True)
class AttackClass:
    name: str
    key: int | None
    """Its number key in the console."""
    labels: int
    decisions: int
    fixed: bool
    """Whether the pipeline defines it."""

    @property
    def contents(self) -> str:
        return f"{counted(self.labels, 'label')} and {counted(self.decisions, 'decision')}"


def attack_classes(review: ReviewService) -> list[AttackClass]:
    names, state = review.classes(), review.state
    keys, labels, decided = (
        state.decisions.keys(names),
        label_groups.class_sizes(state.labels),
        state.decisions.classes(),
    )
    return [
        AttackClass(name, keys.get(name), labels.get(name, 0), decided.get(name, 0), name in review.pipeline.classes)
        for name in sorted(names)
    ]


def editable(review: ReviewService, name: str) -> AttackClass:
    found = next((each for each in attack_classes(review) if each.name in (name, normalize_label(name))), None)
    if found is None:
        raise NotFoundError(f"There is no attack class {name}. `hullwatch classes list` shows them.")
    if found.fixed:
        raise HullwatchError(f"The pipeline defines the class {found.name}. Change it there, under [classes].")
    return found


def rename_class(review: ReviewService, old: str, new: str, *, merge: bool) -> tuple[AttackClass, str]:
    """Returns the class as it was, and its new name. With `merge` that class must exist, and without it must not."""
    state = review.state
    with deciding(state):
        found, new = editable(review, old), review.class_named(new)
        if new in (NORMAL, found.name):
            raise HullwatchError(f"{found.name} cannot become {new}. Give another attack's name, or remove the class.")
        if merge != (new in review.classes()):
            cure = "Rename the class instead." if merge else "Merge the two instead."
            raise HullwatchError(f"There is {'no' if merge else 'already a'} class {new}. {cure}")
        with state.db.transaction():
            label_groups.rename_class(state.labels, found.name, new, merge=merge)
            state.decisions.rename_class(found.name, new)
        state.incidents.rename_class(found.name, new)
    return found, new


def remove_class(review: ReviewService, name: str) -> AttackClass:
    """Its decisions are undone, and its labels deleted."""
    found = editable(review, name)
    decisions = review.state.decisions.of_class(found.name)
    with review.changing([decision.subject for decision in decisions]):
        label_groups.remove_class(review.state.labels, found.name)
        review.take_back([decision.id for decision in decisions])
    review.state.incidents.rename_class(found.name, "")
    return found
