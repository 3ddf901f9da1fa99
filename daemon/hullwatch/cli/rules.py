"""`hullwatch rules`: the dismissals that last."""

from typing import Annotated

import msgspec
import typer
from typer import Argument

from hullwatch.cli.options import Brokers, Json, PipelineName, Settings, StateFolder
from hullwatch.cli.reviewing import Author, reviewing, tell_stages
from hullwatch.cli.terminal import clock, print_json, print_table, tell
from hullwatch.text import counted

app = typer.Typer(no_args_is_help=True, help="List or remove the rules that dismissals made.")


@app.command("list")
def list_(name: PipelineName, as_json: Json = False, folder: StateFolder = None, settings: Settings = None) -> None:
    """List the rules, with how often each has matched.

    \b
    Example:
      hullwatch rules list zeek
    """
    from hullwatch.triage.wording import rule_words

    with reviewing(name, settings, folder) as review:
        rules = review.rules()
    if as_json:
        for rule, incidents, connections in rules:
            matches = {"incidents": incidents, "connections": connections}
            print_json(msgspec.to_builtins(rule) | matches)
    elif rules:
        rows = [
            (rule.id, clock(rule.time), rule.author, f"{incidents:,}", f"{connections:,}", rule_words(rule), rule.note)
            for rule, incidents, connections in rules
        ]
        print_table(("RULE", "MADE (UTC)", "BY", "INCIDENTS", "CONNECTIONS", "SILENCES", "NOTE"), rows)
    else:
        tell("There are no rules. `hullwatch dismiss` makes them.")


@app.command()
def remove(
    name: PipelineName,
    id_: Annotated[str, Argument(metavar="RULE")],
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Remove a rule, and undo the dismissal that made it. What it covered is undecided again.

    \b
    Example:
      hullwatch rules remove zeek 20260301-091500-7c1e
    """
    from hullwatch.triage.wording import rule_words

    with reviewing(name, settings, folder, brokers, by) as review:
        before = review.state.incidents.waiting()
        tell(f"No longer silenced: {rule_words(review.remove_rule(id_))}.")
        tell(f"Back on the list: {counted(len(review.state.incidents.waiting().keys() - before), 'incident')}.")
        tell_stages(review, [decision] if (decision := review.state.decisions.get(id_)) else [])
