"""Join one-way flow records into connections.

An exporter reports each direction by itself, and cuts a long flow at its active timeout. So a connection is held until
the records' own clock says that no more of it will come. Records are taken one by one, so batch sizes change nothing.
"""

import heapq
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from math import inf, nan
from operator import or_
from typing import NamedTuple, TypeAlias

from hullwatch.features.nat import NatIndex
from hullwatch.features.one_way import ACK, SHORTEST_CUT, SYN, Connection, Direction, OneWay
from hullwatch.features.sampling import SampleBalance

TCP_IDLE, DNS_IDLE, OTHER_IDLE = 300.0, 10.0, 60.0
"""Seconds of silence that end a connection. They are Zeek's, so that both count alike."""
EXPORT_DELAY = 30.0
"""How much later than one record an exporter may send another that ended at the same time."""
REPORT_SECONDS = 3600.0
"""A connection that goes on is reported this often, with its totals so far."""
MAX_AGE = 40_000
"""Records after which a connection is given up on. A restarted daemon reads more than these again."""
MAX_SAME_PORTS = 8
"""Connections between the same two ports that can be held at once."""
FIRST_REGISTERED_PORT, FIRST_EPHEMERAL_PORT = 1024, 32768
AMPLIFIER_PORTS = frozenset(
    {17, 19, 53, 69, 111, 123, 137, 161, 177, 389, 427, 520, 1434, 1900, 3283, 3702, 5351, 5353, 5683, 10001, 11211}
)
"""UDP services that answer a forged question at length, and that carry no downloads."""
MIN_REFLECTED_SIZE, MIN_REFLECTED_PACKETS = 300, 20

Counts: TypeAlias = tuple[float, float, int]
"""Packets, bytes and TCP flags."""
NOTHING: Counts = 0, 0, 0
UNKNOWN: Counts = nan, nan, 0


class Paired(NamedTuple):
    """A connection as it stood when it was given out."""

    start: float
    end: float
    named: OneWay
    """The record whose addresses and ports it bears."""
    is_reversed: bool
    """Whether that is the server's."""
    client: Counts
    server: Counts
    is_ongoing: bool
    is_icmp_error: bool


