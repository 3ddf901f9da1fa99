"""An incident as the sum of its findings. Overlap is settled here, last, and the strongest reading wins."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.detectors.channels import BY_ADDRESS, BY_NAME
from hullwatch.detectors.finding import AFTERWARDS, Finding, WeighedSign
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.story import Story
from hullwatch.detectors.verdicts import LEARNED, VERDICTS
from hullwatch.incidents.cases import EXPLAINED, Standing
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.routine import routine_signs
from hullwatch.incidents.scorer import DIGITS, PRIOR, Weights, peer_signs, risk_of, weighed
from hullwatch.text import printable

KNOWN_AS = "; the model knows it as {}"
MAX_RELATED = 100
MAX_REMARKS, MIN_REMARK_WEIGHT = 6, 0.1
NAMING_SHARE, MIN_NAMING_VERDICTS = 0.3, 3
"""Of an incident's connections since the model first named one, how many it must name alike."""
MIN_OVERLAP, EXPLAINED_EVIDENCE = 0.8, -1.0
"""A finding falls to this evidence if a stronger incident holds this share of the connections that it rests on."""
STILL_OPEN = {"longest", "still_open"}
"""Measures that rest on a connection even before it has ended."""
ORDER = {kind: place for place, kind in enumerate(DETECTORS)}

Value = TypeVar("Value")


def evidence_with_peers(weights: Weights, finding: Finding) -> float:
    return finding.evidence + sum(sign.weight for sign in peer_signs(weights, finding))


def summarise(
    id_: str,
    findings: Collection[Finding],
    raised: float | None,
    weights: Weights = PRIOR,
    strongest_of: Callable[[str], Finding | None] = lambda id_: None,
) -> Incident:
    """`strongest_of` gives the strongest finding of another incident."""
    added = {finding.id: _added_signs(finding, weights, strongest_of) for finding in findings}
    for kind in {finding.kind for finding in findings if finding.hours}:
        alike = {
            each.id: each.evidence + sum(sign.weight for sign in added[each.id])
            for each in findings
            if each.kind == kind
        }
        routine = routine_signs(weights, (each for each in findings if each.kind == kind), max(alike.values()))
        added |= {id_: added[id_] + routine for id_ in alike}
    evidence = {finding.id: finding.evidence + sum(sign.weight for sign in added[finding.id]) for finding in findings}
    ranked = sorted(findings, key=lambda each: (-evidence[each.id], ORDER[each.kind], each.id))
    # The model's findings in a behaviour's incident hold the same connections again.
    main = [finding for finding in ranked if finding.subject != VERDICTS.name] or ranked
    best, top, (counted, connections) = ranked[0], main[0], _counted(main)
    risk = float(risk_of(evidence[best.id]))
    start, end = min(finding.start for finding in ranked), max(finding.end for finding in ranked)
    # One device may have had several addresses.
    is_one = _sole(finding.source and finding.host for finding in main)
    latest = max(main, key=lambda finding: finding.end)
    mac, host_name = (
        max((getattr(each, name) for each in main if is_one), default="") for name in ("mac", "host_name")
    )
    story = Story(
        findings=[finding for finding in main if finding.kind == top.kind],
        direction=_sole(finding.direction for finding in main) or "",
        source=latest.source if is_one else "",
        device=host_name or mac,
        destination=_sole(finding.destination for finding in main) or "",
        domain=_sole(finding.domain for finding in counted) or "",
        port=_sole(finding.port for finding in main),
        seconds=end - start,
        connections=max(connections, any(STILL_OPEN & finding.measures.keys() for finding in main)),
        unanswered=sum(finding.unanswered for finding in counted),
        sent=sum(finding.sent for finding in counted),
        received=sum(finding.received for finding in counted),
    )
    class_ = _class_of(story, end, [finding for finding in ranked if finding.kind == LEARNED.kind and finding.note])
    known = KNOWN_AS.format(class_) * (class_ != UNKNOWN and top.kind != LEARNED.kind)
    signs = tuple(sorted(best.signs + added[best.id], key=lambda sign: -abs(sign.weight)))
    others = [
        finding for finding in ranked if (finding.kind != best.kind and evidence[finding.id] >= 0) or finding is top
    ]
    outranked = [sign for each in ranked if each.evidence > evidence[best.id] for sign in added[each.id]]
    afterwards = any(AFTERWARDS in finding.measures for finding in main)
    return Incident(
        id=id_,
        kind=top.kind,
        class_=class_,
        risk=risk,
        message=printable(f"{DETECTORS[top.kind].message(story)}{known}.") + " Found afterwards." * afterwards,
        afterwards=afterwards,
        sources={
            DETECTORS[each.kind].source: round(evidence[each.id], DIGITS) for each in reversed(ranked) if each.signs
        },
        signs=signs,
        reasons=_remarks([*signs, *(sign for finding in others for sign in finding.signs)], suspicious=True),
        doubts=_remarks([*signs, *outranked], suspicious=False),
        site=top.site,
        direction=story.direction,
        source=story.source,
        device=latest.device if is_one else "",
        mac=mac,
        host_name=host_name,
        destination=story.destination,
        domain=story.domain,
        port=story.port,
        transport=_sole(finding.transport for finding in main) or "",
        related=tuple(dict.fromkeys(filter(None, (a for finding in main for a in finding.addresses))))[:MAX_RELATED],
        names=tuple(dict.fromkeys(finding.domain for finding in main if finding.domain))[:MAX_RELATED],
        start=start,
        opened=min(finding.opened for finding in main),
        end=end,
        raised=raised if risk >= ALERT_RISK else None,
        connections=story.connections,
        sent=story.sent,
        received=story.received,
        users=top.users if top.direction != "inbound" else None,
        period=top.measures.get("period"),
    )


