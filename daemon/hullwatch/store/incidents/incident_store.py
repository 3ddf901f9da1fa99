"""Incidents with their findings, the terms that find them, and the rules."""

import dataclasses
import time
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from itertools import groupby
from typing import Any, Self

from msgspec import json
from msgspec.structs import replace

from hullwatch.config.pipeline import NORMAL, UNKNOWN, Pipeline
from hullwatch.detectors.finding import Finding
from hullwatch.incidents.incident import LEAST_RISK, LOW, MEDIUM, Incident, IncidentUpdate, severity_of
from hullwatch.incidents.rule import IN_PIPELINE, Rule, pipeline_rules
from hullwatch.incidents.rulebook import Rulebook
from hullwatch.store.database import AMONG, Database, StoredValue, among
from hullwatch.store.incidents.decisions import Decision, DecisionStore
from hullwatch.store.incidents.notifications import NotificationStore
from hullwatch.store.incidents.reopening import with_decision
from hullwatch.store.incidents.search_index import address_bytes, incident_terms, touching, words_of

MAX_INCIDENTS = 100_000
MAX_TERMS = 20_000
"""For one incident. A flood's further addresses do not find it."""
MAX_SEARCHES = 5
"""For more zones and networks than this, reading every finding is quicker than searching for the incidents of each."""
LOW_KEPT_SECONDS = 7 * 86_400
UNDECIDED = "decision = '' AND dismissed_by = ''"
WAITING = f"risk >= {LEAST_RISK[MEDIUM]} AND {UNDECIDED}"
DECISIONS = {
    "undecided": UNDECIDED,
    "confirmed": f"decision NOT IN ('', '{NORMAL}')",
    "dismissed": f"(decision = '{NORMAL}' OR (decision = '' AND dismissed_by != ''))",
    "all": "1",
    "lowered": f"learning = 'lowered' AND {UNDECIDED}",
    "found": f"learning = 'found' AND decision != '{NORMAL}' AND dismissed_by = ''",
}
SCHEMA = """
CREATE TABLE IF NOT EXISTS incident (
    id TEXT PRIMARY KEY, kind TEXT, site TEXT, risk REAL, start REAL, end REAL, connections INTEGER, stored REAL,
    revision INTEGER, dismissed_by TEXT DEFAULT '', decision TEXT DEFAULT '', terms INTEGER DEFAULT 0, data BLOB,
    case_id TEXT, learning TEXT, elsewhere INTEGER DEFAULT 0
);
CREATE INDEX IF NOT EXISTS incident_by_risk ON incident (risk DESC, id, decision, dismissed_by, kind, site, start, end);
CREATE INDEX IF NOT EXISTS incident_by_case
    ON incident (case_id, risk DESC, id, decision, dismissed_by, kind, site, start, end);
CREATE TABLE IF NOT EXISTS former_case (case_id TEXT, incident TEXT, PRIMARY KEY (case_id, incident)) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS note_former_case AFTER UPDATE OF case_id ON incident WHEN old.case_id != new.case_id
BEGIN INSERT OR IGNORE INTO former_case VALUES (old.case_id, old.id); END;
CREATE INDEX IF NOT EXISTS incident_by_site ON incident (site) WHERE site != '';
CREATE INDEX IF NOT EXISTS incident_by_learning ON incident (learning) WHERE learning IS NOT NULL;
CREATE INDEX IF NOT EXISTS incident_by_revision ON incident (revision);
CREATE TABLE IF NOT EXISTS finding (
    incident TEXT, id TEXT, dismissed_by TEXT, connections INTEGER, data BLOB, PRIMARY KEY (incident, id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS term (incident TEXT, text TEXT, address BLOB, PRIMARY KEY (incident, text)) WITHOUT ROWID;
"""
_INCIDENT, _FINDING, _RULE = json.Decoder(Incident), json.Decoder(Finding), json.Decoder(Rule)


