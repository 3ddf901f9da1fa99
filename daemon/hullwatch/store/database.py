"""SQLite as the stores use it, and files that are written whole."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from hullwatch.errors import HullwatchError

OLDEST_SQLITE = (3, 35)
"""The first with `RETURNING`."""
AMONG = "IN (SELECT value FROM json_each(?))"
"""With `among(values)` as its parameter: a list of any length."""

Value = TypeVar("Value", int, bytes, str)


def among(values: object) -> str:
    return msgspec.json.encode(values).decode()


class Database(sqlite3.Connection):
    """Many processes may use it at once."""

    def __init__(self, path: Path, *, durable: bool) -> None:
        """Any database survives a killed process. A durable one also survives a power cut."""
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise HullwatchError(
                f"{path}: this Python has SQLite {sqlite3.sqlite_version}, and Hullwatch needs 3.35 or later. "
                "Use a Python that is built with a newer SQLite, or the container image."
            )
        super().__init__(path, timeout=30, isolation_level=None)
        self.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA journal_size_limit = {16 << 20};
            PRAGMA synchronous = {"FULL" if durable else "NORMAL"};
            CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value);
        """)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Inside another transaction it is part of that one."""
        if self.in_transaction:
            yield
        else:
            self.execute("BEGIN IMMEDIATE")
            with self:
                yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Several reads that see one moment, and block no writer."""
        self.execute("BEGIN")
        with self:
            yield

    def value(self, query: str, *parameters: object) -> Any:
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def values(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]


@dataclass(frozen=True)
class StoredValue(Generic[Value]):
    """A single value that one store keeps beside its tables."""

    db: Database
    name: str
    default: Value

    def get(self) -> Value:
        return self.db.value("SELECT value FROM marks WHERE name = ?", self.name) or self.default

    def set(self, value: Value) -> None:
        self.db.execute("REPLACE INTO marks VALUES (?, ?)", (self.name, value))


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """One holder at a time, among processes and threads. Without `wait`, a lock that is held is a `BlockingIOError`."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def write_whole(path: Path, data: bytes) -> None:
    """After a crash at any moment, the file is either whole or as it was."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
