"""`hullwatch search`."""

import sys
from typing import Annotated

from hullwatch.cli.options import PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.terminal import clock, print_table, tell
from hullwatch.text import byte_size, counted

MOST_PAIRS = 50


def search(
    name: PipelineName,
    text: Annotated[
        list[str] | None, Argument(metavar="[TEXT]...", help="Such as a uid, a Community ID, a URL or a device's name.")
    ] = None,
    address: Annotated[str, Option(metavar="NET", help="An address or a network, at either end.")] = "",
    pattern: Annotated[
        str, Option("--name", metavar="PATTERN", help="A name, or *.example.com for those below one.")
    ] = "",
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="The destination's.")] = None,
    since: Annotated[str, Option(metavar="T", help="Such as 2026-03-01, 2026-03-01T09:00, 6h or 7d. In UTC.")] = "",
    until: Annotated[str, Option(metavar="T", help="The same. A date counts to its end.")] = "",
    as_json: Annotated[bool, Option("--json", help="Print every match as an ECS document.")] = False,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """Search the stored connections, alerts or not: who talked to whom, when, and how much.

    \b
    Examples:
      hullwatch search zeek --address 203.0.113.9
      hullwatch search zeek --name '*.example.org' --since 7d
      hullwatch search zeek CHhAvVGS1DHFjwGM9 --json
    """
    from hullwatch.triage.history_export import json_lines
    from hullwatch.triage.history_search import Search, query_of

    pipeline, query = pipeline_of(name, settings), query_of(" ".join(text or ()), address, pattern, port, since, until)
    with opened(folder, pipeline) as state:
        found, count = Search(pipeline, state, query), 0
        if as_json:
            for line in json_lines(pipeline, found.tables()):
                count += bool(sys.stdout.buffer.write(line))
        elif count := (talkers := found.talkers(MOST_PAIRS)).records:
            rows = [
                (
                    *(each.source, each.destination, "" if each.port is None else each.port, each.name),
                    *(clock(each.first), clock(each.last), f"{each.connections:,}" if each.connections else "open"),
                    *(byte_size(each.sent), byte_size(each.received)),
                )
                for each in talkers.pairs
            ]
            print_table(("SOURCE", "DESTINATION", "PORT", "NAME", "FIRST", "LAST", "COUNT", "SENT", "RECEIVED"), rows)
            if talkers.count > len(rows):
                tell(
                    f"The busiest {len(rows)} of {'over ' * talkers.is_cut}{talkers.count:,} pairs. --json prints all."
                )
        sys.stdout.flush()
        summary = f"{counted(count, 'connection')}." if count else found.nothing()
        tell(f"{summary} {found.reach()} {found.gaps}".strip())
