"""Find a Community ID among connections that do not store theirs.

A call of `hashlib` for each would take minutes for a month of traffic. So a compiled SHA-1 (FIPS 180-4, section 6.1.2)
rules out the TCP and UDP flows that have another id, and `community_ids` decides on what is left.
"""

from base64 import b64decode

import numpy as np
from numpy.typing import NDArray

from hullwatch.compiled import compiled
from hullwatch.data.addresses import Addresses
from hullwatch.data.arrays import Bools, Floats, Ints
from hullwatch.data.categorical import Categorical
from hullwatch.output.community_id import PROTOCOLS, community_ids

WORD = 0xFFFF_FFFF


def has_community_id(
    id_: str, transport: Categorical, source: Addresses, destination: Addresses, *ports: Floats
) -> Bools:
    protocols = transport.apply(lambda name: PROTOCOLS[name] if name in ("tcp", "udp") else 0, int)
    ends = np.empty((len(protocols), 2, 18), np.uint8)
    for side, (end, port) in enumerate(zip((source, destination), ports, strict=True)):
        ends[:, side, :16] = np.column_stack([end.high, end.low]).astype(">u8").view(np.uint8)
        ends[:, side, 16:] = np.nan_to_num(port).astype(int).astype(">u2")[:, None].view(np.uint8)
    found = _first_words(protocols, ends, source.is_ipv4) == int.from_bytes(b64decode(id_[2:])[:4])
    rows = np.flatnonzero(found | (protocols == 0) | (source.is_ipv4 != destination.is_ipv4))
    ids = community_ids(transport[rows], source[rows], destination[rows], *(port[rows] for port in ports))
    found[rows] = [each == id_ for each in ids]
    return np.asarray(found)


@compiled
def _first_words(protocols: Ints, ends: NDArray[np.uint8], is_ipv4: Bools) -> Ints:
    """Of each flow's digest. An end is an address of 16 bytes and a port, and the lesser end comes first."""
    digests, block, words = np.empty(len(ends), np.int64), np.empty(64, np.int64), np.empty(80, np.int64)
    for row in range(len(ends)):
        width, place = 4 if is_ipv4[row] else 16, 0
        while place < 17 and ends[row, 0, place] == ends[row, 1, place]:
            place += 1
        lesser, length = int(ends[row, 0, place] > ends[row, 1, place]), 8 + 2 * width
        block[:] = 0
        for side in range(2):
            for byte in range(width):
                block[2 + side * width + byte] = ends[row, side ^ lesser, 16 - width + byte]
            for byte in range(2):
                block[length - 4 + 2 * side + byte] = ends[row, side ^ lesser, 16 + byte]
        block[length - 6], block[length], block[63] = protocols[row], 0x80, 8 * length
        for n in range(16):
            words[n] = block[4 * n] << 24 | block[4 * n + 1] << 16 | block[4 * n + 2] << 8 | block[4 * n + 3]
        for n in range(16, 80):
            word = words[n - 3] ^ words[n - 8] ^ words[n - 14] ^ words[n - 16]
            words[n] = (word << 1 | word >> 31) & WORD
        a, b, c, d, e = 0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0
        for n in range(80):
            if n < 20:
                mixed = (d ^ (b & (c ^ d))) + 0x5A827999
            elif 40 <= n < 60:
                mixed = (b & c | d & (b | c)) + 0x8F1BBCDC
            else:
                mixed = (b ^ c ^ d) + (0x6ED9EBA1 if n < 40 else 0xCA62C1D6)
            a, b, c, d, e = ((a << 5 | a >> 27) + mixed + e + words[n]) & WORD, a, (b << 30 | b >> 2) & WORD, c, d
        digests[row] = (a + 0x67452301) & WORD
    return digests
