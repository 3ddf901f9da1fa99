"""What the webhook has to say of a case, and in which words."""

import html
import time
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import json

from hullwatch.config.pipeline import Pipeline
from hullwatch.incidents.case_story import CaseStory, hosts_of
from hullwatch.incidents.incident import Incident
from hullwatch.output.incident_documents import incident_document
from hullwatch.text import printable

MAX_LISTED = 100
HEADINGS = {
    "new": "New {severity} case: {kinds}",
    "severity": "Now {severity}: {kinds}",
    "step": "A {severity} case has a new step: {kind}",
    "host": "A {severity} case has a new host: {kind}",
    "reopened": "A {severity} case has gone beyond its decision: {kind}",
}


@dataclass(frozen=True)
class News:
    case: CaseStory
    change: str
    """One of `HEADINGS`."""
    incident: Incident
    """The worst that brings it."""


def news_of(case: CaseStory, told: Mapping[str, int]) -> News | None:
    """`told` has the case's severity when each incident was last told of. One more like incident is no news."""
    known = [each for each in case.told if each.id in told or each.decision]
    fresh = [each for each in case.undecided if each.id not in told]
    kinds, hosts = {each.kind for each in known}, {host for each in known for host in hosts_of(each)}
    severity = max((max(told.get(each.id, 0), each.severity * bool(each.decision)) for each in known), default=0)
    was_settled = len(fresh) == len(case.undecided)
    changes = {
        "reopened": [each for each in fresh if each.decided_before and was_settled],
        "new": [] if known else fresh,
        "step": [each for each in fresh if each.kind not in kinds],
        "host": [each for each in fresh if not hosts.issuperset(hosts_of(each))],
        "severity": [each for each in case.undecided if each.severity > severity],
    }
    return next((News(case, change, found[0]) for change, found in changes.items() if found), None)


def ecs_message(pipeline: Pipeline, news: News) -> bytes:
    """The document of the incident that brings the news, with its case."""
    case, document = news.case, json.decode(incident_document(pipeline, news.incident, time.time()))
    document["hullwatch"]["case_summary"] = {
        "change": news.change,
        "title": case.title,
        "severity": case.lead.severity,
        "incidents": len(case.told),
        "kinds": case.kinds,
        "tactics": case.tactics,
        "hosts": case.hosts[:MAX_LISTED],
        "other_ends": case.other_ends[:MAX_LISTED],
    }
    return json.encode(document)


def slack_message(pipeline: Pipeline, news: News) -> bytes:
    """Names from traffic go into a code block, where they cannot mention anyone, and no link to them is fetched."""
    case, incident = news.case, news.incident
    words = {"severity": case.lead.severity_name, "kinds": ", ".join(case.kinds), "kind": incident.kind}
    heading = HEADINGS[news.change].format(**words).replace("_", " ")
    sentences = "\n".join(map(printable, dict.fromkeys((case.title, incident.message))))
    block = html.escape(sentences, quote=False).replace("`", "'")
    text = f"{heading}\n```\n{block}\n```\n`hullwatch incidents {pipeline.name} {case.id}`"
    return json.encode({"text": text, "unfurl_links": False, "unfurl_media": False, "parse": "none"})