@dataclasses.dataclass(frozen=True)
class IncidentFilter:
    """Incidents that match every field. An empty one matches any."""

    text: str = ""
    """An address or part of one, a network, a port, or part of a name, kind, class or id, in any letter case."""
    address: str = ""
    """An address or a network, at either end."""
    kinds: Collection[str] = ()
    cases: Collection[str] = ()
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
        severity = LOW if self.decision == "lowered" else self.severity
        clauses: list[tuple[Any, ...]] = [("risk >= ?", LEAST_RISK[severity]), (DECISIONS[self.decision],)]
        for clause, value in (
            (f"kind {AMONG}", among(list(self.kinds)) if self.kinds else None),
            (f"case_id {AMONG}", among(list(self.cases)) if self.cases else None),
            ("site = ?", self.site or None),
            ("end >= ?", self.since),
            ("start <= ?", self.until),
        ):
            if value is not None:
                clauses.append((clause, value))
        clauses += map(touching, words_of(f"{self.address} {self.text}"))
        return " AND ".join(clause[0] for clause in clauses), [value for clause in clauses for value in clause[1:]]


class IncidentStore:
    def __init__(self, db: Database, durable: Database) -> None:
        """Rules are analysts' work, which traffic cannot bring back, so they go to `durable`."""
        self._db, self._durable = db, durable
        self._decisions = DecisionStore(durable)
        self._revision = StoredValue(db, "incident revision", 0)
        db.executescript(SCHEMA)
        durable.execute("CREATE TABLE IF NOT EXISTS rules (id TEXT UNIQUE, data BLOB)")
        self.notifications = NotificationStore(db)
        self._compiled: tuple[list[bytes], Rulebook] = [], Rulebook()

    def save(self, updates: Sequence[IncidentUpdate], *, elsewhere: bool = False) -> None:
        """Saving an update twice changes nothing. With `elsewhere`, no engine here goes on with these incidents."""
        if not updates:
            return
        with self._db.transaction():
            rulebook, revision, now = self._rulebook(), self._next_revision(), time.time()
            ids, findings = [u.incident.id for u in updates], [each for u in updates for each in u.findings]
            closed = self._db.values(f"SELECT id FROM incident WHERE id {AMONG} AND NOT ({UNDECIDED})", among(ids))
            self._db.executemany(
                "REPLACE INTO finding VALUES (?, ?, ?, ?, ?)",
                ((f.incident, f.id, _rule_id(rulebook, f), f.connections, json.encode(f)) for f in findings),
            )
            listed = self._as_listed(list({u.incident.id: u.incident for u in updates}.values()))
            self._db.executemany(
                """INSERT INTO incident (id, site, stored, elsewhere) VALUES (?, ?, ?3, ?4)
                ON CONFLICT (id) DO UPDATE SET stored = ?3, elsewhere = ?4""",
                ((each.id, each.site, now, elsewhere) for each in listed),
            )
            self._write(listed, revision)
            for id_ in {each.id for each in listed if not (each.decision or each.dismissed_by)}.intersection(closed):
                self.notifications.forget(id_)
            self._add_terms(
                (update.incident.id, term)
                for update in updates
                for term in incident_terms(update.incident, update.findings)
            )

    def index(self, terms: Set[tuple[str, str]]) -> None:
        """Let these `connection_terms` find their incidents."""
        query, ids = f"SELECT id FROM incident WHERE id {AMONG} AND terms >= ?", {id_ for id_, _ in terms}
        with self._db.transaction():
            full = set(self._db.values(query, among(ids), MAX_TERMS))
            self._add_terms(each for each in terms if each[0] not in full)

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
            for table in ("incident", "finding", "term", "former_case"):
                column = "id" if table == "incident" else "incident"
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

    def learning(self) -> dict[str, int]:
        """How many learning keeps off the list, and how many it has put there that are not dismissed."""
        return {effect: self.count(IncidentFilter(decision=effect)) for effect in ("lowered", "found")}

    def last_end(self) -> float:
        """How far the records' clock has come, as far as incidents tell."""
        return min(float(self._db.value("SELECT max(end) FROM incident") or 0), time.time())

    def waiting(self) -> dict[str, float]:
        """The risk of each incident of medium severity or worse that has no decision yet."""
        return dict(self._db.execute(f"SELECT id, risk FROM incident WHERE {WAITING}").fetchall())

    def revision(self) -> int:
        """Grows whenever an incident is saved, decided or dismissed."""
        return self._revision.get()

    def changed(self, revision: int, *, with_elsewhere: bool = True) -> list[Incident]:
        """Those that have changed since `revision()` gave that number."""
        return self._select("revision > ? AND (? OR NOT elsewhere) ORDER BY revision", revision, with_elsewhere)

    def latest(self, limit: int) -> Iterator[IncidentUpdate]:
        """The incidents that changed last, whole and oldest first, for an engine to go on with."""
        query = "SELECT data, dismissed_by, decision FROM incident WHERE NOT elsewhere ORDER BY revision DESC LIMIT ?"
        for each in map(_stored, reversed(self._db.execute(query, (limit,)).fetchall())):
            yield IncidentUpdate(each.whole or each, self.findings(each.id))

    def encoded(self, site: str, revision: int, limit: int) -> Iterator[tuple[bytes, list[tuple[str, bytes]]]]:
        """Like `latest`, but undecoded: those of one site that have changed since a revision."""
        query = """SELECT id, data FROM incident INDEXED BY incident_by_revision
            WHERE revision > ? AND site = ? AND NOT elsewhere ORDER BY revision DESC LIMIT ?"""
        for id_, data in self._db.execute(query, (revision, site, limit)).fetchall()[::-1]:
            yield data, self._db.execute("SELECT id, data FROM finding WHERE incident = ?", (id_,)).fetchall()

    def set_elsewhere(self, site: str, *, elsewhere: bool) -> None:
        self._db.execute("UPDATE incident SET elsewhere = ?2 WHERE site = ?1 AND elsewhere != ?2", (site, elsewhere))

    def drop_findings(self, ids: Sequence[str]) -> None:
        self._db.execute(f"DELETE FROM finding WHERE incident {AMONG}", (among(ids),))

    def follow_decisions(self, ids: Collection[str]) -> None:
        """Bring these incidents into line with the decisions that stand on them, and with the rules."""
        with self._db.transaction():
            self._write(self._as_listed(self._select(f"id {AMONG}", among(list(ids)))), self._next_revision())

    def decided(self, incident: Incident, findings: Sequence[Finding]) -> Incident:
        """An engine's incident with its decision, as it will be once it is saved."""
        decision = self._decisions.standing([incident.id]).get(incident.id)
        return _decided(self._rulebook(), incident, findings, decision) if decision else incident

    def rename_class(self, old: str, new: str) -> None:
        """In the decisions, and where the model gave it. An empty name removes the class."""
        with self._db.transaction():
            revision = self._next_revision()
            self._db.execute("UPDATE incident SET decision = ?, revision = ? WHERE decision = ?", (new, revision, old))
            for incident in self._select("id IN (SELECT incident FROM term WHERE text = ?)", old):
                if incident.class_ == old:
                    data = json.encode(_renamed(incident, old, new or UNKNOWN))
                    self._db.execute("UPDATE incident SET data = ? WHERE id = ?", (data, incident.id))
                    self._db.execute("DELETE FROM term WHERE incident = ? AND text = ?", (incident.id, old))
                    self._add_terms([(incident.id, new)])

    def rules(self) -> list[Rule]:
        return list(self._rulebook().rules)

    def change_rules(self, added: Sequence[Rule] = (), removed: Sequence[str] = ()) -> None:
        """Acts at once on the stored incidents."""
        self.store_rules(added, removed)
        self.follow_rules(added, removed)

    def store_rules(self, added: Sequence[Rule], removed: Sequence[str]) -> None:
        with self._durable.transaction():
            self._durable.execute(f"DELETE FROM rules WHERE id {AMONG}", (among(removed),))
            self._durable.executemany("REPLACE INTO rules VALUES (?, ?)", ((r.id, json.encode(r)) for r in added))

    def follow_rules(self, added: Sequence[Rule], removed: Sequence[str]) -> None:
        """Bring the incidents into line with what `store_rules` changed."""
        named, values = _named_by(added)
        self._apply(f"{named} OR dismissed_by {AMONG}", *values, among([*removed, *(rule.id for rule in added)]))

    def replace_rules(self, old: Sequence[Rule], new: Sequence[Rule]) -> None:
        if (before := set(old)) != (after := set(new)):
            self.change_rules([rule for rule in new if rule not in before], [rule.id for rule in before - after])

    def follow_pipeline(self, pipeline: Pipeline) -> None:
        """Store its `[[suppress]]` rules, in place of those of the last run."""
        self.replace_rules([rule for rule in self.rules() if rule.in_pipeline], pipeline_rules(pipeline))

    def covered(self, rules: Sequence[Rule]) -> list[Incident]:
        """The incidents of which these rules would cover all or a part, the worst first."""
        rulebook, (named, values) = Rulebook(rules), _named_by(rules)
        rows = self._db.execute(f"SELECT incident, data FROM finding WHERE {named}", values)
        ids = {id_ for id_, data in rows if rulebook.covering(_FINDING.decode(data))}
        return self._select(f"id {AMONG} ORDER BY risk DESC, id", among(list(ids)))

    def silenced_by(self, rules: Sequence[Rule]) -> list[Incident]:
        """The incidents that these rules would take off the list, and the confirmed ones that they would silence."""
        alerting = [i for i in self.covered(rules) if i.severity > LOW and not i.dismissed_by and i.decision != NORMAL]
        rulebook, decisions = Rulebook([*self.rules(), *rules]), self._decisions.standing([i.id for i in alerting])
        ruled = ((i, _decided(rulebook, i, self.findings(i.id), decisions.get(i.id))) for i in alerting)
        return [now for now, then in ruled if then.dismissed_by or _is_waiting(now) > _is_waiting(then)]

    def matches(self) -> dict[str, tuple[int, int]]:
        """For each rule that covers any: how many incidents, and how many connections."""
        rows = self._db.execute(
            # Findings on one profile hold the same connections, and so may those of overlapping subjects.
            """SELECT rule, count(*), sum(min(total, (
                SELECT coalesce(json_extract(CAST(data AS TEXT), '$.whole.connections'), connections)
                FROM incident WHERE id = incident
            ))) FROM (
                SELECT rule, incident, sum(most) AS total FROM (
                    SELECT dismissed_by AS rule, incident, max(connections) AS most FROM finding WHERE rule != ''
                    GROUP BY rule, incident, substr(id, 1, instr(id, '-'))
                ) GROUP BY rule, incident
            ) GROUP BY rule"""
        )
        return {rule: (incidents, connections) for rule, incidents, connections in rows}

    def apply_rules(self) -> None:
        """Bring every finding into line with the rules. It may be repeated, as after a crash."""
        self._apply("1")

    def _rulebook(self) -> Rulebook:
        query = "SELECT data FROM rules ORDER BY id GLOB ?, rowid"  # In the order of `Engine.follow`.
        if (stored := self._durable.values(query, f"{IN_PIPELINE}*")) != self._compiled[0]:
            self._compiled = stored, Rulebook(map(_RULE.decode, stored))
        return self._compiled[1]

    def _apply(self, where: str, *values: object) -> None:
        with self._db.transaction():
            rulebook = self._rulebook()
            touched = [
                (now, incident, id_)
                for incident, id_, before, data in self._db.execute(
                    f"SELECT incident, id, dismissed_by, data FROM finding WHERE {where}", values
                )
                if (now := _rule_id(rulebook, _FINDING.decode(data))) or before
            ]
            self._db.executemany("UPDATE finding SET dismissed_by = ? WHERE incident = ? AND id = ?", touched)
            stored = self._select(f"id {AMONG}", among([incident for _, incident, _ in touched]))
            changed = [new for old, new in zip(stored, self._as_listed(stored), strict=True) if new != old]
            self._write(changed, self._next_revision())

    def _as_listed(self, incidents: Sequence[Incident]) -> list[Incident]:
        """Findings are read only where a rule or a decision has a say."""
        ids, rulebook = [incident.id for incident in incidents], self._rulebook()
        decisions, query = self._decisions.standing(ids), f"SELECT incident FROM finding WHERE incident {AMONG}"
        ruled = {
            *decisions,
            *(self._db.values(f"{query} AND dismissed_by != ''", among(ids)) if rulebook.rules else ()),
        }
        return [
            _decided(rulebook, each, self.findings(each.id) if each.id in ruled else [], decisions.get(each.id))
            for each in incidents
        ]

    def _write(self, incidents: Iterable[Incident], revision: int) -> None:
        self._db.executemany(
            """UPDATE incident SET revision = ?, kind = ?, risk = ?, start = ?, end = ?, connections = ?,
            dismissed_by = ?, decision = ?, case_id = ?, learning = ?, data = ? WHERE id = ?""",
            (
                (
                    revision,
                    i.kind,
                    i.risk,
                    i.start,
                    i.end,
                    i.connections,
                    i.dismissed_by,
                    i.decision,
                    i.case_id,
                    i.learning or None,
                    json.encode(i),
                    i.id,
                )
                for i in incidents
            ),
        )

    def _add_terms(self, terms: Iterable[tuple[str, str]]) -> None:
        for id_, pairs in groupby(sorted(terms), lambda pair: pair[0]):
            rows = [(id_, text, address_bytes(text)) for _, text in pairs if text][:MAX_TERMS]
            if added := self._db.executemany("INSERT OR IGNORE INTO term VALUES (?, ?, ?)", rows).rowcount:
                self._db.execute("UPDATE incident SET terms = terms + ? WHERE id = ?", (added, id_))

    def _next_revision(self) -> int:
        self._revision.set(revision := self.revision() + 1)
        return revision

    def _select(self, clause: str, *values: object) -> list[Incident]:
        rows = self._db.execute(f"SELECT data, dismissed_by, decision FROM incident WHERE {clause}", values)
        return list(map(_stored, rows))


