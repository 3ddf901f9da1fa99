"""Incidents with one cause form a case, and independent evidence raises each of them.

Two incidents are steps of one thing if they began close in time on one host, if one is a hop to the host on which the
other then began, or if they share a rare destination. Each detector belongs to a source of evidence, such as timing or
signatures, and the sources are fused by Dempster's rule, as the SVMs' sensors are. A case is the connected steps that
reach medium. It never splits, and of two that merge the older keeps its id.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from math import floor, inf

import numpy as np

from hullwatch.data.domains import registered_domain
from hullwatch.detectors.finding import WeighedSign
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import OPENS
from hullwatch.detectors.verdicts import LEARNED
from hullwatch.incidents.grouping import id_of
from hullwatch.incidents.incident import Incident
from hullwatch.incidents.scorer import DIGITS
from hullwatch.model.fusion import dempster

CORROBORATION, EXPLAINED = "corroboration", "explained"
NEAR_SECONDS = 4 * 3600
"""Steps begin within so long of each other. So a host's old habit lends nothing to a new incident."""
HOP_SLACK_SECONDS = 600
MIN_CAUSE_EVIDENCE, MIN_HOP_EVIDENCE, MAX_HOPS = -1.0, -0.5, 4
"""A step lends from the first evidence up, and a hop from the second, or if such a step led up to it."""
SAME_KIND_SECONDS = 86_400
"""Raised incidents of one source on one host, or on one destination, are one case across so long a pause."""
RELIABILITIES = (0.6, 0.4, 0.25)
"""Of the strongest other source, the next, and the third. Any further one counts for nothing."""
SAME_SOURCE_RELIABILITIES = (0.1, 0.05)
"""Of other raised incidents from the incident's own source, which say much the same."""
MAX_LENT, LENT_STEP = 2.0, 0.25
"""The most evidence that a step is credited with, and its resolution, so that few changes reach its neighbours."""
MAX_LIFT_FACTOR = 5.0
"""An incident gains at most so many times what it has above `OPENS`. One with nothing of its own stays low."""
MAX_NEIGHBOURS = 256
"""For each host and each destination, the latest so many steps are looked at."""


