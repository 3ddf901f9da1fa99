import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.data.arrays import strings
from hullwatch.data.batch import Batch
from hullwatch.data.scored_batch import ScoredBatch
from hullwatch.data.verdicts import Verdicts
from hullwatch.engine import Engine
from hullwatch.service.labels import label_selection
from hullwatch.store.connections import block_store, recent
from hullwatch.store.connections.blocks import OTHER, SPARED, encode
from hullwatch.store.connections.packing import MIN_ARROW_ROWS, pack, pack_batch, unpack
from hullwatch.store.connections.recent import Selection
from hullwatch.store.state import State
from tests.formats.samples import assert_same

PIPELINE = Pipeline("test", {"a": Sensor(tuple("uvwxyz"), ("kind",))})


def decided(ids, class_="normal"):
    batch, count = Batch.unset(PIPELINE, [str(id_) for id_ in ids]), len(ids)
    batch.numbers[:], batch.reported[:] = np.random.default_rng(count).random(batch.numbers.shape), True
    batch = batch.with_flows(
        start=np.arange(count, dtype=float), source_ip=strings([f"10.0.{n % 2}.1" for n in range(count)])
    )
    classes, ones = strings([class_] * count), np.ones(count, dtype=int)
    return Engine(PIPELINE).process(
        batch,
        time.time(),
        Verdicts(classes, ones * 0.95, ones < 0, ones, ones * 0, classes[:, None], ones[:, None] / 2, classes),
    )


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setattr(block_store, "INDEX_ROWS", 3000)
    with State(tmp_path, PIPELINE, create=True) as opened:
        yield opened


def holds(state, *ids):
    return state.recent.holds(strings([str(id_) for id_ in ids])).tolist()


def test_connections_are_found_after_a_restart_in_sealed_and_open_indexes(state):
    for start in range(0, 10_000, 2000):
        state.recent.add(decided(range(start, start + 2000)), 100)
    with State(state.path) as reopened:
        assert holds(reopened, 0, 4321, 9999, 10_000) == [True, True, True, False]
        (found,) = reopened.recent.find(["4321"])
    assert (found.batch.numbers[0] == decided(range(2000)).batch.numbers[321]).all()


def test_ids_with_the_same_checksum_are_told_apart(state):
    state.recent.add(decided(["plumless"]), 100)
    assert holds(state, "plumless", "buckeroo") == [True, False]


def test_the_budget_drops_old_connections_before_alerts(state):
    state.recent.add(decided(["alert"], "dos"), 1)
    for start in range(0, 60_000, 2000):
        state.recent.add(decided(range(start, start + 2000)), 1)
    assert holds(state, "alert", 0, 59_999) == [True, False, True]
    assert state.recent.others.size() <= 1 << 20
    assert len(list((state.path / "recent").glob("*.npy"))) < 8


def test_alerts_go_after_a_week(state, monkeypatch):
    state.recent.add(decided(["old"], "dos"), 100)
    later = time.time() + recent.WEEK + 1
    monkeypatch.setattr(time, "time", lambda: later)
    state.recent.add(decided(["new"], "dos"), 100)
    assert holds(state, "old", "new") == [False, True]


def test_a_large_selection_is_thinned_evenly(state, monkeypatch):
    monkeypatch.setattr(label_selection, "MOST_SELECTED", 1000)
    state.recent.add(decided(range(10_000)), 100)
    found, total = label_selection.select(state, Selection(source="10.0.1.0/24", since=2000))
    assert total == 4000
    assert found.times.tolist() == list(range(2001, 10_000, 8))


def test_a_few_connections_are_stored_without_arrows_schema():
    assert len(pack(scored := decided(range(2)))) < 0.7 * len(pack_batch(scored.batch))


@given(st.lists(st.text(), max_size=5), st.sampled_from([1, MIN_ARROW_ROWS]))
def test_packing_keeps_every_column(ids, copies):
    before = decided(ids * copies, "dos")
    after = unpack(pack(before))
    for old, new in ((before.batch, after.batch), (before.verdicts, after.verdicts)):
        assert_same(new, old) if isinstance(new, Batch) else np.testing.assert_equal(vars(new), vars(old))
    assert after.incidents.tolist() == before.incidents.tolist()


def test_blocks_are_of_one_site_day_and_kind_and_spare_an_incidents_first_alerts():
    scored = decided(range(9000))
    batch = scored.batch.with_flows(site=["east", "west", "west"] * 3000)
    incidents = strings(["one"] * 900 + [""] * 8100)
    scored = ScoredBatch(batch, scored.verdicts, np.arange(9000) * 10.0, incidents, (incidents != "") * 60.0)
    blocks = encode(scored, {"one": 50})
    for block, stored in zip(blocks, (unpack(each.data) for each in blocks), strict=True):
        assert set(stored.batch.flows.site.tolist()) == {block.site}
        assert set(stored.times // 86_400) == {block.first // 86_400}
        assert set(stored.alerts) == {block.kind != OTHER}
    ids = [(int(id_), each.kind == SPARED) for each in blocks for id_ in unpack(each.data).batch.ids.tolist()]
    assert sorted(ids) == [(id_, id_ < 150) for id_ in range(9000)]


@given(st.binary(max_size=40), st.integers(0, 200))
def test_damaged_bytes_are_refused(junk, cut):
    with pytest.raises(ValueError, match="not packed"):
        unpack(pack(decided(range(20)))[:cut] + junk)
