"""What an exporter's fields mean, where one record cannot tell and its earlier ones can."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hullwatch.data.arrays import Bools, Floats
from hullwatch.data.flows import Flows
from hullwatch.features.one_way import OneWay
from hullwatch.features.pairing import FIRST_REGISTERED_PORT

MAX_EXPORTERS = 10_000
SAME_COUNT = 0.05
"""Counters after forwarding differ from those before it by less than this share."""
MAX_VOTES = 20
FTP_DATA = 20
"""The one low port from which connections are often opened."""
MIN_TIMELESS = 20
"""So many flows of several packets, none with a duration, are no chance."""
NO_DURATIONS = (
    "No flow has a duration, so its time is probably that of its export, and beacons will be missed."
    " Have the exporter send absolute times: for softflowd, add -A milli."
)


@dataclass
class Exporter:
    reply_votes: int = 0
    """Above zero if its `out_` counters are the other direction's, and below if they are the same one's."""
    puts_client_first: bool = True
    gives_icmp_types: bool = False
    gives_durations: bool = False
    timeless: int = 0


class Exporters:
    def __init__(self) -> None:
        self._by_address: dict[str, Exporter] = defaultdict(Exporter)
        self._has_warned = False

    def is_reply(self, flow: OneWay, packets: float, size: float) -> bool:
        """Whether a record's `out_` counters are the reply's. nfdump also puts `postOctetDeltaCount` there.

        A ping's two directions are equal too, but those of TCP hardly ever are.
        """
        exporter = self._by_address[flow.exporter]
        is_same = all(abs(out - own) <= SAME_COUNT * own for out, own in ((packets, flow.packets), (size, flow.bytes)))
        vote = -(flow.transport == "tcp") if is_same else 1
        exporter.reply_votes = min(max(exporter.reply_votes + vote, -MAX_VOTES), MAX_VOTES)
        return exporter.reply_votes > 0

    def is_from_client(self, flow: OneWay) -> bool:
        """For a record of both directions. A firewall puts the client first, and softflowd the lower address."""
        exporter, own, far = self._by_address[flow.exporter], flow.sender[1], flow.receiver[1]
        exporter.puts_client_first &= not (0 < own < FIRST_REGISTERED_PORT <= far and own != FTP_DATA)
        return exporter.puts_client_first or own >= far

    def untyped(self, addresses: Sequence[str], is_icmp: Bools, types: Floats) -> Bools:
        """The ICMP records of exporters that have given no type but 0, which would be an echo reply."""
        untyped = np.zeros(len(types), bool)
        for row in np.flatnonzero(is_icmp).tolist():
            exporter = self._by_address[addresses[row]]
            exporter.gives_icmp_types |= bool(types[row] > 0)
            untyped[row] = not exporter.gives_icmp_types
        return untyped

    def check_durations(self, addresses: Sequence[str], flows: Flows, packets: Floats) -> None:
        """`packets` are those that the exporter saw."""
        for address in {addresses[row] for row in np.flatnonzero(flows.end > flows.start).tolist()}:
            self._by_address[address].gives_durations = True
        for row in np.flatnonzero((packets > 1) & ~(flows.end > flows.start)).tolist():
            self._by_address[addresses[row]].timeless += 1

    def take_notes(self) -> list[str]:
        """Call after each batch."""
        timeless = [
            address
            for address, each in self._by_address.items()
            if each.timeless >= MIN_TIMELESS and not each.gives_durations and not self._has_warned
        ]
        self._has_warned |= bool(timeless)
        if len(self._by_address) > MAX_EXPORTERS:
            self._by_address.clear()
        return [f"{f'Exporter {address!r:.60}: ' * bool(address)}{NO_DURATIONS}" for address in timeless[:1]]