@dataclass(frozen=True)
class Step:
    """What cases need of an incident."""

    id: str
    kind: str
    source: str
    lent: tuple[tuple[str, float], ...]
    """The evidence of each of its sources."""
    unlowered: tuple[tuple[str, float], ...]
    """The same as if nothing had been dismissed, which is what it lends to a confirmed incident."""
    host: str
    device: str
    """The id of the host's device, unless the step comes from outside."""
    target: str
    """The home host that it leads on to."""
    server: str
    """The home host that it went to, such as a resolver."""
    destinations: frozenset[str]
    """Their registered domains, or else their addresses."""
    address: str
    habit: str
    """What other hosts with the same cause would do alike, apart from the destination."""
    start: float

    @classmethod
    def of(cls, incident: Incident) -> "Step | None":
        """None for what has no one host, or comes from outside without getting in."""
        detector, inbound = DETECTORS[incident.kind], incident.direction == "inbound"
        learned = incident.learned.weight if incident.learned else 0
        host = incident.destination if inbound else incident.source
        if not host or incident.direction == "external" or (inbound and not detector.reaches_target):
            return None
        if max(incident.sources.values(), default=OPENS) <= OPENS:
            return None
        if any(sign.name == EXPLAINED for sign in incident.signs):  # The same connections are no second step.
            return None
        internal, outbound = incident.direction == "internal", incident.direction == "outbound"
        names = incident.names if outbound or detector.source == "names" else ()
        # A scan's targets are not its controllers.
        peers = incident.related if outbound and detector.source != "probing" else ()
        return cls(
            id=incident.id,
            kind=incident.kind,
            source=max(incident.sources, key=incident.sources.__getitem__),
            lent=_lent(incident, learned),
            unlowered=_lent(incident, max(learned, 0)),
            host=host,
            device="" if inbound else incident.device or host,
            target=incident.destination if internal and detector.reaches_target else "",
            server=incident.destination if internal else "",
            destinations=frozenset(map(registered_domain, names)) or frozenset(peers) - {host},
            address=incident.destination,
            habit=_habit(incident),
            start=incident.start,
        )

    @property
    def strong(self) -> set[str]:
        return {self.source, *(source for source, evidence in self.lent if evidence >= 0)}

    def places(self) -> set[str]:
        return {self.host, self.device, self.target, self.server, *self.destinations, self.habit} - {""}

    def is_on_host_of(self, other: "Step") -> bool:
        return self.device == other.device if self.device and other.device else self.host == other.host

    def adjoins(self, other: "Step") -> bool:
        if self.is_on_host_of(other):
            return abs(self.start - other.start) <= NEAR_SECONDS
        return any(
            hop.target == then.host and -HOP_SLACK_SECONDS <= then.start - hop.start <= NEAR_SECONDS
            for hop, then in ((self, other), (other, self))
        )

    def echoes(self, other: "Step") -> bool:
        """Whether it is only the model's verdict on the other's connections."""
        return self.kind == LEARNED.kind and bool(self.address) and self.address == other.address

    def follows(self, other: "Step") -> bool:
        """Whether the other, which adjoins it, came first on its host and is more than a visit from there."""
        here = other.target == self.host or (self.is_on_host_of(other) and not other.target)
        return here and other.start <= self.start + HOP_SLACK_SECONDS

    def is_like(self, other: "Step") -> bool:
        """The same behaviour again, the same controller or habit, or a resolver's own leg of its client's lookups."""
        relayed = (
            self.kind == other.kind
            and self.source == "names"
            and (self.server == other.host or other.server == self.host)
        )
        shares = not self.destinations.isdisjoint(other.destinations)
        alike = bool(self.habit) and self.habit == other.habit
        if alike and self.source == "names":  # One machine asks over IPv4 and IPv6 at once.
            alike = (":" in self.host) != (":" in other.host) and abs(self.start - other.start) <= HOP_SLACK_SECONDS
        return shares or alike or relayed or (self.is_on_host_of(other) and not self.strong.isdisjoint(other.strong))


@dataclass(frozen=True)
class Standing:
    """What its case adds to an incident."""

    case: str
    signs: tuple[WeighedSign, ...] = ()
    raised: float | None = None
    """When it reached medium with their help."""


