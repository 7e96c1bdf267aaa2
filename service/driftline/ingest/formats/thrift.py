"""Thrift's compact protocol, as far as Parquet's footers and page headers use it."""

from typing import Any

Struct = dict[int, Any]
"""Fields by their numbers. Only integers, lists and structs are read; other values are None."""

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12
_INTEGERS = (4, 5, 6)
_MOST_DEPTH, _MOST_FIELDS = 8, 64


def read_struct(data: bytes, at: int, *, lists: bool, depth: int = 0) -> tuple[Struct, int]:
    """The struct and where it ends. Without `lists`, it cannot be long."""
    fields: Struct = {}
    number = 0
    while head := data[at]:
        before, kind = number, head & 15
        number, at = (number + (head >> 4), at + 1) if head >> 4 else _value(data, at + 1, _INTEGERS[0], lists, depth)
        if not before < number <= _MOST_FIELDS or depth > _MOST_DEPTH:
            raise ValueError("its metadata is damaged")
        fields[number], at = (None, at) if kind in (_TRUE, _FALSE) else _value(data, at, kind, lists, depth)
    return fields, at + 1


def _value(data: bytes, at: int, kind: int, lists: bool, depth: int) -> tuple[Any, int]:
    if kind in _INTEGERS:
        zigzag, at = _varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if kind == _STRUCT:
        return read_struct(data, at, lists=lists, depth=depth + 1)
    if kind == _BINARY:
        return None, sum(_varint(data, at))
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        return None, at + (8 if kind == _DOUBLE else 1)
    if kind != _LIST or not lists:
        raise ValueError("its metadata is damaged")
    head, items = data[at], []
    count, at = (head >> 4, at + 1) if head >> 4 < 15 else _varint(data, at + 1)
    for _ in range(count):
        item, at = _value(data, at, head & 15, lists, depth)
        items.append(item)
    return items, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            break
    return value, at + place + 1
