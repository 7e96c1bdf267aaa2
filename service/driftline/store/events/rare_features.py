"""Keeps the values of features that have no column of their own in one JSON cell of their row.

Every column slows every later write and read of its model, so a name that holds an id must not get one.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import TEXT

RARE = TEXT
"""The column of those cells. It is stored like a text feature, under the one name that no feature can have."""


def fold(rows: pa.Table, names: Collection[str]) -> pa.Table:
    """Moves these columns into the cells.

    >>> fold(pa.table({"number:age": [41, 30], "text:seen_7f3": [None, "yes"]}), ["text:seen_7f3"]).to_pydict()
    {'number:age': [41, 30], 'text:': [None, '{"text:seen_7f3": "yes"}']}
    """
    cells: dict[int, dict[str, Any]] = defaultdict(dict)
    kept = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if name not in names:
            kept[name] = column
            continue
        for row, value in zip(np.flatnonzero(column.is_valid()).tolist(), column.drop_null().to_pylist(), strict=True):
            cells[row][name] = value
    texts = [json.dumps(cells[row]) if row in cells else None for row in range(len(rows))]
    return pa.table(kept | {RARE: pa.array(texts, pa.string())})


def unfold(rows: pa.Table, keep_rest: bool = False) -> pa.Table:
    """A feature that has since got a column gets its earlier values back. The others are dropped, unless kept."""
    if RARE not in rows.column_names:
        return rows
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    cells = columns.pop(RARE)
    found: dict[str, dict[int, Any]] = defaultdict(dict)
    rest: dict[int, str] = {}
    for row, text in zip(np.flatnonzero(cells.is_valid()).tolist(), cells.drop_null().to_pylist(), strict=True):
        values = json.loads(text)
        for name in [name for name in values if name in columns]:
            found[name][row] = values.pop(name)
        if values and keep_rest:
            rest[row] = json.dumps(values)
    for name, by_row in found.items():
        columns[name] = pc.coalesce(columns[name], _spread(by_row, len(rows), columns[name].type))
    return pa.table(columns | ({RARE: _spread(rest, len(rows), pa.string())} if keep_rest else {}))


def each_row(cells: pa.ChunkedArray) -> list[dict[str, Any]]:
    return [json.loads(text) if text else {} for text in cells.to_pylist()]


def _spread(by_row: dict[int, Any], rows: int, type_: pa.DataType) -> pa.Array:
    places = np.full(rows, -1)
    places[list(by_row)] = np.arange(len(by_row))
    return pa.array(list(by_row.values()), type_).take(pa.array(places, mask=places < 0))
