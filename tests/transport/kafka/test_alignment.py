from zlib import crc32

import numpy as np
import pytest
from kafka.partitioner import murmur2

from hullwatch.config.loading import load_pipeline
from hullwatch.data.batch import Batch
from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Delivery
from hullwatch.transport.kafka.alignment import HASHES, Alignment

IDS = [f"c{number}" for number in range(400)]


def placed(hashed, count=400):
    return [id_ for id_ in IDS if hashed(id_.encode()) % 2 == 0][:count]


def check(*ids_of_topics, keyed=True, garbage=0):
    """A scorer that has the first of each topic's two partitions reads these records, and then some garbage."""
    alignment = Alignment({"a": 2, "b": 2})
    for topic, ids in zip("ab", ids_of_topics, strict=True):
        batch = Batch.unset(load_pipeline("nsl-kdd"), ids)
        keys = [id_.encode() if keyed else None for id_ in ids] + [None] * garbage
        zeros = np.zeros(len(keys), int)
        delivery = Delivery(topic, topic, [b""] * len(keys), keys, zeros, zeros, zeros)
        alignment.check(delivery, Decoded(batch, np.arange(len(ids)), batch.ids))


@pytest.mark.parametrize("hashed", HASHES.values())
def test_only_sound_records_that_are_not_placed_by_id_stop_a_scorer(hashed):
    check(placed(hashed), placed(hashed), garbage=100)
    check(placed(hashed), placed(hashed), keyed=False)
    with pytest.raises(HullwatchError, match="with no key"):
        check(IDS, IDS, keyed=False)


def test_two_clients_that_hash_differently_are_named_after_a_few_records():
    with pytest.raises(HullwatchError, match=r"a by murmur2.*b by CRC32"):
        check(placed(murmur2, 8), placed(crc32, 8))


def test_two_unknown_hashes_are_not_taken_for_one():
    with pytest.raises(HullwatchError, match="does not know"):
        check(IDS[::2], IDS[1::2])


def test_fnv1a_gives_the_published_value():
    assert HASHES["FNV-1a, as Sarama does"](b"foobar") == 2**32 - 0xBF9CF968
