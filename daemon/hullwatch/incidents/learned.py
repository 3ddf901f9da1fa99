"""What the ranking sees of an incident, and its lesson as a sign."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from zlib import crc32

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.domains import is_hosted, registered_domain
from hullwatch.data.snapshot import IMPORTED, Example, Snapshot
from hullwatch.detectors.alerts import ALERT, INTEL
from hullwatch.detectors.channels import NTP_PORT, USUAL_PORTS
from hullwatch.detectors.controllers import MAX_INDICATOR_USERS
from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.generated_names import GENERATED_NAMES
from hullwatch.detectors.listed import LISTED
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import OPENS
from hullwatch.detectors.traits import TLS_PORTS
from hullwatch.detectors.tunnel import TUNNEL
from hullwatch.detectors.verdicts import LEARNED
from hullwatch.incidents.incident import LEARNED_SIGN, Incident
from hullwatch.incidents.scorer import DIGITS
from hullwatch.incidents.summary import KNOWN_AS
from hullwatch.model.ranking import OWNED, Lesson, Ranking
from hullwatch.text import counted

COMMON_PORTS = {*USUAL_PORTS, *TLS_PORTS, 22, 25, 8000, 8080}
RELAY_PORTS = (53, NTP_PORT, 853)
"""Malware uses the same resolvers and time servers as everyone, however few hosts here do."""
MAX_SHARES = 16
LATER_SPREAD = 2
"""What was seen to spread may since have reached so many times as many hosts, and still be an indicator."""
CONTROL_TACTICS = ("Command and Control", "Exfiltration", "Initial Access")
SPOT_CHECK_ONE_IN, OWNED_SPOT_CHECK_ONE_IN = 20, 50
"""Of what could be lowered; and of that with a dismissed domain or certificate, which is harder to copy."""
PERIOD_TOLERANCE = 0.15
SOURCES = sorted({each.source for each in DETECTORS.values()})
WORDS = {"client": "client software", "address": "destination"}


def describe(incident: Incident, findings: Sequence[Finding]) -> None:
    """Give an incident what `snapshot_of` needs of its findings."""
    behaviours = [each for each in findings if DETECTORS[each.kind].source != LEARNED.source] or findings
    top = max(behaviours, key=lambda each: each.evidence)
    raised = [each for each in behaviours if each.evidence >= 0 or each is top]
    incident.role = max(each.role for each in findings)
    incident.grounds = tuple(sorted({_signature(each) or DETECTORS[each.kind].source for each in raised}))
    incident.shares, incident.indicators = _shares(incident, findings, raised), _indicators(incident, findings)
    if incident.sources.get(LEARNED.source, OPENS) >= top.evidence:
        incident.behind_model = {sign.name: sign.weight for sign in top.signs}


def _signature(finding: Finding) -> str:
    """A notice's text tells of its traffic, with hosts and accounts, so it is kept apart and is never exported."""
    what = "notice" if finding.measures.get("notice") else "signature"
    return f"{what}:{finding.note}" if finding.kind == ALERT.kind else ""


def _shares(incident: Incident, findings: Sequence[Finding], raised: Sequence[Finding]) -> tuple[str, ...]:
    """A web port is anyone's, so it is not among them. A host's role only narrows what these lower."""
    shares = set(filter(None, map(_signature, raised)))
    if incident.kind == TUNNEL.kind:
        shares |= {f"domain:{registered_domain(name)}" for name in incident.names if len(incident.names) == 1}
    elif incident.kind == GENERATED_NAMES.kind:  # Its destination is only the resolver.
        shares |= {f"host:{incident.site}/{incident.source}"}
    elif incident.direction == "outbound":
        by_end = defaultdict[tuple[str, ...], set[str]](set)
        for finding in (each for each in findings if each.destination or each.domain):
            domain = registered_domain(finding.domain) or finding.server
            # A provider that hands out names serves all its customers with one certificate.
            certificate = "" if is_hosted(domain) else finding.certificate
            known = {"domain": domain, "certificate": certificate, "client": finding.client}
            by_end[finding.addresses] |= {f"{what}:{value}" for what, value in known.items() if value}
        # An intruder's channel may join a habit's incident, so only what all its raised channels have counts.
        shares |= set.intersection(*(by_end[finding.addresses] for finding in raised))
        if not any(finding.domain or finding.server for finding in findings):
            shares |= {f"address:{incident.destination}"} if incident.destination else set()
            port, *others = {finding.port or finding.main_port for finding in raised}
            if port and not others and port not in COMMON_PORTS:
                shares.add(f"port:{port}/{incident.transport}")
    elif incident.kind != ALERT.kind:
        host = incident.source if incident.direction == "internal" else incident.destination
        shares |= {f"host:{incident.site}/{host}"} if host else set()
    return tuple(sorted(shares)[:MAX_SHARES])