class Cases:
    def __init__(self, site: str) -> None:
        self._site = site
        self._steps: dict[str, Step] = {}
        self._incidents: dict[str, Incident] = {}
        self._by_key: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._case: dict[str, str] = {}
        """Of each step that has reached medium."""
        self._members: dict[str, set[str]] = {}
        self._confirmed = frozenset[str]()
        self._adjoining_steps: dict[Step, list[Step]] = {}
        """Kept during one update, in which no step changes once all are noted."""

    def restore(self, incident: Incident) -> None:
        self._note(incident)
        if incident.raised is not None and incident.case and incident.id in self._steps:
            self._case[incident.id] = incident.case
            self._members.setdefault(incident.case, set()).add(incident.id)

    def update(self, incidents: Iterable[Incident], confirmed: frozenset[str] = frozenset()) -> dict[str, Standing]:
        """Take incidents as they stand alone. Returns their standing, and every other that may have changed."""
        affected, moved, self._confirmed = dict[str, None](), list[Step](), confirmed
        for incident in incidents:
            before, affected[incident.id] = self._steps.get(incident.id), None
            if (step := self._note(incident)) != before:
                moved += filter(None, (before, step))
        for step in moved:
            affected |= dict.fromkeys(other.id for other in self._near(step))
        lifts = {id_: self._added(id_) for id_ in affected}
        rising = [id_ for id_, (signs, _) in lifts.items() if id_ in self._steps and self._evidence(id_, signs) >= 0]
        changed = {step.id for step in moved}
        for id_ in sorted((id_ for id_ in rising if id_ in changed or id_ not in self._case), key=self._age):
            lifts |= {other: self._added(other) for other in self._join(self._steps[id_]) - lifts.keys()}
        self._adjoining_steps = {}
        return {id_: Standing(self._case.get(id_) or self._own_case(id_), *lift) for id_, lift in lifts.items()}

    def forget(self, id_: str) -> None:
        self._unindex(id_)
        self._incidents.pop(id_, None)
        if case := self._case.pop(id_, ""):
            self._members[case].discard(id_)
            if not self._members[case]:
                del self._members[case]

    def _note(self, incident: Incident) -> Step | None:
        step, self._incidents[incident.id] = Step.of(incident), incident
        if step != self._steps.get(incident.id):
            self._unindex(incident.id)
            if step:
                self._steps[step.id] = step
                for key in step.places():
                    self._by_key[key][step.id] = None
        return step

    def _unindex(self, id_: str) -> None:
        for key in step.places() if (step := self._steps.pop(id_, None)) else ():
            del self._by_key[key][id_]
            if not self._by_key[key]:
                del self._by_key[key]

    def _around(self, step: Step) -> list[Step]:
        ids = {id_ for key in step.places() for id_ in islice(reversed(self._by_key.get(key, {})), MAX_NEIGHBOURS)}
        return [self._steps[id_] for id_ in sorted(ids - {step.id})]

    def _adjoining(self, step: Step) -> list[Step]:
        if (found := self._adjoining_steps.get(step)) is None:
            found = self._adjoining_steps[step] = list(filter(step.adjoins, self._around(step)))
        return found

    def _near(self, step: Step) -> list[Step]:
        """The steps that adjoin it, and if it is raised, the raised ones at the other end of a hop between them."""
        near = {other.id: other for other in self._adjoining(step)}
        for hop in [other for other in near.values() if other.target and not step.target][:MAX_HOPS]:
            for far in (each for each in self._adjoining(hop) if not each.target):
                first, then = (step, far) if hop.follows(step) else (far, step)
                if (
                    hop.follows(first)
                    and then.host == hop.target
                    and far.id != step.id
                    and min(self._evidence(far.id), self._evidence(step.id)) >= 0
                ):
                    near[far.id] = far
        return list(near.values())

    def _evidence(self, id_: str, signs: Iterable[WeighedSign] = ()) -> float:
        return max(self._incidents[id_].sources.values(), default=OPENS) + sum(sign.weight for sign in signs)

    def _added(self, id_: str) -> tuple[tuple[WeighedSign, ...], float | None]:
        """Decisions lower no step of a case that has other strong evidence."""
        (signs, raised), incident, step = self._lift(id_), self._incidents[id_], self._steps.get(id_)
        if (learned := incident.learned) is None:
            return signs, raised
        if learned.weight < 0 and step:
            around = (other for other in self._adjoining(step) if not other.echoes(step))
            if any(evidence >= 0 for other in around for _, evidence in other.lent):
                return signs, raised
            signs = ()
        return (*signs, learned), raised or incident.opened

    def _lift(self, id_: str) -> tuple[tuple[WeighedSign, ...], float | None]:
        if (step := self._steps.get(id_)) is None:
            return (), None
        around = self._near(step)
        # Any host gets visitors. A hop that is no more than a visit counts only if something led up to it.
        if step.target and not self._has_cause(step, MAX_HOPS):
            around = []
        # When watching begins, all of a host's habits begin at once. The faintest of them lend nothing.
        weak = id_ if self._evidence(id_) < 0 and not step.target else ""  # It must not vouch for its own witness.
        around = [other for other in around if self._has_cause(other, MAX_HOPS, weak)]
        offers = sorted(
            (
                (evidence, source, other)
                for other in (step, *around)
                for source, evidence in (other.unlowered if id_ in self._confirmed else other.lent)
                if evidence > OPENS and (other is not step or source != step.source)
            ),
            key=lambda offer: (-offer[0], offer[2] is not step, offer[2].start),
        )
        own = self._evidence(id_)
        strongest = {source: (evidence, source, other) for evidence, source, other in reversed(offers)}
        independent = [offer for offer in offers if strongest[offer[1]] == offer and offer[1] != step.source]
        alike = [offer for offer in offers if offer[1] == step.source and min(offer[0], own) >= 0]
        used = [*zip(RELIABILITIES, independent, strict=False), *zip(SAME_SOURCE_RELIABILITIES, alike, strict=False)]
        if not used:
            return (), None
        lift = min(
            _fused(own, [(reliability, offer[0]) for reliability, offer in used]) - own, MAX_LIFT_FACTOR * (own - OPENS)
        )
        lenders = list({offer[2].id: offer[2] for _, offer in used}.values())
        sign = WeighedSign(
            CORROBORATION,
            len(used),
            round(lift, DIGITS),
            _corroboration(step, lenders, [offer[1] for _, offer in used]),
        )
        return (sign,), max(self._age(id_)[1], self._age(lenders[0].id)[1])

    def _has_cause(self, step: Step, hops: int, but: str = "") -> bool:
        if self._evidence(step.id) >= (MIN_HOP_EVIDENCE if step.target else MIN_CAUSE_EVIDENCE):
            return True
        before = (other for other in self._adjoining(step) if step.follows(other))
        return bool(step.target and hops) and any(
            self._has_cause(other, hops - 1, but) for other in before if other.id != but
        )

    def _age(self, id_: str) -> tuple[bool, float, str]:
        """Those that reached medium alone come first, by when they did, which no batch's size changes."""
        incident = self._incidents[id_]
        alone = self._evidence(id_) >= 0 and incident.raised is not None
        return not alone, (incident.raised or inf) if alone else incident.opened, id_

    def _own_case(self, id_: str) -> str:
        return id_of(self._site, f"case|{id_}")

    def _join(self, step: Step) -> set[str]:
        """Merge its case with those of its raised neighbours. Returns the incidents whose case changed."""
        cases = {
            self._case[other.id] for other in self._around(step) if other.id in self._case and self._linked(step, other)
        }
        if step.id in self._case:
            cases.add(self._case[step.id])
        oldest = (
            min(cases, key=lambda case: min(map(self._age, self._members[case])))
            if len(cases) > 1
            else next(iter(cases), "")
        )
        case = oldest or self._own_case(step.id)
        moved = {step.id}.union(*(self._members.pop(other) for other in cases - {case}))
        self._members.setdefault(case, set()).update(moved)
        self._case |= dict.fromkeys(moved, case)
        return moved

    def _linked(self, step: Step, other: Step) -> bool:
        one, two = self._incidents[step.id], self._incidents[other.id]
        pause = max(one.start - two.end, two.start - one.end)
        return step.adjoins(other) or (step.is_like(other) and pause <= SAME_KIND_SECONDS)


