"""When a sensor wrote each record, estimated from the raw message. It restores a log's order from its partitions."""

from collections.abc import Sequence
from datetime import datetime
from math import inf

import msgspec
import numpy as np

from hullwatch.data.arrays import Floats

CLOSED_TCP, OPEN_TCP, DNS, OTHER = 5, 300, 10, 60
"""Seconds from a connection's last packet until Zeek writes its row."""
OPEN_STATES = frozenset({"S1", "S2", "S3", "OTH"})
STATES = OPEN_STATES | {"S0", "SF", "REJ", "RSTO", "RSTR", "RSTOS0", "RSTRH", "SH", "SHR"}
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
    """By the places of conn.log's first twelve columns, which no version of Zeek has changed."""
    cells = line.decode().split("\t", 12)
    if len(cells) < 12 or cells[11] not in STATES:
        return Timing(float(cells[0]))
    return Timing(float(cells[0]), None if cells[8] == "-" else float(cells[8]), cells[6], cells[7], cells[11])
