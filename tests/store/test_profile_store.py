import numpy as np

from hullwatch.engine import Engine
from hullwatch.profiles.memory import Memory
from hullwatch.store.database import Database
from hullwatch.store.profile_store import ProfileStore
from tests.planting import ZEEK, browsing


def test_the_log_stays_in_proportion_to_the_profiles_and_restores_them_all(tmp_path):
    store, engine = ProfileStore(db := Database(tmp_path / "recent.db", durable=False)), Engine(ZEEK)
    for number in range(150):
        engine.observe(browsing(20, 100, sites=20, seed=number, name=str(number)))
        store.save("", memory := engine.site("").memory)
    assert db.value("SELECT count(*) FROM profile_log WHERE name = 'pair'") < 15
    store.load("", restored := Memory(0))
    for name, table in memory.tables.items():
        assert len(restored.table(name, table.capacity)) == len(table)
        for part, records in table.parts.items() if len(table) else ():
            assert np.array_equal(restored.tables[name].parts[part][: len(table) + 1], records[: len(table) + 1])


def test_a_part_keeps_its_fields_when_it_gains_one(tmp_path):
    store, memory = ProfileStore(Database(tmp_path / "recent.db", durable=False)), Memory(0)
    memory.table("hosts", 10).append(2)
    memory.tables["hosts"].part("sizes", np.dtype([("sum", "f8")]))["sum"][1:3] = 5, 7
    store.save("", memory)
    store.load("", restored := Memory(0))
    grown = restored.tables["hosts"].part("sizes", np.dtype([("count", "i4"), ("sum", "f8")]))
    assert grown[1:3].tolist() == [(0, 5), (0, 7)]
