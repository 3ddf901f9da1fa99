from random import Random

import pytest

from hullwatch.transport.kafka.chunking import CHUNK_BYTES, Reassembler, split

DATA = Random(0).randbytes(3 * CHUNK_BYTES + 7)


def assemble(messages):
    assembly = Reassembler()
    return [payload for key, value in messages if (payload := assembly.add(key, value))]


def chunks(data):
    return list(zip(*split("model", data), strict=True))


def test_a_payload_arrives_whole_after_the_remains_of_an_earlier_one():
    earlier = chunks(DATA[::-1])
    assert assemble(earlier[2:] + earlier[:2] + chunks(DATA)) == [("model", DATA)]


def test_a_changed_byte_is_noticed():
    *start, (key, value) = chunks(DATA)
    with pytest.raises(ValueError, match="checksum"):
        assemble([*start, (key, value[:-1] + bytes([value[-1] ^ 1]))])