def _stored(row: tuple[bytes, str, str]) -> Incident:
    data, rule, decision = row
    return replace(_INCIDENT.decode(data), dismissed_by=rule, decision=decision)


def _decided(
    rulebook: Rulebook, incident: Incident, findings: Sequence[Finding], decision: Decision | None
) -> Incident:
    return with_decision(rulebook.apply(incident, findings), rulebook.ruling(findings).left, decision)


def _is_waiting(incident: Incident) -> bool:
    return incident.severity > LOW and not (incident.decision or incident.dismissed_by)


def _rule_id(rulebook: Rulebook, finding: Finding) -> str:
    return rule.id if (rule := rulebook.covering(finding)) else ""


def _named_by(rules: Sequence[Rule]) -> tuple[str, list[Any]]:
    """A clause for the findings that these rules might cover, and its values."""
    texts = {p.incident or p.source or p.destination or p.name or p.zone for rule in rules for p in rule.patterns}
    texts |= {p.device for rule in rules for p in rule.patterns if p.device}  # It may have had other addresses.
    addresses = {text: packed.hex().upper() for text in texts if (packed := address_bytes(text))}
    names = {pattern.name for rule in rules for pattern in rule.patterns} & texts
    if "" in texts or len(others := texts - addresses.keys() - names) > MAX_SEARCHES:
        return "1", []
    exactly = f"id IN (SELECT incident FROM term WHERE hex(address) {AMONG} OR rtrim(text, '.') {AMONG})"
    at_once = exactly, among(list(addresses.values())), among([name.lower() for name in names])
    clauses = [at_once, *map(touching, others)]
    found = " OR ".join(clause[0] for clause in clauses)
    return f"incident IN (SELECT id FROM incident WHERE {found})", [value for each in clauses for value in each[1:]]


def _renamed(incident: Incident, old: str, new: str) -> Incident:
    message, whole = incident.message.replace(f" as {old}.", f" as {new}."), incident.whole
    return replace(incident, class_=new, message=message, whole=whole and _renamed(whole, old, new))
