"""The rules and decisions of format 2, for the migration. Nothing else reads them."""

from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from hullwatch.detectors.finding import Finding
from hullwatch.incidents.rule import Pattern, Rule, network_of
from hullwatch.incidents.scopes import dismissal
from hullwatch.incidents.summary import summarise
from hullwatch.store.database import Database
from hullwatch.store.incidents.incident_store import IncidentStore
from hullwatch.store.incidents.reopening import kinds_in

TOO_WIDE = "It was made for one channel, but covers every destination. Its incident is gone, so it was not narrowed."


def convert_rules(db: Database, recent_db: Database) -> None:
    """A rule held every combination of its incident's kinds, destinations and ports, and any where one had several."""
    store = IncidentStore(recent_db, db)
    with db.transaction():
        subjects = dict(db.execute("SELECT id, subject FROM decisions").fetchall())
        for id_, data in db.execute("SELECT id, data FROM decisions").fetchall():
            if "seen_until" not in (fields := msgspec.json.decode(data)):
                findings = store.findings(subjects[id_])
                fields["seen_until"] = max((finding.end for finding in findings), default=None)
                fields["seen_kinds"] = kinds_in(findings)
                fields["rule"] = fields.get("rule") and _rule(fields["rule"], findings)
                db.execute("UPDATE decisions SET data = ? WHERE id = ?", (msgspec.json.encode(fields), id_))
        if db.value("SELECT 1 FROM sqlite_master WHERE name = 'dismissals'"):
            for id_, data in db.execute("SELECT id, data FROM dismissals ORDER BY rowid").fetchall():
                old = msgspec.json.decode(data)
                query = "SELECT incident FROM finding WHERE id GLOB ?"
                incident = subjects.get(id_) or recent_db.value(query, f"{old.get('labelled_finding', '')}-*")
                rule = _rule(old, store.findings(incident or ""))
                db.execute("REPLACE INTO rules VALUES (?, ?)", (id_, msgspec.json.encode(rule)))
            db.execute("DROP TABLE dismissals")
    store.apply_rules()
    store.follow_decisions(list(subjects.values()))


def _rule(old: dict[str, Any], findings: list[Finding]) -> Rule:
    rule = msgspec.convert({"site": ""} | old, Rule)
    targets, ports = old.get("destinations", []), old.get("ports", [])
    common = Pattern(
        kinds=tuple(sorted(old["kinds"])),
        source=old.get("source", ""),
        direction=old.get("direction", ""),
        incident=old.get("only", ""),
    )
    unnamed = ("name",) * any(not network_of(target) for target in targets)
    ends = [
        replace(common, destination=each, no_single=unnamed) if network_of(each) else replace(common, name=each.lower())
        for each in targets
    ]
    patterns = tuple(replace(each, port=port) for each, port in product(ends or [common], ports or [None]))
    if rule.scope != "channel" or targets or common.incident:
        return replace(rule, patterns=patterns)
    if covered := [finding for finding in findings if any(each.matches(finding, frozenset()) for each in patterns)]:
        incident = summarise(covered[0].incident, covered, None)
        return replace(rule, patterns=dismissal(rule.id, "channel", incident, covered).patterns)
    return replace(rule, patterns=patterns, review=TOO_WIDE)
