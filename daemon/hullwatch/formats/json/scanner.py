"""Compiled loops that check lines of JSON, and copy out the values that a tree of keys asks for.

They take only what is plainly right. Any other line is left to the parser that reads one record and names its fault.
"""

from typing import Any

import numpy as np

from hullwatch.compiled import compiled
from hullwatch.data.arrays import Bools, Ints

IGNORED, OBJECT, LIST, TEXT, NUMBER, WHOLE, FLAG = range(7)
NODE = np.dtype([("kind", "i4"), ("parent", "i4"), ("start", "i4"), ("end", "i4")])
"""Node 0 is every value that is not asked for, and node 1 the record. A list's items are the node after it.
`start` and `end` give its key among the `names`."""
VALUE = np.dtype([("node", "u4"), ("row", "i4"), ("start", "u4"), ("end", "u4")])
MAX_DEPTH, MAX_NUMBER_BYTES, MAX_WHOLE_BYTES = 8, 40, 19
QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO, NINE = b'"\\,:-+.09'
OPEN_OBJECT, CLOSE_LIST, SPACE, TAB, RETURN, LOWER_E, LOWER_U = b"{] \t\reu"
NULL, TRUE, FALSE = (tuple(word) for word in (b"null", b"true", b"false"))
ESCAPED, HEX = np.zeros(256, np.uint8), np.full(256, -1)
ESCAPED[list(b'"\\/bfnrt')], HEX[list(b"0123456789abcdefABCDEF")] = (
    list(b'"\\/\b\f\n\r\t'),
    [*range(16), *range(10, 16)],
)
IS_PLAIN = (np.arange(256) >= SPACE) & ~np.isin(np.arange(256), (QUOTE, BACKSLASH))


@compiled
def index_keys(nodes: Any, names: Ints) -> Ints:
    """An open hash table of the nodes that have a key."""
    index = np.zeros(8 * len(nodes) + 1024, np.int32)
    for node in range(2, len(nodes)):
        if nodes[nodes[node]["parent"]]["kind"] == OBJECT:
            slot = _hash(nodes[node]["parent"], names, nodes[node]["start"], nodes[node]["end"])
            while index[slot]:
                slot += 1
            index[slot] = node
    return index


@compiled
def scan(data: Ints, offsets: Ints, rows: Ints, nodes: Any, names: Ints, index: Ints, values: Any) -> tuple[Bools, int]:
    """Which of these lines fit the tree, and how many `values` they have. A line fails if there is no room for them.

    Each line must end with a line feed.
    """
    fits, count, row, objects = np.zeros(len(rows), np.bool_), 0, 0, 0
    around, closers, numbers = (
        np.zeros(MAX_DEPTH, np.int64),
        np.zeros(MAX_DEPTH, np.int64),
        np.zeros(MAX_DEPTH, np.int64),
    )
    seen_in = np.zeros(len(nodes), np.int64)  # The number of the last object that had each key.
    for place, line in enumerate(rows):
        at, node, depth, before = offsets[line], 1, -1, count
        while True:
            start = at = _after_space(data, at)
            byte, kind, is_open = data[at], nodes[node]["kind"], False
            if byte == QUOTE:
                found, at = TEXT, _string_end(data, at + 1)
            elif byte | 0x20 == OPEN_OBJECT:  # Or a list's bracket.
                found, depth, objects, is_open = OBJECT if byte == OPEN_OBJECT else LIST, depth + 1, objects + 1, True
                if depth == MAX_DEPTH:
                    break
                around[depth], closers[depth], numbers[depth], at = node, byte + 2, objects, at + 1
            elif byte <= NINE:
                found, at = WHOLE if kind == WHOLE else NUMBER, _number_end(data, at, kind == WHOLE)
            elif byte == NULL[0]:
                found, at = IGNORED, _word_end(data, at, NULL)
            else:
                found, at = FLAG, _word_end(data, at, TRUE) if byte == TRUE[0] else _word_end(data, at, FALSE)
            if (
                at < 0
                or count == len(values)
                or (node and found != kind and (found != IGNORED or closers[depth] == CLOSE_LIST))
            ):
                break
            if node and found > OBJECT:
                value, count = values[count], count + 1
                value["node"], value["row"] = node, row
                value["start"], value["end"] = start + (found == TEXT), at - (found == TEXT)
            at = _after_space(data, at)
            while depth >= 0 and data[at] == closers[depth]:
                at, depth, is_open = _after_space(data, at + 1), depth - 1, False
            if depth < 0 or not (is_open or data[at] == COMMA):
                fits[place] = depth < 0 and at == offsets[line + 1] - 1
                break
            at, parent = _after_space(data, at + (not is_open)), around[depth]
            if closers[depth] == CLOSE_LIST:
                node = parent + 1 if parent else 0
                continue
            start, end = at + 1, _plain_end(data, at + 1) if data[at] == QUOTE else at
            at = _after_space(data, end + 1) if data[end] == QUOTE else end
            if data[end] != QUOTE or data[at] != COLON:
                break
            node, at = _child(nodes, names, index, parent, data, start, end) if parent else 0, at + 1
            if node and seen_in[node] == numbers[depth]:
                break
            seen_in[node] = numbers[depth]
        count, row = count if fits[place] else before, row + fits[place]
    return fits, count


