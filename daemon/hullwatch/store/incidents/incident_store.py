"""Incidents with their findings, the terms that find them, and the analysts' dismissals."""

import dataclasses
import re
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from itertools import groupby
from typing import Any, Self

import numpy as np
from msgspec import json
from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL, UNKNOWN
from hullwatch.data.addresses import IPV4_PREFIX
from hullwatch.data.categorical import Categorical
from hullwatch.data.keys import mix
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.dismissal import Dismissal, covering
from hullwatch.incidents.incident import LEAST_RISK, LOW, MEDIUM, Incident, IncidentUpdate, severity_of
from hullwatch.store.database import AMONG, Database, StoredValue, among
from hullwatch.store.incidents.decisions import DecisionStore

MAX_INCIDENTS = 100_000
MAX_TERMS = 20_000
"""For one incident. A flood's further addresses do not find it."""
MAX_WORDS = 10
LOW_KEPT_SECONDS = 7 * 86_400
WAITING = f"risk >= {LEAST_RISK[MEDIUM]} AND decision = '' AND dismissed_by = ''"
DECISIONS = {
    "undecided": "decision = '' AND dismissed_by = ''",
    "confirmed": f"decision NOT IN ('', '{NORMAL}')",
    "dismissed": f"(decision = '{NORMAL}' OR (decision = '' AND dismissed_by != ''))",
    "all": "1",
}
LAPSES = f"decision = '{NORMAL}' AND kind != ?2 AND ?2 IN ('listed', 'exfiltration', 'tunnel')"
"""A dismissed channel that turns into one of these kinds is not what the analyst dismissed."""
SCHEMA = """
CREATE TABLE IF NOT EXISTS incident (
    id TEXT PRIMARY KEY, kind TEXT, site TEXT, risk REAL, start REAL, end REAL, connections INTEGER, stored REAL,
    revision INTEGER, dismissed_by TEXT DEFAULT '', decision TEXT DEFAULT '', terms INTEGER DEFAULT 0, data BLOB
);
CREATE INDEX IF NOT EXISTS incident_by_risk ON incident (risk DESC, id, decision, dismissed_by, kind, site, start, end);
CREATE INDEX IF NOT EXISTS incident_by_site ON incident (site) WHERE site != '';
CREATE INDEX IF NOT EXISTS incident_by_revision ON incident (revision);
CREATE TABLE IF NOT EXISTS finding (
    incident TEXT, id TEXT, dismissed_by TEXT, connections INTEGER, data BLOB, PRIMARY KEY (incident, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS term (incident TEXT, text TEXT, address BLOB, PRIMARY KEY (incident, text)) WITHOUT ROWID;
"""
_INCIDENT, _FINDING, _DISMISSAL = json.Decoder(Incident), json.Decoder(Finding), json.Decoder(Dismissal)


@dataclasses.dataclass(frozen=True)
class IncidentFilter:
    """Incidents that match every field. An empty one matches any."""

    text: str = ""
    """An address or part of one, a network, a port, or part of a name, kind, class or id, in any letter case."""
    address: str = ""
    """An address or a network, at either end."""
    kinds: Collection[str] = ()
    severity: int = LOW
    """The least."""
    site: str = ""
    since: float | None = None
    until: float | None = None
    decision: str = "all"
    """One of `DECISIONS`."""

    def widened(self) -> Self:
        """With the decided and the low ones."""
        return dataclasses.replace(self, severity=LOW, decision="all")

    def where(self) -> tuple[str, list[Any]]:
        clauses: list[tuple[Any, ...]] = [("risk >= ?", LEAST_RISK[self.severity]), (DECISIONS[self.decision],)]
        for clause, value in (
            (f"kind {AMONG}", among(list(self.kinds)) if self.kinds else None),
            ("site = ?", self.site or None),
            ("end >= ?", self.since),
            ("start <= ?", self.until),
        ):
            if value is not None:
                clauses.append((clause, value))
        clauses += map(_touching, _words(f"{self.address} {self.text}"))
        return " AND ".join(clause[0] for clause in clauses), [value for clause in clauses for value in clause[1:]]


