"""Bring what an earlier release stored up to the present format. A step that is interrupted can be run again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hullwatch.config.pipeline import NORMAL, UNKNOWN, Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.data.batch import Batch
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.detectors.finding import Finding
from hullwatch.errors import HullwatchError
from hullwatch.incidents.incident import IncidentUpdate
from hullwatch.incidents.summary import summarise
from hullwatch.learning.baseline import WARM_UP_SECONDS, BaselineSample, Period
from hullwatch.learning.traffic_sample import TrafficSample
from hullwatch.store import format_1, format_2
from hullwatch.store.connections import recent
from hullwatch.store.connections.blocks import encode
from hullwatch.store.connections.packing import pack, pack_batch, unpack, unpack_batch
from hullwatch.store.database import AMONG, Database, among
from hullwatch.store.format_2_rules import convert_rules
from hullwatch.store.incidents.decisions import Decision, DecisionStore
from hullwatch.store.incidents.incident_store import IncidentStore
from hullwatch.store.incidents.search_index import connection_terms
from hullwatch.store.journal import Checksum, FilePosition, Journal
from hullwatch.store.labels.label_log import LabelLog
from hullwatch.store.models.sample_store import PARTS, SampleStore
from hullwatch.store.positions import Offsets, TopicPositions
from hullwatch.store.site_names import SiteNames
from hullwatch.store.state import UPGRADED
from hullwatch.text import counted

LONE_ALERTS = 3
"""Format 1 took so few for an oddity of normal traffic."""


def from_format_1(db: Database, recent_db: Database, models: Path) -> None:
    """Format 1 told learned labels from waiting ones by revisions, and kept single values in a table of marks."""
    format_1.convert_blocks(recent_db)
    _move_incidents(db, recent_db)
    _move_decisions(db, recent_db)
    if not db.value("SELECT 1 FROM pragma_table_info('labels') WHERE name = 'revision'"):
        return
    marks = dict(db.execute("SELECT name, value FROM marks").fetchall())
    _move_sample(db, recent_db, marks, models)
    _move_offsets(db, recent_db, marks)
    _move_file_positions(recent_db)
    db.execute("CREATE TABLE IF NOT EXISTS label_revisions (latest INTEGER NOT NULL, outdated INTEGER NOT NULL)")
    db.execute("CREATE TABLE IF NOT EXISTS settings (pipeline BLOB NOT NULL)")
    latest, fact = marks.get("revision", 0) + 1, "json_extract(CAST(version AS TEXT), '$.{}')".format
    with db.transaction():
        for statement in f"""
            ALTER TABLE models ADD status TEXT; ALTER TABLE models ADD created REAL;
            UPDATE models SET status = {fact("status")}, created = {fact("created")};
            CREATE TEMP TABLE lineage AS
                SELECT number, {fact("revision")} AS upto FROM models WHERE status = 'accepted';
            ALTER TABLE labels ADD model INTEGER; ALTER TABLE labels ADD released INTEGER NOT NULL DEFAULT 0;
            UPDATE labels SET model = (SELECT min(number) FROM lineage WHERE upto >= revision)
                WHERE quarantine IS NULL AND label IS NOT NULL;
            INSERT INTO label_revisions SELECT {latest}, coalesce(max(revision), 0) FROM labels WHERE label IS NULL;
            UPDATE labels SET released = 1
                WHERE model IS NULL AND quarantine IS NULL AND label IS NOT NULL
                AND revision <= {int(marks.get("vouched", 0))};
            DROP INDEX labels_by_revision; ALTER TABLE labels RENAME revision TO matched;
            UPDATE labels SET matched = matched IS NOT NULL;
            ALTER TABLE records ADD destination_ip TEXT NOT NULL DEFAULT '';
            ALTER TABLE records ADD destination_port REAL;
            ALTER TABLE records ADD revision INTEGER NOT NULL DEFAULT {latest};
            ALTER TABLE records ADD destination_packets REAL; ALTER TABLE records ADD refused REAL;
            DELETE FROM marks WHERE name IN ('revision', 'vouched', 'classes', 'current', 'relearn', 'features')
                OR name GLOB 'offset *'
        """.split(";"):
            db.execute(statement)
        if "features" in marks:
            layout = msgspec.json.decode(marks["features"], type=list[tuple[str, tuple[str, ...], tuple[str, ...]]])
            sensors = {name: Sensor(numbers, categories) for name, numbers, categories in layout}
            db.execute("INSERT INTO settings VALUES (?)", (msgspec.json.encode(Pipeline(UPGRADED, sensors)),))
    recent_db.execute("DELETE FROM marks WHERE name IN ('sample', 'offered')")


def from_format_2(db: Database, recent_db: Database, models: Path) -> None:
    """Format 2 left the blocks and the models of format 1 as they were."""
    format_1.convert_blocks(recent_db)
    format_1.convert_models(models)
    format_2.add_cases(recent_db)
    IncidentStore(recent_db, db)  # Its tables may be missing.
    format_2.convert_sites(db, recent_db)
    format_2.convert_findings(recent_db)
    convert_rules(db, recent_db)
    _convert_file_positions(recent_db)
    SiteNames(db).offer_default_site()
    _begin_history(recent_db)


STEPS = {1: from_format_1, 2: from_format_2}
"""By the format that each starts from."""


def correct_label_words(log: LabelLog, pipeline: Pipeline) -> None:
    """Classes such as `false_positive` or `no_label` are none, unless the pipeline lists them."""
    for name in log.classes():
        if name != NORMAL and (not pipeline.is_label(name) or pipeline.class_of(name) == NORMAL):
            change = f"UPDATE labels SET class = '{NORMAL}'" if pipeline.is_label(name) else "DELETE FROM labels"
            with log.db.transaction():
                log.touch(log.db.values(f"{change} WHERE class = ? RETURNING id", name), outdates=True)


def add_numbers(db: Database, recent_db: Database, old: Pipeline, new: Pipeline) -> None:
    """Give every stored connection the numbers that a pipeline has gained, unset."""
    columns = [new.numbers.index(name) for name in old.numbers]

    def widened(batch: Batch) -> Batch:
        return replace(batch, numbers=_widened(batch.numbers, columns, len(new.numbers)))

    samples = SampleStore(db)
    with db.transaction():
        for id_, cells in db.execute("SELECT id, numbers FROM records").fetchall():
            numbers = _widened(np.frombuffer(cells, "<f8")[None], columns, len(new.numbers))
            db.execute("UPDATE records SET numbers = ? WHERE id = ?", (numbers.astype("<f8").tobytes(), id_))
        sample = samples.load(new)
        changes: dict[str, Any] = {name: widened(getattr(sample.baseline, name)) for name in PARTS}
        baseline = replace(sample.baseline, **changes)
        closed = [replace(period, rows=widened(period.rows)) for period in sample.closed]
        parts = list(map(widened, sample.parts))
        samples.save(replace(sample, baseline=baseline, previous=widened(sample.previous), parts=parts, closed=closed))
    with recent_db.transaction():
        if recent_db.value("SELECT 1 FROM sqlite_master WHERE name = 'batch_lists'"):
            for row, data in recent_db.execute("SELECT rowid, data FROM batch_lists").fetchall():
                data = pack_batch(widened(unpack_batch(data)))
                recent_db.execute("UPDATE batch_lists SET data = ? WHERE rowid = ?", (data, row))
    for table in recent_db.values(f"SELECT name FROM sqlite_master WHERE name {AMONG}", among(["alerts", "others"])):
        with recent_db.transaction():
            for block in recent_db.values(f"SELECT block FROM {table}"):
                scored = unpack(recent_db.value(f"SELECT data FROM {table} WHERE block = ?", block))
                data = pack(replace(scored, batch=widened(scored.batch)))
                recent_db.execute(f"UPDATE {table} SET data = ? WHERE block = ?", (data, block))


def _begin_history(recent_db: Database) -> None:
    """With the stored connections. They can be searched at once, and the next daemon writes their files."""
    from hullwatch.store.history.spool import Spool

    spool, tables = Spool(recent_db), recent_db.values("SELECT name FROM sqlite_master")
    if "topic_positions" in tables and recent_db.values("SELECT DISTINCT consumer_group FROM topic_positions") == [""]:
        return  # A trainer's folder has only copies from scorers, which write the history.
    are_own = format_2.OwnConnections(recent_db)
    with recent_db.transaction():
        for table in [each for each in ("others", "alerts") if each in tables] if not spool.parts() else ():
            blocks = recent_db.execute(f"SELECT data FROM {table}")
            while some := blocks.fetchmany(50):  # A quiet site's blocks hold a few connections each.
                scored = ScoredBatch.concatenate([unpack(data) for (data,) in some])
                for block in encode(scored.take(are_own(scored)), {}):
                    spool.add(block)


def _widened(numbers: np.ndarray, columns: Sequence[int], width: int) -> np.ndarray:
    if numbers.shape[1] == width:
        return numbers
    wide = np.full((len(numbers), width), np.nan)
    wide[:, columns] = numbers
    return wide


def _move_incidents(db: Database, recent_db: Database) -> None:
    """An incident of format 1 was a source's alerts of one class in one hour. It becomes a finding of the model's."""
    tables = recent_db.values("SELECT name FROM sqlite_master")
    if "incidents" not in tables:
        return
    store = IncidentStore(recent_db, db)
    recent_db.executescript(recent.SCHEMA)
    with recent_db.transaction():
        findings = starmap(_old_finding, recent_db.execute("SELECT id, first, last, count, document FROM incidents"))
        store.save([IncidentUpdate(summarise(each.incident, [each], each.start), [each]) for each in findings])
        for block, data in recent_db.execute("SELECT block, data FROM alerts") if "alerts" in tables else ():
            store.index(connection_terms(scored := unpack(data)))
            rows = [(block, *item) for item in Counter(scored.incidents.tolist()).items()]
            recent_db.executemany("REPLACE INTO incident_block VALUES ('alerts', ?, ?, ?, 0)", rows)
        recent_db.execute("DROP TABLE incidents")


def _move_decisions(db: Database, recent_db: Database) -> None:
    """Format 1 kept them beside the recent connections, each with the verdict of its first alert."""
    if not recent_db.value("SELECT 1 FROM sqlite_master WHERE name = 'decisions'"):
        return
    store, incidents = DecisionStore(db), IncidentStore(recent_db, db)
    with db.transaction():
        for old in map(msgspec.json.decode, recent_db.values("SELECT decision FROM decisions ORDER BY rowid")):
            is_incident, incident = not old["subject"].startswith("connection-"), incidents.get(old["subject"])
            source = old["verdict"].get("source", {}).get("ip")
            summary = f"{counted(old['count'], 'connection')}{f' from {source}' if source else ''}."
            decision = Decision(
                id=old["batch"],
                step=old["batch"],
                subject=old["subject"] if is_incident else old["ids"][0],
                is_incident=is_incident,
                summary=incident.message if incident else summary,
                label=old["label"],
                labelled=len(old["ids"]),
                time=old["time"],
            )
            store.add(decision, old["ids"])
    recent_db.execute("DROP TABLE decisions")


def _old_finding(id_: str, start: float, end: float, count: int, document: bytes) -> Finding:
    """Only its first alert was kept, so the destination is known only of a lone one."""
    alert = msgspec.json.decode(document)
    source, destination = (alert.get(side, {}) for side in ("source", "destination"))
    class_, ends = alert["hullwatch"]["class"], (source.get("ip", ""), destination.get("ip", ""))
    kind = "anomaly" if class_ == UNKNOWN else "learned"
    return Finding(
        id=f"{id_}-{kind}",
        incident=id_,
        kind=kind,
        subject="verdicts",
        source=ends[0],
        destination=ends[1] if count == 1 else "",
        port=destination.get("port") if count == 1 else None,
        addresses=ends,
        start=start,
        end=end,
        opened=start,
        connections=count,
        evidence=-2.0 if class_ == UNKNOWN and count <= LONE_ALERTS else 0.0,
        note=class_,
    )


def _move_sample(db: Database, recent_db: Database, marks: dict[str, int], models: Path) -> None:
    """The sample beside the recent connections becomes the baseline, or else the one inside the current model."""
    samples, packed = SampleStore(db), recent_db.value("SELECT value FROM marks WHERE name = 'sample'")
    try:
        model = models / f"{marks.get('current')}.model"
        rows = format_1.packed_sample(packed) if packed else format_1.sample_in_model(model)
    except (FileNotFoundError, HullwatchError):
        return
    sample = TrafficSample(BaselineSample.begun(Period(rows, WARM_UP_SECONDS, first=True)), rows, [])
    sample.seconds, sample.first = WARM_UP_SECONDS, bool(marks.get("relearn") or not marks.get("current"))
    samples.save(sample)


def _move_offsets(db: Database, recent_db: Database, marks: dict[str, int]) -> None:
    """A mark does not say whether it is the labels topic's or the connections topic's, so both databases get it."""
    for name, offset in marks.items():
        if name.startswith("offset "):
            _, topic, topic_id, partition = name.split()
            for each in (db, recent_db):
                TopicPositions(each).put(topic, topic_id.removesuffix("None"), int(partition), Offsets.at(offset))


def _move_file_positions(recent_db: Database) -> None:
    with recent_db.transaction():
        for name, stored in recent_db.execute("DELETE FROM marks WHERE name GLOB 'position *' RETURNING *").fetchall():
            path = name.removeprefix("position ")
            Journal(recent_db, path).move(Path(path), _file_position(stored))


def _convert_file_positions(recent_db: Database) -> None:
    journal = Journal(recent_db, "")
    for path, stored in recent_db.execute("SELECT path, position FROM file_positions").fetchall():
        journal.move(Path(path), _file_position(stored))


def _file_position(stored: bytes) -> FilePosition:
    """Formats 1 and 2 kept the bytes themselves."""
    fields = msgspec.msgpack.decode(stored)
    if isinstance(head := fields.get("head"), bytes):
        line, ended, _ = head.partition(b"\n")
        fields["first_line"] = Checksum.of(line) if ended else None
        fields |= {name: Checksum.of(fields.get(name, b"")) for name in ("head", "tail")}
    return msgspec.convert(fields, FilePosition)
