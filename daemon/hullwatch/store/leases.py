"""The sites that this folder holds for their state topics, and which of its rows those topics have."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

from hullwatch.store.database import Database

TABLES = (
    """CREATE TABLE IF NOT EXISTS lease (
        stream TEXT PRIMARY KEY, site TEXT, topic_id TEXT, epoch INTEGER, offset INTEGER
    )""",
    """CREATE TABLE IF NOT EXISTS sent_piece (
        stream TEXT, series TEXT, key TEXT, chunks INTEGER, size INTEGER, offset INTEGER, mark INTEGER,
        UNIQUE (stream, key)
    )""",
    "CREATE TABLE IF NOT EXISTS latest_epoch (site TEXT PRIMARY KEY, topic_id TEXT, epoch INTEGER)",
)
SUPERSEDED = ""
"""The series of the pieces that only wait for their tombstones."""


class Lease(NamedTuple):
    stream: str
    site: str
    topic_id: str
    """The state topic's."""
    epoch: int
    """The offset of this folder's claim there. A later holder of the site has a higher one."""
    offset: int
    """That of its last head, or else of its claim."""


class Piece(NamedTuple):
    """One value in a state topic. It is never overwritten."""

    series: str
    key: str
    chunks: int
    size: int = 0
    offset: int = 0
    mark: int = 0
    """Which of this folder's rows it holds."""


Chain = defaultdict[str, deque[Piece]]
"""A site's pieces by series, the oldest first."""


class Leases:
    def __init__(self, db: Database) -> None:
        self._db = db
        for statement in TABLES:
            db.execute(statement)

    def held(self) -> list[Lease]:
        return [Lease(*row) for row in self._db.execute("SELECT * FROM lease ORDER BY stream")]

    def put(self, lease: Lease) -> None:
        self._db.execute("REPLACE INTO lease VALUES (?, ?, ?, ?, ?)", lease)

    def end(self, stream: str) -> None:
        for table in ("lease", "sent_piece"):
            self._db.execute(f"DELETE FROM {table} WHERE stream = ?", (stream,))

    def chain(self, stream: str) -> Chain:
        chain: Chain = defaultdict(deque)
        for _, *row in self._db.execute("SELECT * FROM sent_piece WHERE stream = ? ORDER BY rowid", (stream,)):
            chain[row[0]].append(Piece(*row))
        return chain

    def note(self, stream: str, pieces: Iterable[Piece]) -> None:
        rows = ((stream, *piece) for piece in pieces)
        self._db.executemany("REPLACE INTO sent_piece VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def forget(self, stream: str, pieces: Iterable[Piece]) -> None:
        rows = ((stream, piece.key) for piece in pieces)
        self._db.executemany("DELETE FROM sent_piece WHERE stream = ? AND key = ?", rows)

    def is_latest(self, lease: Lease) -> bool:
        """Note a scorer's lease, and say whether no later holder of its site is known."""
        query = "SELECT epoch FROM latest_epoch WHERE site = ? AND topic_id = ?"
        if (latest := self._db.value(query, lease.site, lease.topic_id)) is None or latest < lease.epoch:
            self._db.execute("REPLACE INTO latest_epoch VALUES (?, ?, ?)", (lease.site, lease.topic_id, lease.epoch))
        return latest is None or latest <= lease.epoch

    def overtaken(self) -> list[str]:
        """The sites held here that a later holder has reported on."""
        return self._db.values(
            "SELECT site FROM lease JOIN latest_epoch USING (site, topic_id) WHERE latest_epoch.epoch > lease.epoch"
        )