def in_case(incident: Incident, standing: Standing) -> Incident:
    """With its case, and what that adds."""
    if not standing.signs:
        return replace(incident, case=standing.case)
    evidence = max(incident.sources.values()) + sum(sign.weight for sign in standing.signs)
    risk, learned = float(risk_of(evidence)), incident.learned
    signs = tuple(sorted(incident.signs + standing.signs, key=lambda sign: -abs(sign.weight)))
    raised = (incident.raised or standing.raised) if risk >= ALERT_RISK else None
    reasons = incident.reasons + _remarks(standing.signs, suspicious=True)
    doubts, lowered = _remarks(standing.signs, suspicious=False) + incident.doubts, risk < ALERT_RISK <= incident.risk
    return replace(
        incident,
        case=standing.case,
        risk=risk,
        signs=signs,
        reasons=reasons,
        doubts=doubts,
        raised=raised,
        lowered=lowered,
        promoted=bool(learned and risk_of(evidence - learned.weight) < ALERT_RISK <= risk),
    )


def _added_signs(
    finding: Finding, weights: Weights, strongest_of: Callable[[str], Finding | None]
) -> tuple[WeighedSign, ...]:
    """The signs that follow from other findings."""
    peers = peer_signs(weights, finding)
    own = evidence_with_peers(weights, finding), -ORDER[finding.kind]
    if hindsight := DETECTORS[finding.kind].hindsight(finding):
        return *peers, weighed(*hindsight, min(weights[hindsight[0].name] - own[0], 0), {})
    if DETECTORS[finding.kind].yields:
        for id_, shared in sorted(finding.overlaps.items()):
            other = strongest_of(id_) if shared >= MIN_OVERLAP * finding.support else None
            if other and (evidence_with_peers(weights, other), -ORDER[other.kind]) > own:
                text = f"These are the connections of incident {id_}, which reads them better, as {other.kind}."
                weight = round(min(EXPLAINED_EVIDENCE - own[0], 0.0), DIGITS)
                return *peers, WeighedSign(EXPLAINED, round(shared / finding.support, DIGITS), weight, text)
    return peers


def _remarks(signs: Iterable[WeighedSign], *, suspicious: bool) -> tuple[str, ...]:
    """A ceiling that took nothing off still tells why the risk can rise no further."""
    shown: dict[str, str] = {}
    for sign in signs:
        if sign.text and (sign.weight > 0) == suspicious and not 0 < abs(sign.weight) < MIN_REMARK_WEIGHT:
            shown.setdefault(sign.name, printable(sign.text))
    return tuple(shown.values())[:MAX_REMARKS]


def _sole(values: Iterable[Value]) -> Value | None:
    return next(iter(distinct)) if len(distinct := set(values)) == 1 else None


def _counted(findings: Sequence[Finding]) -> tuple[list[Finding], int]:
    """The findings that hold no connection twice, and the number of all the findings' connections."""
    by_source: defaultdict[str, defaultdict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    each_has_one = all(finding.source for finding in findings)
    for finding in {finding.profile: finding for finding in reversed(findings)}.values():
        by_source[finding.host * each_has_one][finding.subject].append(finding)
    counted, total = list[Finding](), 0
    for views in by_source.values():
        named = {finding.addresses for finding in views.get(BY_NAME.name, ())}
        apart = [finding for finding in views.get(BY_ADDRESS.name, ()) if finding.addresses not in named]
        if apart and named:
            views[BY_NAME.name] += apart
        counted += (fullest := max(views.values(), key=_connections))
        total += max(_connections(fullest), sum(finding.share for found in views.values() for finding in found))
    return counted, total


def _connections(findings: Iterable[Finding]) -> int:
    return sum(finding.connections for finding in findings)


def _class_of(story: Story, end: float, learned: list[Finding]) -> str:
    counts = Counter[str]()
    for finding in learned:
        counts[finding.note] += finding.connections
    if not counts:
        return UNKNOWN
    ((name, count),) = counts.most_common(1)
    since = min(finding.start for finding in learned if finding.note == name)
    expected = story.connections * (end - since + 1) / (story.seconds + 1)
    named = count >= max(NAMING_SHARE * expected, min(MIN_NAMING_VERDICTS, story.connections))
    return name if named or story.top.kind == LEARNED.kind else UNKNOWN
