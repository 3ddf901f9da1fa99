"""Incidents, rules and decisions in an analyst's words, and the times that an analyst types."""

import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL, UNKNOWN
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.rule import Pattern, Rule
from hullwatch.output.verdict_documents import Document
from hullwatch.store.incidents.decisions import Decision
from hullwatch.text import byte_size, counted, duration, moment, printable

UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
MOST_NAMED = 3
KIND_ADJECTIVES = {"anomaly": "unusual", "learned": "known-attack"}


def ago(seconds: float) -> str:
    if (age := time.time() - seconds) < -3600 or age > 90 * 86_400:
        return f"on {moment(seconds, '%Y-%m-%d')}"
    return "just now" if age < 10 else f"{duration(age, short=True)} ago"


def parse_time(text: str, *, ahead: bool = False, end_of_day: bool = False) -> float:
    """ISO 8601, in UTC unless it has an offset; or a span before now, or with `ahead` after it.

    >>> parse_time("1970-01-02"), parse_time("1970-01-02", end_of_day=True), parse_time("1970-01-01T02:00+01:00")
    (86400.0, 172800.0, 3600.0)
    """
    if span := re.fullmatch(r"(\d{1,5}) ?([mhdw])", text := text.strip()):
        return time.time() + (1 if ahead else -1) * int(span[1]) * UNITS[span[2]]
    try:
        given = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len(date.max.isoformat()):
            given += timedelta(days=1)
        return given.replace(tzinfo=given.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise HullwatchError(f"{text!r} is not a time. Write 2026-03-01, 2026-03-01T09:00, 6h or 7d.") from None


def endpoint(host: str, port: int | None) -> str:
    """
    >>> endpoint("10.0.0.7", 22), endpoint("2001:db8::1", 53), endpoint("", 443), endpoint("a.example", None)
    ('10.0.0.7:22', '[2001:db8::1]:53', 'port 443', 'a.example')
    """
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}" if host else f"port {port}"


def ends(incident: Incident) -> tuple[str, str]:
    """Who, and to whom. Both are empty for records without addresses."""
    if not incident.related:
        return "", ""
    if host := incident.domain or incident.destination:
        return incident.source or "several hosts", endpoint(host, incident.port)
    return incident.source or "several hosts", "several hosts" + f", port {incident.port}" * (incident.port is not None)


def home_host(incident: Incident) -> str:
    return incident.destination if incident.direction == "inbound" else incident.source or incident.destination


def facts(incident: Incident) -> dict[str, str]:
    """Who, to whom, since when and how much."""
    (source, destination), users = ends(incident), incident.users
    size = f"{byte_size(incident.sent)} sent, {byte_size(incident.received)} received"
    address = f" at {incident.destination}" if incident.domain and incident.destination else ""
    found = {
        "From": source,
        "To": destination and ", ".join(filter(None, (destination + address, incident.transport, incident.direction))),
        "Used by": "" if users is None else "no other host" if users == 1 else counted(users - 1, "other host"),
        "Site": incident.site,
        "Since": f"{moment(incident.start)} UTC",
        "Last seen": f"{moment(incident.end)} UTC",
        "Lasted": duration(incident.end - incident.start),
        "Raised": "" if incident.raised is None else f"{duration(incident.raised - incident.start)} after it began",
        "Holds": counted(incident.connections, "connection") if incident.connections else "records of other logs alone",
        "Data": size if incident.sent or incident.received else "",
        "Known as": "" if incident.class_ == UNKNOWN else incident.class_,
        "Before": earlier_words(incident),
        "Left out": "what a rule covers" * bool(incident.whole),
    }
    return {name: value for name, value in found.items() if value}


def verdict_ends(verdict: Document) -> tuple[str, str]:
    source, destination = (verdict.get(side, {}) for side in ("source", "destination"))
    hosts = [side.get("ip") or side.get("address", "") for side in (source, destination)]
    return hosts[0], endpoint(hosts[1], destination.get("port"))


def verdict_summary(verdict: Document) -> str:
    source, destination = verdict_ends(verdict)
    return f"A connection from {source} to {destination}." if source else f"The record {verdict['event']['id']}."


def earlier_words(incident: Incident) -> str:
    if not (label := incident.decided_before):
        return ""
    return (
        "dismissed, but it has gone beyond that"
        if label == NORMAL
        else f"confirmed as {label}, but it has new activity"
    )


def action_words(decision: Decision) -> str:
    if decision.imported:
        return "imported"
    return "dismissed" if decision.label == NORMAL else f"confirmed as {decision.label}"


def decision_words(decision: Decision) -> str:
    return f"{action_words(decision)}{f' by {decision.author}' * bool(decision.author)} at {moment(decision.time)} UTC"


def step_words(decisions: Sequence[Decision]) -> str:
    """For decisions that were made at once. Each may have confirmed its incident under another name."""
    first = decisions[0]
    words = decision_words(first)
    return words if all(each.label == first.label for each in decisions) else words.replace(f" as {first.label}", "", 1)


def label_words(classes: Mapping[str, int]) -> str:
    """
    >>> label_words({"scan": 1, "normal": 1200})
    '1,200 labels of normal, 1 label of scan'
    """
    return ", ".join(f"{counted(count, 'label')} of {name}" for name, count in Counter(classes).most_common())


def rule_words(rule: Rule) -> str:
    """Patterns that differ only in their destination are told as one."""
    groups: dict[Pattern, dict[str, None]] = {}
    for each in rule.patterns:
        lacks = tuple(field for field in each.no_single if field != "name")
        key = replace(each, destination="", name="", zone="", no_single=lacks)
        name = f"*.{each.zone}" if each.zone else each.name
        groups.setdefault(key, {})[" at ".join(filter(None, (name, each.destination)))] = None
    told = [_pattern_words(pattern, list(targets)) for pattern, targets in islice(groups.items(), MOST_NAMED)]
    words = "; ".join(told) + f"; and {len(groups) - MOST_NAMED:,} more" * (len(groups) > MOST_NAMED) or "nothing"
    words += f" at {rule.site}" * bool(rule.site) + ("" if rule.until is None else f", until {moment(rule.until)} UTC")
    return printable(words[0].upper() + words[1:])


def _pattern_words(pattern: Pattern, targets: list[str]) -> str:
    *others, last = sorted(KIND_ADJECTIVES.get(kind, kind.replace("_", "-")) for kind in pattern.kinds) or ["all"]
    kinds = f"{', '.join(others)} or {last}" if others else last
    if pattern.incident:
        return f"{kinds} traffic of incident {pattern.incident} alone"
    anyone = "any outside address" if pattern.direction == "inbound" else "any host"
    source = pattern.source or pattern.device or anyone
    if "source" in pattern.no_single:
        source = "several hosts" + f" of {pattern.source}" * bool(pattern.source)
    anywhere = "several hosts" if "destination" in pattern.no_single else "anywhere"
    port = " on no single port" * ("port" in pattern.no_single) if pattern.port is None else f" on port {pattern.port}"
    return f"{kinds} traffic from {source} to {some(targets) if all(targets) else anywhere}{port}"


def some(values: Collection[str] | Collection[int]) -> str:
    more = f" and {len(values) - MOST_NAMED:,} more" if len(values) > MOST_NAMED else ""
    return ", ".join(map(str, sorted(values)[:MOST_NAMED])) + more
