"""Rule out a row group by its Bloom filter or its dictionary page. PyArrow writes both, and searches neither."""

from struct import unpack

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard
from xxhash import xxh64_intdigest

BLOCK_BYTES = 32
SALTS = (0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31)


def may_contain(source: pa.NativeFile, column: pq.ColumnChunkMetaData, value: str) -> bool:
    """It reads one block of the column's Bloom filter, as the Parquet format's `BloomFilter.md` lays it out."""
    length = column.bloom_filter_length
    blocks, key = length // BLOCK_BYTES, xxh64_intdigest(value.encode())  # The header is shorter than a block.
    place = column.bloom_filter_offset + length % BLOCK_BYTES + ((key >> 32) * blocks >> 32) * BLOCK_BYTES
    if len(block := source.read_at(BLOCK_BYTES, place)) < BLOCK_BYTES:
        raise OSError("a Bloom filter is cut short")
    words = unpack("<8I", block)
    return all(word >> ((key * salt & 0xFFFF_FFFF) >> 27) & 1 for word, salt in zip(words, SALTS, strict=True))


def may_mention(source: pa.NativeFile, column: pq.ColumnChunkMetaData, text: str) -> bool:
    """Whether it is part of the column's dictionary page, in any case. That is one Zstandard frame behind a header."""
    if not (column.has_dictionary_page and text.isascii()):
        return True
    page = source.read_at(column.data_page_offset - column.dictionary_page_offset, column.dictionary_page_offset)
    try:
        values = zstandard.decompress(page[page.index(zstandard.FRAME_HEADER) :])
    except (ValueError, zstandard.ZstdError):
        return True  # Reading the column then says what is wrong with it.
    return text.lower().encode() in values.lower()
