"""The profiles and findings of format 2, for the migrations. Nothing else reads them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from zlib import crc32

import msgspec
import numpy as np
import zstandard

from hullwatch.data.arrays import Bools
from hullwatch.data.batch import Batch
from hullwatch.data.categorical import Categorical
from hullwatch.data.keys import mix, text_key
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.detectors.finding import Finding, WeighedSign
from hullwatch.detectors.registry import DETECTORS
from hullwatch.detectors.signs import OPENS
from hullwatch.profiles.clock import CLOCK
from hullwatch.profiles.duplicates import id_keys, record_keys
from hullwatch.profiles.memory import Memory
from hullwatch.profiles.table import ENTRY, ProfileTable
from hullwatch.profiles.timing import STATE
from hullwatch.profiles.totals import TOTALS
from hullwatch.store.connections.packing import pack, pack_batch, unpack, unpack_batch
from hullwatch.store.database import Database, StoredValue
from hullwatch.store.models.sample_store import SampleStore
from hullwatch.store.profile_store import ProfileStore
from hullwatch.store.site_names import SiteNames

_FADING = np.dtype([("time", "f8"), ("sum", "f8")])
PARTS = {
    "entry": ENTRY,
    "totals": np.dtype(
        [
            *((name, "f8") for name in ("born", "start", "end", "sent", "received")),
            *(("connections", "i8"), ("source", "u4"), ("destination", "u4"), ("name", "u4"), ("peak", "f4")),
            *(("lead", "i4"), ("port", "u2"), ("tcp", "?"), ("several", "u1")),
        ],
        align=True,
    ),
    "beacon": np.dtype([("last", "f8"), ("checked_in", "f8", 2), ("rhythms", "f4", (2, 10))]),
    "persistent": np.dtype(
        [("until", "f8"), *((name, "f4") for name in ("present", "longest", "attempts", "failures"))]
    ),
    "users": np.dtype([("last_user", "u8"), ("first_seen", "f4"), ("users", "f4")]),
    "size": np.dtype([("size", "f8")]),
}
"""Any other part is a fading sum."""
TABLES = {
    "records": (1 << 20, ""),
    "listed": (1 << 16, "totals"),
    "target": (1 << 18, "totals burst usual"),
    "contacts": (1 << 20, ""),
    "ports": (1 << 17, "totals"),
    "hosts": (1 << 17, "totals"),
    "sweep": (1 << 16, "totals walk"),
    "ports walk": (1 << 18, "walk"),
    "hosts walk": (1 << 18, "walk"),
    "logins": (1 << 16, "totals guesses spray size"),
    "login contacts": (1 << 18, ""),
    "login services": (1 << 16, "users"),
    "zone": (1 << 17, "totals carried"),
    "queries": (1 << 18, ""),
    "zone users": (1 << 16, "users"),
    "pair": (700_000, "totals beacon persistent upload"),
    "name": (400_000, "totals beacon persistent upload"),
    "destinations": (1 << 20, "users"),
    "home hosts": (1 << 17, ""),
    "sites": (1 << 10, "hosts named"),
    "verdicts": (1 << 17, "totals burst all"),
}
OLD_CLOCK = np.dtype([("ends", "f8", 9), ("records", "i8"), ("latest", "f8"), ("hours", "f8")])


def convert_sites(db: Database, recent_db: Database) -> None:
    """A lone input's connections bore its name, though its profiles, incidents and rules had none.

    Several sites shared the tables, with their name hashed into each key. Each gets a copy, and finds its own.
    """
    tables, store, memory = recent_db.values("SELECT name FROM sqlite_master"), ProfileStore(recent_db), Memory(0)
    with recent_db.transaction():
        bearing = [
            name for batch in _connections(db, recent_db, tables) for name in set(batch.flows.site.tolist()) if name
        ]
        sites = recent_db.values("SELECT DISTINCT site FROM incident WHERE site != ''")
        named = {*bearing, *sites}
        if "profiles" in tables:
            memory.tables = {name: _table(recent_db, name) for name in TABLES}
            if len(stored := StoredValue(recent_db, "clock", b"").get()) == OLD_CLOCK.itemsize:
                clock, old = memory.value("clock", CLOCK), np.frombuffer(stored, OLD_CLOCK)
                clock[["ends", "records", "latest", "hours"]], clock["since_jump"] = old, old["records"]
            keys = memory.tables["sites"].part("entry", ENTRY)["key"]
            several = any(mix(salt, salt)[0] in keys for salt in (np.array([text_key(n)], np.uint64) for n in named))
            recent_db.execute("DROP TABLE profiles")
        else:  # A trainer keeps none.
            several = len(named) > 1
        if not (several or sites):
            named = {lone := bearing[0] if bearing and _is_topic(bearing[0], db, recent_db, tables) else ""}
            _move_to_site(lone, db, recent_db, tables)
        for site in sorted(named):
            for table in memory.tables.values():
                table.mark_all_changed()
            store.save(site, memory)


class OwnConnections:
    """Tells what a folder scored itself from the copies that other scorers sent it of their incidents' connections.

    Its profiles remember the last million of its own. Before those, all of a site that it has scored counts as own.
    """

    def __init__(self, recent_db: Database) -> None:
        store, self._memory, self._sites = ProfileStore(recent_db), Memory(0), set[str]()
        for site in store.sites()[:1]:  # Each has the same copy.
            store.load(site, self._memory, ["records"])

    def __call__(self, scored: ScoredBatch) -> Bools:
        flows, table = scored.batch.flows, self._memory.tables.get("records")
        if not table:
            return np.ones(len(scored), bool)
        own = (scored.risks == 0) | ~flows.direction.known
        columns = id_keys(scored.batch.ids), flows.start, flows.source_ip.keys, flows.destination_ip.keys
        for site in {"", *flows.site.values}:
            own |= table.find(record_keys(np.uint64(text_key(site)), *columns)) != 0
        if len(table) == table.capacity:
            self._sites.update(flows.site[own].tolist())
        return np.asarray(own | flows.site.apply(self._sites.__contains__, bool))


def add_cases(recent_db: Database) -> None:
    """Each incident becomes a case of its own."""
    columns = recent_db.values("SELECT name FROM pragma_table_info('incident')")
    if columns and "case_id" not in columns:
        with recent_db.transaction():
            recent_db.execute("ALTER TABLE incident ADD case_id TEXT")
            recent_db.execute("ALTER TABLE incident ADD learning TEXT")
            recent_db.execute("ALTER TABLE incident ADD elsewhere INTEGER DEFAULT 0")
            recent_db.execute("UPDATE incident SET case_id = id")


def convert_findings(recent_db: Database) -> None:
    """A finding held every kind that was seen on its profile, and no signs. Its evidence becomes one sign."""
    if not recent_db.value("SELECT 1 FROM sqlite_master WHERE name = 'finding'"):
        return
    with recent_db.transaction():
        for incident, id_, rule, data, whole in recent_db.execute(
            """SELECT incident, finding.id, finding.dismissed_by, finding.data, incident.data FROM finding
            JOIN incident ON incident.id = incident WHERE NOT instr(finding.id, '-')"""
        ).fetchall():
            reason = " ".join(msgspec.json.decode(whole).get("reasons", ()))
            recent_db.execute("DELETE FROM finding WHERE incident = ? AND id = ?", (incident, id_))
            for each in _findings(msgspec.json.decode(data), reason):
                row = incident, each.id, rule, each.connections, msgspec.json.encode(each)
                recent_db.execute("INSERT INTO finding VALUES (?, ?, ?, ?, ?)", row)


def _findings(old: dict[str, Any], reason: str) -> Iterator[Finding]:
    kinds = {kind: evidence for kind, evidence in old.get("kinds", {}).items() if evidence >= 0}
    for kind, evidence in (kinds | {old["kind"]: old["evidence"]}).items():
        finding = msgspec.convert(old | {"id": f"{old['id']}-{kind}", "kind": kind, "evidence": evidence}, Finding)
        finding.signs = (WeighedSign(kind, finding.connections, evidence, reason if evidence > 0 else ""),)
        finding.distinct = round(finding.measures.pop("tried", 0))
        finding.groups = DETECTORS[kind].place(finding).offers
        yield finding


def _table(recent_db: Database, name: str) -> ProfileTable:
    capacity, parts = TABLES[name]
    table, dtypes = ProfileTable(capacity), {part: PARTS.get(part, _FADING) for part in ("entry", *parts.split())}
    layout = f"{crc32(repr([(part, capacity + 1, dtype.descr) for part, dtype in dtypes.items()]).encode()):x}"
    query = "SELECT used, hand, data FROM profiles WHERE name = ? AND layout = ? ORDER BY entry"
    for used, hand, data in recent_db.execute(query, (name, layout)):
        table.cursor[:], cells = (used, hand), zstandard.decompress(data)
        count = len(cells) // (4 + sum(dtype.itemsize for dtype in dtypes.values()))
        slots, offset = np.frombuffer(cells, np.int32, count), 4 * count
        for part, dtype in dtypes.items():
            table.part(part, dtype)[slots] = np.frombuffer(cells, dtype, count, offset)
            offset += count * dtype.itemsize
    used = slice(len(table) + 1)
    if "totals" in table.parts:
        is_open = table.parts["totals"]["peak"][used] >= OPENS
        table.part("totals", TOTALS)["open"][used] = is_open & (np.arange(len(is_open)) > 0)
    for old in (table.parts.pop(part) for part in ("beacon", "persistent") if part in table.parts):
        for field in old.dtype.names or ():
            table.part("timing", STATE)[field][used] = old[field][used]
    return table


def _connections(db: Database, recent_db: Database, tables: list[str]) -> Iterator[Batch]:
    """The latest come first. The baseline's are there also if `recent/` was lost."""
    for table in (each for each in ("others", "alerts", "batch_lists") if each in tables):
        for data in recent_db.values(f"SELECT data FROM {table} ORDER BY rowid DESC LIMIT 200"):
            yield unpack_batch(data) if table == "batch_lists" else unpack(data).batch
    if "profiles" not in tables and (sample := SampleStore(db).packed()):
        yield from map(unpack_batch, (sample.open, sample.previous, *sample.baseline.values()))


