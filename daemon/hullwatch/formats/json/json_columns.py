"""The values under some keys in many lines of JSON, as Arrow's columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from hullwatch.data.arrays import Ints
from hullwatch.formats.json import scanner
from hullwatch.formats.lines import Lines
from hullwatch.formats.schema.arrow_arrays import FLOAT, STRING, Array

KINDS = {STRING: scanner.TEXT, FLOAT: scanner.NUMBER, pa.int64(): scanner.WHOLE, pa.bool_(): scanner.FLAG}
CASTS = {scanner.NUMBER: FLOAT, scanner.FLAG: pa.bool_()}
"""A whole number stands for text, and stays so."""


class JsonColumns:
    r"""
    >>> columns = JsonColumns({"a": FLOAT, "b[]": {"c": STRING}})
    >>> lines = Lines.split(b'{"a": 1}\n{"a": "one"}\n{"b": [{"c": "x"}, {"c": "\\u00e9"}], "d": null}\n')
    >>> rows, column = columns.read(lines, np.arange(3))
    >>> rows.tolist(), column(("a",)).to_pylist(), column(("b[]", "c")).to_pylist()
    ([0, 2], [1.0, None], [None, ['x', 'é']])
    """

    def __init__(self, tree: dict[str, Any]) -> None:
        """`tree` has an Arrow type or another tree for each key. A key that ends with [] holds a list of them."""
        self._kinds, self._parents, self._keys = [scanner.IGNORED], [0], [b""]
        self._leaves: dict[tuple[str, ...], tuple[int, int]] = {}
        """The node of each value, and that of the list that it is in, if any."""
        self._plant((), tree, 0, 0)
        ends = np.cumsum(lengths := list(map(len, self._keys)))
        self._nodes = np.array(list(zip(self._kinds, self._parents, ends - lengths, ends, strict=True)), scanner.NODE)
        self._names = np.frombuffer(b"".join(self._keys), np.uint8)
        self._index = scanner.index_keys(self._nodes, self._names)

    def read(self, lines: Lines, rows: Ints) -> tuple[Ints, Callable[[tuple[str, ...]], Array | None]]:
        """Those of the rows that are JSON with values of these types, and their columns. One without values is None."""
        data = np.frombuffer(lines.data, np.uint8)
        values = np.empty(int(lines.lengths[rows].sum()) // len('"":0,') + 1, scanner.VALUE)
        fits, found = scanner.scan(data, lines.offsets, rows, self._nodes, self._names, self._index, values)
        firsts, places, offsets, text = scanner.gather(data, values[:found], len(self._nodes))
        count, buffer = int(fits.sum()), pa.py_buffer(text)

        def column(keys: tuple[str, ...]) -> Array | None:
            node, list_node = self._leaves[keys]
            held, ends = places[firsts[node] : firsts[node + 1] - 1], offsets[firsts[node] : firsts[node + 1]]
            having = places[firsts[list_node] : firsts[list_node + 1] - 1] if list_node else held
            if not len(having):
                return None
            mask = None
            if list_node or len(having) < count:
                mask = pa.py_buffer(np.packbits(np.bincount(having, minlength=count), bitorder="little"))
                before = np.append(0, np.bincount(held, minlength=count).cumsum()).astype(np.int32)
                if list_node:
                    items = pa.Array.from_buffers(STRING, len(held), [None, pa.py_buffer(ends), buffer])
                    return pa.Array.from_buffers(
                        pa.list_(STRING), count, [mask, pa.py_buffer(before)], children=[items]
                    )
                ends = ends[before]
            cells = pa.Array.from_buffers(STRING, count, [mask, pa.py_buffer(ends), buffer])
            return cells.cast(CASTS[kind]) if (kind := self._kinds[node]) in CASTS else cells

        return rows[fits], column

    def _plant(self, keys: tuple[str, ...], kind: Any, parent: int, list_node: int) -> None:
        key = keys[-1] if keys else ""
        if key.endswith("[]") or (type(kind) is not dict and pa.types.is_list(kind)):
            parent = list_node = self._add(scanner.LIST, parent, key.removesuffix("[]"))
            kind = kind if type(kind) is dict else STRING
        if type(kind) is dict:
            node = self._add(scanner.OBJECT, parent, key)
            for inner, each in kind.items():
                self._plant((*keys, inner), each, node, list_node)
        else:
            self._leaves[keys] = self._add(KINDS[kind], parent, key), list_node

    def _add(self, kind: int, parent: int, key: str) -> int:
        self._kinds.append(kind)
        self._parents.append(parent)
        self._keys.append(key.encode())
        return len(self._kinds) - 1