class IncidentStore:
    def __init__(self, db: Database, durable: Database) -> None:
        """Dismissals are analysts' work, which traffic cannot bring back, so they go to `durable`."""
        self._db, self._durable = db, durable
        self._decisions = DecisionStore(durable)
        self._revision = StoredValue(db, "incident revision", 0)
        db.executescript(SCHEMA)
        durable.execute("CREATE TABLE IF NOT EXISTS dismissals (id TEXT UNIQUE, data BLOB)")

    def save(self, updates: Sequence[IncidentUpdate]) -> None:
        """Saving an update twice changes nothing."""
        if not updates:
            return
        with self._db.transaction():
            rules, revision, now = self.dismissals(), self._next_revision(), time.time()
            known = set(
                self._db.values(f"SELECT id FROM incident WHERE id {AMONG}", among([u.incident.id for u in updates]))
            )
            decided = self._decisions.class_of_refound([u.incident for u in updates if u.incident.id not in known])
            self._db.executemany(
                f"""INSERT INTO incident (id, kind, site, risk, start, end, connections, stored, revision, data)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT (id) DO UPDATE SET kind = ?2, risk = ?4,
                start = ?5, end = ?6, connections = ?7, stored = ?8, revision = ?9, data = ?10,
                decision = iif({LAPSES}, '', decision)""",
                (
                    (i.id, i.kind, i.site, i.risk, i.start, i.end, i.connections, now, revision, json.encode(i))
                    for i in (update.incident for update in updates)
                ),
            )
            self._db.executemany("UPDATE incident SET decision = ?2 WHERE id = ?1", decided.items())
            findings = [finding for update in updates for finding in update.findings]
            self._db.executemany(
                "REPLACE INTO finding VALUES (?, ?, ?, ?, ?)",
                ((f.incident, f.id, covering(rules, f), f.connections, json.encode(f)) for f in findings),
            )
            self._mark_dismissed({update.incident.id for update in updates})
            self._add_terms(
                (update.incident.id, term) for update in updates for term in _terms(update.incident, update.findings)
            )

    def index(self, scored: ScoredBatch) -> None:
        """Let the addresses and ports of an incident's connections find it."""
        rows = np.flatnonzero(scored.incidents != "")
        flows, incidents = scored.batch.flows.take(rows), Categorical.of(scored.incidents[rows])
        full = self._db.values(
            f"SELECT id FROM incident WHERE id {AMONG} AND terms >= ?", among(incidents.values), MAX_TERMS
        )
        wanted = incidents.apply(lambda id_: id_ not in full, bool)
        flows, incidents = flows.take(wanted), incidents[wanted]
        ports = np.nan_to_num(flows.destination_port).astype(int)
        with self._db.transaction():
            for addresses in (flows.source_ip, flows.destination_ip):
                first = np.unique(mix(incidents.codes, addresses.keys), return_index=True)[1]
                self._add_terms(zip(incidents[first].tolist(), addresses[first].tolist(), strict=True))
            first = np.unique(mix(incidents.codes, ports), return_index=True)[1]
            self._add_terms(zip(incidents[first].tolist(), (f":{port}" for port in ports[first]), strict=True))

    def trim(self) -> list[str]:
        """Evict the least important first, and never one that waits for a decision. Returns the ids."""
        evicted = self._db.values(
            f"""SELECT id FROM incident WHERE NOT ({WAITING}) ORDER BY risk >= {LEAST_RISK[MEDIUM]}, stored
            LIMIT max((SELECT count(*) FROM incident) - ?, 0)""",
            MAX_INCIDENTS,
        )
        evicted += self._db.values(
            f"SELECT id FROM incident WHERE risk < {LEAST_RISK[MEDIUM]} AND decision = '' AND stored < ?",
            time.time() - LOW_KEPT_SECONDS,
        )
        with self._db.transaction():
            for table, column in (("incident", "id"), ("finding", "incident"), ("term", "incident")):
                self._db.execute(f"DELETE FROM {table} WHERE {column} {AMONG}", (among(evicted),))
        return evicted

    def get(self, id_: str) -> Incident | None:
        return next(iter(self._select("id = ?", id_)), None)

    def findings(self, id_: str) -> list[Finding]:
        """The strongest first."""
        found = map(_FINDING.decode, self._db.values("SELECT data FROM finding WHERE incident = ?", id_))
        return sorted(found, key=lambda finding: -finding.evidence)

    def findings_by_id(self, ids: Collection[str]) -> list[Finding]:
        return list(
            map(_FINDING.decode, self._db.values(f"SELECT data FROM finding WHERE id {AMONG}", among(list(ids))))
        )

    def find(self, wanted: IncidentFilter, limit: int = -1, offset: int = 0) -> list[Incident]:
        """The worst first."""
        where, values = wanted.where()
        return self._select(f"{where} ORDER BY risk DESC, id LIMIT ? OFFSET ?", *values, limit, offset)

    def count(self, wanted: IncidentFilter) -> int:
        where, values = wanted.where()
        return int(self._db.value(f"SELECT count(*) FROM incident WHERE {where}", *values))

    def sites(self) -> list[str]:
        return self._db.values("SELECT DISTINCT site FROM incident WHERE site != '' ORDER BY site")

    def undecided(self) -> dict[tuple[str, int], int]:
        """How many there are of each kind and severity."""
        counts: dict[tuple[str, int], int] = {}
        for kind, risk, count in self._db.execute(
            "SELECT kind, risk, count(*) FROM incident WHERE decision = '' AND dismissed_by = '' GROUP BY kind, risk"
        ):
            counts[kind, severity_of(risk)] = counts.get((kind, severity_of(risk)), 0) + count
        return counts

    def waiting(self) -> dict[str, float]:
        """The risk of each incident of medium severity or worse that has no decision yet."""
        return dict(self._db.execute(f"SELECT id, risk FROM incident WHERE {WAITING}").fetchall())

    def revision(self) -> int:
        """Grows whenever an incident is saved, decided or dismissed."""
        return self._revision.get()

    def changed(self, revision: int) -> list[Incident]:
        """Those that have changed since `revision()` gave that number."""
        return self._select("revision > ? ORDER BY revision", revision)

    def latest(self, limit: int) -> list[IncidentUpdate]:
        """The incidents that changed last, whole and oldest first, for an engine to go on with."""
        incidents = self._select("1 ORDER BY revision DESC LIMIT ?", limit)[::-1]
        return [
            IncidentUpdate(replace(each, dismissed_by="", decision=""), self.findings(each.id)) for each in incidents
        ]

    def set_decision(self, id_: str, class_: str) -> None:
        """Record the class that an analyst gave. The empty string takes it back."""
        with self._db.transaction():
            self._db.execute(
                "UPDATE incident SET decision = ?, revision = ? WHERE id = ?", (class_, self._next_revision(), id_)
            )

    def rename_class(self, old: str, new: str) -> None:
        """In the decisions, and where the model gave it. An empty name removes the class."""
        with self._db.transaction():
            revision = self._next_revision()
            self._db.execute("UPDATE incident SET decision = ?, revision = ? WHERE decision = ?", (new, revision, old))
            for incident in self._select("id IN (SELECT incident FROM term WHERE text = ?)", old):
                if incident.class_ == old:
                    message = incident.message.replace(f" as {old}.", f" as {new or UNKNOWN}.")
                    data = json.encode(replace(incident, class_=new or UNKNOWN, message=message))
                    self._db.execute("UPDATE incident SET data = ? WHERE id = ?", (data, incident.id))
                    self._db.execute("DELETE FROM term WHERE incident = ? AND text = ?", (incident.id, old))
                    self._add_terms([(incident.id, new)])

    def dismissals(self) -> list[Dismissal]:
        return list(map(_DISMISSAL.decode, self._durable.values("SELECT data FROM dismissals ORDER BY rowid")))

    def change_dismissals(self, added: Sequence[Dismissal] = (), removed: Sequence[str] = ()) -> None:
        """Acts at once on the stored incidents."""
        with self._durable.transaction():
            self._durable.execute(f"DELETE FROM dismissals WHERE id {AMONG}", (among(removed),))
            self._durable.executemany("REPLACE INTO dismissals VALUES (?, ?)", ((r.id, json.encode(r)) for r in added))
        self._apply(f"incident {AMONG} OR dismissed_by {AMONG}", among(self._named_by(added)), among(removed))

    def covered(self, rules: Sequence[Dismissal]) -> list[Incident]:
        """The incidents that these rules would dismiss on their own."""
        query = f"SELECT incident, data FROM finding WHERE incident {AMONG} ORDER BY incident"
        ids = [
            id_
            for id_, findings in groupby(self._db.execute(query, (among(self._named_by(rules)),)), lambda row: row[0])
            if all(covering(rules, _FINDING.decode(data)) for _, data in findings)
        ]
        return self._select(f"id {AMONG} ORDER BY risk DESC, id", among(ids))

    def matches(self) -> dict[str, tuple[int, int]]:
        """For each dismissal that covers any: how many incidents, and how many connections."""
        rows = self._db.execute(
            """SELECT dismissed_by, count(DISTINCT incident), sum(connections) FROM finding
            WHERE dismissed_by != '' GROUP BY dismissed_by"""
        )
        return {rule: (incidents, connections) for rule, incidents, connections in rows}

    def apply_dismissals(self) -> None:
        """Bring every finding into line with the rules. It may be repeated, as after a crash."""
        self._apply("1")

    def _named_by(self, rules: Sequence[Dismissal]) -> list[str]:
        """The incidents that these rules might cover. Every rule names a source, destinations or one incident."""
        names = [name.lower() for rule in rules for name in ([rule.source] if rule.source else rule.destinations)]
        found = self._db.values(f"SELECT DISTINCT incident FROM term WHERE text {AMONG}", among(names)) if names else []
        return found + [rule.only for rule in rules if rule.only]

    def _apply(self, where: str, *values: object) -> None:
        with self._db.transaction():
            rules = self.dismissals()
            changed = [
                (now, incident, id_)
                for incident, id_, before, data in self._db.execute(
                    f"SELECT incident, id, dismissed_by, data FROM finding WHERE {where}", values
                )
                if (now := covering(rules, _FINDING.decode(data))) != before
            ]
            self._db.executemany("UPDATE finding SET dismissed_by = ? WHERE incident = ? AND id = ?", changed)
            self._mark_dismissed({incident for _, incident, _ in changed})

    def _mark_dismissed(self, ids: Collection[str]) -> None:
        """An incident is dismissed when all of its findings are."""
        self._db.execute(
            f"""UPDATE incident SET revision = ?, dismissed_by = coalesce(
                (SELECT min(dismissed_by) FROM finding WHERE finding.incident = incident.id), ''
            ) WHERE id {AMONG}""",
            (self._next_revision(), among(list(ids))),
        )

    def _add_terms(self, terms: Iterable[tuple[str, str]]) -> None:
        for id_, pairs in groupby(sorted(terms), lambda pair: pair[0]):
            rows = [(id_, text, _address_bytes(text)) for _, text in pairs if text][:MAX_TERMS]
            if added := self._db.executemany("INSERT OR IGNORE INTO term VALUES (?, ?, ?)", rows).rowcount:
                self._db.execute("UPDATE incident SET terms = terms + ? WHERE id = ?", (added, id_))

    def _next_revision(self) -> int:
        self._revision.set(revision := self.revision() + 1)
        return revision

    def _select(self, clause: str, *values: object) -> list[Incident]:
        rows = self._db.execute(f"SELECT data, dismissed_by, decision FROM incident WHERE {clause}", values)
        return [replace(_INCIDENT.decode(data), dismissed_by=rule, decision=decision) for data, rule, decision in rows]


