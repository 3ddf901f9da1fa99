"""`hullwatch incidents`."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from hullwatch.cli.options import Json, PipelineName, Settings, StateFolder
from hullwatch.cli.parsing import Argument, Option
from hullwatch.cli.reviewing import reviewing
from hullwatch.cli.terminal import print_table, tell
from hullwatch.errors import HullwatchError
from hullwatch.text import byte_size, counted, duration, printable

if TYPE_CHECKING:
    from hullwatch.incidents.activity import Histogram
    from hullwatch.incidents.case_story import CaseStory
    from hullwatch.incidents.incident import Incident
    from hullwatch.triage.review_service import ReviewService

TABLE_ROWS = 100
MOST_SHOWN = 5
BARS = " ▁▂▃▄▅▆▇█"


def incidents(
    name: PipelineName,
    id_: Annotated[str | None, Argument(metavar="[ID]", help="Show this case or incident in full.")] = None,
    as_json: Json = False,
    everything: Annotated[
        bool, Option("--all", help="Add the decided and the low ones. With ID: leave nothing out.")
    ] = False,
    address: Annotated[str, Option(metavar="ADDRESS_OR_CIDR", help="At either end.")] = "",
    find: Annotated[str, Option(metavar="TEXT", help="Part of an address or a name, a port, a class or an id.")] = "",
    kinds: Annotated[list[str] | None, Option("--kind", metavar="KIND", help="Such as beacon or scan.")] = None,
    severity: Annotated[Literal["low", "medium", "high", "critical"] | None, Option(help="This or worse.")] = None,
    decision: Annotated[Literal["undecided", "confirmed", "dismissed"] | None, Option(help="Only those.")] = None,
    lowered: Annotated[bool, Option("--lowered", help="Only those that learning keeps off the list.")] = False,
    promoted: Annotated[bool, Option("--found", help="Only those that learning has put on it.")] = False,
    site: Annotated[str, Option(metavar="NAME", help="Only at this site.")] = "",
    since: Annotated[str, Option(metavar="TIME", help="ISO 8601 in UTC, or 6h, 7d.")] = "",
    until: Annotated[str, Option(metavar="TIME", help="Likewise.")] = "",
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Cases, or incidents with --json. [default: 100, or all]")
    ] = None,
    connections: Annotated[bool, Option("--connections", help="With ID: print its connections as CSV.")] = False,
    as_ticket: Annotated[bool, Option("--ticket", help="With ID: print its case for a ticket.")] = False,
    folder: StateFolder = None,
    settings: Settings = None,
) -> None:
    """List the undecided cases, worst first, or show a case or an incident in full.

    \b
    Examples:
      hullwatch incidents zeek
      hullwatch incidents zeek --address 10.0.0.0/24 --since 7d --all
      hullwatch incidents zeek 5f3a9c01d2e4 --connections > beacon.csv
    """
    from hullwatch.output.case_text import case_lines, ticket
    from hullwatch.output.incident_documents import incident_document
    from hullwatch.triage.connection_lists import as_csv, runs_of
    from hullwatch.triage.search import incident_filter

    if (connections or as_ticket) and not id_:
        raise HullwatchError(
            f"{'--ticket' if as_ticket else '--connections'} is for one case or incident. Give its ID."
        )
    if lowered + promoted + bool(decision) > 1:
        raise HullwatchError("Give only one of --decision, --lowered and --found.")
    only = "lowered" if lowered else "found" if promoted else decision
    wanted = incident_filter(
        text=find,
        address=address,
        kinds=kinds or (),
        severity=severity or ("low" if everything or decision in ("confirmed", "dismissed") else "medium"),
        decision=only or ("all" if everything else "undecided"),
        site=site,
        since=since,
        until=until,
    )
    with reviewing(name, settings, folder) as review:
        cases = review.state.cases
        case, incident = review.find(id_) if id_ else (None, None)
        named = [incident] if incident else case and (case.incidents if everything else case.told)
        if case and as_ticket:
            print(ticket(case))
        elif named and connections:
            runs = (run for each in named for run in runs_of(review.state, each.id))
            sys.stdout.buffer.writelines(map(str.encode, as_csv(runs)))
        elif as_json:
            found = named or cases.matching(wanted, limit)
            sys.stdout.buffer.writelines(incident_document(review.pipeline, each) + b"\n" for each in found)
        elif case:
            limits = (sys.maxsize, sys.maxsize) if everything else ()
            lines = (
                _in_full(review, incident, case) if incident else [*case_lines(case, *limits), *_lowered(review, case)]
            )
            print("\n".join(map(printable, lines)))
        else:
            total = len(ranked := cases.ranked(wanted))
            _print_list(listed := cases.whole(ranked[: limit or TABLE_ROWS]))
            hidden = 0 if everything or severity or only else len(cases.ranked(wanted.widened())) - total
            spared = review.state.incidents.count(replace(wanted, decision="lowered")) if hidden else 0
            _tell_rest(review, len(listed), total, hidden, spared)


def _print_list(found: Sequence["CaseStory"]) -> None:
    from hullwatch.output.case_text import CASE_COLUMNS, case_cells, case_standing
    from hullwatch.triage.wording import ago

    header = ["CASE", "SEVERITY", "LAST SEEN", "DECISION", *map(str.upper, CASE_COLUMNS)]
    rows = [[c.id, c.lead.severity_name, ago(c.end), case_standing(c) or "-", *case_cells(c)] for c in found]
    if not any(map(case_standing, found)):
        for row in (header, *rows):
            del row[3]
    if rows:
        print_table(header, rows)
        sys.stdout.flush()


def _tell_rest(review: "ReviewService", shown: int, total: int, hidden: int, lowered: int) -> None:
    """An empty list means little if nothing is watching."""
    from hullwatch.triage.overview import Overview

    more = f"; --limit shows more than these {shown:,}" * (total > shown)
    more += f"; --all adds {hidden:,} decided or low" * (hidden > 0)
    more += f"; --lowered lists {counted(lowered, 'incident')} that learning lowered" * (lowered > 0)
    overview = Overview.of(review.state)
    trouble = overview.daemon and (overview.outage or overview.concern)
    tell(f"{counted(total, 'case')}{more}. {trouble or ''}".strip())


def _in_full(review: "ReviewService", incident: "Incident", case: "CaseStory") -> Iterator[str]:
    from hullwatch.incidents.case_story import StoryStep
    from hullwatch.output.case_text import sign_words, technique_words
    from hullwatch.text import moment
    from hullwatch.triage.connection_lists import incident_activity
    from hullwatch.triage.decision_stages import stages
    from hullwatch.triage.overview import Overview
    from hullwatch.triage.wording import decision_words, facts, rule_words

    yield from (incident.message, "")
    yield f"{incident.id}: {incident.kind}, {incident.severity_name} severity, risk {incident.risk:.0f} of 100"
    yield from (f"  {name:<12}{value}" for name, value in facts(incident).items())
    for end in filter(None, (incident.domain, incident.destination)) if (incident.users or 0) > 1 else ():
        yield f"  {'Who':<12}hullwatch search {review.pipeline.name} {shlex.quote(end)}"
    step = StoryStep([incident])
    yield from [f"  {'ATT&CK':<12}{technique_words(step)}"] * bool(step.technique)
    yield f"  {'Case':<12}{case.id}" + f": {case.title}" * (len(case.incidents) > 1)
    if decision := review.state.decisions.standing([incident.id]).get(incident.id):
        stage = stages(review.state, Overview.of(review.state), [decision])[decision.id]
        yield f"  {'Decision':<12}{decision_words(decision)} ({stage.name}). {stage.sentence}"
        yield from [f"  {'Note':<12}{decision.note}"] * bool(decision.note)
    if rule := review.covering_rule(incident):
        yield f"  {'Rule':<12}{rule.id} silences: {rule_words(rule)}"
    for title, sentences in (("Why it is suspicious", incident.reasons), ("What speaks against that", incident.doubts)):
        yield from ("", title, *(f"  - {sentence}" for sentence in sentences)) if sentences else ()
    yield from _decisions(review, "Lowered by" if incident.lowered else "Learned from", incident.learned_from)
    yield from ("", f"Signs: {sign_words(incident)}") if sign_words(incident) else ()
    yield from ("", f"Next: {step.advice}")
    if activity := incident_activity(review.state, incident):
        yield from ("", "Connections over time (UTC)")
        yield from _chart(activity.timeline, moment(incident.start), moment(incident.end))
        if activity.connections < incident.connections:
            yield from ("", f"What follows rests on its latest {counted(activity.connections, 'connection')}.")
        if activity.gaps and incident.period:
            yield "Gaps between them"
            yield from _chart(activity.gaps, "0", f"{duration(activity.gaps.edges[-1], short=True)} or more")
        sources = {"Sources": activity.sources} if activity.sources.distinct > 1 else {}
        for title, peers in (sources | {"Destinations": activity.destinations, "Ports": activity.ports}).items():
            yield from ("", f"{title} ({peers.distinct:,})") if peers.top else ()
            for peer in peers.top[:MOST_SHOWN]:
                sizes = f"{byte_size(peer.sent)} sent, {byte_size(peer.received)} received"
                yield f"  {peer.name}: {counted(peer.connections, 'connection')}, {sizes}"
    if others := review.neighbours(incident, MOST_SHOWN):
        yield from ("", "The host's other incidents")
        yield from (f"  {each.id}  {each.severity_name:<8}  {each.message}" for each in others)


def _lowered(review: "ReviewService", case: "CaseStory") -> Iterator[str]:
    if case.lowered:
        yield from ("", f"Learning has lowered {counted(len(case.lowered), 'incident')} of it")
        yield from (f"  {each.id}  {each.message}" for each in case.lowered[:TABLE_ROWS])
        yield from _decisions(review, "Lowered by", case.lowered_by[-TABLE_ROWS:])


def _decisions(review: "ReviewService", heading: str, ids: Sequence[str]) -> Iterator[str]:
    from hullwatch.triage.wording import decision_words

    if found := review.state.decisions.some(ids):
        yield from ("", f"{heading} these decisions")
        yield from (f"  {each.id}, {decision_words(each)}: {each.summary}" for each in found)


def _chart(histogram: "Histogram", left: str, right: str) -> Iterator[str]:
    tallest = max(*histogram.counts, 1)
    yield "  " + "".join(BARS[-(-count * (len(BARS) - 1) // tallest)] for count in histogram.counts)
    yield f"  {left}{right:>{len(histogram.counts) - len(left)}}"
