"""`hullwatch hunt`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated

from hullwatch.cli.options import Json, PipelineName, Settings, opened, pipeline_of
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.reading import Tally, read_ahead, require
from hullwatch.cli.startup import starting
from hullwatch.cli.terminal import clock, print_table, progress, tell
from hullwatch.compiled import load_numba
from hullwatch.errors import HullwatchError, explained
from hullwatch.text import counted, moment

if TYPE_CHECKING:
    from hullwatch.data.batch import Batch
    from hullwatch.formats.decoded import Decoded
    from hullwatch.incidents.case_story import CaseStory
    from hullwatch.offline.hunting import Hunt


def hunt(
    name: PipelineName,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Logs, or folders of them; - is standard input.")],
    as_json: Json = False,
    everything: Annotated[bool, Option("--all", help="Add the low and the dismissed ones.")] = False,
    lowered: Annotated[bool, Option("--lowered", help="Only those that decisions in --state have lowered.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page that tells each case.")] = None,
    folder: Annotated[
        Path | None, Option("--state", metavar="DIR", help="Use this folder's model, and keep the incidents there.")
    ] = None,
    site: Annotated[
        str, Option(metavar="NAME", help="The site that the logs are from. [default: the state folder's only one]")
    ] = "",
    settings: Settings = None,
) -> None:
    """Rank the cases in logs that you already have.

    It needs no model and no labels. Without --state it leaves nothing behind. If a row cannot be read the others
    still count, and the exit status is 1.

    \b
    Examples:
      hullwatch hunt zeek /opt/zeek/logs/2027-01-01
      hullwatch hunt zeek conn.log --set 'network.home=["192.0.2.0/24"]' --report hunt.html
    """
    pipeline, tally = pipeline_of(name, settings), Tally(needs_connections=False)
    require(paths)
    if lowered and not folder:
        raise HullwatchError("--lowered: only decisions lower an incident. Give the --state folder that holds them.")
    if report and not report.parent.is_dir():
        raise HullwatchError(f"--report {report}: there is no folder {report.parent}.")
    with ExitStack() as stack:
        state = stack.enter_context(opened(folder, pipeline, create=True)) if folder else None
        if state:
            state.lock()
            site = site or state.sites.of_files()
        chunks = stack.enter_context(read_ahead(pipeline, paths, site, whole=state is not None))
        with starting():
            from hullwatch.incidents.case_story import stories
            from hullwatch.incidents.incident import LOW
            from hullwatch.offline.hunting import Hunt
            from hullwatch.output.case_text import CASE_COLUMNS, case_cells
            from hullwatch.output.incident_documents import incident_document

            load_numba()

        search = Hunt(pipeline, state, stack.enter_context(TemporaryFile()) if report else None)
        with progress("Reading") as show:
            search.read(_shown(tally.count(paths, chunks), search, tally, show))
        found = search.incidents()
        shown = found if everything else [each for each in found if each.severity > LOW and not each.dismissed_by]
        spared = [each for each in found if each.learning == "lowered" and not (each.decision or each.dismissed_by)]
        cases = stories(shown := spared if lowered else shown)
        others = "more" if lowered else "of low severity or dismissed"
        summary = " ".join(_summary(search, tally, len(cases), len(shown), len(found) - len(shown), others))
        if spared and not lowered:
            summary += f" Learning lowered {counted(len(spared), 'incident')}; --lowered lists them."
        if report:
            _write_report(report, search, cases, summary)
    if as_json:
        sys.stdout.buffer.writelines(incident_document(pipeline, incident) + b"\n" for incident in shown)
    elif shown:
        rows = [(c.lead.severity_name, int(c.lead.risk), moment(c.start), c.id, *case_cells(c)) for c in cases]
        print_table(("Severity", "Risk", "Start (UTC)", "Case", *CASE_COLUMNS), rows)
    sys.stdout.flush()
    tell(summary)
    raise SystemExit(int(tally.rejects > 0))


def _shown(
    chunks: Iterator[tuple[str, "Decoded"]], search: "Hunt", tally: Tally, show: Callable[..., None]
) -> Iterator["Batch"]:
    for file, chunk in chunks:
        show(description=f"Read {tally.records:,} connections, now in {Path(file).name}")
        if chunk.events:
            search.read_events(chunk.events)
        yield chunk.batch


def _summary(search: "Hunt", tally: Tally, cases: int, shown: int, hidden: int, others: str) -> Iterator[str]:
    from hullwatch.profiles import one_sided

    yield str(tally)
    if search.addressed:
        yield f"They span {clock(search.start)[:-3]} to {clock(search.end)[:-3]} UTC."
    yield (
        f"Found {counted(shown, 'incident')}"
        + f" in {counted(cases, 'case')}" * (cases > 0)
        + f"; --all adds {hidden:,} {others}" * (hidden > 0)
        + "."
    )
    if any(one_sided.is_one_sided(site.memory) for site in search.engine.sites.values()):
        yield one_sided.WARNING
    yield from search.time_faults()
    if search.connections and not search.addressed and search.engine.model is None:
        yield "These records have no addresses, so only a model can judge them. Train one, and give its --state."
    elif search.at_home < search.addressed / 2:
        yield (
            f"In {1 - search.at_home / search.addressed:.0%} of the connections neither end is at home."
            """ Name your addresses: --set 'network.home=["192.0.2.0/24"]'."""
        )


def _write_report(path: Path, search: "Hunt", cases: Sequence["CaseStory"], summary: str) -> None:
    from hullwatch.offline.hunt_report import hunt_report

    with explained(path):
        path.write_text(hunt_report(cases, search.activities, summary), "utf-8")
