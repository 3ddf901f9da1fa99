"""Go back to an earlier model, as if the labels since had never come."""

from collections import Counter
from dataclasses import replace

from hullwatch.errors import HullwatchError
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.learning.thinning import Thinning
from hullwatch.model.ranking import Ranking
from hullwatch.store.incidents.decisions import Decision
from hullwatch.store.models.model_store import HISTORY, Version
from hullwatch.store.state import State


def roll_back(state: State, number: int | None = None) -> Version:
    """Return to an ancestor, by default the nearest, and put the labels that were learned since into quarantine."""
    line = state.models.lineage()
    target = target_of(state, number)
    if not state.models.path(target).exists():
        _train_again(state, target)
    try:
        known = state.models.load(state.settings(), target).ranking
    except HullwatchError as error:
        cure = "Nothing was rolled back. Delete that file, and the rollback trains the model again from its labels."
        raise HullwatchError(f"{error} {cure}") from None
    with state.db.transaction():
        if state.models.current_number() != line[0]:
            raise HullwatchError(f"{state.path}: a new model came in the meantime. Nothing was rolled back; try again.")
        state.decisions.roll_back(_unknown_to(state, known))
        state.models.withdraw_after(target, "rolled back")
        state.labels.set_aside_after(target, f"model {line[0]} was rolled back")
    return state.models.version(target)


def learned_after(state: State, number: int) -> Counter[tuple[str, str]]:
    """What a rollback to this model would set aside: the number of labels, by batch and class."""
    query = "SELECT batch, class, count(*) FROM labels WHERE model > ? AND quarantine IS NULL GROUP BY 1, 2"
    return Counter({(batch, class_): count for batch, class_, count in state.db.execute(query, (number,))})


def decided_after(state: State, number: int) -> list[Decision]:
    """The decisions without labels that a rollback to this model would set aside."""
    if state.models.path(number).exists():
        known = state.models.load(state.settings(), number).ranking
    else:
        known = fit_ranking(state.decisions.examples(until=state.models.version(number).created))
    return [each for each in state.decisions.some(_unknown_to(state, known)) if not each.labelled]


def _unknown_to(state: State, known: Ranking) -> list[str]:
    examples = state.decisions.examples()
    unknown = {each.decision for each in examples if each.is_attack and each.snapshot.incident not in known.confirmed}
    indicating = {each.decision for each in examples if each.snapshot.indicators}
    aside = {each.decision for each in examples if each.is_set_aside}
    return sorted((fit_ranking(examples).decisions() | (unknown & indicating)) - known.decisions() - aside)


def target_of(state: State, number: int | None) -> int:
    """The model that a rollback would return to."""
    line = state.models.lineage()
    # A rollback is followed by a retrain if labels were retracted since its target. The next one goes further back.
    visited = {version.parent for version in state.models.history(HISTORY) if version.status == "rolled back"}
    number = number or next((each for each in line[1:] if each not in visited or learned_after(state, each)), None)
    if (target := next((each for each in line[1:] if number in (None, each)), None)) is None:
        choices = ", ".join(map(str, line[1:11])) + ", and more in `hullwatch models list`" * (len(line) > 11)
        way = f"The versions to go back to: {choices}." if choices else "There is no earlier model."
        raise HullwatchError(f"{state.models.folder}: cannot roll back{f' to {number}' if number else ''}. {way}")
    return target


def _train_again(state: State, number: int) -> None:
    """From the labels and decisions that it had learned, and the present baseline."""
    from hullwatch.learning.fitting.fit import train  # Most rollbacks need no training libraries.

    pipeline, sizes = state.settings(), Counter(state.decisions.sizes())
    for (batch, _), count in learned_after(state, number).items():
        sizes[batch] -= count
    thinning = Thinning.of(+sizes)
    examples = state.labels.changes(pipeline, 0, as_of_model=number, thinning=thinning).learned.examples
    model = train(pipeline, examples, state.sample.load(pipeline).baseline, None, number)
    ranking = fit_ranking(state.decisions.examples(until=state.models.version(number).created))
    state.models.write(replace(model, ranking=ranking))
