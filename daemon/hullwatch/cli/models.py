"""`hullwatch models`: versions, their scores, and the way back."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import to_builtins

from hullwatch.cli.options import Json, StateFolder, pipeline_of
from hullwatch.cli.parsing import Argument, Commands
from hullwatch.cli.reviewing import DryRun
from hullwatch.cli.terminal import clock, print_table, tell
from hullwatch.errors import HullwatchError, explained
from hullwatch.text import counted, printable

if TYPE_CHECKING:
    from hullwatch.store.models.model_store import Version
    from hullwatch.store.state import State

app = Commands(help="List and inspect models, or go back to an earlier one.")

Name = Annotated[
    str | None, Argument(metavar="[PIPELINE]", help="Not needed with --state, or if only one has a state.")
]
Words = Annotated[list[str] | None, Argument(metavar="[PIPELINE] [VERSION]")]


@app.register
def list_(name: Name = None, folder: StateFolder = None, as_json: Json = False) -> None:
    """List the versions, newest first.

    \b
    Example:
      hullwatch models list zeek
    """
    from hullwatch.triage.model_reports import change_words

    with _opened(folder, name) as state:
        history, current = state.models.history(), state.models.current_number()
    if as_json:
        print(json.dumps([_described(version, current) for version in history], indent=2))
        return
    rows = [
        (
            v.number,
            "current" if v.number == current else v.status,
            clock(v.created),
            "-" if v.ranking.alone else f"{v.summary['rows']:,}",
            f"{change_words(v)} {v.reason}".strip(),
        )
        for v in history
    ]
    print_table(("VERSION", "STATUS", "TRAINED (UTC)", "RECORDS", "WHY"), rows)


@app.register
def show(words: Words = None, folder: StateFolder = None, as_json: Json = False) -> None:
    """Show what a version learned, the gate's checks, its scores and its features.

    \b
    Example:
      hullwatch models show zeek 3
    """
    name, number = _split(words)
    with _opened(folder, name) as state:
        current = state.models.current_number()
        if (number := number or current) is None:
            raise HullwatchError(f"{state.path}: there is no model yet.")
        version = state.models.version(number)
    described = _described(version, current)
    print(json.dumps(described, indent=2) if as_json else "\n".join(map(printable, _report(version, described))))


@app.register
def rollback(words: Words = None, dry_run: DryRun = False, folder: StateFolder = None) -> None:
    """Go back to an earlier model, by default the last.

    A running daemon follows at once. The labels learned since go into quarantine, so that no retrain undoes this.

    \b
    Example:
      hullwatch models rollback zeek
    """
    from hullwatch.store.models.rollback import decided_after, learned_after, roll_back, target_of
    from hullwatch.triage.model_reports import rollback_warnings
    from hullwatch.triage.overview import Overview
    from hullwatch.triage.wording import decision_words

    name, number = _split(words)
    with _opened(folder, name) as state:
        aside = learned_after(state, number := target_of(state, number))
        tell(f"A rollback to model {number} sets aside {counted(aside.total(), 'label')}{':' if aside else '.'}")
        for (batch, class_), count in aside.items():
            tell(f"  {count:,} of {class_} in the batch {batch}")
        if decided := decided_after(state, number):
            tell(f"It sets aside {counted(len(decided), 'decision')} that only the ranking learned. Rules stay.")
        for each in decided:
            tell(f"  {each.id}, {decision_words(each)}: {each.summary}")
        for warning in rollback_warnings(state, number):
            tell(warning)
        if dry_run:
            return
        roll_back(state, number)
        overview = Overview.of(state)
    print(f"Model {number} is current.")
    if overview.daemon:
        tell(f"Pending: {overview.outage or 'The daemon is swapping it in; `hullwatch status` says when it serves.'}")
    if aside:
        tell("Those labels are in quarantine. `hullwatch labels` lists, discards and releases them.")
    if decided:
        tell("`hullwatch labels release` lets those decisions teach again.")


@app.register
def relearn(name: Name = None, folder: StateFolder = None) -> None:
    """Forget the baseline, and learn it anew.

    Use it after the network has changed. Labels are kept, and the current model serves meanwhile.

    \b
    Example:
      hullwatch models relearn zeek
    """
    with _opened(folder, name) as state:
        state.sample.request_relearning(time.time())
    tell("The baseline will be learned anew, from the daemon's next connections or the next `hullwatch train`.")


def _split(words: list[str] | None) -> tuple[str | None, int | None]:
    names, numbers = (
        [word for word in words or () if not word.isdecimal()],
        [int(word) for word in words or () if word.isdecimal()],
    )
    if len(names) > 1 or len(numbers) > 1 or not all(0 < number < 2**31 for number in numbers):
        raise HullwatchError("Give at most one pipeline and one version as `hullwatch models list` shows it.")
    return next(iter(names), None), next(iter(numbers), None)


@contextmanager
def _opened(folder: Path | None, name: str | None) -> Iterator["State"]:
    from hullwatch.store.state import State, default_home

    if folder is None:
        folders = [default_home() / pipeline_of(name, ()).name] if name else [*default_home().glob("*/")]
        if len(folders) != 1:
            raise HullwatchError("Say whose models: name a pipeline, or give --state DIR.")
        folder = folders[0]
    with explained(folder), State(folder) as state:
        yield state


def _described(version: "Version", current: int | None) -> dict[str, Any]:
    head: dict[str, Any] = {"version": version.number, "current": version.number == current, "status": version.status}
    head |= {"trained": clock(version.created), "parent": version.parent, "reason": version.reason}
    head |= {"batches": list(version.batches), "examples": list(version.examples)}
    head |= {"new_classes": version.new_classes, "new_labels": version.new_labels, "edits": version.edits}
    head |= {"ranking": version.ranking}
    return dict(to_builtins(head | version.summary | {"gate": version.figures}))


def _report(version: "Version", described: Mapping[str, Any]) -> Iterator[str]:
    """A refused model's scores are left out, since they rest on the very labels that are in doubt."""
    from hullwatch.triage.model_reports import checks_of, edit_words, new_label_words, ranking_words

    sections = {
        "new_labels": list(map(new_label_words, version.new_labels)),
        "edits": list(map(edit_words, version.edits)),
        "ranking": list(ranking_words(version)),
        "gate": [f"{outcome}: {sentence}" for outcome, sentence in checks_of(version)],
    }
    for name, value in described.items():
        if version.ranking.alone and name in version.summary:
            continue
        if sections.get(name):
            yield f"{name}:"
            yield from (f"  {line}" for line in sections[name])
        elif name not in sections and not (name == "scores" and version.status == "refused"):
            yield from _outline({name: value})


def _outline(values: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict) and any(isinstance(inner, dict | list) for inner in value.values()):
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        elif value not in (None, {}, []):
            yield f"{indent}{name}: {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_inline(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return ", ".join(map(_inline, value))
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)
