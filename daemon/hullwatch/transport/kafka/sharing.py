"""How scorers share topics, and the set-ups in which they cannot."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.partitioner import murmur2
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment

from hullwatch.errors import HullwatchError
from hullwatch.formats.decoded import Decoded
from hullwatch.transport.interfaces import Delivery

SAMPLE = 64
HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2, as Java clients and kafka-python do": lambda key: murmur2(key) & 0x7FFF_FFFF,
    "CRC32, as librdkafka does by default": crc32,
}
UNKEYED = "chance, with no key"


class Placing(NamedTuple):
    key: bytes
    """The message's, or else the record's id."""
    keyed: bool
    partition: int


class SiteAssignor(RangePartitionAssignor):  # type: ignore[misc]
    """Gives all of a topic to one member, because a site's traffic windows need all of its records."""

    name = "hullwatch-sites"

    @classmethod
    def assign(cls, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        shares: dict[str, list[tuple[str, list[int]]]] = {member.member_id: [] for member in members}
        for topic in sorted({topic for member in members for topic in member.metadata.topics}):
            readers = sorted(member.member_id for member in members if topic in member.metadata.topics)
            reader = min(readers, key=lambda member: len(shares[member]))
            shares[reader].append((topic, sorted(cluster.partitions_for_topic(topic) or ())))
        return {member: ConsumerProtocolAssignment(cls.version, share, b"") for member, share in shares.items()}


class Alignment:
    """Checks that a scorer with a share of the sensors' partitions gets all records of its connections.

    A lone scorer reads everything, and needs no such check.
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
            raise HullwatchError(
                f"The sensors' topics have unequal partition counts ({listed}), so scorers cannot share them."
                " Make the counts equal, or run one scorer."
            )
        self._count = max(counts.values())
        self._samples = {topic: deque[Placing](maxlen=SAMPLE) for topic in counts}
        self._next_check = 0.0

    def check(self, delivery: Delivery, decoded: Decoded) -> None:
        """Judge by sound records only, so that a sensor's garbage stops nobody."""
        ids, places = decoded.batch.ids[-SAMPLE:].tolist(), decoded.places[-SAMPLE:].tolist()
        self._samples[delivery.origin].extend(
            Placing(delivery.keys[place] or id_.encode(), bool(delivery.keys[place]), delivery.part.number)
            for id_, place in zip(ids, places, strict=True)
        )
        full = {topic: sample for topic, sample in self._samples.items() if len(sample) == SAMPLE}
        if time.monotonic() < self._next_check:
            return
        if len(full) == len(self._samples):
            self._next_check = time.monotonic() + 5
        ways = {topic: self._way(sample) for topic, sample in full.items()}
        if len(set(ways.values())) > 1 or UNKEYED in ways.values():
            listed = "; ".join(f"{topic} by {way}" for topic, way in ways.items())
            raise HullwatchError(
                f"The sensors hash ids to partitions differently: {listed}. That splits connections among scorers."
                " Key by id with one partitioner (librdkafka: partitioner=murmur2_random), or run one scorer."
            )

    def _way(self, sample: Sequence[Placing]) -> str:
        for name, hashed in HASHES.items():
            if sum(hashed(each.key) % self._count == each.partition for each in sample) >= 0.9 * SAMPLE:
                return name
        return "some other rule" if sum(each.keyed for each in sample) > SAMPLE / 2 else UNKEYED
