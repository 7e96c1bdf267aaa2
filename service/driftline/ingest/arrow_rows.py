"""Parquet and Arrow as chunks of flat columns in a few plain types.

A few bytes of either can stand for gigabytes, so sizes are worked out before anything is expanded.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from driftline.ingest.arrow_types import LISTS, interval_seconds, map_entries, map_leaves, plain, register_pandas_types
from driftline.ingest.batch import BadInput, Chunk, TooLarge
from driftline.ingest.csv_numbers import from_metadata
from driftline.ingest.expansion import arrow_sizes, parquet_pages, parquet_stripes
from driftline.ingest.fields import bounded
from driftline.ingest.limits import (
    CHUNK_BYTES,
    CHUNK_ROWS,
    MAX_DECODED_BYTES,
    MAX_DEPTH,
    MIB,
    check_row_size,
    check_shape,
)

_MOST_FOOTER_BYTES = 8 * MIB
_LEAST_PAGE_BYTES = 2048  # which bounds the time that countless empty pages can take
_TEXT = pa.string().id
_AS_THEY_ARE = {_TEXT, pa.float64().id, pa.int64().id}


def parquet_chunks(stream: IO[bytes], *, limited: bool) -> Iterator[Chunk]:
    return _chunks(_parquet_batches(stream, limited), "Parquet", limited)


def arrow_chunks(stream: IO[bytes], *, limited: bool) -> Iterator[Chunk]:
    return _chunks(_arrow_batches(stream, limited), "Arrow", limited)


def _parquet_batches(stream: IO[bytes], limited: bool) -> Iterator[pa.RecordBatch]:
    body = stream.read() if limited else b""
    if int.from_bytes(body[-8:-4], "little") > _MOST_FOOTER_BYTES and body.endswith(b"PAR1"):
        raise TooLarge(f"the Parquet footer is past the limit of {_MOST_FOOTER_BYTES // MIB} MiB; use fewer row groups")
    metadata = pq.read_metadata(stream)
    check_shape(metadata.num_rows if limited else 1, metadata.num_columns)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    columns = list(zip(metadata.schema, zip(*parquet_stripes(metadata), strict=True), strict=False))
    # Repeated text stays a dictionary until it has been weighed. Arrow cannot do that for delta encodings.
    text = {column.path for column, _ in columns if column.physical_type == "BYTE_ARRAY"}
    deltas = text & {column.path for column, stripes in columns if any(stripe.delta for stripe in stripes)}
    most_rows = min(CHUNK_ROWS, _weigh_pages(body, columns, deltas)) if limited else CHUNK_ROWS
    file = pq.ParquetFile(
        stream,
        metadata=metadata,
        read_dictionary=text - deltas,
        pre_buffer=False,
        buffer_size=MIB // 8,
        coerce_int96_timestamp_unit="us",
    )
    for number, group in enumerate(groups):
        rows = min(most_rows, 1 + 4 * CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1))
        for batch in file.iter_batches(rows, [number], use_threads=False):
            yield _with_parquet_types(batch, metadata)


def _with_parquet_types(batch: pa.RecordBatch, metadata: Any) -> pa.RecordBatch:
    """Arrow reads an INTERVAL as bytes, and an INT96, which Spark and Hive write in UTC, as a time without a zone."""
    by_arrow = b"ARROW:schema" in (metadata.metadata or {})  # That schema says whether a time had a zone.
    repairs = [
        _interval
        if leaf.converted_type == "INTERVAL"
        else _utc
        if leaf.physical_type == "INT96" and not by_arrow
        else None
        for leaf in metadata.schema
    ]
    if not any(repairs):
        return batch
    remaining = iter(repairs)
    arrays = [
        map_leaves(array, lambda leaf: fix(leaf) if (fix := next(remaining)) else leaf) for array in batch.columns
    ]
    return pa.RecordBatch.from_arrays(arrays, batch.schema.names)


def _interval(array: pa.Array) -> pa.Array:
    parts = (stored and struct.unpack("<3i", stored) for stored in array.to_pylist())  # months, days, milliseconds
    return pa.array([part and interval_seconds(part[0], part[1], part[2] * 10**6) for part in parts], pa.float64())


def _utc(array: pa.Array) -> pa.Array:
    return array.cast(pa.timestamp("us", "UTC"))


def _weigh_pages(body: bytes, columns: list[tuple[Any, Any]], deltas: set[str]) -> int:
    """Refuses a body that expands too far, and gives how many of its rows can safely be read at once."""
    total, longest_row = 0, 1
    for column, stripes in columns:
        listed, delta, longest = column.max_repetition_level > 0, column.path in deltas, 0
        for stripe in stripes:
            for page in parquet_pages(body, stripe):
                # Each value of delta-encoded text may repeat the whole of the largest page.
                longest = max(longest, page.size * delta)
                width = max(column.length, 16, longest) if listed else max(column.length, 4)
                _check_decoded(total := total + max(page.size, page.values * width, _LEAST_PAGE_BYTES))
        longest_row += longest
    return 1 + MAX_DECODED_BYTES // 4 // longest_row


def _arrow_batches(stream: IO[bytes], limited: bool) -> Iterator[pa.RecordBatch]:
    head = stream.read(-1 if limited else 8)
    stream.seek(0)
    for total in accumulate(arrow_sizes(head)) if limited else ():
        _check_decoded(total)
    source, options = pa.BufferReader(head) if limited else stream, pa.ipc.IpcReadOptions(use_threads=False)
    if head.startswith(b"ARROW1"):
        file = pa.ipc.open_file(source, options=options)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from pa.ipc.open_stream(source, options=options)


def _check_decoded(size: int) -> None:
    if size > MAX_DECODED_BYTES:
        raise TooLarge(f"the body expands past the limit of {MAX_DECODED_BYTES // MIB} MiB; send fewer rows at a time")


def _chunks(batches: Iterable[pa.RecordBatch], format_name: str, limited: bool) -> Iterator[Chunk]:
    register_pandas_types()
    first = 1
    try:
        for batch in _evened(batches, limited):
            named = zip(batch.schema.names, batch.columns, strict=True)
            columns = bounded((flat for name, array in named for flat in _flat(name, array)), len(batch))
            if not columns:
                raise BadInput(f"the {format_name} table has no columns")
            table = pa.Table.from_arrays([array for _, array in columns], [name for name, _ in columns])
            yield Chunk(table, range(first, first + len(table)), numbers=from_metadata(batch.schema.metadata))
            first += len(table)
    except BadInput:
        raise
    except (pa.ArrowException, OSError, EOFError, ValueError, TypeError, LookupError, struct.error) as error:
        raise BadInput(f"the input is not readable as {format_name}; check its format, and that it is whole") from error


def _evened(batches: Iterable[pa.RecordBatch], limited: bool) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about a chunk, whether they came one at a time or all at once."""
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = total = 0
    for batch in batches:
        check_shape(len(batch) if limited else 1, max(batch.num_columns, 1))
        batch.validate(full=True)
        for piece, size in _pieces(batch, CHUNK_ROWS):
            total += size
            _check_decoded(total if limited else 0)
            if held and (held_rows + len(piece) > CHUNK_ROWS or held_bytes + size > 2 * CHUNK_BYTES):
                yield held[0] if len(held) == 1 else pa.concat_batches(held)
                held, held_rows, held_bytes = [], 0, 0
            held.append(piece)
            held_rows, held_bytes = held_rows + len(piece), held_bytes + size
    if held:
        yield held[0] if len(held) == 1 else pa.concat_batches(held)


