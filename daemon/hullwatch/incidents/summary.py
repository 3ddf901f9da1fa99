"""An incident as the sum of its findings."""

from collections.abc import Collection, Iterable
from typing import TypeVar

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.label import SEVERAL
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.incidents.grouping import peer_evidence
from hullwatch.incidents.incident import Finding, Incident, risk_of
from hullwatch.incidents.sentences import describe

MOST_RELATED = 100
SUPPRESSED_RISK = 10.0
NAMING_SHARE = 0.3
"""Of an incident's connections since the model first named one, the share that it must name alike."""

Value = TypeVar("Value")


def summarise(id_: str, findings: Collection[Finding], raised: float | None) -> Incident:
    ranked = sorted(findings, key=lambda finding: (finding.suppressed, -finding.evidence, finding.id))
    # The model's findings in a behaviour's incident hold the same connections again.
    main = [finding for finding in ranked if finding.subject != "verdicts"] or ranked
    top, counted = main[0], _disjoint(main)
    risks = [risk_of(finding.evidence + peer_evidence(finding)) for finding in ranked if not finding.suppressed]
    risk = max(risks, default=SUPPRESSED_RISK)
    incident = Incident(
        id=id_,
        kind=top.kind,
        risk=risk,
        site=top.site,
        direction=_sole(finding.direction for finding in main) or "",
        source=_sole(finding.source for finding in main) or "",
        destination=_sole(finding.destination for finding in main) or "",
        domain=_sole(finding.domain for finding in counted) or "",
        port=_sole(finding.port for finding in main),
        transport=_sole(finding.transport for finding in main) or "",
        related=tuple(dict.fromkeys(filter(None, (a for finding in main for a in finding.addresses))))[:MOST_RELATED],
        start=min(finding.start for finding in ranked),
        end=max(finding.end for finding in ranked),
        raised=raised if risk >= ALERT_RISK else None,
        connections=max(_connections(counted), 1),
        sent=sum(finding.sent for finding in counted),
        received=sum(finding.received for finding in counted),
        users=int(top.measures["users"]) if "users" in top.measures and top.direction != "inbound" else None,
        period=top.measures["period"] if top.kind == "beacon" else None,
        suppressed=not risks,
    )
    incident.class_ = _class_of(incident, [finding for finding in ranked if finding.kind == "learned" and finding.note])
    describe(incident, counted if top in counted and top.kind != "scan" else main)
    return incident


def _connections(findings: list[Finding]) -> int:
    return sum(finding.connections for finding in findings)


def _sole(values: Iterable[Value]) -> Value | None:
    return next(iter(distinct)) if len(distinct := set(values)) == 1 else None


def _disjoint(findings: list[Finding]) -> list[Finding]:
    """Where two profiles took the same connections, only the fuller view counts."""
    if sweeps := [finding for finding in findings if finding.subject == "sweep"]:
        lines = _disjoint([finding for finding in findings if finding.subject != "sweep"])
        at_home = [finding for finding in lines if finding.direction == "internal"]
        return max(sweeps, at_home, key=_connections) + [each for each in lines if each.direction != "internal"]
    views: dict[str, list[Finding]] = {}
    for finding in findings:
        views.setdefault(finding.subject, []).append(finding)
    if "ports" in views and "hosts" in views:
        # A scan of a block has a finding for each host and for each port. A sweep followed by a closer look does not.
        overlap = 2 * len(views["ports"]) >= max(finding.measures["tried"] for finding in views["hosts"])
    else:
        named = {finding.addresses for finding in views.get("name", ())}
        overlap = any(finding.addresses in named for finding in views.get("pair", ()))
    return max(views.values(), key=_connections) if overlap else findings


def _class_of(incident: Incident, learned: list[Finding]) -> str:
    counts: dict[str, int] = {}
    for finding in learned:
        counts[finding.note] = counts.get(finding.note, 0) + finding.connections
    if not counts:
        return UNKNOWN
    name = max(counts, key=counts.__getitem__)
    since = min(finding.start for finding in learned if finding.note == name)
    expected = incident.connections * (incident.end - since + 1) / (incident.end - incident.start + 1)
    named = counts[name] >= max(NAMING_SHARE * expected, min(SEVERAL, incident.connections))
    return name if named or incident.kind == "learned" else UNKNOWN
