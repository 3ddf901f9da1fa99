"""`hullwatch rules`: what is silenced as harmless."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec

from hullwatch.cli.deciding import Note
from hullwatch.cli.options import Brokers, Json, PipelineName, Settings, StateFolder
from hullwatch.cli.parsing import Argument, Commands, Option
from hullwatch.cli.reviewing import Author, DryRun, reviewing, tell_stages
from hullwatch.cli.terminal import clock, print_json, print_table, tell
from hullwatch.text import counted

if TYPE_CHECKING:
    from hullwatch.triage.review_service import ReviewService
    from hullwatch.triage.rule_editing import Preview

MOST_SHOWN = 10

app = Commands(help="List, add, share or remove the rules that silence incidents.")


@app.register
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
            (
                rule.id,
                clock(rule.time) if rule.time else "-",
                rule.author or "-",
                f"{incidents:,}",
                f"{connections:,}",
                rule_words(rule),
                rule.note,
            )
            for rule, incidents, connections in rules
        ]
        print_table(("RULE", "MADE (UTC)", "BY", "INCIDENTS", "CONNECTIONS", "SILENCES", "NOTE"), rows)
    else:
        tell("There are no rules. `hullwatch dismiss` and `hullwatch rules add` make them.")
    for rule in (rule for rule, *_ in rules if rule.review):
        tell(f"Review {rule.id}. {rule.review}")


@app.register
def add(
    name: PipelineName,
    *,
    source: Annotated[str, Option(metavar="NET", help="An address or a network.")] = "",
    destination: Annotated[str, Option(metavar="NET", help="An address or a network.")] = "",
    pattern: Annotated[str, Option("--name", metavar="PATTERN", help="A name, or *.example.com.")] = "",
    port: Annotated[str, Option(metavar="N", help="The destination's.")] = "",
    kind: Annotated[str, Option(metavar="K", help="A kind of incident, or a class.")] = "",
    site: Annotated[str, Option(metavar="S", help="[default: every site]")] = "",
    until: Annotated[str, Option(metavar="T", help="An end date, or a span such as 7d.")] = "",
    note: Note = "",
    dry_run: DryRun = False,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Silence what matches all of these options, before or after the traffic.

    \b
    Examples:
      hullwatch rules add zeek --name '*.agent.example.com' --kind beacon --dry-run
      hullwatch rules add zeek --source 10.9.0.0/28 --kind scan --until 7d --note "penetration test"
    """
    from hullwatch.triage.rule_editing import FIELDS, preview_one, typed_rule

    typed = dict(zip(FIELDS, (source, destination, pattern, port, kind, site, until, note), strict=True))
    with reviewing(name, settings, folder, brokers, by, create=not dry_run) as review:
        _add(review, preview_one(review, typed_rule(review, **typed)), dry_run=dry_run)


@app.register
def export(name: PipelineName, folder: StateFolder = None, settings: Settings = None) -> None:
    """Print the rules as TOML, for `rules import` or a pipeline file.

    \b
    Example:
      hullwatch rules export zeek > rules.toml
    """
    from hullwatch.triage.rule_files import as_toml

    with reviewing(name, settings, folder) as review:
        for rule in review.state.incidents.rules():
            tables = list(as_toml(rule))
            sys.stdout.buffer.write("".join(f"{table}\n" for table in tables).encode())
            if len(tables) < len(rule.patterns):
                tell(f"Left out of {rule.id}: what it says of one incident alone, or of a name that is not valid.")


@app.register
def import_(
    name: PipelineName,
    file: Annotated[Path, Argument(metavar="FILE", help="As `rules export` prints it.")],
    dry_run: DryRun = False,
    by: Author = None,
    brokers: Brokers = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Add a file's rules, apart from those that are there already. A file with a fault changes nothing.

    \b
    Example:
      hullwatch rules import zeek rules.toml --dry-run
    """
    from hullwatch.triage.rule_editing import preview
    from hullwatch.triage.rule_files import read_rules

    rules = read_rules(file)
    with reviewing(name, settings, folder, brokers, by, create=not dry_run) as review:
        found = preview(review, rules)
        tell(f"The file has {counted(len(rules), 'rule')}, of which {len(found.new):,} new.")
        if found.new:
            _add(review, found, dry_run=dry_run)


@app.register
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


def _add(review: "ReviewService", found: "Preview", *, dry_run: bool) -> None:
    from hullwatch.triage.wording import rule_words

    for rule in found.new[:MOST_SHOWN]:
        tell(f"Would silence: {rule_words(rule)}." if dry_run else f"Rule {rule.id} silences: {rule_words(rule)}.")
    tell(found.sentence)
    for incident in found.matched[:MOST_SHOWN]:
        tell(f"  {incident.id}  {incident.severity_name}: {incident.message}")
    for warning in found.warnings:
        tell(warning)
    if not dry_run:
        review.change_rules(found.new)
