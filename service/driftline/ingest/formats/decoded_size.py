"""How large a Parquet or Arrow body becomes, from the very numbers that its reader will allocate by.

pyarrow shows neither a page's header nor a buffer's expanded size, it cannot be given a limit on memory, and a file's
footer may say anything. Without these checks, a body of 40 kB can take gigabytes before its first row is read.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.ingest.formats.arrow_types import LISTS, PLAIN_TYPE_IDS, map_entries
from driftline.ingest.formats.thrift import Struct, read_struct
from driftline.ingest.limits import CHUNK_BYTES, MAX_DECODED_BYTES, MIB
from driftline.ingest.types import TooLarge

_LEAST_PAGE_BYTES = 2048  # what any page counts for, which bounds the time that countless empty pages can take

# These numbers, and those of the fields below, are from parquet.thrift in the Parquet specification.
_DELTA_ENCODINGS = {6, 7}
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3


def check_decoded(size: int) -> None:
    if size > MAX_DECODED_BYTES:
        raise TooLarge(f"the body expands past the limit of {MAX_DECODED_BYTES // MIB} MiB; send fewer rows at a time")


def decoded_bytes(array: pa.Array) -> int:
    """About how many bytes the values take once every repetition is written out."""
    kind = array.type
    if kind.id in PLAIN_TYPE_IDS:
        return int(array.nbytes) if pa.types.is_string(kind) else 8 * len(array)
    if isinstance(kind, pa.BaseExtensionType):
        return decoded_bytes(array.storage)
    if pa.types.is_dictionary(kind):
        return 4 * len(array) + int(pc.sum(_sizes(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_run_end_encoded(kind) or pa.types.is_union(kind):  # Every row may point to the longest value.
        parts = map(array.field, range(kind.num_fields)) if pa.types.is_union(kind) else [array.values]
        return len(array) * max((int(pc.max(_sizes(part)).as_py() or 8) for part in parts), default=8)
    if pa.types.is_struct(kind):
        return sum(map(decoded_bytes, array.flatten()))
    if pa.types.is_map(kind):
        return sum(map(decoded_bytes, map_entries(array)))
    if isinstance(kind, LISTS):
        count = int(pc.sum(pc.list_value_length(array)).as_py() or 0)
        return 4 * count if count > CHUNK_BYTES else 4 * len(array) + decoded_bytes(array.flatten())
    if kind in (pa.string_view(), pa.binary_view()):
        views = np.frombuffer(array.buffers()[1] or b"", "<u4", 4 * (array.offset + len(array)))
        return 4 * len(array) + int(views[4 * array.offset :: 4].sum())
    return max(int(array.nbytes), 4 * len(array))


def _sizes(array: pa.Array) -> pa.Array:
    if array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.binary_length(array)
    return pa.repeat(decoded_bytes(array) // max(len(array), 1), len(array))


def parquet_columns(metadata: Any) -> list[tuple[Any, tuple[Struct, ...]]]:
    """Each column with its metadata in each row group. `RowGroupMetaData.column` aborts on some damaged footers."""
    metadata.write_metadata_file(footer := io.BytesIO())
    groups = read_struct(footer.getvalue(), len(b"PAR1"), lists=True)[0][4]
    chunks = ([column[3] for column in group[1]] for group in groups)
    return list(zip(metadata.schema, zip(*chunks, strict=True), strict=False))


def is_delta(chunk: Struct) -> bool:
    return not _DELTA_ENCODINGS.isdisjoint(chunk[2])


def check_parquet_pages(body: bytes, columns: list[tuple[Any, tuple[Struct, ...]]], deltas: set[str]) -> int:
    """Refuses a body that expands too far, and gives how many of its rows can safely be read at once."""
    total, longest_row = 0, 1
    for column, chunks in columns:
        is_list, delta, longest = column.max_repetition_level > 0, column.path in deltas, 0
        for size, values in (page for chunk in chunks for page in _pages(body, chunk)):
            # Each value of delta-encoded text may repeat the whole of the largest page.
            longest = max(longest, size * delta)
            width = max(column.length, 16, longest) if is_list else max(column.length, 4)
            check_decoded(total := total + max(size, values * width, _LEAST_PAGE_BYTES))
        longest_row += longest
    return 1 + MAX_DECODED_BYTES // 4 // longest_row


def _pages(body: bytes, chunk: Struct) -> Iterator[tuple[int, int]]:
    """Each page's uncompressed size and number of values, for one column in one row group."""
    all_values, data, dictionary = chunk[5], chunk[9], chunk.get(11, 0)
    at, seen = dictionary if 0 < dictionary < data else data, 0
    while seen < all_values:
        fields, at = read_struct(body, at, lists=False)
        kind, size, stored = fields[1], fields[2], fields[3]
        values = fields[{_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}[kind]][1]
        if min(at, size, stored, values) < 0:
            raise ValueError("a page's header is damaged")
        at, seen = at + stored, seen + (0 if kind == _DICTIONARY else values)
        yield size, values


def check_arrow_buffers(body: bytes) -> None:
    """Refuses a body whose batches and dictionaries are too large once their compression is undone."""
    total = 0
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
            check_decoded(total := total + int(np.maximum(sizes, 0).sum(dtype=float)))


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
    vtable = table - struct.unpack_from("<i", flat, table)[0]
    present = 4 + 2 * number < struct.unpack_from("<H", flat, vtable)[0]
    offset: int = struct.unpack_from("<H", flat, vtable + 4 + 2 * number)[0] if present else 0
    return offset and table + offset


def _structs(flat: bytes, field: int, width: int) -> Any:
    if not field:
        return np.zeros((0, width), np.int64)
    vector = _follow(flat, field)
    return np.frombuffer(flat, "<i8", width * struct.unpack_from("<I", flat, vector)[0], vector + 4).reshape(-1, width)
