from dataclasses import replace

import numpy as np
import pytest

from hullwatch.data.categorical import Categorical
from hullwatch.model.encoder import MAX_LEVELS, Encoder
from tests.traffic import CALM, connections, pipeline

BATCH = connections(0, **CALM)


def fitted(batch):
    return Encoder.fit(pipeline().sensors, batch, tuple(range(6)))


def test_a_new_category_appends_a_column_and_moves_no_old_row():
    encoding = fitted(BATCH)
    extended = encoding.extended(connections(1, backup=3))
    assert np.array_equal(extended(BATCH), np.pad(encoding(BATCH), ((0, 0), (0, 1))))
    assert extended(connections(2, backup=1))[0, -1] > 0


def test_endless_categories_get_a_bounded_number_of_columns_and_the_commonest_keep_theirs():
    services = Categorical.of([*(f"once-{n}" for n in range(990)), *["http"] * 10])[:, None]
    batch = replace(BATCH, categories=services)
    encoding = fitted(batch)
    assert encoding(batch).shape[1] == 5 + MAX_LEVELS
    assert (0, "http") in encoding.levels


def test_unset_differs_from_zero_and_extremes_stay_small():
    numbers = np.repeat([[np.nan], [0], [1e308], [-1e308]], 5, axis=1)
    sometimes_unset = replace(BATCH, numbers=np.vstack([numbers[:1], BATCH.numbers[1:]]))
    X = fitted(sometimes_unset)(replace(BATCH.take(slice(4)), numbers=numbers))
    assert np.abs(X).max() < 10
    assert X[0, 2] != X[1, 2]


def test_numbers_come_back_in_their_own_units():
    encoding = fitted(BATCH)
    assert encoding.original(encoding(BATCH)) == pytest.approx(BATCH.numbers, rel=1e-4, abs=1e-4)
