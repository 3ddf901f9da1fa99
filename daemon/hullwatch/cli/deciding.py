"""`hullwatch confirm`, `dismiss`, `undo` and `decisions`."""

from typing import Annotated, Literal

import msgspec

from hullwatch.cli.options import Brokers, Json, PipelineName, Settings, StateFolder
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.reviewing import Author, DryRun, carry_out, reviewing, tell_stages
from hullwatch.cli.terminal import clock, print_json, print_table, tell
from hullwatch.config.pipeline import NORMAL
from hullwatch.errors import HullwatchError

IncidentIds = Annotated[list[str], Argument(metavar="ID...", help="Cases or incidents, from `hullwatch incidents`.")]
Note = Annotated[str, Option(metavar="TEXT", help="Why, for whoever reads it later.")]


def confirm(
    name: PipelineName,
    ids: IncidentIds,
    class_: Annotated[
        str | None, Option("--as", metavar="CLASS", help="[default: the name that it has, or else its kind]")
    ] = None,
    note: Note = "",
    dry_run: DryRun = False,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Confirm cases or incidents as attacks, and teach the model their name.

    \b
    Example:
      hullwatch confirm zeek 5f3a9c01d2e4 --as comfoo --note "ticket 4711"
    """
    from hullwatch.triage.review_service import Choice

    with reviewing(name, settings, folder, brokers, by) as review:
        if class_ is not None and review.class_named(class_) == NORMAL:
            raise HullwatchError(f"--as {class_} means harmless. Use `hullwatch dismiss` for that.")
        seen = list(map(review.snapshot, review.to_decide(ids)))
        carry_out(review, review.propose(seen, Choice(class_ or "", note=note)), dry_run=dry_run)


def dismiss(
    name: PipelineName,
    ids: IncidentIds,
    scope: Annotated[
        Literal["channel", "domain", "destination", "host"],
        Option(help="This channel; its whole domain; its destination for all hosts; or this behaviour of this host."),
    ] = "channel",
    until: Annotated[str | None, Option(metavar="TIME", help="An end date, or a span such as 7d.")] = None,
    note: Note = "",
    dry_run: DryRun = False,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Dismiss cases or incidents as harmless, with a rule that keeps them from coming back.

    Where the model raised an incident, its connections are also labelled normal, unless --until is given.

    \b
    Examples:
      hullwatch dismiss zeek 5f3a9c01d2e4 --scope destination --note "our backup provider"
      hullwatch dismiss zeek 77b0e1c2a9f3 --scope host --until 7d --note "penetration test"
    """
    from hullwatch.triage.review_service import Choice
    from hullwatch.triage.wording import parse_time

    choice = Choice(NORMAL, scope, parse_time(until, ahead=True, end_of_day=True) if until else None, note)
    with reviewing(name, settings, folder, brokers, by) as review:
        carry_out(review, review.propose(list(map(review.snapshot, review.to_decide(ids))), choice), dry_run=dry_run)


def undo(
    name: PipelineName,
    id_: Annotated[
        str | None, Argument(metavar="[ID]", help="A case, an incident or a decision. [default: your last decision]")
    ] = None,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Take a decision back, with its labels and its rule. Run it again to go back further.

    \b
    Examples:
      hullwatch undo zeek
      hullwatch undo zeek 5f3a9c01d2e4
    """
    from hullwatch.triage.wording import action_words, decision_words

    with reviewing(name, settings, folder, brokers, by) as review:
        store = review.state.decisions
        if not (found := review.decisions_on(id_) if id_ else store.last_step(review.author)):
            raise HullwatchError(f"{review.author} has no decision to undo. `hullwatch decisions` lists everyone's.")
        for decision in (undone := review.undo([each.id for each in found])):
            tell(f"{decision.subject} is no longer {action_words(decision)}: {decision.summary}")
            if earlier := store.standing([decision.subject]).get(decision.subject):
                tell(f"  It stands as {decision_words(earlier)}.")
        tell_stages(review, undone)


def decisions(
    name: PipelineName,
    limit: Annotated[int, Option(metavar="N", min=1, help="How many.")] = 100,
    as_json: Json = False,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """List what was decided, newest first, and how far each decision has come.

    \b
    Example:
      hullwatch decisions zeek
    """
    from hullwatch.triage.decision_stages import stages
    from hullwatch.triage.overview import Overview

    with reviewing(name, settings, folder) as review:
        found = review.state.decisions.history(limit)
        reached = stages(review.state, Overview.of(review.state), found)
    if as_json:
        for each in found:
            stage = {"stage": reached[each.id].name, "detail": reached[each.id].sentence}
            print_json(msgspec.to_builtins(each) | stage)
    elif found:
        rows = [
            (d.id, clock(d.time), d.author or "-", d.label, reached[d.id].name, d.subject, d.summary, d.note)
            for d in found
        ]
        print_table(("DECISION", "TIME (UTC)", "BY", "CLASS", "STAGE", "ON", "WHAT WAS SEEN", "NOTE"), rows)
    else:
        tell("Nothing has been decided yet.")
