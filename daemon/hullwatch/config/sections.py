"""The sections of a pipeline file."""

import re
from datetime import UTC, date, datetime
from ipaddress import ip_network
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

Detail = Literal[
    "source_ip", "source_port", "source_bytes", "source_packets",
    "destination_ip", "destination_port", "destination_bytes", "destination_packets",
    "transport", "protocol", "start", "seconds", "microseconds", "icmp_type", "icmp_code",
]  # fmt: skip
"""What a table can tell a verdict about its connection."""


class Sensor(Struct, frozen=True, forbid_unknown_fields=True):
    """One view of a connection, with SVMs of its own."""

    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    topic: str = ""


class Records(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["table", "zeek", "suricata", "netflow", "bgp"] = "table"
    joined: bool = False
    """Whether each sensor has a topic of its own. If not, each site has one, with whole records."""
    columns: tuple[str, ...] = ()
    """The columns of a file that has no header."""
    label: str = "label"
    envelope: str = ""
    """The dotted path of the record, where a shipper's message holds two. A lone dot stands for the top."""
    aliases: dict[str, str] = {}
    """Other spellings of a column's name."""
    context: dict[Detail, str] = {}
    """The columns of a table that verdicts carry. A file need not have them."""
    signatures: dict[str, str] = {}
    """The class that a Suricata alert gives its flow, by category or signature id."""


Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Train(Struct, frozen=True, forbid_unknown_fields=True):
    trainer: Literal["ellipsoid", "full", "cascade", "measures"] = "ellipsoid"
    C: Positive | None = None
    gamma: Positive | None = None
    kernel: Literal["rbf", "linear", "poly", "chi2", "mahalanobis"] = "rbf"
    degree: Annotated[int, Meta(ge=1, le=5)] = 3
    device: Literal["cpu", "cuda"] = "cpu"
    features: tuple[str, ...] = ()
    """The features that models see. Empty means all."""
    select_features: bool = False
    """Whether a decision tree chooses among them."""
    balance: bool = False
    """Whether every class weighs the same in all."""
    clustering: Literal["variational", "gibbs"] = "variational"
    repair: bool = True
    calibration: Literal["held_out", "eliminated"] = "held_out"
    """With `clustering` and `repair`, the ellipsoid trainer's way to the thesis as printed."""
    presume_normal: bool = False
    """Whether a sample of unlabelled traffic is learned as normal."""


class Fusion(Struct, frozen=True, forbid_unknown_fields=True):
    rule: Literal["dempster", "vote"] = "dempster"


class Novelty(Struct, frozen=True, forbid_unknown_fields=True):
    budget: Annotated[float, Meta(ge=0, le=0.5)] = 0.01
    """The share of normal traffic that may be flagged as novel. Zero turns novelty off."""


Seconds = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]


class Topics(Struct, frozen=True, forbid_unknown_fields=True):
    labels: str = ""
    verdicts: str = ""
    incidents: str = ""
    rejects: str = ""
    models: str = ""
    connections: str = ""
    evidence: str = ""
    state: str = ""


class KafkaClient(Struct, frozen=True, forbid_unknown_fields=True):
    """Passed to kafka-python. Settings on which a promise rests, such as `acks` and auto-commit, are not among them."""

    compression_type: Literal["none", "gzip", "snappy", "lz4", "zstd"] | None = None
    enable_idempotence: bool | None = None
    linger_ms: Annotated[int, Meta(ge=0)] | None = None
    batch_size: Count | None = None
    max_request_size: Count | None = None
    max_in_flight_requests_per_connection: Count | None = None
    fetch_max_bytes: Count | None = None
    max_partition_fetch_bytes: Count | None = None
    client_rack: str | None = None
    session_timeout_ms: Count | None = None
    heartbeat_interval_ms: Count | None = None
    request_timeout_ms: Count | None = None
    metadata_max_age_ms: Count | None = None
    connections_max_idle_ms: Count | None = None

    def options(self) -> dict[str, object]:
        options = {name: value for name, value in asdict(self).items() if value is not None}
        if self.compression_type == "none":
            options["compression_type"] = None
        if self.enable_idempotence is False:  # Or a retry could be overtaken, and reorder a model's chunks.
            options.setdefault("max_in_flight_requests_per_connection", 1)
        return options


