"""GROUP BY for whole numbers that are in memory. Arrow's own takes ten times as long over a window's rows."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa

from driftline.store.events.digests import Numbers

Aggregates = Mapping[str, tuple[Literal["min", "max", "sum", "count"], str]]
"""Each column of the result, with a function and the column that it is applied to."""
Grains = Mapping[str, int]
"""Rows are one group if their values in each of these columns, divided by its grain, round down to the same."""

_REDUCERS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum, "sum": np.add}


def aggregate(columns: Mapping[str, Numbers], aggregates: Aggregates, by: Grains) -> pa.Table:
    """The groups are sorted by the result's columns, from left to right.

    >>> wanted = {"first": ("min", "time"), "rows": ("count", "time")}
    >>> aggregate({"time": np.array([25, 3, 21])}, wanted, {"time": 10}).to_pydict()
    {'first': [3, 21], 'rows': [1, 2]}
    """
    cells = np.array([columns[name] // grain for name, grain in by.items()])
    order = np.lexsort(cells)
    is_edge = np.ones(len(order) + 1, bool)
    is_edge[1:-1] = (cells[:, order[1:]] != cells[:, order[:-1]]).any(axis=0)
    edges = is_edge.nonzero()[0]
    found = [
        edges[1:] - edges[:-1] if how == "count" else _REDUCERS[how].reduceat(columns[name][order], edges[:-1])
        for how, name in aggregates.values()
    ]
    order = np.lexsort(found[::-1])
    return pa.Table.from_arrays([pa.array(column[order]) for column in found], list(aggregates))
