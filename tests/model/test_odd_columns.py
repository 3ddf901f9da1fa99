import numpy as np

from hullwatch.config.pipeline import Pipeline
from hullwatch.config.sections import Sensor
from hullwatch.data.batch import Batch
from hullwatch.model.encoder import UNSET, Encoder

PIPELINE = Pipeline("test", {"a": Sensor(("x",))})


def column(values):
    batch = Batch.unset(PIPELINE, [""] * len(values))
    batch.numbers[:, 0], batch.reported[:] = values, True
    return batch


def encoded(fitted_on, values):
    return Encoder.fit(PIPELINE.sensors, column(fitted_on), (0,))(column(values))[:, 0].round(2).tolist()


def test_a_number_in_a_small_unit_or_far_from_zero_fills_the_range():
    assert encoded(np.linspace(1e-4, 5e-4, 50), [1e-4, 5e-4]) == [0, 1]
    assert encoded(np.linspace(1e6, 1e6 + 9, 50), [1e6, 1e6 + 9]) == [0, 1]
    assert encoded([0, 0.001] * 25, [0, 0.001]) == [0, 0]


def test_being_unset_counts_only_where_training_saw_both_set_and_unset():
    assert encoded([0, 1, np.nan], [np.nan]) == [UNSET]
    assert encoded([0, 1, 1], [np.nan]) == [1]
    assert encoded([np.nan] * 3, [0, 99, np.nan]) == [UNSET] * 3
