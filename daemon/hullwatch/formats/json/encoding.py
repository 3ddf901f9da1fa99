"""Rows as JSON records again."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from hullwatch.formats.schema.fields import Field
from hullwatch.formats.schema.rows import Rows, is_unset


def encode(fields: Iterable[Field], rows: Rows) -> list[bytes]:
    """An optional field that no row has is left out."""
    fields = [field for field in fields if field.kind != "label"]
    fields = [field for field in fields if field.required or not is_unset(rows.columns[field.name]).all()]
    names = [field.name for field in fields]
    cells = zip(*(_cells(field, rows.columns[field.name]) for field in fields), strict=True)
    return [msgspec.json.encode(dict(zip(names, row, strict=True))) for row in cells]


def _cells(field: Field, column: Any) -> Any:
    """Python values, with whole numbers written as such. msgspec writes NaN as null."""
    if not field.is_numeric:
        return column.tolist()
    cells, whole = column.astype(object), (column == np.trunc(column)) & (np.abs(column) < 2**53)
    cells[whole] = column[whole].astype(bool if field.kind == "flag" else np.int64)
    return cells.tolist()
