import sqlite3

import pytest

from hullwatch.errors import HullwatchError
from hullwatch.store.database import Database


def test_an_old_sqlite_is_refused_before_a_file_is_made(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(HullwatchError, match=r"has SQLite 3\.34\.1, and Hullwatch needs 3\.35 or later"):
        Database(tmp_path / "state.db", durable=True)
    assert not list(tmp_path.iterdir())
