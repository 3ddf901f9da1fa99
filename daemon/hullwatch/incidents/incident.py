"""An incident is one thing to decide. It is made of findings: a bot's incident has one for each peer."""

from math import exp
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from hullwatch.behaviours.subjects import Subject
from hullwatch.config.pipeline import UNKNOWN
from hullwatch.data.scored_batch import ALERT_RISK

Kind: TypeAlias = Literal[
    "beacon", "persistent", "scan", "brute_force", "flood", "exfiltration", "tunnel", "listed", "learned", "anomaly"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
CHANNELS: tuple[Subject, ...] = ("name", "pair")
LOW, MEDIUM, HIGH, CRITICAL = 21, 47, 73, 99
SEVERITIES = {"low": LOW, "medium": MEDIUM, "high": HIGH, "critical": CRITICAL}
LEAST_RISK = {LOW: 0.0, MEDIUM: ALERT_RISK, HIGH: 73.0, CRITICAL: 90.0}
RISK_SCALE = 4.0
"""The evidence that takes a risk from medium to high."""


def risk_of(evidence: float) -> float:
    """Evidence, in nats, on a scale from 0 to 100. Below zero it never rounds up to medium.

    >>> [risk_of(evidence) for evidence in (-2, -0.001, 0, 4, 9)]
    [37.7, 49.9, 50.0, 73.1, 90.4]
    """
    return int(1000 / (1 + exp(-evidence / RISK_SCALE))) / 10


def severity_of(risk: float) -> int:
    return max(severity for severity, least in LEAST_RISK.items() if risk >= least)


class Finding(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What one profile shows. An address, name or port is empty where its connections have more than one."""

    id: str
    incident: str = ""
    kind: Kind
    subject: Subject
    key: int = 0
    """Its profile's key in `Subjects.of`, if it has one, by which its connections from before `opened` are found."""
    site: str = ""
    direction: str = ""
    source: str = ""
    destination: str = ""
    domain: str = ""
    port: int | None = None
    main_port: int | None = None
    """The one that nine in ten of its connections go to."""
    transport: str = ""
    addresses: tuple[str, ...] = ()
    """The two ends of its latest connection."""
    start: float
    end: float
    opened: float
    """The start of the connection that made it a finding."""
    connections: int = 0
    sent: int = 0
    received: int = 0
    evidence: float
    """The highest so far."""
    kinds: dict[Kind, float] = {}
    """The same for each kind of behaviour."""
    groups: tuple[str, ...] = ()
    """What later findings must share with it to join its incident."""
    suppressed: bool = False
    peers: int = 0
    """How many other peers of a bot its incident held before it."""
    measures: dict[str, float] = {}
    """What its behaviour measured, such as a beacon's `period` in seconds."""
    note: str = ""
    """The threat list's entry, or the class that the model gave."""


class Incident(Struct, kw_only=True, omit_defaults=True, gc=False):
    """Times are event times, in epoch seconds. An address, name or port is empty unless there is just one."""

    id: str
    kind: Kind
    class_: str = UNKNOWN
    risk: float = 0.0
    message: str = ""
    reasons: tuple[str, ...] = ()
    """Sentences that say why it is suspicious."""
    doubts: tuple[str, ...] = ()
    """Sentences that speak against that."""
    site: str = ""
    """Empty unless the pipeline has several."""
    direction: str = ""
    """ECS's inbound, outbound, internal or external."""
    source: str = ""
    destination: str = ""
    domain: str = ""
    port: int | None = None
    transport: str = ""
    related: tuple[str, ...] = ()
    start: float = 0.0
    end: float = 0.0
    raised: float | None = None
    """When it first reached medium severity."""
    connections: int = 0
    sent: int = 0
    received: int = 0
    users: int | None = None
    """How many home hosts use the destination, this one included."""
    period: float | None = None
    """A beacon's, in seconds."""
    suppressed: bool = False
    """Whether a `[[suppress]]` rule of the pipeline silences it."""
    dismissed_by: str = ""
    """The dismissal that covers it. The store sets this and `decision`."""
    decision: str = ""
    """The class that an analyst gave it."""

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
