"""Check that a scorer with a share of the joined sensors' partitions gets all records of its connections.

That needs equal partition counts, and one way of hashing ids. A lone scorer reads everything, and needs neither.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple
from zlib import crc32

from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Delivery
from hullwatch.transport.kafka.cluster import java_hash

SAMPLE = 64
AGREEMENT = 0.9
"""The share of a sample that a hash must explain. A few records may date from before a topic got more partitions."""
CHECK_SECONDS = 5.0


def _fnv1a(key: bytes) -> int:
    """As a signed 32-bit number without its sign, which is how Sarama uses it."""
    value = 0x811C9DC5
    for byte in key:
        value = (value ^ byte) * 0x01000193 & 0xFFFF_FFFF
    return min(value, 2**32 - value)


HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2, as Java clients and kafka-python do": java_hash,
    "CRC32, as librdkafka does by default": crc32,
    "FNV-1a, as Sarama does": _fnv1a,
}
UNKNOWN, UNKEYED = "a rule that Hullwatch does not know", "chance, with no key"


class Placement(NamedTuple):
    key: bytes
    """The message's, or else the record's id."""
    keyed: bool
    partition: int


class Alignment:
    def __init__(self, counts: Mapping[str, int]) -> None:
        """`counts` has each topic's number of partitions."""
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
            raise HullwatchError(
                f"The sensors' topics have unequal partition counts ({listed}), so scorers cannot share them."
                " Make the counts equal, or run one scorer."
            )
        self._count = max(counts.values())
        self._samples = {topic: deque[Placement](maxlen=SAMPLE) for topic in counts}
        self._next_check = 0.0

    def check(self, delivery: Delivery, decoded: Decoded) -> None:
        """Raises once the topics have no known hash in common, however few their records.

        It judges by sound records only, so that a sensor's garbage stops nobody.
        """
        ids, places = decoded.batch.ids[-SAMPLE:].tolist(), decoded.places[-SAMPLE:].tolist()
        self._samples[delivery.origin].extend(
            Placement(delivery.keys[place] or id_.encode(), bool(delivery.keys[place]), delivery.partition.number)
            for id_, place in zip(ids, places, strict=True)
        )
        if time.monotonic() < self._next_check:
            return
        if all(len(sample) == SAMPLE for sample in self._samples.values()):
            self._next_check = time.monotonic() + CHECK_SECONDS
        fitting = {topic: self._hashes_of(sample) for topic, sample in self._samples.items() if sample}
        if fitting and not set(HASHES).intersection(*fitting.values()):
            listed = "; ".join(f"{topic} by {hashes[0]}" for topic, hashes in fitting.items())
            raise HullwatchError(
                f"The sensors hash ids to partitions differently, or may: {listed}. That splits connections among"
                " scorers. Key by id with one partitioner (librdkafka: partitioner=murmur2_random), or run one scorer."
            )

    def _hashes_of(self, sample: deque[Placement]) -> list[str]:
        """The hashes that would place a sample as it is, or else a description of how it is placed."""
        return [
            name
            for name, hashed in HASHES.items()
            if sum(hashed(each.key) % self._count == each.partition for each in sample) >= AGREEMENT * len(sample)
        ] or [UNKNOWN if 2 * sum(each.keyed for each in sample) > len(sample) else UNKEYED]
