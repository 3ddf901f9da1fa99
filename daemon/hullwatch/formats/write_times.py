"""When a sensor wrote each record, estimated from the raw message. It restores a log's order from its partitions."""

import re
from collections.abc import Sequence
from datetime import datetime
from math import inf

import msgspec
import numpy as np

from hullwatch.data.arrays import Floats

CLOSED_TCP, OPEN_TCP, DNS, OTHER = 5, 300, 10, 60
"""Seconds from a connection's last packet until Zeek writes its row."""
OPEN_STATES = frozenset({"S1", "S2", "S3", "OTH"})
TIME_CELL = re.compile(r"(?:^|\t)(\d+\.\d+)\t")
CONN_ROW = re.compile(TIME_CELL.pattern + r"(?:[^\t]*\t){5}(\w+)\t([^\t]*)\t([\d.]+|-)\t(?:[\d-]+\t){2}([A-Z0-3]+)\t")
"""ts, proto, service, duration and conn_state."""
LAST_EPOCH_SECONDS = 1e11
"""A larger time is in milliseconds."""


class Timing(msgspec.Struct, gc=False):
    """The fields that tell, in a record of Zeek's or Suricata's, and the envelopes that they come in."""

    ts: float | str | None = None
    duration: float | None = None
    proto: str | None = None
    service: str | None = None
    conn_state: str | None = None
    timestamp: str | None = None
    conn: "Timing | None" = None
    message: str | None = None


_decode = msgspec.json.Decoder(Timing).decode


def write_times(messages: Sequence[bytes]) -> Floats:
    """Minus infinity where a message does not tell.

    >>> write_times([b'{"ts": 100, "duration": 2, "proto": "udp", "conn_state": "SF"}', b"#fields"]).tolist()
    [162.0, -inf]
    >>> write_times([b"node 100.5 C1 ::1 1 ::2 2 tcp - 2.0 0 0 SF T".replace(b" ", b"\\t")]).tolist()
    [107.5]
    """
    times: Floats = np.fromiter(map(_write_time, messages), float, len(messages))
    times[np.isnan(times)] = -inf
    return times


def _write_time(message: bytes) -> float:
    try:
        record = _decode(message) if message.startswith(b"{") else _from_tsv(message)
        record = record.conn or record
        if (start := record.ts) is None:
            if record.message:
                return _write_time(record.message.encode())
            return datetime.fromisoformat(record.timestamp).timestamp() if record.timestamp else -inf
        if isinstance(start, str):
            start = datetime.fromisoformat(start).timestamp()
    except (ValueError, RecursionError):
        return -inf
    if start > LAST_EPOCH_SECONDS:
        start /= 1000
    if record.conn_state is None:
        return start
    if record.proto == "tcp":
        timeout = OPEN_TCP if record.conn_state in OPEN_STATES else CLOSED_TCP
    else:
        timeout = DNS if record.service == "dns" else OTHER
    return start + (record.duration or 0) + timeout


def _from_tsv(line: bytes) -> Timing:
    """By the look of the cells, since a partition may lack the header and a site may put columns of its own first."""
    text = line.decode(errors="replace")
    if conn := CONN_ROW.search(text):
        ts, proto, service, duration, state = conn.groups()
        return Timing(float(ts), None if duration == "-" else float(duration), proto, service, state)
    return Timing(float(time[1])) if (time := TIME_CELL.search(text)) else Timing()
