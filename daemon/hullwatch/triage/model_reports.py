"""What a model learned, how the gate judged it, and what a rollback to it cannot undo, in an analyst's words."""

from operator import itemgetter

from hullwatch.store.labels.label_edits import LabelEdit
from hullwatch.store.labels.label_groups import withdrawn_at
from hullwatch.store.models.model_store import NewLabels, Version
from hullwatch.store.state import State
from hullwatch.text import counted
from hullwatch.triage.wording import MOST_NAMED, label_words, some


def change_words(version: Version) -> str:
    """How it differs from its parent, for a list. Empty if no label or decision does."""
    parts = list(map(edit_words, version.edits[:MOST_NAMED]))
    if len(version.edits) > MOST_NAMED:
        parts.append(f"And {counted(len(version.edits) - MOST_NAMED, 'more edit')}.")
    if version.new_classes:
        verb = "Tried" if version.status == "refused" else "Learned"
        authors = some({each.author for each in version.new_labels})
        parts.insert(0, f"{verb} {label_words(version.new_classes)}, from {authors}.")
    if version.status != "refused":
        parts += _ranking_counts(version)
    return " ".join(parts)


def ranking_words(version: Version) -> list[str]:
    """What its ranking learned that its parent's had not."""
    change = version.ranking
    lines = [f"Its SVMs on connections are those of model {version.parent}, and were not retrained."] * change.alone
    lines += _ranking_counts(version)
    for each in change.shared:
        lines.append(f"{indicator_words(each.value)}: {each.dismissed:,} dismissed, {each.confirmed:,} confirmed.")
    return lines + [f"New indicator: {indicator_words(each)}." for each in change.indicators]


def indicator_words(value: str) -> str:
    return value.replace(":", " ", 1)


def _ranking_counts(version: Version) -> list[str]:
    counts = {"learned": version.ranking.learned, "forgot": version.ranking.forgotten}
    return [f"Its ranking {verb} {counted(count, 'decision')}." for verb, count in counts.items() if count]


def new_label_words(new: NewLabels) -> str:
    return f"{label_words(new.classes)}, from {new.author}, in the batch {new.batch}. {new.summary}".strip()


def edit_words(edit: LabelEdit) -> str:
    labels = counted(edit.labels, "label")
    return {
        "renamed": f"The class {edit.class_} was renamed {edit.name}, with {labels}.",
        "merged": f"The class {edit.class_} was merged into {edit.name}, with {labels}.",
        "removed": f"The class {edit.class_} was removed, with {labels}.",
        "withdrawn": f"The batch {edit.name} was withdrawn, with {labels} of {edit.class_}.",
    }[edit.action]


def class_counts(state: State, version: Version) -> list[tuple[str, int, int | None]]:
    """Each class with its labels, and with those that the parent had if that is known."""
    now, parent = version.summary.get("labels"), state.models.find(version.parent or 0)
    before = parent.summary.get("labels") if parent else None
    names = sorted({*now, *(before or ())}) if now is not None else []
    return [(name, (now or {}).get(name, 0), None if before is None else before.get(name, 0)) for name in names]


def checks_of(version: Version) -> list[tuple[str, str]]:
    """Each of the gate's checks, as "failed" or "passed" and a sentence. The failed ones come first."""
    found = []
    for name, figure in version.figures.items():
        # The gate counts harm less benefit, which may be negative. Earlier releases stored no words.
        harm, what = max(figure["harm"], 0), figure.get("what", f"are worse off in the check of {name}")
        sentence = f"{harm:,} of {figure['of']:,} {what} (limit {figure['allowed']:,})."
        found.append(("failed" if harm > figure["allowed"] else "passed", sentence))
    return sorted(found, key=itemgetter(0))


def rollback_warnings(state: State, number: int) -> list[str]:
    """Empty if the model will go on serving after a rollback to it."""
    revision = state.models.version(number).revision
    if withdrawn_at(state.labels) <= revision:
        return []
    edits = list(map(edit_words, state.labels.edits.since(revision, number)))
    return [
        f"Model {number} will serve only until the next retrain, seconds later. A rollback does not undo class edits"
        " or withdrawals, and that retrain follows those made since.",
        *edits,
    ]
