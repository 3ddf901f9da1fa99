"""`hullwatch ranking`: share what decisions have taught."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from hullwatch.cli.options import PipelineName, Settings, StateFolder
from hullwatch.cli.parsing import Argument, Commands, Option
from hullwatch.cli.reviewing import Author, DryRun, reviewing, tell_stages
from hullwatch.cli.terminal import tell
from hullwatch.text import counted

app = Commands(help="Export what decisions have taught, or import another site's.")


@app.register
def export(
    name: PipelineName,
    form: Annotated[
        Literal["examples", "threat-list", "zeek-intel"],
        Option("--format", help="Examples for `ranking import`, or the confirmed indicators."),
    ] = "examples",
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Print what the decisions have taught, with no traffic and no home hosts.

    \b
    Examples:
      hullwatch ranking export zeek > ranking.jsonl
      hullwatch ranking export zeek --format zeek-intel > confirmed.dat
    """
    from hullwatch.triage.indicator_files import indicators, left_out, threat_list, zeek_intel
    from hullwatch.triage.ranking_files import exported

    with reviewing(name, settings, folder) as review:
        if form == "examples":
            sys.stdout.buffer.writelines(lines := list(exported(review)))
            tell(f"Exported {counted(len(lines), 'example')}.")
            return
        found = indicators(review.state)
    header, *rows = threat_list(found) if form == "threat-list" else zeek_intel(found)
    sys.stdout.writelines([header, *rows])
    invalid = f" Left out {left_out(found):,} that are not valid names." * (left_out(found) > 0)
    tell(f"Exported {counted(len(rows), 'indicator')}.{invalid}")


@app.register
def import_(
    name: PipelineName,
    file: Annotated[Path, Argument(metavar="FILE", help="As `ranking export` prints it.")],
    dry_run: DryRun = False,
    by: Author = None,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Learn from another site's examples. Your own decisions win, and a file with a fault changes nothing.

    It is one decision, which `hullwatch undo` takes back. It replaces an earlier import from that site.

    \b
    Example:
      hullwatch ranking import zeek ranking.jsonl --dry-run
    """
    from hullwatch.triage.ranking_files import add_imports, propose_import, read_examples
    from hullwatch.triage.wording import decision_words

    shared = read_examples(file)
    with reviewing(name, settings, folder, by=by, create=not dry_run) as review:
        imports = propose_import(review, shared, file.name)
        if not dry_run:
            add_imports(review, imports)
        for each in imports:
            tell(f"{'Would import' if dry_run else f'Decision {each.decision.id} imports'} {each.decision.summary}")
            if each.overruled:
                tell(f"  Your own decisions take the place of {each.overruled:,} of them.")
            if each.replaces:
                tell(f"  That replaces what was {decision_words(each.replaces)}: {each.replaces.summary}")
        if not dry_run:
            tell_stages(review, [each.decision for each in imports])