class Kafka(Struct, frozen=True, forbid_unknown_fields=True):
    group: str = ""
    partitions: Count = 1
    security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "SCRAM-SHA-512"
    username: str | None = None
    password_file: str | None = None
    token_url: Annotated[str, Meta(pattern=r"^(https://|http://(localhost|127\.0\.0\.1)(:\d+)?/)")] | None = None
    """The client's secret is sent there, so plain HTTP is for this machine only."""
    scope: str | None = None
    extensions: dict[str, str] = {}
    client: KafkaClient = KafkaClient()


class Join(Struct, frozen=True, forbid_unknown_fields=True):
    wait: Seconds = 10.0


class Retrain(Struct, frozen=True, forbid_unknown_fields=True):
    every: Seconds = 5.0
    min_labels: Count = 1
    corrections: bool = True


class Baseline(Struct, frozen=True, forbid_unknown_fields=True):
    connections: Annotated[int, Meta(ge=50)] = 2000
    every: Seconds = 3600.0


class Store(Struct, frozen=True, forbid_unknown_fields=True):
    megabytes: Count = 1024
    labels: Annotated[int, Meta(ge=100)] = 200_000


class HistorySettings(Struct, frozen=True, forbid_unknown_fields=True):
    days: Count = 30
    megabytes: Count = 10_240
    location: str = ""
    """A folder or a bucket that all scorers reach. Empty means the state folder."""

    def __post_init__(self) -> None:
        if "://" in self.location and not re.fullmatch(r"s3://[^@]+", self.location):
            raise ValueError("location is a folder or s3://BUCKET/PREFIX. Give a bucket's keys in the environment")


class Output(Struct, frozen=True, forbid_unknown_fields=True):
    publish: Literal["alerts", "all", "incidents"] = "alerts"


class Webhook(Struct, frozen=True, forbid_unknown_fields=True):
    url_file: str | None = None
    """The URL is a secret, so it is no setting itself."""
    format: Literal["slack", "ecs"] = "slack"
    severity: Literal["medium", "high", "critical"] = "high"
    per_minute: Annotated[int, Meta(ge=1, le=6000)] = 10


class Suppression(Struct, frozen=True, forbid_unknown_fields=True):
    """A rule as it is written. It silences what matches all of its fields."""

    source: str | None = None
    destination: str | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    class_: str | None = field(default=None, name="class")
    until: Any = None
    """A date or a time, of which msgspec allows only one in a type."""
    name: str | None = None
    kind: str | tuple[str, ...] = ()
    site: str | None = None
    direction: Literal["inbound", "outbound", "internal", "external"] | None = None
    device: str = ""
    """The MAC of the source's device. The rule then follows that device, and leaves the address."""
    no_single: tuple[Literal["source", "destination", "name", "port"], ...] = ()
    note: Annotated[str, Meta(max_length=500)] = ""

    def __post_init__(self) -> None:
        if self.port is None and not (self.source or self.destination or self.name or self.kind or self.class_):
            raise ValueError("A rule with no source, destination, name, port, kind or class would silence every alert")
        if self.kind and self.class_:
            raise ValueError("A rule takes a kind or a class, and not both. Write a rule for each")
        if self.until is not None and self.end is None:
            raise ValueError(f"until is {self.until!r}. Write a date such as 2027-06-30, or 2027-06-30T12:00:00Z")
        if self.name is not None and not re.fullmatch(r"(\*\.)?(?!\.)[^\s*/,\[\]]+", self.name):
            raise ValueError(f"{self.name!r} is no name. Write host.example.com, or *.example.com for those below one")
        for network in (self.source, self.destination):
            if network is not None:
                ip_network(network, strict=False)

    @property
    def end(self) -> float | None:
        """In epoch seconds. A date holds through its day, in UTC."""
        try:
            given = datetime.fromisoformat(text := str(self.until))
        except ValueError:
            return None
        whole_day = 86_400 * (len(text) <= len(date.max.isoformat()))
        return given.replace(tzinfo=given.tzinfo or UTC).timestamp() + whole_day
