"""An incident as an analyst saw it, and what they decided: the examples that the ranking learns from."""

from msgspec import Struct


class Snapshot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    incident: str
    source: str
    """Of its strongest evidence, such as timing."""
    evidence: float
    """The prior's, before its case or any decision adds to it."""
    signs: dict[str, float] = {}
    period: float = 0.0
    sent: float = 0.0
    received: float = 0.0
    """Each for one connection."""
    shares: tuple[str, ...] = ()
    """What it can have in common with others and an intruder cannot simply copy, such as `domain:example.com`."""
    indicators: tuple[str, ...] = ()
    """The rare names, addresses and certificates of its other end, such as `name:c2.example.com`."""
    host: str = ""
    end: float = 0.0


class Example(Struct, frozen=True):
    decision: str
    snapshot: Snapshot
    is_attack: bool


class Controller(Struct, frozen=True):
    """The confirmed incident that made something an indicator."""

    incident: str
    host: str
    end: float
