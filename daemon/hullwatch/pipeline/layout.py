"""The settings that say what a record looks like."""

from typing import Literal

from msgspec import Struct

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
    format: Literal["table", "zeek", "suricata", "bgp"] = "table"
    joined: bool = False
    """Whether each sensor has a topic of its own. If not, each site has one, with whole records."""
    columns: tuple[str, ...] = ()
    """The columns of a file that has no header."""
    label: str = "label"
    aliases: dict[str, str] = {}
    """Other spellings of a column's name."""
    context: dict[Detail, str] = {}
    """The columns of a table that verdicts carry. A file need not have them."""
    signatures: dict[str, str] = {}
    """The class that a Suricata alert gives its flow, by category or signature id."""
