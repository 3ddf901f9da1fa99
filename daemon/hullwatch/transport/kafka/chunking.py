"""Send a value that is larger than one Kafka message, and check it on arrival.

The keys are the parcel's kind and a piece's number, so a compacted topic keeps just the last parcel of each kind.
"""

import struct
from hashlib import sha256

PIECE_BYTES = 1 << 19
MAX_PIECES = 1024
HEADER = struct.Struct("!32sHH")
"""The whole parcel's SHA-256, the piece's number, and the number of pieces."""


def split(kind: str, data: bytes) -> tuple[list[bytes], list[bytes]]:
    """The keys and the values of a parcel's messages."""
    starts, digest = range(0, max(len(data), 1), PIECE_BYTES), sha256(data).digest()
    values = [HEADER.pack(digest, n, len(starts)) + data[start : start + PIECE_BYTES] for n, start in enumerate(starts)]
    return [f"{kind}/{n}".encode() for n in range(len(starts))], values


class Assembly:
    """Pieces in, parcels out.

    >>> Assembly().add(*next(zip(*split("model", b"abc"))))
    ('model', b'abc')
    """

    def __init__(self) -> None:
        self._kind, self._digest, self._pieces = "", b"", list[bytes]()

    def add(self, key: bytes | None, value: bytes) -> tuple[str, bytes] | None:
        """The kind and content of the parcel that a message completes. Raises ValueError if that is damaged."""
        if len(value) < HEADER.size:
            raise ValueError("a message is too short to be part of a parcel")
        digest, number, count = HEADER.unpack_from(value)
        if number == 0:
            self._kind, self._digest, self._pieces = (key or b"").decode().partition("/")[0], digest, []
        if digest != self._digest or number != len(self._pieces) or count > MAX_PIECES:
            return None  # What compaction or a crash left of an earlier parcel.
        self._pieces.append(value[HEADER.size :])
        if len(self._pieces) < count:
            return None
        data, self._pieces = b"".join(self._pieces), []
        if sha256(data).digest() != digest:
            raise ValueError(f"the {self._kind} does not match its checksum")
        return self._kind, data
