"""How large a Parquet or Arrow body becomes, from the very numbers that its reader will allocate by.

pyarrow shows neither a page's header nor a buffer's expanded size, and a file's footer may say anything.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftline.ingest.thrift import Struct, read_struct

_DELTA_ENCODINGS = {6, 7}
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3


class Stripe(NamedTuple):
    """One column in one row group."""

    start: int
    values: int
    delta: bool


class Page(NamedTuple):
    size: int
    values: int


def parquet_stripes(metadata: Any) -> list[list[Stripe]]:
    """By row group. pyarrow's own `RowGroupMetaData.column` aborts the process on some damaged footers."""
    metadata.write_metadata_file(footer := io.BytesIO())
    groups = read_struct(footer.getvalue(), len(b"PAR1"), lists=True)[0][4]
    return [[_stripe(column[3]) for column in group[1]] for group in groups]


def _stripe(fields: Struct) -> Stripe:
    encodings, values, data, dictionary = fields[2], fields[5], fields[9], fields.get(11, 0)
    return Stripe(dictionary if 0 < dictionary < data else data, values, not _DELTA_ENCODINGS.isdisjoint(encodings))


def parquet_pages(body: bytes, stripe: Stripe) -> Iterator[Page]:
    at, seen = stripe.start, 0
    while seen < stripe.values:
        fields, at = read_struct(body, at, lists=False)
        kind, size, stored = fields[1], fields[2], fields[3]
        values = fields[{_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}[kind]][1]
        if min(at, size, stored, values) < 0:
            raise ValueError("a page's header is damaged")
        at, seen = at + stored, seen + (0 if kind == _DICTIONARY else values)
        yield Page(size, values)


def arrow_sizes(body: bytes) -> Iterator[int]:
    """The bytes of each batch and dictionary, with their compression undone."""
    for message in _messages(body):
        if message.type in ("record batch", "dictionary"):
            metadata = message.metadata.to_pybytes()
            batch = _follow(metadata, _field(metadata, _follow(metadata, 0), 2))
            if message.type == "dictionary":
                batch = _follow(metadata, _field(metadata, batch, 1))
            starts, sizes = _structs(metadata, _field(metadata, batch, 2), 2).T
            if _field(metadata, batch, 3) or b"ARROW:experimental_compression" in metadata:
                # A compressed buffer begins with its expanded size, or with -1 if compressing it was not worth while.
                stated = np.frombuffer(message.body, np.uint8)[starts[sizes >= 8, None] + np.arange(8)]
                sizes = np.append(sizes.sum(), stated.view("<i8"))
            yield int(np.maximum(sizes, 0).sum(dtype=float))


def _messages(body: bytes) -> Iterator[Any]:
    if not body.startswith(b"ARROW1"):
        yield from pa.ipc.MessageReader.open_stream(pa.BufferReader(body))
        return
    footer = body[-10 - struct.unpack("<i", body[-10:-6])[0] : -10]
    for blocks in (_structs(footer, _field(footer, _follow(footer, 0), number), 3) for number in (2, 3)):
        for start in blocks[:, 0]:
            yield pa.ipc.read_message(pa.py_buffer(body)[start:])


def _follow(flat: bytes, at: int) -> int:
    """Arrow's metadata are FlatBuffers, in which tables and vectors are reached by relative offsets."""
    return at + int(struct.unpack_from("<I", flat, at)[0])


def _field(flat: bytes, table: int, number: int) -> int:
    """Where a table keeps this field, or 0 if it has none."""
    layout = table - struct.unpack_from("<i", flat, table)[0]
    present = 4 + 2 * number < struct.unpack_from("<H", flat, layout)[0]
    offset: int = struct.unpack_from("<H", flat, layout + 4 + 2 * number)[0] if present else 0
    return offset and table + offset


def _structs(flat: bytes, field: int, width: int) -> Any:
    if not field:
        return np.zeros((0, width), np.int64)
    vector = _follow(flat, field)
    return np.frombuffer(flat, "<i8", width * struct.unpack_from("<I", flat, vector)[0], vector + 4).reshape(-1, width)
