import numpy as np

from hullwatch.engine import Engine
from hullwatch.store.database import Database
from hullwatch.store.profile_store import ProfileStore
from tests.planting import ZEEK, browsing


def test_the_log_stays_in_proportion_to_the_profiles_and_restores_them_all(tmp_path):
    store, engine = ProfileStore(db := Database(tmp_path / "recent.db", durable=False)), Engine(ZEEK)
    for number in range(150):
        engine.observe(browsing(20, 100, sites=20, seed=number, name=str(number)))
        store.save(engine.detector)
    assert db.value("SELECT count(*) FROM profiles WHERE name = 'pair'") < 15
    store.load(restored := Engine(ZEEK).detector)
    for name, table in engine.detector.tables.items():
        assert len(restored.tables[name]) == len(table)
        for part, records in table.parts.items():
            assert np.array_equal(restored.tables[name][part][: len(table) + 1], records[: len(table) + 1])
