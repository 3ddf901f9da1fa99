"""An analyst's rule that something is harmless. It hides findings and changes none, so removing it is exact."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self, TypeAlias

from msgspec import Struct

from hullwatch.detectors.finding import Finding
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import Incident

Scope: TypeAlias = Literal["channel", "destination", "host"]


class Dismissal(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Covers the findings that match all of its fields. An empty field matches any."""

    id: str
    scope: Scope
    kinds: frozenset[str]
    site: str = ""
    source: str = ""
    destinations: frozenset[str] = frozenset()
    """Addresses and names."""
    ports: frozenset[int] = frozenset()
    direction: str = ""
    only: str = ""
    """The one incident that it covers, where that has no address to go by."""
    until: float | None = None
    """What goes on after this time is an incident again."""
    note: str = ""
    author: str = ""
    time: float = 0.0
    labelled_finding: str = ""
    """If normal labels made the rule: the finding that they are on. It ends when fewer than `labels` stand."""
    labels: int = 0

    @classmethod
    def of(
        cls,
        id_: str,
        scope: Scope,
        incident: Incident,
        findings: Sequence[Finding],
        *,
        until: float | None = None,
        note: str = "",
        author: str = "",
        time: float = 0.0,
    ) -> Self:
        """The rule for an incident's channels, for its destinations from any host, or for its host's behaviour."""
        if scope not in scopes_of(incident, findings):
            lacks = "source" if scope == "host" else "destination"
            raise HullwatchError(f"Incident {incident.id} has no single {lacks}. Dismiss its channel instead.")
        kinds = {finding.kind for finding in findings}
        if kinds & {"beacon", "persistent"}:  # A channel that stays in touch can show as either.
            kinds |= {"beacon", "persistent"}
        destinations = _all_or_any(finding.domain or finding.destination for finding in findings)
        if destinations:  # The sensor may miss the name of some connections.
            destinations |= {finding.destination for finding in findings if finding.destination}
        # A channel to the outside takes in every port. Ports tell the others apart.
        by_port = scope != "host" and not (incident.direction == "outbound" and destinations)
        ports = _all_or_any(finding.port for finding in findings if by_port)
        source = "" if scope == "destination" else incident.source
        return cls(
            id=id_,
            scope=scope,
            kinds=frozenset(kinds),
            site=incident.site,
            source=source,
            destinations=frozenset() if scope == "host" else destinations,  # type: ignore[arg-type]
            ports=ports,  # type: ignore[arg-type]
            direction="" if source else incident.direction,
            only="" if source or destinations else incident.id,
            until=until,
            note=note,
            author=author,
            time=time,
        )

    def covers(self, finding: Finding) -> bool:
        return (
            finding.kind in self.kinds
            and self.site == finding.site
            and self.source in ("", finding.source)
            and self.direction in ("", finding.direction)
            and self.only in ("", finding.incident)
            and (not self.destinations or self._has_destination(finding))
            and (not self.ports or finding.port in self.ports)
            and (self.until is None or finding.end <= self.until)
        )

    def _has_destination(self, finding: Finding) -> bool:
        """One address may serve many names. A rule that knows a name there does not cover the others."""
        if finding.domain in self.destinations:
            return True
        other_name = finding.subject == "name" and any(
            ":" not in each and each[-1].isalpha() for each in self.destinations
        )
        return finding.destination in self.destinations and not other_name


def scopes_of(incident: Incident, findings: Sequence[Finding]) -> list[Scope]:
    """The ways in which an incident can be dismissed."""
    scopes: list[Scope] = ["channel"]
    if all(finding.domain or finding.destination for finding in findings):
        scopes.append("destination")
    if incident.source:
        scopes.append("host")
    return scopes


def covering(rules: Sequence[Dismissal], finding: Finding) -> str:
    """The id of the first rule that covers a finding, or the empty string."""
    return next((rule.id for rule in rules if rule.covers(finding)), "")


def _all_or_any(values: Iterable[object]) -> frozenset[object]:
    """A finding that has several matches only a rule that names none."""
    found = frozenset(values)
    return frozenset() if found & {"", None} else found
