import tracemalloc
from statistics import median_low

import numpy as np
import pytest

from hullwatch.data.flows import Flows
from hullwatch.features.windows import FEATURES, MEMORY, Windows


def traffic(count, seed=0, hosts=6):
    rng = np.random.default_rng(seed)
    end = 1e9 + rng.exponential(0.2, count).cumsum() - rng.choice([0, 5, 400], count, p=[0.8, 0.18, 0.02])
    return {
        "source_ip": rng.integers(hosts, size=count).astype(str).astype(object),
        "destination_ip": rng.integers(hosts, size=count).astype(str).astype(object),
        "destination_port": rng.choice([22.0, 53, 80], count),
        "source_bytes": rng.choice([60.0, 500], count),
        "start": end - rng.exponential(1, count),
        "end": end,
        "unanswered": rng.random(count) < 0.3,
        "refused": rng.random(count) < 0.1,
    }


def part(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def add(windows, columns):
    given = {name: column for name, column in columns.items() if name != "unanswered"}
    values = windows.add(Flows.of(len(columns["end"]), given | {"destination_packets": ~columns["unanswered"]}))
    return np.column_stack([values[name] for name in FEATURES])


def by_definition(records):
    """The last record's features, as docs/formats.md words them."""
    this, values = records[-1], []
    for side, other in (("source_ip", "destination_ip"), ("destination_ip", "source_ip")):
        same = [record for record in records if record[side] == this[side]][-64:]
        recent = [record for record in same if -300 <= this["end"] - record["end"] <= 3600]
        ages = [this["end"] - record["end"] for record in recent]
        values += [sum(0 <= age <= span for age in ages) for span in (2, 60)]
        values += [median_low([abs(age) for age in ages[:-1]] or [3600])]
        values += [np.mean([record[fact] for record in recent]) for fact in ("unanswered", "refused")]
        values += [np.mean([record["destination_port"] == this["destination_port"] for record in recent])]
        values += [len({record[name] for record in recent}) for name in ("destination_port", other)]
    keys = ("source_ip", "destination_ip", "destination_port")
    pair = [record for record in records if all(record[key] == this[key] for key in keys)][-16:]
    gaps = np.diff(sorted(record["start"] for record in pair)).tolist()
    gap = median_low(gaps or [3600])
    regularity = max(0, 1 - median_low(abs(g - gap) for g in gaps) / gap) if len(gaps) >= 3 else 0
    same_size = np.mean([record["source_bytes"] == this["source_bytes"] for record in pair[:-1]] or [0])
    return [*values, len(pair), gap, regularity, same_size]


def test_windows_equal_their_plain_definition():
    columns = traffic(1300, hosts=4)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    rows = [*range(40), *range(40, 1300, 13)]
    np.testing.assert_allclose(add(Windows(), columns)[rows], [by_definition(records[: row + 1]) for row in rows])


@pytest.mark.parametrize("size", [1, 7, 513])
def test_the_batch_size_changes_nothing(size):
    columns, windows = traffic(700), Windows()
    pieces = [add(windows, part(columns, slice(first, first + size))) for first in range(0, 700, size)]
    np.testing.assert_array_equal(np.vstack(pieces), add(Windows(), columns))


def test_replaying_the_remembered_records_rebuilds_the_windows_exactly():
    columns = traffic(2 * MEMORY, hosts=400)
    rebuilt = add(Windows(), part(columns, slice(-MEMORY - 1000, None)))
    np.testing.assert_array_equal(rebuilt[-1000:], add(Windows(), columns)[-1000:])


@pytest.mark.parametrize("wrong", [0.0, 4e9, np.nan])
def test_one_wrong_timestamp_costs_later_records_at_most_one_neighbour(wrong):
    columns = traffic(600)
    right = add(Windows(), columns)
    columns["start"][300] = columns["end"][300] = wrong
    spoiled = add(Windows(), columns)
    counts = [column for column, name in enumerate(FEATURES) if "count" in name]
    assert np.abs(spoiled - right)[301:, counts].max() == 1
    assert np.isfinite(spoiled).all()


def test_a_beacon_is_regular_by_its_starts_whatever_its_ends_and_despite_a_missed_call():
    columns = traffic(15, hosts=1)
    columns["destination_port"][:] = 443
    columns["start"] = 30.0 * np.delete(np.arange(16), 9)
    columns["end"] = columns["start"] + np.random.default_rng(0).uniform(0, 100, 15)
    last = dict(zip(FEATURES, add(Windows(), part(columns, columns["end"].argsort()))[-1], strict=True))
    assert (last["median_gap"], last["gap_regularity"]) == (30, 1)


def test_memory_levels_off_when_every_address_is_new():
    windows, sizes = Windows(), []
    add(windows, traffic(1))
    tracemalloc.start()
    for seed in range(30):
        add(windows, traffic(400, seed, hosts=2**32))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes) < 100_000
