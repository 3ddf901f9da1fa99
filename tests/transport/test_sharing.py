import numpy as np
import pytest
from kafka.partitioner import murmur2

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Delivery, Partition
from hullwatch.transport.kafka.sharing import Alignment

IDS = [f"c{number}" for number in range(400)]
OURS = [id_ for id_ in IDS if murmur2(id_.encode()) % 2 == 0]


def check(ids, keys):
    """The first messages hold these records, and the rest are garbage."""
    alignment, batch = Alignment({"a": 2, "b": 2}), Batch.unset(load_pipeline("nsl-kdd"), ids)
    for topic in "ab":
        alignment.check(
            Delivery(Partition(topic, 0), topic, [], keys, [], []), Decoded(batch, np.arange(len(ids)), batch.ids)
        )


def test_only_sound_records_that_are_not_placed_by_id_stop_a_scorer():
    check(OURS, [id_.encode() for id_ in OURS] + [None] * 100)
    check(OURS, [None] * len(OURS))
    with pytest.raises(HullwatchError, match="with no key"):
        check(IDS, [None] * len(IDS))
