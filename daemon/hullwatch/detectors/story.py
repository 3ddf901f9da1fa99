"""The facts of an incident that its one sentence is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from hullwatch.detectors.finding import Finding
from hullwatch.text import counted, duration


@dataclass(frozen=True)
class Story:
    """An address, name or port is empty unless there is just one."""

    findings: Sequence[Finding]
    """Those of the strongest one's kind, the strongest first."""
    direction: str
    source: str
    device: str
    """The source's name, or else its MAC."""
    destination: str
    domain: str
    port: int | None
    seconds: float
    connections: int
    unanswered: int
    sent: int
    received: int

    @property
    def top(self) -> Finding:
        return self.findings[0]

    @property
    def span(self) -> str:
        return duration(self.seconds)

    @property
    def count(self) -> str:
        return counted(self.connections, "connection")

    @property
    def aside(self) -> str:
        """The count in brackets. What rests on other logs alone may have no connection."""
        return f" ({self.count})" * (self.connections > 0)

    @property
    def who(self) -> str:
        sources, outside = {finding.source for finding in self.findings}, "outside " * (self.direction == "inbound")
        if self.source and self.device:
            return f"{self.source} ({self.device})"
        return self.source or (f"Many {outside}addresses" if "" in sources else f"{len(sources):,} {outside}addresses")

    @property
    def whom(self) -> str:
        return self.endpoint(self.domain or self.destination)

    @property
    def whom_at_end(self) -> str:
        """For the end of a clause, where a remark on the port needs no closing comma."""
        return self.whom.rstrip(",")

    def endpoint(self, host: str) -> str:
        if not host:
            names = {finding.domain or finding.destination for finding in self.findings}
            hosts = "several hosts" if "" in names or len(names) == 1 else counted(len(names), "host")
            return hosts if self.port is None else f"port {self.port} of {hosts}"
        if self.port is not None:
            return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        main_port = len(self.findings) == 1 and self.top.main_port
        return f"{host}, mostly on port {main_port}," if main_port else host
