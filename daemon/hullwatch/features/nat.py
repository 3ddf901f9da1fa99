"""Find the two halves of a connection that a NAT gateway recorded under two addresses.

A gateway records packets as they come in: a host's under its private address, and the far end's under the gateway's
public one. Both halves have the far end in common. They also share the host's port, or else they begin together.
"""

from collections.abc import Hashable, Iterator
from itertools import islice

from hullwatch.features.one_way import Connection, OneWay

MAX_REPLY_SECONDS = 1
"""Where the gateway changed the port, the halves begin at most so far apart."""
MAX_CANDIDATES = 64


class NatIndex:
    def __init__(self) -> None:
        self._halves: tuple[dict[Hashable, dict[Connection, OneWay]], ...] = {}, {}
        """The public halves and the private ones, with their first records, by what the other half shares."""
        self._firsts: dict[Connection, list[OneWay]] = {}
        self._kinds_seen: set[bool] = set()
        """Most networks show only one kind of half. Nothing is indexed until both have been seen."""

    def add(self, connection: Connection, first: OneWay) -> None:
        """Take the first record of a direction."""
        if first.scopes[1]:
            return
        self._firsts.setdefault(connection, []).append(first)
        if len(self._kinds_seen) == 2:
            self._index(connection, first)
        elif first.scopes[0] not in self._kinds_seen:
            self._kinds_seen.add(first.scopes[0])
            for held, firsts in self._firsts.items() if len(self._kinds_seen) == 2 else ():
                for each in firsts:
                    self._index(held, each)

    def remove(self, connection: Connection) -> None:
        for first in self._firsts.pop(connection, ()):
            for key in (_port_key(first), _time_key(first)) if (halves := self._halves[first.scopes[0]]) else ():
                del halves[key][connection]
                if not halves[key]:
                    del halves[key]

    def link(self, connection: Connection) -> None:
        """Join a connection that is about to be given out with its other half, if one is held."""
        for first in self._firsts.get(connection, ()) if all(self._halves) else ():
            own = connection, first
            if _can_link(*own) and (found := self._by_port(*own) or self._by_time(*own)):
                (private, _), (public, reply) = (own, found) if first.scopes[0] else (found, own)
                private.translated.append(public.directions[reply.sender])
                public.is_translation = True

    def _index(self, connection: Connection, first: OneWay) -> None:
        for key in (_port_key(first), _time_key(first)):
            self._halves[first.scopes[0]].setdefault(key, {})[connection] = first

    def _by_port(self, connection: Connection, first: OneWay) -> tuple[Connection, OneWay] | None:
        gaps = {
            (max(other.start - connection.end, connection.start - other.end), place): (other, record)
            for place, (other, record) in enumerate(self._others(first, _port_key(first)))
        }
        return gaps[min(gaps)] if gaps and min(gaps)[0] <= connection.idle else None

    def _by_time(self, connection: Connection, first: OneWay) -> tuple[Connection, OneWay] | None:
        """Only between halves that have nothing else."""
        near = [
            (other, record)
            for shift in (-1, 0, 1)
            for other, record in self._others(first, _time_key(first, shift))
            if abs(record.start - first.start) <= MAX_REPLY_SECONDS and _is_lone(other)
        ]
        near.sort(key=lambda each: abs(each[1].start - first.start))
        return next((each for each in near if not self._by_port(*each)), None) if _is_lone(connection) else None

    def _others(self, first: OneWay, key: Hashable) -> Iterator[tuple[Connection, OneWay]]:
        others = self._halves[not first.scopes[0]].get(key, {})
        return (each for each in islice(others.items(), MAX_CANDIDATES) if _can_link(*each))


def _can_link(connection: Connection, first: OneWay) -> bool:
    """The public half may be whole, if the gateway also records packets as they leave."""
    return len(connection.directions) == 1 if first.scopes[0] else not connection.is_translation


def _is_lone(connection: Connection) -> bool:
    return len(connection.directions) == 1 and not connection.translated


def _port_key(first: OneWay) -> Hashable:
    far, own = (first.receiver, first.sender) if first.scopes[0] else (first.sender, first.receiver)
    return first.transport, far, own[1]


def _time_key(first: OneWay, shift: int = 0) -> Hashable:
    return (
        first.start // MAX_REPLY_SECONDS + shift,
        first.receiver if first.scopes[0] else first.sender,
        first.transport,
    )
