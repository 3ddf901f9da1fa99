"""The shape of a published verdict: an Elastic Common Schema document."""

from msgspec import Raw, Struct, field

ECS = Raw(b'{"version":"8.17.0"}')
CATEGORY = Raw(b'["intrusion_detection","network"]')


class Fields(Struct, omit_defaults=True, gc=False):
    """A document, or a set of its fields. A field that has its default is left out."""


class Event(Fields):
    id: str
    kind: str
    category: Raw
    start: str | None = None
    end: str | None = None
    duration: int | None = None
    severity: int | None = None
    reason: str | None = None


class ClassFields(Fields):
    class_: str = field(name="class")
    confidence: float


class HullwatchFields(ClassFields):
    model: int
    sensors: dict[str, ClassFields]
    novel: bool
    correction: int = 0
    nearest: str = ""
    missing: list[str] | None = None
    incident: str | None = None
    suppressed: bool = False


class Endpoint(Fields):
    ip: str | None = None
    address: str | None = None
    port: int | None = None
    bytes: int | None = None
    packets: int | None = None


class NetworkFields(Fields):
    transport: str | None = None
    protocol: str | list[str] | None = None
    community_id: str | None = None


class VerdictDocument(Fields):
    timestamp: str = field(name="@timestamp")
    message: str
    ecs: Raw
    event: Event
    observer: dict[str, str]
    hullwatch: HullwatchFields
    source: Endpoint | None = None
    destination: Endpoint | None = None
    network: NetworkFields | None = None
    rule: dict[str, str] | None = None