@compiled
def gather(data: Ints, values: Any, node_count: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The values by node, without their escapes: where each node's begin, and their rows, offsets and text.

    Each node's have one more place than values, for the offset at which the last one ends.
    """
    firsts, sizes = np.zeros(node_count + 1, np.int64), np.zeros(node_count + 1, np.int64)
    for value in values:
        firsts[value["node"] + 1] += 1
        sizes[value["node"] + 1] += value["end"] - value["start"]
    rows, offsets = np.empty(len(values) + node_count, np.int32), np.empty(len(values) + node_count, np.int32)
    for node in range(node_count):
        firsts[node + 1] += firsts[node] + 1
        sizes[node + 1] += sizes[node]
        offsets[firsts[node]] = sizes[node]
    text, places = np.empty(sizes[-1], np.uint8), firsts.copy()
    for value in values:
        place = places[value["node"]]
        start, end, size, is_plain = np.int64(value["start"]), np.int64(value["end"]), np.int64(offsets[place]), True
        for step in range(end - start):
            text[np.uint64(size + step)] = byte = data[np.uint64(start + step)]
            is_plain &= byte != BACKSLASH
        rows[place], places[value["node"]] = value["row"], place + 1
        offsets[place + 1] = size + end - start if is_plain else _unescape(data, start, end, text, size)
    return firsts, rows, offsets, text


@compiled
def _unescape(data: Ints, at: Any, end: Any, text: Ints, size: Any) -> int:
    """Write a string as UTF-8 after the first `size` bytes of `text`, and return their new number."""
    while at < end:
        if data[at] != BACKSLASH:
            text[size], at = data[at], at + 1
        elif data[at + 1] != LOWER_U:
            text[size], at = ESCAPED[data[at + 1]], at + 2
        else:
            code, at = _code_point(data, at + 2), at + 6
            more = (code >= 0x80) + (code >= 0x800)
            text[size] = (0, 0xC0, 0xE0)[more] | code >> 6 * more
            for left in range(more - 1, -1, -1):
                size += 1
                text[size] = 0x80 | code >> 6 * left & 0x3F
        size += 1
    return int(size)


@compiled
def _hash(parent: int, data: Ints, start: int, end: int) -> int:
    """Below 1,024. A key's length and three of its bytes tell most from their siblings."""
    ends = data[start] * 7 + data[(start + end) >> 1] * 61 + data[end - 1] * 17 if end > start else 0
    return int(parent * 101 + (end - start) * 37 + ends) & 1023


@compiled
def _child(nodes: Any, names: Ints, index: Ints, parent: int, data: Ints, start: int, end: int) -> int:
    slot = _hash(parent, data, start, end)
    while index[slot]:
        node, slot = index[slot], slot + 1
        first = nodes[node]["start"]
        if nodes[node]["parent"] == parent and nodes[node]["end"] - first == end - start:
            same = 0
            while same < end - start and data[np.uint64(start + same)] == names[np.uint64(first + same)]:
                same += 1
            if same == end - start:
                return int(node)
    return 0


@compiled
def _after_space(data: Ints, at: int) -> int:
    while data[at] <= SPACE and (data[at] == SPACE or data[at] == TAB or data[at] == RETURN):
        at += 1
    return at


@compiled
def _plain_end(data: Ints, at: int) -> int:
    while IS_PLAIN[data[np.uint64(at)]]:  # An unsigned index needs no check for a negative one.
        at += 1
    return at


@compiled
def _string_end(data: Ints, at: int) -> int:
    """This and the other ends are -1 for what is not taken, here the halves of a surrogate pair too."""
    at = _plain_end(data, at)
    while data[at] == BACKSLASH:
        code = _code_point(data, at + 2) if data[at + 1] == LOWER_U else -1
        if code >= 0 and (code < 0xD800 or code >= 0xE000):
            at = _plain_end(data, at + 6)
        elif ESCAPED[data[at + 1]]:
            at = _plain_end(data, at + 2)
        else:
            return -1
    return at + 1 if data[at] == QUOTE else -1


@compiled
def _code_point(data: Ints, at: int) -> int:
    code = 0
    for place in range(at, at + 4):
        if HEX[data[place]] < 0:
            return -1
        code = code * 16 + HEX[data[place]]
    return code


@compiled
def _number_end(data: Ints, start: int, is_whole: bool) -> int:
    """Its length and its exponent are bounded, so that it is finite. A whole one must be written as Python would."""
    first = start + (data[start] == MINUS)
    at = first + 1 if data[first] == ZERO else _digits_end(data, first)
    if is_whole:
        return at if at - start <= MAX_WHOLE_BYTES and (first == start or data[first] != ZERO) else -1
    if at >= 0 and data[at] == POINT:
        at = _digits_end(data, at + 1)
    if at >= 0 and data[at] | 0x20 == LOWER_E:
        first = at + 1 + (data[at + 1] == MINUS or data[at + 1] == PLUS)
        at = _digits_end(data, first)
        at = at if at - first <= 2 else -1
    return at if at - start <= MAX_NUMBER_BYTES else -1


@compiled
def _digits_end(data: Ints, start: int) -> int:
    at = start
    while ZERO <= data[np.uint64(at)] <= NINE:
        at += 1
    return at if at > start else -1


@compiled
def _word_end(data: Ints, at: int, word: tuple[int, ...]) -> int:
    for byte in word:
        if data[at] != byte:
            return -1
        at += 1
    return at
