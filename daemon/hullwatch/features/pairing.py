"""Join one-way flow records into connections.

An exporter reports each direction by itself, and cuts a long flow at its active timeout. So a connection is held until
the records' own clock says that no more of it will come. Records are taken one by one, so batch sizes change nothing.
"""

import heapq
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, NamedTuple

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
TCP_IDLE, DNS_IDLE, OTHER_IDLE = 300.0, 10.0, 60.0
"""Seconds of silence that end a connection. They are Zeek's, so that both count alike."""
EXPORT_DELAY = 30.0
"""How much later than one record an exporter may send another that ended at the same time."""
SHORTEST_CUT = 55.0
"""Active timeouts start at a minute. A shorter record ended by itself."""
REPORT_SECONDS = 3600.0
"""A connection that goes on is reported this often, with its totals so far."""
MAX_AGE = 40_000
"""Records after which a connection is given up on. A restarted daemon reads more than these again."""
MAX_SAME_PORTS = 8
"""Connections between the same two ports that can be held at once."""
FIRST_REGISTERED_PORT, FIRST_EPHEMERAL_PORT = 1024, 32768


class OneWay(NamedTuple):
    sender: tuple[int, float]
    """An address's key and a port."""
    receiver: tuple[int, float]
    transport: str
    start: float
    end: float
    packets: float
    bytes: float
    flags: int
    exporter: str
    is_request: bool
    """Whether it is known to come from the client, as an ICMP echo request does."""
    is_sample: bool
    record: Any
    """The caller's own."""


@dataclass(slots=True)
class Direction:
    first: OneWay
    latest: OneWay
    packets: float = 0
    bytes: float = 0
    flags: int = 0


@dataclass(slots=True, eq=False)
class Connection:
    key: Hashable
    start: float
    end: float
    idle: float
    directions: dict[tuple[int, float], Direction] = field(default_factory=dict)
    longest_record: float = 0
    deadline: float = inf
    reports: int = 0
    is_ongoing: bool = False

    @property
    def is_closed(self) -> bool:
        flags = [direction.flags for direction in self.directions.values()]
        return bool((flags[0] | flags[-1]) & RST or flags[0] & flags[-1] & FIN)

    @property
    def may_be_cut(self) -> bool:
        flags = next(iter(self.directions.values())).flags
        return not self.is_closed and bool(flags & ACK or self.longest_record >= SHORTEST_CUT)

    def sides(self) -> tuple[Direction | None, Direction | None]:
        """What the client sent and what the server sent, as far as each was seen."""
        one, other = (*self.directions.values(), None)[:2]
        assert one is not None
        return (one, other) if _is_client(one, other) else (other, one)


