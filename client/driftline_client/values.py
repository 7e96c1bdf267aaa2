"""The caller's values as JSON. numpy and pandas are known by their methods, and never imported."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

_PLAIN = (str, int, float, bool, type(None))


def line(row: Mapping[str, Any]) -> bytes:
    try:
        return _encode(row).encode()
    except TypeError:  # such as a class from numpy as a key
        return _encode(_with_plain_keys(row)).encode()


def _plain(value: Any) -> Any:
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "isna"):
        return _without_gaps(_plain(value.to_numpy()) if value.dtype == "float32" else value.tolist())
    if kind == "M":
        return value.astype("datetime64[us]").tolist()
    if kind == "f" and not value.shape:
        return float(str(value))  # A 32-bit 0.1 is the 0.1 of the same table saved as CSV.
    if kind == "f" and value.dtype.itemsize < 8:
        return value.astype(str).astype(float).tolist()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return _fields(value)


def _fields(value: Any) -> dict[Any, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return dict(value.model_dump())
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be logged")


_encode = json.JSONEncoder(separators=(",", ":"), default=_plain).encode


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, _PLAIN) else str(key): _with_plain_keys(cell) for key, cell in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_plain_keys, value))
    return value if isinstance(value, _PLAIN) else _with_plain_keys(_plain(value))


def _without_gaps(cells: list[Any]) -> list[Any]:
    """In pandas NaN means missing, as it does once the same frame is saved for a reference."""
    return [None if isinstance(cell, float) and cell != cell else cell for cell in cells]


def _records(frame: Any) -> list[dict[Any, Any]]:
    """By way of one array: taking a frame's columns one at a time costs ten times as much for a single row."""
    cells, names = frame.to_numpy(dtype=object), frame.columns.tolist()
    if singles := [at for at, dtype in enumerate(frame.dtypes) if dtype.type.__name__ == "float32"]:
        cells = cells.copy()
        cells[:, singles] = frame.iloc[:, singles].to_numpy("float32", na_value=math.nan).astype(str).astype(float)
    return [dict(zip(names, _without_gaps(row), strict=True)) for row in cells.tolist()]


def each(values: Any) -> list[Any]:
    """The rows of a list, array, Series or DataFrame, by position."""
    if hasattr(values, "columns") and len(values.shape) == 2:
        return _records(values)
    if isinstance(values, str | bytes | Mapping):
        raise TypeError(f"a {type(values).__name__} is not a value for each row")
    return list(_plain(values) if hasattr(values, "tolist") else values)


def single(value: Any) -> Any:
    """What `model.predict` gives for one row is still an array."""
    while not isinstance(value, _PLAIN) and (isinstance(value, list | tuple) or getattr(value, "shape", None)):
        if len(value) != 1:
            raise ValueError(f"{len(value)} values were given for one row; use log_batch")
        [value] = each(value)
    return value


def vector(value: Any) -> Any:
    """One row's values, from a table that may have only that row."""
    if len(getattr(value, "shape", ())) == 2 or (isinstance(value, list) and value and isinstance(value[0], list)):
        if len(value) != 1:
            raise ValueError(f"{len(value)} rows were given for one; use log_batch")
        return each(value)[0]
    return value


def named(value: Any, names: Iterable[Any] | None, prefix: str) -> Any:
    """One row's features or probabilities as an object. Without names they are numbered from 0."""
    if type(value) is dict:
        return value
    value = vector(value)
    if hasattr(value, "_asdict"):
        return value._asdict()
    if not isinstance(value, list | tuple) and not hasattr(value, "tolist"):
        return _fields(value)
    cells = each(value)
    if names is None and hasattr(value, "isna"):
        names = value.index
    return dict(zip((f"{prefix}{at}" for at in range(len(cells))) if names is None else names, cells, strict=True))
