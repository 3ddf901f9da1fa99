"""A rule says that something is harmless. It hides findings and changes none, so removing it is exact."""

from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal, TypeAlias

from msgspec import Struct

from hullwatch.config.pipeline import Pipeline, normalize_label
from hullwatch.config.sections import Suppression
from hullwatch.detectors.beacon import BEACON
from hullwatch.detectors.finding import Finding
from hullwatch.detectors.persistent import PERSISTENT
from hullwatch.detectors.registry import DETECTORS
from hullwatch.errors import HullwatchError

Scope: TypeAlias = Literal["channel", "domain", "destination", "host"]
IN_PIPELINE = "pipeline-"
"""How the ids of the rules from `[[suppress]]` begin."""
IN_TOUCH = (BEACON.kind, PERSISTENT.kind)


class Pattern(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Matches the findings that agree with all of its fields. An empty field agrees with any."""

    kinds: tuple[str, ...] = ()
    """Or classes that the model gives."""
    source: str = ""
    destination: str = ""
    """Each is an address or a network, and must hold all of a finding's."""
    device: str = ""
    """The MAC or the id of the device that had the source's address. It stands for the source, wherever it moves."""
    name: str = ""
    zone: str = ""
    """Covers the names below it. It is apart from `name`, so that a star in traffic is no wildcard."""
    port: int | None = None
    direction: str = ""
    no_single: tuple[str, ...] = ()
    """Those of source, destination, name and port of which a finding must have several, or none."""
    incident: str = ""

    def matches(self, finding: Finding, classes: frozenset[str]) -> bool:
        name, port = name_of(finding), port_of(finding)
        single = {"source": finding.source, "destination": finding.destination, "name": name, "port": port is not None}
        return (
            (not self.kinds or finding.kind in self.kinds or not classes.isdisjoint(self.kinds))
            and self.port in (None, port)
            and self.name in ("", name)
            and (not self.zone or name.endswith(f".{self.zone}"))
            and self.direction in ("", finding.direction)
            and self.incident in ("", finding.incident)
            and not any(single.get(field) for field in self.no_single)
            and (
                bool(finding.source) and self.device in (finding.host, finding.mac)
                if self.device
                else holds(self.source, finding.source or finding.source_network)
            )
            and holds(self.destination, finding.destination or finding.destination_network)
        )

    def names_host(self, host: str) -> bool:
        return host == self.name or any(holds(side, host) for side in (self.source, self.destination) if side)


class Rule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    patterns: tuple[Pattern, ...] = ()
    """It covers the findings that match any."""
    site: str | None = None
    """None for every site."""
    until: float | None = None
    """What goes on after this time, by the records' clock, is an incident again."""
    scope: Scope | None = None
    """If a dismissal made it."""
    note: str = ""
    author: str = ""
    time: float = 0.0
    labelled_finding: str = ""
    """If normal labels made it: the finding that they are on. It ends when fewer than `labels` stand."""
    labels: int = 0
    review: str = ""
    """Why an analyst should look at it again."""

    @property
    def in_pipeline(self) -> bool:
        return self.id.startswith(IN_PIPELINE)


def written_rule(id_: str, written: Suppression) -> Rule:
    """From a `[[suppress]]` table, or the options of `rules add`."""
    kinds = (written.kind,) if isinstance(written.kind, str) else written.kind
    if unknown := [kind for kind in kinds if kind not in DETECTORS]:
        raise HullwatchError(f"A rule's kind is one of {', '.join(sorted(DETECTORS))}, and not {unknown[0]!r}.")
    name = (written.name or "").lower().rstrip(".")
    pattern = Pattern(
        kinds=tuple(sorted({*kinds, *([normalize_label(written.class_) or written.class_] if written.class_ else [])})),
        source=_canonical(written.source),
        destination=_canonical(written.destination),
        device=written.device.lower().replace("-", ":"),
        name="" if name.startswith("*.") else name,
        zone=name[2:] if name.startswith("*.") else "",
        port=written.port,
        direction=written.direction or "",
        no_single=written.no_single,
    )
    return Rule(id=id_, patterns=(pattern,), site=written.site, until=written.end, note=written.note)


def pipeline_rules(pipeline: Pipeline) -> list[Rule]:
    return [written_rule(f"{IN_PIPELINE}{number}", each) for number, each in enumerate(pipeline.suppress, 1)]


def alike(kind: str) -> tuple[str, ...]:
    """A channel that stays in touch can show as either of two kinds."""
    return IN_TOUCH if kind in IN_TOUCH else (kind,)


def name_of(finding: Finding) -> str:
    return finding.domain.lower().rstrip(".")


def port_of(finding: Finding) -> int | None:
    """Where a detector's subjects overlap, the connections to other ports have findings of their own."""
    if finding.port is None and DETECTORS[finding.kind].subjects_overlap and not finding.destination:
        return finding.main_port
    return finding.port


def holds(outer: str, inner: str) -> bool:
    """
    >>> holds("10.0.0.0/8", "10.1.0.0/24"), holds("10.0.0.7", "10.0.0.0/24"), holds("::/0", "10.0.0.7"), holds("", "")
    (True, False, False, True)
    """
    if outer in ("", inner):
        return True
    wide, narrow = network_of(outer), network_of(inner)
    return bool(wide and narrow and wide.prefixlen <= narrow.prefixlen and narrow.network_address in wide)


@lru_cache(1 << 15)
def network_of(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        return None


def _canonical(text: str | None) -> str:
    if (network := network_of(text or "")) is None:
        return ""
    return str(network.network_address if network.num_addresses == 1 else network)