def _terms(incident: Incident, findings: Sequence[Finding]) -> set[str]:
    terms = {incident.class_, incident.site, *incident.related}
    for finding in findings:
        terms |= {finding.domain, *finding.addresses, "" if finding.port is None else f":{finding.port}"}
    return {term.lower() for term in terms}


def _words(search: str) -> list[str]:
    """An incident must match each. An endpoint is two: its host and its port.

    >>> _words("Beacon a.example:80 [2001:db8::1]:53 2001:db8::53 445/tcp")
    ['beacon', 'a.example', ':80', '2001:db8::1', ':53', '2001:db8::53', ':445']
    """
    words = []
    for word in search.lower().split()[:MAX_WORDS]:
        if endpoint := re.fullmatch(r"(?:\[(.+)\]|([^:]*\.[^:]*))(:\d+)", word):
            words += [endpoint[1] or endpoint[2], endpoint[3]]
        else:
            words.append(re.sub(r"^(\d+)/(?:tcp|udp)$", r":\1", word))
    return words


def _touching(text: str) -> tuple[Any, ...]:
    """The clause for a search, and its values."""
    with suppress(ValueError):
        network = ip_network(text, strict=False)
        return (
            "id IN (SELECT incident FROM term WHERE address BETWEEN ? AND ?)",
            _packed(network[0]),
            _packed(network[-1]),
        )
    # A bare number is a port, or else part of an address. With a colon it is a port alone.
    port = f":{text.removeprefix(':')}"
    in_terms = "id IN (SELECT incident FROM term WHERE text = ? OR (instr(text, ?) AND text NOT GLOB ':[0-9]*'))"
    return f"({in_terms} OR instr(id, ?) = 1 OR instr(kind, ?) OR instr(lower(decision), ?))", port, *[text] * 4


def _packed(address: IPv4Address | IPv6Address) -> bytes:
    return IPV4_PREFIX + address.packed if address.version == 4 else address.packed


@lru_cache(1 << 14)
def _address_bytes(text: str) -> bytes | None:
    try:
        return _packed(ip_address(text))
    except ValueError:
        return None