def _pieces(batch: pa.RecordBatch, rows: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    for start in range(0, len(batch), rows):
        piece = batch.slice(start, rows)
        size = sum(map(_weight, piece.columns))
        if size > 2 * CHUNK_BYTES and len(piece) > 1:
            yield from _pieces(piece, (len(piece) + 1) // 2)
        else:
            check_row_size(size)
            yield piece, size


def _weight(array: pa.Array) -> int:
    """About how many bytes the values take once every repetition is written out."""
    kind = array.type
    if kind.id in _AS_THEY_ARE:
        return 8 * len(array) if kind.id != _TEXT else int(array.nbytes)
    if isinstance(kind, pa.BaseExtensionType):
        return _weight(array.storage)
    if pa.types.is_dictionary(kind):
        return 4 * len(array) + int(pc.sum(_sizes(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_run_end_encoded(kind):
        return len(array) * int(pc.max(_sizes(array.values)).as_py() or 8)
    if pa.types.is_struct(kind):
        return sum(map(_weight, array.flatten()))
    if pa.types.is_union(kind):  # Every row may point to the longest value.
        longest = (int(pc.max(_sizes(array.field(at))).as_py() or 8) for at in range(kind.num_fields))
        return len(array) * max(longest, default=8)
    if pa.types.is_map(kind):
        return sum(map(_weight, map_entries(array)))
    if isinstance(kind, LISTS):
        count = int(pc.sum(pc.list_value_length(array)).as_py() or 0)
        return 4 * count if count > CHUNK_BYTES else 4 * len(array) + _weight(array.flatten())
    if kind in (pa.string_view(), pa.binary_view()):
        views = np.frombuffer(array.buffers()[1] or b"", "<u4", 4 * (array.offset + len(array)))
        return 4 * len(array) + int(views[4 * array.offset :: 4].sum())
    return max(int(array.nbytes), 4 * len(array))


def _sizes(array: pa.Array) -> pa.Array:
    if array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pc.binary_length(array)
    return pa.repeat(_weight(array) // max(len(array), 1), len(array))


def _flat(name: str, array: pa.Array, depth: int = 1) -> Iterator[tuple[str, Any]]:
    array = array if array.type.id in _AS_THEY_ARE else plain(array)
    if not (pa.types.is_struct(array.type) or pa.types.is_map(array.type)):
        yield name, array
    elif depth >= MAX_DEPTH:
        raise TooLarge(f"the column {name} is nested past the limit of {MAX_DEPTH} levels")
    elif pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", child, depth + 1)
    else:
        keys, items = map_entries(array)
        keys, items = plain(keys).cast(pa.string()).dictionary_encode(), plain(items)
        check_shape(len(array), len(keys.dictionary))
        rows, codes = np.repeat(np.arange(len(array)), np.diff(array.offsets)), keys.indices.to_numpy()
        for code, key in enumerate(keys.dictionary.to_pylist()):
            entries, index = np.flatnonzero(codes == code), np.full(len(array), -1)
            index[rows[entries]] = entries
            yield from _flat(f"{name}.{key}", items.take(pa.array(index, mask=index < 0)), depth + 1)
