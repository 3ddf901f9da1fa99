"""`hullwatch classes`: the names that analysts gave to attacks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from hullwatch.cli.options import Brokers, PipelineName, Settings, StateFolder
from hullwatch.cli.parsing import Argument, Commands
from hullwatch.cli.reviewing import Author, reviewing
from hullwatch.cli.terminal import print_table, tell

if TYPE_CHECKING:
    from hullwatch.triage.review_service import ReviewService

app = Commands(help="List, rename, merge or remove attack classes.")

ClassName = Annotated[str, Argument(metavar="CLASS")]


@app.register
def list_(name: PipelineName, folder: StateFolder = None, settings: Settings = None) -> None:
    """List the attack classes.

    \b
    Example:
      hullwatch classes list zeek
    """
    from hullwatch.triage.class_editing import attack_classes

    with reviewing(name, settings, folder) as review:
        found = attack_classes(review)
    rows = [(c.name, f"{c.labels:,}", f"{c.decisions:,}", "the pipeline" if c.fixed else "labels") for c in found]
    print_table(("CLASS", "LABELS", "DECISIONS", "DEFINED BY"), rows)


@app.register
def rename(
    name: PipelineName,
    old: ClassName,
    new: Annotated[str, Argument(metavar="NAME")],
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Give a class another name.

    \b
    Example:
      hullwatch classes rename zeek beacon comfoo
    """
    _rename(name, settings, folder, old, new, merge=False)


@app.register
def merge(
    name: PipelineName,
    old: ClassName,
    into: Annotated[str, Argument(metavar="INTO")],
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Make one class part of another.

    \b
    Example:
      hullwatch classes merge zeek portscan scan
    """
    _rename(name, settings, folder, old, into, merge=True)


@app.register
def remove(
    name: PipelineName,
    class_: ClassName,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Delete a class's labels, and undo the decisions that gave it.

    \b
    Example:
      hullwatch classes remove zeek ner
    """
    from hullwatch.triage.class_editing import remove_class

    with reviewing(name, settings, folder, brokers, by) as review:
        removed = remove_class(review, class_)
        _report(review, f"Removed {removed.name}, with {removed.contents}.")


def _rename(name: str, settings: list[str] | None, folder: Path | None, old: str, new: str, *, merge: bool) -> None:
    from hullwatch.triage.class_editing import rename_class

    with reviewing(name, settings, folder) as review:
        before, new = rename_class(review, old, new, merge=merge)
        _report(review, f"{before.name} is now {'part of ' * merge}{new}, with {before.contents}.")


def _report(review: "ReviewService", done: str) -> None:
    from hullwatch.triage.overview import Overview

    tell(done)
    if (overview := Overview.of(review.state)).outdated:
        tell(f"Pending: Verdicts follow after the next retrain. {overview.outage or ''}".strip())
