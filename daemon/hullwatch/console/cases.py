"""A case is one thing to decide: an incident, or a connection from the queue."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Self

from hullwatch.output.verdict_documents import Document
from hullwatch.store.review import Incident

CONNECTION = "connection-"


@dataclass(frozen=True)
class Case:
    key: str
    """Safe in a URL, which a connection's id need not be."""
    verdict: Document
    first: float
    last: float
    count: int
    confidence: float

    @classmethod
    def of_incident(cls, incident: Incident) -> Self:
        return cls(incident.id, incident.verdict, incident.first, incident.last, incident.count, incident.confidence)

    @classmethod
    def of_verdict(cls, verdict: Document, key: str = "", count: int = 1) -> Self:
        key = key or CONNECTION + blake2b(verdict["event"]["id"].encode(), digest_size=8).hexdigest()
        return cls(key, verdict, time_of(verdict), time_of(verdict), count, verdict["hullwatch"]["confidence"])

    @property
    def is_incident(self) -> bool:
        return not self.key.startswith(CONNECTION)

    @property
    def connection(self) -> str:
        """The id of the connection whose verdict is shown."""
        return str(self.verdict["event"]["id"])

    @property
    def class_(self) -> str:
        return str(self.verdict["hullwatch"]["class"])


def time_of(verdict: Document) -> float:
    return datetime.fromisoformat(verdict["@timestamp"]).timestamp()
