import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import msgspec

from hullwatch.config.loading import load_pipeline
from hullwatch.store.positions import Offsets, TopicPositions
from hullwatch.store.state import State
from hullwatch.transport.file.source import FileSource
from hullwatch.transport.interfaces import Age


def test_an_upgraded_folder_reads_on_where_it_was_in_its_topics_and_files(tmp_path):
    with tarfile.open(Path(__file__).parent / "released" / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (log := tmp_path / "conn.log").write_bytes(b"read\nunread\n")
    position = {"inode": log.stat().st_ino, "offset": 5, "line": 1, "head": b"read\n"}
    for name, mark in (
        ("state.db", ("offset hullwatch.zeek.labels some-id 0", 7)),
        ("recent/recent.db", (f"position {log}", msgspec.msgpack.encode(position))),
    ):
        with closing(sqlite3.connect(tmp_path / "zeek" / name)) as db, db:
            db.execute("INSERT INTO marks VALUES (?, ?)", mark)
    with (
        State(tmp_path / "zeek") as state,
        closing(FileSource([log], load_pipeline("zeek"), state.recent_db, from_now=False)) as source,
    ):
        assert TopicPositions(state.db).get("hullwatch.zeek.labels", "some-id", 0) == Offsets.at(7)
        assert [each.values for each in source.poll(0) if each.age is Age.NEW] == [[b"unread"]]
