"""From what an analyst types to a filter of incidents."""

import re
from collections.abc import Collection
from ipaddress import ip_network

from hullwatch.detectors.registry import DETECTORS
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import SEVERITIES
from hullwatch.store.incidents.incident_store import DECISIONS, IncidentFilter
from hullwatch.triage.search_terms import HAS_CONTENT, terms
from hullwatch.triage.wording import parse_time

MARKS = {"below": ".", "port": ":"}


def incident_filter(
    *,
    text: str = "",
    address: str = "",
    kinds: Collection[str] = (),
    severity: str = "low",
    decision: str = "all",
    site: str = "",
    since: str = "",
    until: str = "",
) -> IncidentFilter:
    for given, choices in ((kinds, DETECTORS), ([severity], SEVERITIES), ([decision], DECISIONS)):
        if wrong := [word for word in given if word not in choices]:
            raise HullwatchError(f"{wrong[0]!r} is not one of {', '.join(choices)}.")
    try:
        ip_network(address.strip() or "::", strict=False)
    except ValueError:
        raise HullwatchError(f"{address!r} is not an address or a network. Write 10.0.0.7 or 10.0.0.0/24.") from None
    return IncidentFilter(
        text=_as_words(text) or text,
        address=address,
        kinds=kinds,
        severity=SEVERITIES[severity],
        site=site,
        since=parse_time(since) if since else None,
        until=parse_time(until, end_of_day=True) if until else None,
        decision=decision,
    )


def _as_words(pasted: str) -> str:
    """
    >>> _as_words("hxxp://evil[.]example/a, *.b.example 10.1.* 3.17 10.0.0.7:22 445/tcp")
    'evil.example .b.example 10.1.0.0/16 3.17 10.0.0.7:22 :445'
    >>> _as_words("10.0.0.7 -> *evil*")
    '10.0.0.7 evil'
    """
    words = []
    for word in filter(HAS_CONTENT.search, pasted.split()):
        if re.fullmatch(r"[\w.:-]*\w|\[[\w:]+\]:\d+", word):
            words.append(word)
        else:
            words += [MARKS.get(term.kind, "") + term.text.replace("*", " ").strip() for term in terms(word)]
    return " ".join(words)
