"""The fast path for a JSON body whose rows all have the keys and types of its first: it makes no dict for a row.

Without it the service takes about 15% fewer JSON rows a second. It gives up at the first row that differs, and
`json_rows` then reads the body. The two must agree on whatever this one takes.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from driftline.domain.rows import Kind
from driftline.ingest.connectors.sagemaker import is_from_sagemaker
from driftline.ingest.fields import key
from driftline.ingest.limits import MAX_COLUMNS, MAX_ROW_BYTES
from driftline.ingest.types import Chunk, Dialect

Shape: TypeAlias = tuple[tuple[str, "type | Shape"], ...]

_FIELDS: dict[Any, Any] = {str: str, bool: bool, int: int | float, float: int | float, type(None): str | int | float}
_TYPES = {str: pa.string(), float: pa.float64()}
_FIRST_ROW_BYTES = 1 << 16  # A longer first row is left to `json_rows`.
_MOST_CELLS = 2_000_000  # So is a body with more cells, since this path does not work in chunks.


def json_table(body: bytes, kind: Kind, dialect: Dialect) -> Chunk | None:
    if kind in ("kpis", "events") or len(body) > MAX_ROW_BYTES:
        return None
    with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError, msgspec.MsgspecError):
        head = body[:_FIRST_ROW_BYTES].decode(errors="ignore").lstrip()
        first, _ = json.JSONDecoder().raw_decode(head.removeprefix("[").lstrip())
        if type(first) is not dict or is_from_sagemaker(Chunk([first], [1])):
            return None
        shape = _shape(first)
        width = sum(len(inner) if isinstance(inner, tuple) else 1 for _, inner in shape)
        objects = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("{"))
        if not 0 < width <= MAX_COLUMNS or width * objects > _MOST_CELLS:
            return None
        row: Any = _struct(shape)
        decode = msgspec.json.Decoder(list[row] if head.startswith("[") else row).decode
        rows = decode(body) if head.startswith("[") else list(map(decode, body.splitlines()))
        names, arrays = zip(*_columns(rows, shape), strict=True)
        table = pa.Table.from_arrays(arrays, names)
        version = {"version", key(dialect.columns.get("version", ""))}  # Among fractions, 1 would become "1.0".
        if not any(field.type == pa.float64() and key(field.name) in version for field in table.schema):
            return Chunk(table, range(1, table.num_rows + 1))
    return None


def _shape(row: dict[str, Any], top: bool = True) -> Shape:
    return tuple((name, _shape(v, False) if top and type(v) is dict and v else type(v)) for name, v in row.items())


@lru_cache(256)
def _struct(shape: Shape) -> Any:
    fields: list[Any] = []
    for place, (name, inner) in enumerate(shape):
        if isinstance(inner, tuple):
            fields.append((f"f{place}", _struct(inner), msgspec.field(name=name)))
        else:  # A type that is not listed leaves the body to `json_rows`.
            fields.append((f"f{place}", _FIELDS[inner] | None, msgspec.field(default=None, name=name)))
    return msgspec.defstruct("Row", fields, kw_only=True, forbid_unknown_fields=True, gc=False)


def _columns(rows: Sequence[Any], shape: Shape, prefix: str = "") -> Iterator[tuple[str, pa.Array]]:
    flat = list(chain.from_iterable(map(msgspec.structs.astuple, rows)))  # Slicing it is quicker than `zip`.
    for place, (name, inner) in enumerate(shape):
        cells = flat[place :: len(shape)]
        if isinstance(inner, tuple):
            yield from _columns(cells, inner, f"{name}.")
        else:
            # Arrow refuses text among numbers, and an integer that the column's type cannot hold exactly.
            array = pa.array(cells, _TYPES.get(inner))
            yield prefix + name, array.cast(pa.string()) if array.type == pa.null() else array
