"""How far each partition of a Kafka topic has been read, stored with what the reading changed."""

import time
from typing import NamedTuple
from uuid import uuid4

from hullwatch.store.database import Database


class Offsets(NamedTuple):
    """Where to resume in one partition. `transport/offsets.py` explains why it takes three offsets."""

    rewind: int
    resume: int
    seen: int
    headers: str = ""
    """What a decoder must know of the messages before `rewind`, to read the later ones."""

    @classmethod
    def at(cls, offset: int) -> "Offsets":
        return cls(offset, offset, offset)


class TopicProgress(NamedTuple):
    group: str
    moved: dict[tuple[str, str, int], Offsets]
    """By topic, its id, and partition."""

    def store(self, db: Database) -> None:
        positions = TopicPositions(db, self.group)
        for partition, offsets in self.moved.items():
            positions.put(*partition, offsets)


class TopicPositions:
    """One consumer group's positions, or those of a reader outside any group."""

    def __init__(self, db: Database, group: str = "") -> None:
        self._db, self.group = db, group
        db.execute("""
            CREATE TABLE IF NOT EXISTS topic_positions (
                consumer_group TEXT, topic TEXT, partition INTEGER, topic_id TEXT,
                rewind INTEGER, resume INTEGER, seen INTEGER, headers TEXT, saved REAL,
                PRIMARY KEY (consumer_group, topic, partition)
            )
        """)
        db.execute("CREATE TABLE IF NOT EXISTS position_owner (id TEXT)")

    def owner(self) -> str:
        """A name for this database and its backups, by which it knows its own commits in a consumer group."""
        if (owner := self._db.value("SELECT id FROM position_owner")) is None:
            self._db.execute("INSERT INTO position_owner VALUES (?)", (owner := uuid4().hex[:12],))
        return str(owner)

    def get(self, topic: str, topic_id: str, partition: int) -> Offsets | None:
        """Offsets mean nothing in another topic of the same name, so the topic's id must match."""
        row = self._db.execute(
            "SELECT rewind, resume, seen, headers FROM topic_positions"
            " WHERE consumer_group = ? AND topic = ? AND partition = ? AND topic_id = ?",
            (self.group, topic, partition, topic_id),
        ).fetchone()
        return Offsets(*row) if row else None

    def put(self, topic: str, topic_id: str, partition: int, offsets: Offsets) -> None:
        row = (self.group, topic, partition, topic_id, *offsets, time.time())
        self._db.execute("REPLACE INTO topic_positions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def of_topic(self, topic: str) -> list[tuple[str, int, Offsets]]:
        """Each with the topic's id and the partition."""
        query = """SELECT topic_id, partition, rewind, resume, seen, headers FROM topic_positions
            WHERE consumer_group = ? AND topic = ? ORDER BY partition"""
        return [(id_, number, Offsets(*row)) for id_, number, *row in self._db.execute(query, (self.group, topic))]

    def drop(self, topic: str) -> None:
        self._db.execute("DELETE FROM topic_positions WHERE consumer_group = ? AND topic = ?", (self.group, topic))

    def last_saved(self) -> dict[str, float]:
        """When each topic's positions last changed."""
        query = "SELECT topic, max(saved) FROM topic_positions WHERE consumer_group = ? GROUP BY topic"
        return dict(self._db.execute(query, (self.group,)))