class Pairing:
    def __init__(self) -> None:
        self._by_key: dict[Hashable, list[Connection]] = {}
        self._arrivals: OrderedDict[Connection, int] = OrderedDict()
        """The number of each held connection's latest record, oldest first."""
        self._deadlines: list[tuple[float, int, Connection]] = []
        self._ends: deque[float] = deque([-inf], maxlen=3)
        self._clock, self._count = -inf, 0

    def add(self, flow: OneWay) -> list[Connection]:
        """Take in a record, and give the connections that are now whole or due a report."""
        self._count += 1
        self._ends.append(flow.end)
        self._clock = max(self._clock, min(self._ends))  # One or two wrong timestamps do not move it.
        key = flow.transport, min(flow.sender, flow.receiver), max(flow.sender, flow.receiver)
        rivals, done = self._by_key.setdefault(key, []), []
        if connection := _continued(rivals, flow) if rivals else None:
            self._arrivals.move_to_end(connection)
        else:
            rivals.append(connection := Connection(key, flow.start, flow.end, _idle_seconds(flow)))
        _extend(connection, flow)
        wait = 0 if connection.is_closed else connection.idle + max(connection.longest_record, SHORTEST_CUT)
        connection.deadline = max(self._clock, connection.end) + wait + EXPORT_DELAY
        self._arrivals[connection] = self._count
        heapq.heappush(self._deadlines, (connection.deadline, self._count, connection))
        if (reports := int((connection.end - connection.start) // REPORT_SECONDS)) > connection.reports:
            connection.reports = reports
            if connection.longest_record < connection.end - connection.start - REPORT_SECONDS / 2:
                directions = {sender: replace(each) for sender, each in connection.directions.items()}
                done.append(replace(connection, directions=directions, is_ongoing=True))
        if len(rivals) > MAX_SAME_PORTS:
            done.append(self._release(rivals[0]))
        oldest, arrival = next(iter(self._arrivals.items()))
        if arrival <= self._count - MAX_AGE:
            done.append(self._release(oldest))
        if len(self._deadlines) > 2 * MAX_AGE:
            self._deadlines = sorted((each.deadline, number, each) for each, number in self._arrivals.items())
        if self._deadlines[0][0] < self._clock:
            done += self._expired()
        return done

    def flush(self, idle: float) -> list[Connection]:
        """The connections that a stream so long idle will not add to, in the order of their ends."""
        done = [each for each in self._arrivals if not each.may_be_cut or each.deadline - self._clock <= idle]
        return sorted(map(self._release, done), key=lambda connection: connection.end)

    def _expired(self) -> Iterator[Connection]:
        while self._deadlines and self._deadlines[0][0] < self._clock:
            _, arrival, connection = heapq.heappop(self._deadlines)
            if self._arrivals.get(connection) == arrival:
                yield self._release(connection)

    def _release(self, connection: Connection) -> Connection:
        del self._arrivals[connection]
        self._by_key[connection.key].remove(connection)
        if not self._by_key[connection.key]:
            del self._by_key[connection.key]
        return connection


def _idle_seconds(flow: OneWay) -> float:
    return TCP_IDLE if flow.transport == "tcp" else DNS_IDLE if 53 in (flow.sender[1], flow.receiver[1]) else OTHER_IDLE


def _continued(connections: list[Connection], flow: OneWay) -> Connection | None:
    """The nearest in time that the record can be part of. A second SYN from one side begins another connection."""
    nearest, least = None, inf
    for connection in connections:
        gap = max(flow.start - connection.end, connection.start - flow.end)
        own = connection.directions.get(flow.sender)
        is_new = own and own.flags & flow.flags & SYN and gap > 0 and own.first.exporter == flow.exporter
        if gap <= connection.idle and gap <= least and not is_new:
            nearest, least = connection, gap
    return nearest


def _extend(connection: Connection, flow: OneWay) -> None:
    """A direction that two exporters saw, or one on its way in and out, is counted once."""
    if (direction := connection.directions.get(flow.sender)) is None:
        direction = connection.directions[flow.sender] = Direction(flow, flow)
    elif flow.exporter != direction.first.exporter or (flow[3:8] == direction.latest[3:8] and not flow.is_sample):
        return
    direction.first, direction.latest = flow if flow.start < direction.first.start else direction.first, flow
    direction.packets += flow.packets
    direction.bytes += flow.bytes
    direction.flags |= flow.flags
    connection.start, connection.end = min(connection.start, flow.start), max(connection.end, flow.end)
    connection.longest_record = max(connection.longest_record, flow.end - flow.start)


def _is_client(one: Direction, other: Direction | None) -> bool:
    """Whether the first direction is the client's, by the best evidence that there is."""
    for direction, is_one in ((one, True), (other, False)):
        if direction and (direction.first.is_request or direction.first.flags & (SYN | ACK) == SYN):
            return is_one
    lead = other.first.start - one.first.start if other else 0
    if lead and other and one.flags & other.flags & SYN:
        return lead > 0
    own, far = one.first.sender[1], one.first.receiver[1]
    for first_client_port in (FIRST_REGISTERED_PORT, FIRST_EPHEMERAL_PORT):
        if (own < first_client_port) != (far < first_client_port):
            return own > far
    return lead > 0 if lead else other is None or own >= far
