"""From the columns that a behaviour claims to findings."""

import numpy as np

from hullwatch.behaviours.subjects import Keys, mix, text_key
from hullwatch.behaviours.totals import DESTINATIONS, NAMES, PORTS, SOURCES, TRANSPORTS, Claims
from hullwatch.behaviours.traffic import Traffic
from hullwatch.data.arrays import Ints
from hullwatch.incidents.incident import CHANNELS, Finding, Kind


def finding_keys(traffic: Traffic, claims: Claims) -> Keys:
    """A channel is the same finding for ever. Anything else is a new one after each long pause."""
    born = claims.totals["born"] * (claims.subject not in CHANNELS)
    subject = np.full(len(born), text_key(claims.subject), np.uint64)
    return mix(subject, traffic.sites[claims.rows], claims.keys, born)


def findings_at(traffic: Traffic, claims: Claims, places: Ints, ids: list[str], *, by_site: bool) -> list[Finding]:
    """The findings as they stood at these of the claimed connections."""
    rows, totals, flows = claims.rows[places], claims.totals[places], traffic.flows
    sources, destinations = flows.source_ip[rows].tolist(), flows.destination_ip[rows].tolist()
    several, directions = totals["several"].tolist(), flows.direction[rows].tolist()
    sites, transports = flows.site[rows].tolist(), flows.transport[rows].tolist()
    domains = (
        traffic.zones[rows].text() if claims.subject == "zone" else flows.domain[rows].text() * traffic.named[rows]
    )
    ports = np.where(np.isnan(flows.destination_port[rows]) | traffic.icmp[rows], -1, traffic.port[rows]).tolist()
    sums = totals[["start", "end", "connections", "sent", "received", "peak", "port", "lead"]].tolist()
    kinds, measures = ({name: part[name][places].tolist() for name in part} for part in (claims.kinds, claims.measures))
    keys, opened = claims.keys[places].tolist(), traffic.starts[rows].tolist()
    found = []
    for i, (start, end, connections, sent, received, peak, main_port, lead) in enumerate(sums):
        evidence: dict[Kind, float] = {name: round(kinds[name][i], 4) for name in kinds}  # type: ignore[misc]
        one_name = claims.subject in ("name", "zone") or not several[i] & (NAMES | DESTINATIONS)
        finding = Finding(
            id=ids[i],
            kind=kind_of(evidence),
            subject=claims.subject,
            key=0 if claims.subject in ("listed", "verdicts") else keys[i],
            site=sites[i] if by_site else "",
            direction=directions[i],
            source="" if several[i] & SOURCES else sources[i],
            destination="" if several[i] & DESTINATIONS else destinations[i],
            domain=domains[i] if one_name else "",
            port=None if several[i] & PORTS or ports[i] < 0 else ports[i],
            main_port=main_port if main_port and lead >= 0.8 * connections else None,
            transport="" if several[i] & TRANSPORTS else transports[i],
            addresses=(sources[i], destinations[i]),
            start=start,
            end=end,
            opened=opened[i],
            connections=connections,
            sent=int(sent),
            received=int(received),
            evidence=peak,
            kinds=evidence,
            measures={name: round(measures[name][i], 4) for name in measures},
            note="" if claims.notes is None else claims.notes[places[i]],
        )
        found.append(finding)
    return found


def kind_of(evidence: dict[Kind, float]) -> Kind:
    """The first with evidence enough, or else the strongest."""
    return max(evidence, key=lambda kind: min(evidence[kind], 0))


def renew(finding: Finding, latest: Finding, peaks: dict[Kind, float]) -> Finding:
    """Carry over what its profile does not know, or has lost by being evicted."""
    latest.incident, latest.opened, latest.groups = finding.incident, finding.opened, finding.groups
    latest.peers, latest.suppressed = finding.peers, finding.suppressed
    latest.start, latest.end = min(finding.start, latest.start), max(finding.end, latest.end)
    latest.connections = max(finding.connections, latest.connections)
    latest.evidence, latest.measures = max(finding.evidence, latest.evidence), finding.measures | latest.measures
    latest.kinds = {kind: max(finding.kinds[kind], round(peak, 4)) for kind, peak in peaks.items()}
    latest.kind = kind_of(latest.kinds)
    return latest
