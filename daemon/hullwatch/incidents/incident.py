"""An incident is one thing to decide. It is made of findings: a bot's incident has one for each peer."""

from collections.abc import Iterable

from msgspec import Struct

from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.scored_batch import ALERT_RISK
from hullwatch.detectors.controllers import CONTROLLER
from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.verdicts import LEARNED

LEARNED_SIGN = "decisions"
LOW, MEDIUM, HIGH, CRITICAL = 21, 47, 73, 99
SEVERITIES = {"low": LOW, "medium": MEDIUM, "high": HIGH, "critical": CRITICAL}
LEAST_RISK = {LOW: 0.0, MEDIUM: ALERT_RISK, HIGH: 73.0, CRITICAL: 90.0}


def severity_of(risk: float) -> int:
    return max(severity for severity, least in LEAST_RISK.items() if risk >= least)


class Incident(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Times are event times, in epoch seconds. An address, name or port is empty unless there is just one."""

    id: str
    kind: str
    class_: str = UNKNOWN
    risk: float = 0.0
    case: str = ""
    sources: dict[str, float] = {}
    """Its own evidence from each source, before its case adds any."""
    message: str = ""
    signs: tuple[WeighedSign, ...] = ()
    """Those of its strongest finding at its peak, the largest first."""
    reasons: tuple[str, ...] = ()
    """Sentences that say why it is suspicious."""
    doubts: tuple[str, ...] = ()
    """Sentences that speak against that."""
    behind_model: dict[str, float] = {}
    """Where `signs` are the model's: the weights of the strongest behaviour's."""
    grounds: tuple[str, ...] = ()
    shares: tuple[str, ...] = ()
    indicators: tuple[str, ...] = ()
    role: str = ""
    """As in its `Snapshot`."""
    learned: WeighedSign | None = None
    learned_from: tuple[str, ...] = ()
    """What the ranking makes of it, and by which decisions, its own confirmation aside.

    The sign is among `signs` unless its case outweighs it.
    """
    lowered: bool = False
    """Whether it would be medium or worse but for that."""
    promoted: bool = False
    """Whether it would be low but for that."""
    afterwards: bool = False
    """Whether a look back through the history found it, or part of it."""
    site: str = ""
    """Empty for the default site."""
    direction: str = ""
    """ECS's inbound, outbound, internal or external."""
    source: str = ""
    device: str = ""
    """The id of the source's device, where the logs tell, with its MAC and its name below."""
    mac: str = ""
    host_name: str = ""
    destination: str = ""
    domain: str = ""
    port: int | None = None
    transport: str = ""
    related: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    start: float = 0.0
    end: float = 0.0
    opened: float = 0.0
    raised: float | None = None
    """When it first reached medium severity."""
    connections: int = 0
    sent: int = 0
    received: int = 0
    users: int | None = None
    """How many home hosts use the destination, this one included."""
    period: float | None = None
    """A beacon's, in seconds."""
    dismissed_by: str = ""
    """The rule that covers it."""
    suppressed: bool = False
    """Whether that is a `[[suppress]]` rule of the pipeline."""
    whole: "Incident | None" = None
    """If this is only what rules leave of an incident: all of it."""
    decision: str = ""
    """The class that an analyst gave it. The store sets this and the next."""
    decided_before: str = ""
    """That class, once the incident has gone beyond what was decided."""

    @property
    def case_id(self) -> str:
        """One that an earlier release stored is a case of its own."""
        return self.case or self.id

    @property
    def learning(self) -> str:
        """What decisions and labels did to it: "lowered", "found" or nothing."""
        if self.severity == LOW:
            return "lowered" * self.lowered
        raised_by = [source for source, evidence in self.sources.items() if evidence >= 0]
        is_only_like_labels = self.class_ != UNKNOWN and raised_by == [LEARNED.source]
        taught_itself = self.learned is not None and not self.learned_from
        is_raised = (self.promoted or is_only_like_labels) and not taught_itself
        return "found" * (is_raised or self.kind == CONTROLLER.kind)

    @property
    def severity(self) -> int:
        return severity_of(self.risk)

    @property
    def severity_name(self) -> str:
        return next(name for name, severity in SEVERITIES.items() if severity == self.severity)


class IncidentUpdate(Struct, gc=False):
    """An incident as it now stands, with those of its findings that have changed."""

    incident: Incident
    findings: list[Finding]


def by_case(incidents: Iterable[Incident]) -> list[Incident]:
    """Case by case, the worst case first, and within each the worst incident first."""
    ranked, places = sorted(incidents, key=lambda incident: (-incident.risk, incident.id)), dict[str, int]()
    return sorted(ranked, key=lambda incident: places.setdefault(incident.case_id, len(places)))
