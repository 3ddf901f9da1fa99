import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from hullwatch.config.pipeline import NORMAL
from hullwatch.console.server import serving
from hullwatch.errors import HullwatchError
from hullwatch.store.backup_file import write_backup
from hullwatch.store.damage import BLOB_COLUMNS
from hullwatch.store.state import State
from tests import planting
from tests.campus import AGENTS, INFECTED, SCANNER, ZEEK, Campus, first_day
from tests.rig import Daemon, hullwatch

REMEDY = r"recent\.db: damaged: .* delete \S+/recent, or restore"
DAMAGES = {
    "emptied": lambda blob: b"",
    "cut": lambda blob: blob[: len(blob) // 2],
    "overwritten": lambda blob: b"\xff" * len(blob),
}


def blob_columns(folder):
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.type = 'BLOB'"
    with closing(sqlite3.connect(folder / "recent" / "recent.db")) as db:
        return {
            table: column
            for table, column in db.execute(query).fetchall()
            if db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] and (table, column) != ("term", "address")
        }


def damage(folder, table, how=DAMAGES["cut"]):
    column = blob_columns(folder)[table]
    with closing(sqlite3.connect(folder / "recent" / "recent.db")) as db, db:
        db.create_function("damaged", 1, how)
        db.execute(f"UPDATE {table} SET {column} = damaged({column})")


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """A daemon's folder, with rows in all of its tables, and the arguments of that daemon."""
    folder = tmp_path_factory.mktemp("followed")
    lines = planting.zeek_lines(first_day())
    (log := folder / "conn.log").write_bytes(b"\n".join([*lines, b""]))
    with Daemon("zeek", folder / "state", "--follow", log, "--set=baseline.every=1e9") as daemon:
        daemon.reaches("verdicts_total", len(lines))
    return folder / "state", ("--follow", log, "--listen", "127.0.0.1:0")


@pytest.mark.daemon
def test_backup_notices_damage_in_any_table(followed, tmp_path):
    tables = blob_columns(followed[0])
    assert {"alerts", "others", "incident", "journal", "file_positions", "batch_lists"} <= tables.keys()
    assert set(tables.values()) <= set(BLOB_COLUMNS)
    write_backup(followed[0], tmp_path / "sound.zip")
    for table in tables:
        for name, how in DAMAGES.items():
            damage(folder := shutil.copytree(followed[0], tmp_path / table / name), table, how)
            with pytest.raises(HullwatchError, match=f"table {table} cannot be read"):
                write_backup(folder, tmp_path / "damaged.zip")
    assert not (tmp_path / "damaged.zip").exists()


@pytest.mark.daemon
@pytest.mark.parametrize("table", ["profile_log", "journal"])
def test_the_daemon_stops_with_the_file_and_the_remedy(followed, tmp_path, table):
    damage(folder := shutil.copytree(followed[0], tmp_path / "state"), table)
    assert re.search(REMEDY, hullwatch("run", "zeek", "--state", folder, *followed[1], status=1, seconds=60).stderr)


@pytest.mark.parametrize("table", ["incident", "alerts"])
def test_a_command_and_a_page_name_the_file_and_the_remedy(campus, table):
    id_ = campus.incident(INFECTED).id
    with serving(ZEEK, campus.folder, None, "ada") as url:
        (browser := build_opener(ProxyHandler({}), HTTPCookieProcessor())).open(url).close()
        damage(campus.folder, table)
        with pytest.raises(HTTPError) as refusal:
            browser.open(f"{re.match('http://[^/]+', url)[0]}/incidents/{id_}")
        assert re.search(REMEDY, refusal.value.read().decode())
    assert re.search(REMEDY, hullwatch("incidents", "zeek", id_, "--state", campus.folder, status=1).stderr)


def test_a_file_that_is_no_database_or_no_index_is_named(furnished, tmp_path):
    folder = Path(shutil.copytree(furnished, tmp_path / "state"))
    (folder / "recent" / "others-1.npy").touch()
    with pytest.raises(HullwatchError, match=r"others-1\.npy: damaged"), State(folder) as state:
        list(state.recent.find(["no such id"]))
    (folder / "recent" / "recent.db").write_bytes(b"\xff" * 8192)
    with pytest.raises(HullwatchError, match=REMEDY), State(folder) as state:
        state.incidents.waiting()
    with pytest.raises(HullwatchError, match=REMEDY):
        write_backup(folder, tmp_path / "backup.zip")


def test_a_fault_in_a_sound_folder_is_not_called_damage(campus):
    with pytest.raises(KeyError), State(campus.folder):
        raise KeyError


def test_incidents_found_again_after_the_loss_of_recent_have_their_decisions(furnished, tmp_path):
    with State(folder := shutil.copytree(furnished, tmp_path / "state"), ZEEK) as state:
        campus = Campus(state)
        campus.decide([campus.incident(INFECTED)], "implant")
        campus.decide([campus.incident(AGENTS[0])], NORMAL)
        campus.review.undo([each.id for each in campus.decide([campus.incident(SCANNER, "scan")], "scan")])
        undecided = {each.id for each in campus.undecided()}
    shutil.rmtree(folder / "recent")
    with State(folder, ZEEK) as state:
        (campus := Campus(state)).feed(first_day())
        assert [campus.incident(host).decision for host in (INFECTED, AGENTS[0])] == ["implant", NORMAL]
        assert {each.id for each in campus.undecided()} == undecided
