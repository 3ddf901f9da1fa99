"""What the ranking sees of an incident, and its lesson as a sign."""

from collections.abc import Sequence
from zlib import crc32

from hullwatch.data.domains import registered_domain
from hullwatch.data.snapshot import Snapshot
from hullwatch.detectors.alerts import ALERT
from hullwatch.detectors.channels import USUAL_PORTS
from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.listed import LISTED
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import OPENS
from hullwatch.detectors.traits import TLS_PORTS
from hullwatch.detectors.tunnel import TUNNEL
from hullwatch.incidents.incident import LEARNED_SIGN, Incident
from hullwatch.incidents.scorer import DIGITS
from hullwatch.model.ranking import Lesson, Ranking
from hullwatch.text import counted

COMMON_PORTS = {*USUAL_PORTS, *TLS_PORTS, 22, 25, 8000, 8080}
MAX_SHARES = 16
MAX_INDICATOR_USERS = 3
"""A destination that more hosts use is shared or popular, unless it was seen to spread."""
CONTROL_TACTICS = ("Command and Control", "Exfiltration", "Initial Access")
SPOT_CHECK_ONE_IN = 20
PERIOD_TOLERANCE = 0.15
NEVER_LOWERED = LISTED.source
WORDS = {"client": "client software", "address": "destination"}


def shares_of(incident: Incident, findings: Sequence[Finding]) -> tuple[str, ...]:
    """A web port or a host's role is anyone's, so neither is among them."""
    shares = {f"signature:{finding.note}" for finding in findings if finding.kind == ALERT.kind}
    if incident.direction == "outbound" or incident.kind == TUNNEL.kind:
        shares |= {f"domain:{registered_domain(name)}" for name in incident.names}
    if incident.direction == "outbound":
        shares |= {f"certificate:{finding.certificate}" for finding in findings if finding.certificate}
        shares |= {f"client:{finding.client}" for finding in findings if finding.client}
        if incident.destination and not incident.names and incident.kind != TUNNEL.kind:
            shares.add(f"address:{incident.destination}")
        if not incident.names and (port := incident.port or findings[0].main_port) and port not in COMMON_PORTS:
            shares.add(f"port:{port}/{incident.transport}")
    elif incident.kind not in (ALERT.kind, TUNNEL.kind):
        host = incident.source if incident.direction == "internal" else incident.destination
        shares |= {f"host:{incident.site}/{host}"} if host else set()
    return tuple(sorted(shares)[:MAX_SHARES])


def indicators_of(incident: Incident, findings: Sequence[Finding]) -> tuple[str, ...]:
    technique, found = DETECTORS[incident.kind].technique, set[str]()
    if incident.kind == TUNNEL.kind:
        return (
            (f"domain:{incident.domain}",) if incident.domain and (incident.users or 1) <= MAX_INDICATOR_USERS else ()
        )
    if incident.direction != "outbound" or (technique and technique.tactic not in CONTROL_TACTICS):
        return ()
    for finding in findings:
        spreads = any(sign.name == "spreading" for sign in finding.signs)
        users, at_address = (finding.measures.get(name, float("inf")) for name in ("users", "address_users"))
        if users <= MAX_INDICATOR_USERS or spreads:
            found |= {f"name:{finding.domain}"} if finding.domain else set()
            # A certificate may cover a whole content network, so it counts only where its address does.
            if finding.destination and at_address <= users:
                found |= {f"address:{finding.destination}"}
                found |= {f"certificate:{finding.certificate}"} if finding.certificate else set()
    return tuple(sorted(found)[: MAX_SHARES * 16])


def snapshot_of(incident: Incident) -> Snapshot | None:
    """None for an incident of an earlier release, which has no signs."""
    if not incident.sources:
        return None
    count, source = max(incident.connections, 1), max(incident.sources, key=incident.sources.__getitem__)
    declared = {sign.name for each in DETECTORS.values() if each.source == source for sign in each.signs}
    return Snapshot(
        incident=incident.id,
        source=source,
        evidence=incident.sources[source],
        signs={sign.name: sign.weight for sign in incident.signs if sign.name in declared},
        period=incident.period or 0.0,
        sent=round(incident.sent / count),
        received=round(incident.received / count),
        shares=incident.shares,
        indicators=incident.indicators,
        host=incident.source,
        end=incident.end,
    )


def teach(ranking: Ranking, incident: Incident) -> None:
    """Give an incident the ranking's sign, and the decisions behind it."""
    snapshot = snapshot_of(incident) if ranking.machines and incident.shares else None
    if snapshot is None or (lesson := ranking.judge(snapshot)) is None:
        return
    shift = max(lesson.shift, min(OPENS - snapshot.evidence, 0))
    if shift < 0 and NEVER_LOWERED in incident.sources:
        return
    text = _reason(lesson, snapshot)
    if shift < 0 and crc32(incident.id.encode()) % SPOT_CHECK_ONE_IN == 0:
        shift, text = 0.0, f"{text} It is shown all the same, as one of a few that check the learning."
    incident.learned = WeighedSign(LEARNED_SIGN, len(lesson.like), round(shift, DIGITS), text)
    incident.learned_from = tuple(example.decision for example in lesson.like[:10])


def _reason(lesson: Lesson, snapshot: Snapshot) -> str:
    nearest = lesson.like[0]
    same = list(dict.fromkeys(WORDS.get(what := shared.partition(":")[0], what) for shared in lesson.shares))
    if snapshot.period and abs(nearest.snapshot.period / snapshot.period - 1) < PERIOD_TOLERANCE:
        same.append("period")
    verb = "confirmed" if nearest.is_attack else "dismissed"
    return f"It is like {counted(len(lesson.like), 'incident')} that you {verb}: same {', same '.join(same)}."