def _indicators(incident: Incident, findings: Sequence[Finding]) -> tuple[str, ...]:
    technique = DETECTORS[incident.kind].technique
    if incident.kind == TUNNEL.kind:
        users = max(incident.users or 1, *(each.site_users.get("name", 0) for each in findings))
        return (f"domain:{incident.domain}",) if incident.domain and users <= MAX_INDICATOR_USERS else ()
    is_control = incident.kind != GENERATED_NAMES.kind and (not technique or technique.tactic in CONTROL_TACTICS)
    if incident.direction != "outbound" or not is_control:
        return ()
    spreading = (each for each in findings if any(sign.name == "spreading" for sign in each.signs))
    most_users = max([MAX_INDICATOR_USERS, *(LATER_SPREAD * each.measures["users"] for each in spreading)])
    ends = (each for each in findings if (each.port or each.main_port) not in RELAY_PORTS)
    return tuple(sorted({value for each in ends for value in _rare_ends(each, most_users)})[: MAX_SHARES * 16])


def _rare_ends(finding: Finding, most_users: float) -> list[str]:
    """A content network has many addresses, each of which may be rare here. Its names and certificates give it away."""
    ends = {"name": finding.domain, "address": finding.destination, "certificate": finding.certificate}
    shared = {what for what in ends if finding.site_users.get(what, inf) > most_users}
    # Behind a popular name, only a rare certificate tells an intruder's server from one of the owner's.
    is_rare = not shared or (shared == {"name"} and finding.certificate)
    if not (is_rare and finding.destination) or is_hosted(finding.domain or finding.server):
        shared |= {"address", "certificate"}
    return [f"{what}:{value}" for what, value in ends.items() if value and what not in shared]


def snapshot_of(incident: Incident) -> Snapshot | None:
    """None for an incident of an earlier release, which has no signs."""
    if not incident.sources:
        return None
    # The connection SVMs see only a shape, which a habit may share with an attack. So a behaviour comes first.
    source = max(incident.sources, key=lambda each: (each != LEARNED.source, incident.sources[each]))
    count, signs = max(incident.connections, 1), incident.behind_model or {s.name: s.weight for s in incident.signs}
    declared = {sign.name for each in DETECTORS.values() if each.source == source for sign in each.signs}
    return Snapshot(
        incident=incident.id,
        source=source,
        evidence=incident.sources[source],
        signs={name: weight for name, weight in signs.items() if name in declared},
        period=incident.period or 0.0,
        sent=round(incident.sent / count),
        received=round(incident.received / count),
        connections=incident.connections,
        grounds=incident.grounds,
        shares=incident.shares,
        indicators=incident.indicators,
        role=incident.role,
        host=incident.source,
        end=incident.end,
    )


def teach(ranking: Ranking, incident: Incident, findings: Sequence[Finding]) -> None:
    """Give an incident the ranking's sign, and the decisions behind it."""
    snapshot = snapshot_of(incident) if ranking.machines or ranking.beacons or ranking.lookalikes else None
    if snapshot is None:
        return
    if incident.class_ != UNKNOWN and not ranking.allows_name(snapshot, incident.class_):
        incident.doubts += (f"It differs from what was confirmed as {incident.class_}, so it does not take that name.",)
        unname(incident)
    lesson = ranking.judge_verdicts(snapshot, SOURCES) if incident.kind == LEARNED.kind else None
    if (lesson := lesson or ranking.judge(snapshot)) is None:
        return
    shift, text = lesson.shift, _reason(lesson, snapshot)
    if shift < 0:
        if any(map(is_listed, findings)):
            return
        shift = min(max(snapshot.evidence + shift, OPENS) - max(incident.sources.values()), 0)
        unname(incident)
        is_owned = any(shared.startswith(OWNED) for shared in lesson.shares)
        if crc32(incident.id.encode()) % (OWNED_SPOT_CHECK_ONE_IN if is_owned else SPOT_CHECK_ONE_IN) == 0:
            shift, text = 0.0, f"{text} It is shown all the same, as one of a few that check the learning."
    incident.learned = WeighedSign(LEARNED_SIGN, len(lesson.like), round(shift, DIGITS), text)
    incident.learned_from = tuple(each.decision for each in lesson.like if not _confirms(each, snapshot))[:10]


def unname(incident: Incident) -> None:
    incident.class_, incident.message = UNKNOWN, incident.message.replace(KNOWN_AS.format(incident.class_), "")


def is_listed(finding: Finding) -> bool:
    """By a threat list, by the sensor's own, or as a confirmed controller."""
    return any(DETECTORS[finding.kind].source == LISTED.source or sign.name == INTEL.name for sign in finding.signs)


def _confirms(example: Example, snapshot: Snapshot) -> bool:
    return example.is_attack and example.snapshot.incident == snapshot.incident


def _reason(lesson: Lesson, snapshot: Snapshot) -> str:
    if any(_confirms(each, snapshot) for each in lesson.like):
        return "You confirmed it."
    nearest = lesson.like[0]
    same = list(dict.fromkeys(WORDS.get(what := shared.partition(":")[0], what) for shared in lesson.shares))
    if snapshot.period and abs(nearest.snapshot.period / snapshot.period - 1) < PERIOD_TOLERANCE:
        same.append("period")
    if snapshot.role and snapshot.role == nearest.snapshot.role:
        same.append(f"role ({snapshot.role})")
    verb = "confirmed" if nearest.is_attack else "dismissed"
    sides = {"another site" if each.snapshot.incident.startswith(IMPORTED) else "you" for each in lesson.like}
    who = " and ".join(sorted(sides, reverse=True))
    return f"It is like {counted(len(lesson.like), 'incident')} that {who} {verb}: same {', same '.join(same)}."
