"""Between Arrow's tables and the driver's lists. Features lie in two arrays, and a column is a place in one."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import TEXT

_FEATURE = re.compile(r"(numbers|texts)\[(\d+)\]")
_TYPES = {"String": pa.string(), "Float64": pa.float64(), "Array(Float32)": pa.list_(pa.float32())}
_TYPES |= {"Array(String)": pa.list_(pa.string()), "Array(Float64)": pa.list_(pa.float64())}
_MANY_FEATURES = 32
_HASHES = ("id_hash", "content", "unit")


def next_positions(taken: Sequence[int], names: Sequence[str]) -> list[int]:
    """Even for a number, and odd for a text.

    >>> [expression(at) for at in next_positions([0, 1, 2], ["number:age", "text:city", "proba:cat"])]
    ['numbers[3]', 'texts[2]', 'numbers[4]']
    """
    free = [count(kind + 2 * sum(at % 2 == kind for at in taken), 2) for kind in (0, 1)]
    return [next(free[name.startswith(TEXT)]) for name in names]


def expression(position: int) -> str:
    return f"{'texts' if position % 2 else 'numbers'}[{position // 2 + 1}]"


def in_slices(expressions: Iterable[str]) -> dict[str, tuple[str, int]]:
    """Features that are better read as one slice of their array, each with the slice and its place in it.

    The time that ClickHouse 18 takes over a query grows with the square of its expressions.
    """
    slices: dict[str, tuple[str, int]] = {}
    features = [feature for feature in map(_FEATURE.fullmatch, expressions) if feature]
    for array in ("numbers", "texts"):
        places = {feature[0]: int(feature[2]) for feature in features if feature[1] == array}
        first = min(places.values(), default=0)
        length = max(places.values(), default=0) - first + 1
        if len(places) > max(_MANY_FEATURES, length // 4):
            slices |= {name: (f"arraySlice({array}, {first}, {length})", at - first) for name, at in places.items()}
    return slices


def to_arrow(name: str, type_: str, values: Sequence[Any]) -> pa.Array:
    plain = re.sub(r"Nullable\((\w+)\)", r"\1", type_)
    if name == "embedding":
        values = [vector or None for vector in values]
    return pa.array(values, _TYPES.get(plain, pa.uint64() if name in _HASHES else pa.int64()))


def element(lists: pa.ListArray, place: int) -> pa.Array:
    """Null where a list is too short."""
    offsets = lists.offsets.to_numpy()
    return lists.values.take(pa.array(offsets[:-1] + place, mask=np.diff(offsets) <= place))


def to_lists(rows: pa.Table, columns: dict[str, str]) -> dict[str, list[Any]]:
    """Gives each of a table's `columns`, which are empty where the rows have none such."""
    features: dict[str, dict[int, Any]] = {"numbers": {}, "texts": {}}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if (place := _FEATURE.fullmatch(name)) and column.null_count < len(column):
            features[place[1]][int(place[2]) - 1] = column
    lists = {}
    for name, type_ in columns.items():
        if name in features:
            lists[name] = _side_by_side(features[name], len(rows))
        elif name not in rows.column_names:
            lists[name] = [() if type_.startswith("Array") else None] * len(rows)
        else:
            values = rows[name].to_numpy().tolist() if type_ == "Int64" else rows[name].to_pylist()
            lists[name] = [vector or () for vector in values] if name == "embedding" else values
    return lists


def cells(rows: pa.Table) -> int:
    """How many values the widest row takes."""
    places = [(place[1], int(place[2])) for place in map(_FEATURE.fullmatch, rows.column_names) if place]
    length = pc.max(pc.list_value_length(rows["embedding"])).as_py() if "embedding" in rows.column_names else 0
    return 16 + sum(dict(sorted(places)).values()) + (length or 0)


def _side_by_side(columns: dict[int, pa.ChunkedArray], rows: int) -> list[Any]:
    # Never empty: ClickHouse 18 answers with garbage when it is asked for an element of nothing but empty arrays.
    matrix = np.full((rows, max(columns, default=0) + 1), None, object)
    for place, column in columns.items():
        matrix[:, place] = column.to_numpy()
        if column.null_count:  # numpy has turned them into NaN, which is a value.
            matrix[column.is_null().to_numpy(), place] = None
    return list(matrix.tolist())
