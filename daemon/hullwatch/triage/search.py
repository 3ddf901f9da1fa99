"""From what an analyst types to a filter of incidents."""

from collections.abc import Collection
from ipaddress import ip_network

from hullwatch.detectors.registry import DETECTORS
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import SEVERITIES
from hullwatch.store.incidents.incident_store import DECISIONS, IncidentFilter
from hullwatch.triage.wording import parse_time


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
        text=_refanged(text),
        address=address,
        kinds=kinds,
        severity=SEVERITIES[severity],
        site=site,
        since=parse_time(since) if since else None,
        until=parse_time(until, end_of_day=True) if until else None,
        decision=decision,
    )


def _refanged(text: str) -> str:
    """Threat reports write indicators so that they cannot be clicked.

    >>> _refanged("evil[.]example")
    'evil.example'
    """
    return text.replace("[.]", ".").replace("[:]", ":")