def _lent(incident: Incident, shift: float) -> tuple[tuple[str, float], ...]:
    steps = ((source, floor((each + shift) / LENT_STEP)) for source, each in sorted(incident.sources.items()))
    return tuple((source, min(count * LENT_STEP, MAX_LENT)) for source, count in steps)


def _habit(incident: Incident) -> str:
    """The same use of one home server, or of one port on which programs find their peers."""
    if (source := DETECTORS[incident.kind].source) == "names":
        return f"{source}|{incident.kind}"
    if incident.port is None or incident.direction == "inbound":
        return ""
    if incident.direction == "internal" and incident.destination:
        return f"{source}|{incident.destination}|{incident.port}"
    has_peers = source == "probing" or (incident.transport == "udp" and incident.port > 1024)
    return f"{source}|{incident.port}" if has_peers else ""


def _fused(own: float, others: list[tuple[float, float]]) -> float:
    """The log odds after Dempster's rule, from each other source's reliability and evidence. The prior is `OPENS`."""
    reliability, evidence = np.array([(1.0, own), *others]).T
    log_odds = np.stack([np.zeros(len(evidence)), evidence], axis=1)
    harmless, intrusion = dempster(log_odds[None], reliability[None], np.array([0.0, OPENS]))[0]
    return float(intrusion - harmless)


def _corroboration(step: Step, lenders: list[Step], sources: list[str]) -> str:
    steps = ", ".join(f"{other.kind.replace('_', ' ')} {other.id}" for other in lenders if other is not step)
    if steps:
        return f"Other steps of its case speak for it: {steps}."
    return f"Independent evidence agrees: its {' and its '.join(sources)}."
