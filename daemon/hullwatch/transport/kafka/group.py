"""Membership of a consumer group, and how its members share topics."""

import logging
import socket
import time
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from hashlib import blake2b
from math import ceil
from pathlib import Path
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, errors
from kafka.admin import MemberToRemove
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from hullwatch.errors import HullwatchError
from hullwatch.transport.kafka.cluster import PASSING, TIMEOUT_MS, Cluster
from hullwatch.transport.kafka.internals import poll_coordinator, rejoin_if_due

SESSION_SECONDS = 10
"""How long a group keeps a member that was killed."""

log = logging.getLogger(__name__)


class StickyTopicAssignor(RangePartitionAssignor):  # type: ignore[misc]
    """Gives all of a topic to one member, because a site's traffic windows need all of its records.

    As far as an even share allows, that is the member with the highest claim to it.
    """

    name = "hullwatch-sites"

    def __init__(self, claims: dict[str, float]) -> None:
        self.claims = claims

    def metadata(self, topics: Collection[str]) -> Any:
        return ConsumerProtocolSubscription(self.version, list(topics), msgspec.json.encode(self.claims))

    def assign(self, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        readers: dict[str, list[str]] = {}
        claims: list[tuple[float, str, str]] = []
        for member in members:
            claimed = msgspec.json.decode(member.metadata.user_data or b"{}", type=dict[str, float])
            for topic in member.metadata.topics:
                readers.setdefault(topic, []).append(member.member_id)
                claims += [(claimed[topic], topic, member.member_id)] if topic in claimed else []
        shares: dict[str, list[str]] = {member.member_id: [] for member in members}
        fair_share = ceil(len(readers) / len(members))
        for _, topic, claimant in sorted(claims, reverse=True):
            if topic in readers and len(shares[claimant]) < fair_share:
                shares[claimant].append(topic)
                del readers[topic]
        for topic in sorted(readers):
            shares[min(sorted(readers[topic]), key=lambda reader: len(shares[reader]))].append(topic)
        return {
            member: ConsumerProtocolAssignment(
                self.version, [(topic, sorted(cluster.partitions_for_topic(topic) or ())) for topic in share], b""
            )
            for member, share in shares.items()
        }


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """A consumer in a group. Its callbacks run on the client's I/O thread, where nothing may block, so they count."""

    def __init__(
        self, cluster: Cluster, group: str, topics: Collection[str], assignor: Any, folder: Path, **options: Any
    ) -> None:
        """`folder` is the state folder, whose lock the caller holds."""
        self.assignments, self.settled = 0, False
        place = blake2b(f"{socket.gethostname()} {folder.absolute()}".encode(), digest_size=6).hexdigest()
        self._cluster, self._group, self._client_id = cluster, group, f"{cluster.client}-{place}"
        self.consumer = cluster.consumer(
            group_id=group,
            client_id=self._client_id,
            auto_offset_reset="none",
            partition_assignment_strategy=[assignor],
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            **options,
        )
        self.consumer.subscribe(list(topics), listener=self)
        with cluster.explained(), suppress(*PASSING):
            for topic in topics:  # A member that leads before it knows the partitions would assign none.
                self.consumer.partitions_for_topic(topic)
        self._evict_predecessors()

    def on_partitions_revoked(self, revoked: object) -> None:
        self.settled = False

    def on_partitions_assigned(self, assigned: object) -> None:
        self.assignments += 1
        self.settled = True

    def join(self, timeout_ms: int = TIMEOUT_MS) -> None:
        """Take part in a rebalance, if one is due. Call before each poll."""
        rejoin_if_due(self.consumer, timeout_ms)
        if self.settled:
            poll_coordinator(self.consumer)

    def other_hosts(self) -> list[str]:
        """The addresses of the group's other members."""
        return [each["client_host"].lstrip("/") for each in self._members() if each["client_id"] != self._client_id]

    def close(self) -> None:
        self.consumer.close(autocommit=False, timeout_ms=TIMEOUT_MS)

    def _members(self) -> list[dict[str, Any]]:
        with closing(self._cluster.admin()) as admin, suppress(errors.KafkaError):
            return list(admin.describe_groups([self._group])[self._group]["members"])
        return []

    def _evict_predecessors(self) -> None:
        """A member from this host and folder is a killed process, which the group would await for a whole session."""
        if dead := [
            MemberToRemove(each["member_id"]) for each in self._members() if each["client_id"] == self._client_id
        ]:
            with closing(self._cluster.admin()) as admin, suppress(errors.KafkaError):
                self.join(200)  # Join first, so that the partitions do not pass through a standby.
                admin.remove_group_members(self._group, dead)


class TrainerLock:
    """Keeps a second trainer from starting, since two would overwrite each other's models.

    Trainers join a group of their own, in which the one that has held the labels topic longest is assigned it.
    """

    def __init__(self, cluster: Cluster, group: str, labels_topic: str, folder: Path) -> None:
        self._cluster, self._group, self._topic = cluster, group, labels_topic
        self._assignor = StickyTopicAssignor({})
        self._member = GroupMember(cluster, group, [labels_topic], self._assignor, folder)
        self._unauthorized = False

    def acquire(self) -> None:
        deadline = time.monotonic() + 3 * SESSION_SECONDS
        while not (self._assignor.claims or self._unauthorized) and time.monotonic() < deadline:
            self.check()
            time.sleep(0.02)

    def check(self) -> None:
        """Take part in the group's rebalances. Raises if another trainer holds the lock."""
        if self._unauthorized:
            return
        member = self._member
        with self._cluster.explained(), suppress(*PASSING):
            try:
                member.join()
            except errors.GroupAuthorizationFailedError:
                self._unauthorized = True
                log.warning("A second trainer would go unnoticed: this user may not read the group %s.", self._group)
        if not member.settled:
            return
        if member.consumer.assignment():
            self._assignor.claims.setdefault(self._topic, -time.time())
        elif hosts := member.other_hosts():
            raise HullwatchError(
                f"A daemon on {hosts[0]} already trains for {self._topic}. Start this one with --role scorer, or give"
                " it a `name` of its own."
            )

    def close(self) -> None:
        self._member.close()
