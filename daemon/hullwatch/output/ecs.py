"""The shape of a published verdict: an Elastic Common Schema document."""

from msgspec import Raw, Struct, field

ECS = Raw(b'{"version":"8.17.0"}')
CATEGORY = Raw(b'["intrusion_detection","network"]')


class Part(Struct, omit_defaults=True, gc=False):
    """A part of a document. A field that has its default is left out."""


class Event(Part):
    id: str
    kind: str
    category: Raw
    start: str | None = None
    end: str | None = None
    duration: int | None = None
    severity: int | None = None
    reason: str | None = None


class Decision(Part):
    class_: str = field(name="class")
    confidence: float


class Own(Decision):
    model: int
    sensors: dict[str, Decision]
    novel: bool
    correction: int = 0
    nearest: str = ""
    missing: list[str] | None = None
    incident: str | None = None
    suppressed: bool = False


class Endpoint(Part):
    ip: str | None = None
    address: str | None = None
    port: int | None = None
    bytes: int | None = None
    packets: int | None = None


class Network(Part):
    transport: str | None = None
    protocol: str | None = None
    community_id: str | None = None


class Verdict(Part):
    timestamp: str = field(name="@timestamp")
    ecs: Raw
    event: Event
    observer: dict[str, str]
    hullwatch: Own
    source: Endpoint | None = None
    destination: Endpoint | None = None
    network: Network | None = None
    rule: dict[str, str] | None = None
