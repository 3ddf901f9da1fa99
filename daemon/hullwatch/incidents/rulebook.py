"""The one matcher: which findings the rules cover, and what that leaves of an incident and of its connections."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network

import numpy as np
from msgspec.structs import replace

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.arrays import Floats, Ints
from hullwatch.data.flows import Flows
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.verdicts import LEARNED, VERDICTS
from hullwatch.incidents.cases import CORROBORATION, Standing
from hullwatch.incidents.incident import LOW, Incident
from hullwatch.incidents.learned import describe, unname
from hullwatch.incidents.rule import Pattern, Rule, alike, name_of, network_of, port_of
from hullwatch.incidents.scorer import PRIOR, risk_of
from hullwatch.incidents.summary import ORDER, evidence_with_peers, in_case, summarise

MAX_REMEMBERED = 50_000
"""As many findings as a site holds. Each takes most of a kilobyte here, also after the site has dropped it."""
MAX_UNEXPLAINED = 1.5
"""A finding that sums up others is theirs, unless it tried so many times as much as they did together."""


def is_raised(finding: Finding) -> bool:
    """Whether it would be of medium severity or worse on its own."""
    return bool(risk_of(evidence_with_peers(PRIOR, finding)) >= ALERT_RISK)


@dataclass(frozen=True)
class Ruling:
    """On the findings of one incident."""

    covered: dict[str, Rule]
    """By the finding's id."""
    left: list[Finding]
    strongest_is_left: bool

    def ceilings(self, flows: Flows, rows: Ints) -> Floats | float:
        """The most risk that each of these connections of the incident can have."""
        strongest = [max(self.left, key=_strength)] if self.strongest_is_left else []
        if not (raised := [*strongest, *filter(is_raised, self.left)]):
            return 0.0
        flows = flows.take(rows)
        ends = zip(
            flows.source_ip.tolist(), flows.destination_ip.tolist(), flows.destination_port.tolist(), strict=True
        )
        risk = np.inf if strongest else float(risk_of(max(map(_strength, raised))[0]))
        left = {_ends(each) for each in raised}
        return np.array([0.0 if left.isdisjoint(_widenings(*each)) else risk for each in ends])