def _is_topic(name: str, db: Database, recent_db: Database, tables: list[str]) -> bool:
    """Followed paths, joined sensors and the pipeline's own topic are the default site."""
    sensors = "SELECT key FROM settings, json_each(CAST(pipeline AS TEXT), '$.sensors')"
    has_settings = db.value("SELECT 1 FROM sqlite_master WHERE name = 'settings'")
    followed, consumed = (
        table in tables and recent_db.value(f"SELECT 1 FROM {table}") for table in ("file_positions", "topic_positions")
    )
    return name not in ("records", *(db.values(sensors) if has_settings else ())) and bool(consumed or not followed)


def _move_to_site(site: str, db: Database, recent_db: Database, tables: list[str]) -> None:
    if site:
        named = "data = CAST(json_set(CAST(data AS TEXT), '$.site', ?1) AS BLOB)"
        with db.transaction():
            SiteNames(db).renamed_default.set(site)
            if db.value("SELECT 1 FROM sqlite_master WHERE name = 'dismissals'"):  # Format 1 had none.
                db.execute(f"UPDATE dismissals SET {named}", (site,))
        recent_db.execute(f"UPDATE incident SET site = ?1, {named}", (site,))
        recent_db.execute(f"UPDATE finding SET {named}", (site,))
        recent_db.execute("INSERT OR IGNORE INTO term (incident, text) SELECT id, lower(?) FROM incident", (site,))
    for table in {"alerts", "others", "batch_lists"}.intersection(tables):
        for row in recent_db.values(f"SELECT rowid FROM {table}"):
            data = recent_db.value(f"SELECT data FROM {table} WHERE rowid = ?", row)
            scored = None if table == "batch_lists" else unpack(data)
            batch = unpack_batch(data) if scored is None else scored.batch
            if not batch.flows.site.equals(site).all():
                batch = batch.with_flows(site=Categorical.full(len(batch), site))
                data = pack_batch(batch) if scored is None else pack(replace(scored, batch=batch))
                recent_db.execute(f"UPDATE {table} SET data = ? WHERE rowid = ?", (data, row))
