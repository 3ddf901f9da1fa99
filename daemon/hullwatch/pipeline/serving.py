"""The settings that say how the daemon runs."""

from datetime import date
from ipaddress import ip_network
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Seconds = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]


class Topics(Struct, frozen=True, forbid_unknown_fields=True):
    labels: str = ""
    verdicts: str = ""
    rejects: str = ""
    models: str = ""
    connections: str = ""
    evidence: str = ""


class Kafka(Struct, frozen=True, forbid_unknown_fields=True):
    group: str = ""
    partitions: Count = 1
    security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    username: str | None = None
    password_file: str | None = None


class Join(Struct, frozen=True, forbid_unknown_fields=True):
    wait: Seconds = 10.0


class Retrain(Struct, frozen=True, forbid_unknown_fields=True):
    every: Seconds = 30.0
    min_labels: Count = 1
    corrections: bool = True


class Baseline(Struct, frozen=True, forbid_unknown_fields=True):
    connections: Annotated[int, Meta(ge=50)] = 2000
    every: Seconds = 3600.0


class Store(Struct, frozen=True, forbid_unknown_fields=True):
    megabytes: Count = 1024
    labels: Annotated[int, Meta(ge=100)] = 200_000


class Output(Struct, frozen=True, forbid_unknown_fields=True):
    publish: Literal["alerts", "all", "incidents"] = "alerts"


class Suppression(Struct, frozen=True, forbid_unknown_fields=True):
    """Silences the alerts that match all of its fields."""

    source: str | None = None
    destination: str | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    class_: str | None = field(default=None, name="class")
    until: date | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in (self.source, self.destination, self.port, self.class_)):
            raise ValueError("A rule with no source, destination, port or class would silence every alert")
        for network in filter(None, (self.source, self.destination)):
            ip_network(network, strict=False)