class Pairing:
    def __init__(self) -> None:
        self._nat, self._samples = NatIndex(), SampleBalance()
        self._datagrams: OrderedDict[tuple[int, int], None] = OrderedDict()
        """The addresses of the latest UDP records. ICMP the other way is an error, if its type is not told."""
        self._by_key: dict[Hashable, list[Connection]] = {}
        self._arrivals: OrderedDict[Connection, int] = OrderedDict()
        """The number of each held connection's latest record, oldest first."""
        self._deadlines: list[tuple[float, int, Connection]] = []
        self._ends: deque[float] = deque([-inf], maxlen=3)
        self._clock, self._count = -inf, 0

    def add(self, flow: OneWay) -> list[Paired]:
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
        if flow.sender not in connection.directions:
            self._nat.add(connection, flow)
        _extend(connection, flow)
        if flow.samples:
            self._samples.add(flow)
        if flow.transport == "udp":
            self._datagrams[ends := (flow.sender[0], flow.receiver[0])] = None
            self._datagrams.move_to_end(ends)
            if len(self._datagrams) > MAX_AGE:
                self._datagrams.popitem(last=False)
        wait = 0 if connection.is_closed else connection.idle + max(connection.longest_record, SHORTEST_CUT)
        connection.deadline = max(self._clock, connection.end) + wait + EXPORT_DELAY
        self._arrivals[connection] = self._count
        heapq.heappush(self._deadlines, (connection.deadline, self._count, connection))
        if (reports := int((connection.end - connection.start) // REPORT_SECONDS)) > connection.reports:
            connection.reports = reports
            if connection.longest_record < connection.end - connection.start - REPORT_SECONDS / 2:
                done += self._paired(connection, is_ongoing=True)
        if len(rivals) > MAX_SAME_PORTS:
            done += self._release(rivals[0])
        oldest, arrival = next(iter(self._arrivals.items()))
        if arrival <= self._count - MAX_AGE:
            done += self._release(oldest)
        if len(self._deadlines) > 2 * MAX_AGE:
            self._deadlines = sorted((each.deadline, number, each) for each, number in self._arrivals.items())
        if self._deadlines[0][0] < self._clock:
            done += self._expired()
        return done

    def flush(self, idle: float) -> list[Paired]:
        """The connections that a stream so long idle will not add to, in the order of their ends."""
        done = [each for each in self._arrivals if not each.may_be_cut or each.deadline - self._clock <= idle]
        return sorted((paired for each in done for paired in self._release(each)), key=lambda paired: paired.end)

    def _expired(self) -> Iterator[Paired]:
        while self._deadlines and self._deadlines[0][0] < self._clock:
            _, arrival, connection = heapq.heappop(self._deadlines)
            if self._arrivals.get(connection) == arrival:
                yield from self._release(connection)

    def _release(self, connection: Connection) -> list[Paired]:
        paired = self._paired(connection)
        self._nat.remove(connection)
        del self._arrivals[connection]
        self._by_key[connection.key].remove(connection)
        if not self._by_key[connection.key]:
            del self._by_key[connection.key]
        return paired

    def _paired(self, connection: Connection, *, is_ongoing: bool = False) -> list[Paired]:
        self._nat.link(connection)
        if connection.is_translation:
            return []
        one, other = (*connection.directions.values(), None)[:2]
        assert one is not None
        start, end, first = connection.start, connection.end, one.first
        if other is None and connection.translated:
            other = _summed(connection.translated)
            start, end = min(start, other.first.start), max(end, other.latest.end)
        own = one.packets, one.bytes, one.flags
        if other:
            is_client, far = _is_client(one, other), (other.packets, other.bytes, other.flags)
        else:
            is_silent = not first.samples or self._samples.is_unanswered(one)
            is_client = (is_silent and _is_reflected(one)) or _is_client(one, None)
            far = NOTHING if is_silent and (is_client or not first.samples) else UNKNOWN
        named = other.first if other and not is_client and not connection.translated else first
        is_error = first.is_untyped and not other and (first.receiver[0], first.sender[0]) in self._datagrams
        sides = (own, far) if is_client else (far, own)
        return [Paired(start, end, named, named is first and not is_client, *sides, is_ongoing, is_error)]


def _summed(parts: Sequence[Direction]) -> Direction:
    packets, size = sum(each.packets for each in parts), sum(each.bytes for each in parts)
    return Direction(parts[0].first, parts[-1].latest, packets, size, reduce(or_, (each.flags for each in parts)))


def _is_reflected(lone: Direction) -> bool:
    """Whether it is answers that nobody here asked for. An ordinary answer whose question was missed is small."""
    is_amplified = lone.bytes >= MIN_REFLECTED_SIZE * lone.packets or lone.packets >= MIN_REFLECTED_PACKETS
    return lone.first.transport == "udp" and lone.first.sender[1] in AMPLIFIER_PORTS and is_amplified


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
    elif flow.exporter != direction.first.exporter or (flow[3:8] == direction.latest[3:8] and not flow.samples):
        return
    direction.first, direction.latest = flow if flow.start < direction.first.start else direction.first, flow
    direction.packets += flow.packets
    direction.bytes += flow.bytes
    direction.flags |= flow.flags
    connection.start, connection.end = min(connection.start, flow.start), max(connection.end, flow.end)
    connection.longest_record = max(connection.longest_record, flow.end - flow.start)


def _is_client(one: Direction, other: Direction | None) -> bool:
    """Whether the first direction is the client's, by the best evidence that there is."""
    if one.first.is_request or (other and other.first.is_request):
        return one.first.is_request
    for direction, is_one in ((one, True), (other, False)):
        if direction and direction.first.flags & (SYN | ACK) == SYN:
            return is_one
    lead = other.first.start - one.first.start if other else 0
    if lead and other and one.flags & other.flags & SYN:
        return lead > 0
    own, far = one.first.sender[1], one.first.receiver[1]
    for first_client_port in (FIRST_REGISTERED_PORT, FIRST_EPHEMERAL_PORT):
        if (own < first_client_port) != (far < first_client_port):
            return own > far
    return lead > 0 if lead else other is None or own >= far
