"""Send a value that is larger than one Kafka message, and check it on arrival.

The keys are the payload's kind and a chunk's number, so a compacted topic keeps just the last payload of each kind.
"""

import struct
from hashlib import sha256

CHUNK_BYTES = 1 << 19
MAX_CHUNKS = 1024
HEADER = struct.Struct("!32sHH")
"""The whole payload's SHA-256, the chunk's number, and the number of chunks."""


def split(kind: str, data: bytes) -> tuple[list[bytes], list[bytes]]:
    """The keys and the values of a payload's messages."""
    starts, digest = range(0, max(len(data), 1), CHUNK_BYTES), sha256(data).digest()
    values = [HEADER.pack(digest, n, len(starts)) + data[start : start + CHUNK_BYTES] for n, start in enumerate(starts)]
    return [f"{kind}/{n}".encode() for n in range(len(starts))], values


class Reassembler:
    """Chunks in, payloads out.

    >>> Reassembler().add(*next(zip(*split("model", b"abc"))))
    ('model', b'abc')
    """

    def __init__(self) -> None:
        self._kind, self._digest, self._chunks = "", b"", list[bytes]()

    def add(self, key: bytes | None, value: bytes) -> tuple[str, bytes] | None:
        """The kind and content of the payload that a message completes. Raises ValueError if that is damaged."""
        if len(value) < HEADER.size:
            raise ValueError("a message is too short to be part of a payload")
        digest, number, count = HEADER.unpack_from(value)
        if number == 0:
            self._kind, self._digest, self._chunks = (key or b"").decode().partition("/")[0], digest, []
        if digest != self._digest or number != len(self._chunks) or count > MAX_CHUNKS:
            return None  # What compaction or a crash left of an earlier payload.
        self._chunks.append(value[HEADER.size :])
        if len(self._chunks) < count:
            return None
        data, self._chunks = b"".join(self._chunks), []
        if sha256(data).digest() != digest:
            raise ValueError(f"the {self._kind} does not match its checksum")
        return self._kind, data
