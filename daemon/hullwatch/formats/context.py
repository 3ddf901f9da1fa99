"""What a verdict says about its connection, in one form for every format."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullwatch.data.arrays import Floats, Strings
from hullwatch.formats.fields import Kind
from hullwatch.formats.rows import Columns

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
LARGEST = {
    f"{side}_{name}": largest
    for side in ("source", "destination")
    for name, largest in (("port", 65535), ("bytes", 2**53), ("packets", 2**53))
}
LAST_SECOND = 1e11
"""In the year 5138. A larger time counts milliseconds."""


def context_of(details: Columns) -> Columns:
    """Turn the columns that `Detail` names, and `end`, into the columns of `Flows`."""
    context = dict(details)
    if "transport" in context:
        context["transport"] = respelled(context["transport"], _transport)
    if "protocol" in context:
        context["protocol"] = respelled(context["protocol"], lambda name: "" if name == "-" else str(name).lower())
    for detail, port in (("icmp_type", "source_port"), ("icmp_code", "destination_port")):
        if (code := context.pop(detail, None)) is not None:
            context[port] = np.where(code >= 0, code, context.get(port, np.nan))
    for name in LARGEST.keys() & context.keys():
        context[name] = np.where((context[name] >= 0) & (context[name] <= LARGEST[name]), context[name], np.nan)
    seconds = context.pop("microseconds") / 1e6 if "microseconds" in context else context.pop("seconds", None)
    for name in ("start", "end"):
        if name in context:
            context[name] = epoch_seconds(context[name])
    if "start" in context and seconds is not None:
        context["end"] = (context["start"] + np.where((seconds > 0) & (seconds < LAST_SECOND), seconds, 0)).round(6)
    return context


def epoch_seconds(times: Floats) -> Floats:
    """Epoch seconds or milliseconds as seconds, to the microsecond. A time that no calendar holds is unset.

    >>> epoch_seconds(np.array([1.7e9, 1.7e12, 1e300])).tolist()
    [1700000000.0, 1700000000.0, nan]
    """
    seconds = np.where(times > LAST_SECOND, times / 1000, times)
    return np.where((seconds >= 0) & (seconds <= LAST_SECOND), seconds, np.nan).round(6)


def respelled(column: NDArray[Any], spell: Callable[[Any], str]) -> Strings:
    """Apply a function once to each distinct value."""
    values = column.tolist()
    spellings = {value: spell(value) for value in set(values)}
    return np.fromiter(map(spellings.__getitem__, values), object, len(values))


def _transport(name: str | float) -> str:
    text = str(name).lower().removesuffix(".0").replace("nan", "")
    return TRANSPORTS.get(text, text)
