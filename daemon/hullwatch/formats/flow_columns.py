"""From what a format says about its connections to the flow schema."""

from collections import defaultdict

import numpy as np

from hullwatch.data.arrays import Floats
from hullwatch.data.categorical import Categorical
from hullwatch.data.flows import Flows
from hullwatch.formats.schema.fields import Kind
from hullwatch.formats.schema.rows import Columns

KINDS: dict[str, Kind] = defaultdict(
    lambda: "number",
    source_ip="text",
    destination_ip="text",
    transport="name",
    protocol="text",
    start="date",
    end="date",
)
TRANSPORTS = {"0": "", "1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp", "132": "sctp"}
ICMP = ("icmp", "icmp6", "icmpv6", "ipv6-icmp")
LARGEST = {
    f"{side}_{name}": largest
    for side in ("source", "destination")
    for name, largest in (("port", 65535), ("bytes", 2**53), ("packets", 2**53))
}
LAST_SECOND = 1e11
"""In the year 5138. A larger time counts milliseconds, microseconds or nanoseconds."""


def flows_of(count: int, details: Columns) -> Flows:
    """From columns of `Flows`, and the others that `Detail` names."""
    columns = dict(details)
    if "transport" in columns:
        columns["transport"] = _text(columns["transport"]).map(transport_name)
    if "protocol" in columns:
        columns["protocol"] = _text(columns["protocol"]).map(lambda name: "" if name == "-" else name.lower())
    for detail, port in (("icmp_type", "source_port"), ("icmp_code", "destination_port")):
        if (code := columns.pop(detail, None)) is not None:
            columns[port] = np.where(code >= 0, code, columns.get(port, np.nan))
    for name in LARGEST.keys() & columns.keys():
        columns[name] = np.where((columns[name] >= 0) & (columns[name] <= LARGEST[name]), columns[name], np.nan)
    if "start" in columns:
        columns["start"], columns["end"] = span_of(columns)
    flows = Flows.of(count, {name: column for name, column in columns.items() if not name.endswith("seconds")})
    if not set(flows.transport.values).isdisjoint(ICMP):  # Zeek calls it icmp over IPv6 too.
        is_icmpv6 = flows.transport.apply(ICMP.__contains__, bool) & flows.source_ip.is_ip & ~flows.source_ip.is_ipv4
        flows.transport[is_icmpv6] = Categorical.full(int(is_icmpv6.sum()), "ipv6-icmp")
    return flows


def span_of(details: Columns) -> tuple[Floats, Floats]:
    """Each connection's start and end. None ends before it starts."""
    start = epoch_seconds(details["start"])
    if (seconds := details["microseconds"] / 1e6 if "microseconds" in details else details.get("seconds")) is not None:
        return start, (start + np.where((seconds > 0) & (seconds < LAST_SECOND), seconds, 0)).round(6)
    end = epoch_seconds(details["end"]) if "end" in details else np.full(len(start), np.nan)
    return start, np.where(end < start, start, end)


def epoch_seconds(times: Floats) -> Floats:
    """Epoch time in any unit as seconds, to the microsecond. A time that no calendar holds is unset.

    >>> epoch_seconds(np.array([1.7e9, 1.7e12, 1.7e15, 1.7e18, 1e300])).tolist()
    [1700000000.0, 1700000000.0, 1700000000.0, 1700000000.0, nan]
    """
    seconds = times / 1000.0 ** np.searchsorted(LAST_SECOND * np.array([1, 1e3, 1e6]), times)
    return np.where((seconds >= 0) & (seconds <= LAST_SECOND), seconds, np.nan).round(6)


def transport_name(name: str) -> str:
    text = name.lower().removesuffix(".0").replace("nan", "")
    return TRANSPORTS.get(text, text)


def _text(column: Categorical | Floats) -> Categorical:
    """A table may list its protocol numbers among the numeric features."""
    if isinstance(column, Categorical):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Categorical.of(list(map(str, values.tolist())))[codes]
