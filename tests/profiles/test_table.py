import numpy as np

from hullwatch.data.keys import mix
from hullwatch.profiles.table import ProfileTable


def locate(table, numbers, hours):
    return table.locate(mix(np.array(numbers)), np.broadcast_to(hours, len(numbers)) * 1.0, np.ones(len(numbers), bool))


def test_a_table_with_room_finds_what_a_dict_finds():
    table, numbers, seen = ProfileTable(5000), np.random.default_rng(0).integers(0, 3000, 10_000), {}
    for part in np.array_split(numbers, 50):
        at = locate(table, part, 0)
        for number, slot, fresh in zip(part, at.slots, at.fresh, strict=True):
            assert fresh == (number not in seen)
            assert seen.setdefault(number, slot) == slot
    assert len(table) == len(set(seen.values())) == len(seen)


def test_a_flood_of_single_uses_keeps_the_table_bounded_and_spares_a_profile_in_use():
    table = ProfileTable(1000)
    slot = locate(table, [0, 0, 0], 0).slots[0]
    locate(table, range(1, 100_000), 0.25)
    again = locate(table, [0, 5], 0.5)
    assert (len(table), again.slots[0], again.fresh.tolist()) == (1000, slot, [False, True])


def test_a_table_evicts_at_its_limit_and_grows_when_that_is_raised():
    table = ProfileTable(1000)
    for limit, first, size in ((100, 1, 100), (50, 1001, 100), (300, 2001, 300)):
        table.limit, keys = limit, np.arange(first, first + 500, dtype=np.uint64)
        table.locate(keys, keys.astype(float), np.ones(500, bool))
        assert len(table) == np.count_nonzero(table.find(np.arange(3000, dtype=np.uint64))) == size
