"""`hullwatch queue`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from hullwatch.cli.options import Json, PipelineName, Settings, StateFolder
from hullwatch.cli.parsing import Option
from hullwatch.cli.reviewing import reviewing
from hullwatch.cli.terminal import print_json, print_table, tell
from hullwatch.config.pipeline import Pipeline
from hullwatch.text import counted

if TYPE_CHECKING:
    from hullwatch.triage.incident_queue import Question


def queue(
    name: PipelineName,
    incidents: Annotated[
        bool, Option("--incidents", help="List the incidents whose decisions would settle the most others.")
    ] = False,
    folder: StateFolder = None,
    as_json: Json = False,
    settings: Settings = None,
) -> None:
    """List the connections, or the incidents, whose labels would teach the most.

    \b
    Examples:
      hullwatch queue zeek
      hullwatch queue zeek --incidents
    """
    from hullwatch.triage.incident_queue import questions

    with reviewing(name, settings, folder) as review:
        verdicts, asked = review.queue(), questions(review.state.incidents)
    if incidents:
        _print_questions(review.pipeline, asked, as_json=as_json)
        return
    if asked and not as_json:
        first, others = asked[0].incident, counted(len(asked[0].like), "other undecided incident")
        tell(f"Decide {first.id} first, which is like {others}: {first.message} --incidents lists more.")
    if not verdicts:
        tell(f"{'No connection' if asked else 'Nothing'} to ask yet. The queue fills once a model has seen traffic.")
    elif as_json:
        print("\n".join(map(json.dumps, verdicts)))
    else:
        print_table(("ID", "TIME (UTC)", "SOURCE", "DESTINATION", "VERDICT", "SURE"), list(map(_queue_row, verdicts)))


def _print_questions(pipeline: Pipeline, asked: Sequence["Question"], *, as_json: bool) -> None:
    from hullwatch.output.incident_documents import incident_document
    from hullwatch.triage.model_reports import indicator_words

    if not asked:
        tell("No undecided incident is like another.")
    elif as_json:
        for each in asked:
            document = json.loads(incident_document(pipeline, each.incident))
            document["hullwatch"]["like"] = each.like
            print_json(document)
    else:
        rows = [
            (incident.id, incident.severity_name, f"{len(like):,}", indicator_words(shared), incident.message)
            for incident, like, shared in asked
        ]
        print_table(("INCIDENT", "SEVERITY", "OTHERS LIKE IT", "THEY SHARE", "WHAT"), rows)


def _queue_row(verdict: dict[str, Any]) -> tuple[object, ...]:
    source, destination, own = verdict.get("source", {}), verdict.get("destination", {}), verdict["hullwatch"]
    target = " ".join(str(destination[field]) for field in ("ip", "port") if field in destination)
    time = verdict["@timestamp"][:19].replace("T", " ")
    return verdict["event"]["id"], time, source.get("ip", "-"), target or "-", own["class"], f"{own['confidence']:.0%}"
