"""A data frame inside one instance of a KServe V1 request, in the three shapes that KServe's own servers take."""

from collections.abc import Mapping
from typing import Any

Row = dict[str, Any]


def frame_rows(instance: Any) -> list[Row] | None:
    """The rows of `frame.to_dict("records")` or of `frame.to_dict()`; None for anything else.

    Only an index of numbers or dates is taken for one, since other keys may be those of a nested feature.

    >>> frame_rows({"a": {"17": 5.1, "18": 6}})
    [{'a': 5.1}, {'a': 6}]
    """
    if isinstance(instance, list):
        return instance if instance and all(isinstance(row, dict) for row in instance) else None
    columns = list(instance.values()) if isinstance(instance, dict) else []
    if not columns or not all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        return None
    if not columns[0] or not all(label[:1].isdigit() for label in columns[0]):
        return None
    return [{name: column[label] for name, column in instance.items()} for label in columns[0]]


def column_length(instance: Any) -> int:
    """How many rows there are if this is `frame.to_dict("list")`, and otherwise 0.

    >>> column_length({"a": [5.1, 6], "b": [3.5, 3]}), column_length({"a": [5.1, 6], "b": 3})
    (2, 0)
    """
    columns = list(instance.values()) if isinstance(instance, dict) else []
    if not columns or not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return 0
    return 0 if any(isinstance(cell, list | dict) for column in columns for cell in column) else len(columns[0])


def column_rows(columns: Mapping[str, list[Any]]) -> list[Row]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
