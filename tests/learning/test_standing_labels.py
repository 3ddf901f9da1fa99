import pickle

import numpy as np

from hullwatch.learning.standing_labels import PackedLabels, StandingLabels
from tests.traffic import CALM, traffic


def test_packed_labels_come_back_whole_and_learned_from_a_fraction_of_the_memory():
    examples = traffic(0, **CALM)
    count = len(examples)
    labels = StandingLabels(examples, np.arange(count), examples.classes, np.zeros(count, bool))
    packed = pickle.loads(sent := pickle.dumps(PackedLabels(labels)))
    back = packed.unpacked()
    assert len(sent) < len(pickle.dumps(labels)) / 4
    assert len(packed) == count
    assert not back.examples.new.any()
    assert (back.ids.tolist(), back.examples.classes.tolist()) == (labels.ids.tolist(), examples.classes.tolist())
    np.testing.assert_array_equal(back.examples.batch.numbers, examples.batch.numbers)
    assert back.examples.batch.categories.tolist() == examples.batch.categories.tolist()