class Rulebook:
    """Patterns are filed under one of their fields, so a finding is compared with only a few."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules = list(rules)
        self._filed = defaultdict[Hashable, list[tuple[int, Pattern]]](list)
        self._prefixes = defaultdict[tuple[str, int], set[int]](set)
        self._remembered: dict[Hashable, list[Rule]] = {}
        for place, rule in enumerate(self.rules):
            for pattern in rule.patterns:
                # A dismissal from before the device was known names it by its first address, which is its id.
                is_bound = rule.scope and not pattern.device and "/" not in pattern.source
                bound = replace(pattern, device=pattern.source) if is_bound else pattern
                self._filed[self._key(bound)].append((place, bound))

    def covering(self, finding: Finding, classes: frozenset[str] = frozenset()) -> Rule | None:
        """The first rule that names a finding. `classes` are what the model calls its connections."""
        if not self.rules:
            return None
        if finding.kind == LEARNED.kind:
            classes = frozenset([finding.note])
        f = finding
        ends = f.source, f.destination, f.source_network, f.destination_network, f.domain, f.port, f.main_port
        if (
            rules := self._remembered.get(key := (f.id, f.incident, f.direction, f.device, f.mac, classes, ends))
        ) is None:
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            filed = (each for under in self._keys(f) for each in self._filed.get(under, ()))
            places = sorted({place for place, pattern in filed if pattern.matches(f, classes)})
            rules = self._remembered[key] = [self.rules[at] for at in places if self.rules[at].site in (None, f.site)]
        return next((rule for rule in rules if rule.until is None or f.end <= rule.until), None) if rules else None

    def ruling(self, findings: Sequence[Finding]) -> Ruling:
        # A class may be named after a kind. A rule for that kind must not take in the incident's other kinds.
        classes = frozenset(each.note for each in findings if each.kind == LEARNED.kind and each.note not in DETECTORS)
        covered = {each.id: rule for each in findings if (rule := self.covering(each, classes))}
        if named := [each for each in findings if each.id in covered]:
            for finding in findings:
                if finding.id not in covered and (other := _repeated(finding, named, findings, covered)):
                    covered[finding.id] = covered[other.id]
        left = [each for each in findings if each.id not in covered]
        return Ruling(covered, left, not covered or max(findings, key=_strength).id not in covered)

    def apply(self, incident: Incident, findings: Sequence[Finding]) -> Incident:
        """The incident as it is listed: whole, dismissed, or what is left of it. It may be repeated."""
        whole = replace(incident.whole or incident, dismissed_by="", suppressed=False)
        if not (ruling := self.ruling(findings)).covered:
            return whole
        if ruling.left:
            left = summarise(whole.id, ruling.left, whole.raised)
            describe(left, ruling.left)
            if whole.class_ == UNKNOWN:
                unname(left)
            # Its case vouches for its strongest finding, and not for what is left without that.
            lift = tuple(sign for sign in whole.signs if sign.name == CORROBORATION and ruling.strongest_is_left)
            left = in_case(left, Standing(whole.case, lift, whole.raised))
            if min(left.severity, whole.severity) > LOW:
                raised = whole.raised and max(whole.raised, left.opened)
                return replace(left, risk=min(left.risk, whole.risk), raised=raised, whole=whole)
            if ruling.strongest_is_left:
                return whole
        strongest = max((each for each in findings if each.id in ruling.covered), key=_strength)
        rule = ruling.covered[strongest.id]
        return replace(whole, dismissed_by=rule.id, suppressed=rule.in_pipeline)

    def _key(self, pattern: Pattern) -> Hashable:
        if pattern.incident or pattern.name or pattern.zone:
            return pattern.incident or pattern.name or f".{pattern.zone}"
        if pattern.device and not pattern.destination:
            return pattern.device
        for side, text in (("destination", pattern.destination), ("source", pattern.source * (not pattern.device))):
            if network := network_of(text):
                self._prefixes[side, network.version].add(network.prefixlen)
                return _network_key(side, network, network.prefixlen)
        return pattern.port

    def _keys(self, finding: Finding) -> Iterator[Hashable]:
        name = name_of(finding)
        yield from (
            None,
            port_of(finding),
            finding.incident,
            name,
            *([finding.host, finding.mac] if finding.source else []),
        )
        yield from (name[place:] for place, letter in enumerate(name) if letter == ".")
        for side, text in (
            ("destination", finding.destination or finding.destination_network),
            ("source", finding.source or finding.source_network),
        ):
            if self._prefixes and (network := network_of(text)):
                yield from (
                    _network_key(side, network, each) for each in self._prefixes.get((side, network.version), ())
                )


def _strength(finding: Finding) -> tuple[float, int, str]:
    return evidence_with_peers(PRIOR, finding), -ORDER[finding.kind], finding.id


def _network_key(side: str, network: IPv4Network | IPv6Network, prefix: int) -> Hashable:
    return side, prefix, int(network.network_address) >> (network.max_prefixlen - prefix)


def _repeated(
    finding: Finding, named: Sequence[Finding], findings: Sequence[Finding], covered: dict[str, Rule]
) -> Finding | None:
    """The covered finding whose connections this one only holds again, if there is one."""
    if finding.subject == VERDICTS.name:
        around = set(_widenings(*_ends(finding)))
        behaviours = (each for each in named if each.subject != VERDICTS.name and _ends(each) in around)
        return next((each for each in behaviours if covered[each.id].scope or is_raised(each)), None)
    if len(kinds := alike(finding.kind)) > 1:
        return next((each for each in named if each.kind in kinds and each.profile == finding.profile), None)
    if DETECTORS[finding.kind].subjects_overlap and not finding.destination and finding.port is None:
        parts = [
            each
            for each in findings
            if (each.kind, each.source) == (finding.kind, finding.source) and each.subject != finding.subject
            if each.end >= finding.start and (each.destination or each.port is not None)
        ]
        if finding.distinct <= MAX_UNEXPLAINED * sum(each.distinct for each in parts):
            return next((each for each in parts if each.id in covered), None)
    return None


def _ends(finding: Finding) -> tuple[str, str, float | None]:
    return finding.source, finding.destination, finding.port


def _widenings(source: str, destination: str, port: float | None) -> Iterator[tuple[str, str, float | None]]:
    """The ends of the findings that may hold such a connection."""
    return ((one, other, each) for one in (source, "") for other in (destination, "") for each in (port, None))
