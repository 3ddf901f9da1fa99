"""An incident as an analyst saw it, and what they decided: the examples that the ranking learns from."""

from msgspec import Struct

IMPORTED = "imported-"
"""Begins the id of another site's incident."""


class Snapshot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    incident: str
    source: str
    """Of its strongest behaviour, such as timing."""
    evidence: float
    """The prior's, before its case or any decision adds to it."""
    signs: dict[str, float] = {}
    period: float = 0.0
    sent: float = 0.0
    received: float = 0.0
    """Each for one connection."""
    connections: int = 0
    grounds: tuple[str, ...] = ()
    """Each behaviour and signature that would raise it alone."""
    shares: tuple[str, ...] = ()
    """What it can have in common with others beyond timing and size, such as `domain:example.com`."""
    indicators: tuple[str, ...] = ()
    """The rare names, addresses and certificates of its other end, such as `name:c2.example.com`."""
    role: str = ""
    """Of its home host, such as `mail server`. Empty for one that serves no others."""
    host: str = ""
    end: float = 0.0


class Example(Struct, frozen=True):
    decision: str
    snapshot: Snapshot
    is_attack: bool
    is_set_aside: bool = False
    """A confirmation that was quarantined or rolled back raises nothing, but still guards against lowering."""
    class_: str = ""


class Controller(Struct, frozen=True):
    """The confirmed incident that made something an indicator."""

    incident: str
    host: str
    end: float
