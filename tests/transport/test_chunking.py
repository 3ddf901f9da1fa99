from random import Random

import pytest

from hullwatch.transport.kafka.chunking import PIECE_BYTES, Assembly, split

DATA = Random(0).randbytes(3 * PIECE_BYTES + 7)


def assemble(messages):
    assembly = Assembly()
    return [parcel for key, value in messages if (parcel := assembly.add(key, value))]


def pieces(data):
    return list(zip(*split("model", data), strict=True))


def test_a_parcel_arrives_whole_after_the_remains_of_an_earlier_one():
    earlier = pieces(DATA[::-1])
    assert assemble(earlier[2:] + earlier[:2] + pieces(DATA)) == [("model", DATA)]


def test_a_changed_byte_is_noticed():
    *start, (key, value) = pieces(DATA)
    with pytest.raises(ValueError, match="checksum"):
        assemble([*start, (key, value[:-1] + bytes([value[-1] ^ 1]))])
