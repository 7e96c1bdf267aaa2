"""Parquet and Arrow as chunks of flat columns in a few plain types.

A few bytes of either can stand for gigabytes, so sizes are worked out before anything is expanded.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from driftline.ingest.fields import within_limits
from driftline.ingest.formats import decoded_size
from driftline.ingest.formats.arrow_types import interval_seconds, map_entries, map_leaves, to_plain_type
from driftline.ingest.formats.csv_numbers import from_metadata
from driftline.ingest.limits import CHUNK_BYTES, CHUNK_ROWS, MAX_DEPTH, MIB, check_row_size, check_shape
from driftline.ingest.types import BadInput, Chunk, TooLarge

_MOST_FOOTER_BYTES = 8 * MIB


def arrow_chunks(stream: IO[bytes], form: str, limited: bool) -> Iterator[Chunk]:
    _register_pandas_types()
    first = 1
    try:
        for batch in _rebatched((_parquet_batches if form == "parquet" else _arrow_batches)(stream, limited), limited):
            named = zip(batch.schema.names, batch.columns, strict=True)
            columns = within_limits((flat for name, array in named for flat in _flat(name, array)), len(batch))
            if not columns:
                raise BadInput(f"the {form.title()} table has no columns")
            table = pa.Table.from_arrays([array for _, array in columns], [name for name, _ in columns])
            yield Chunk(table, range(first, first + len(table)), numbers=from_metadata(batch.schema.metadata))
            first += len(table)
    except BadInput:
        raise
    except (pa.ArrowException, OSError, EOFError, ValueError, TypeError, LookupError, struct.error) as why:
        raise BadInput(f"the input is not readable as {form.title()}; check its format, and that it is whole") from why


@cache
def _register_pandas_types() -> None:
    """Until pandas has made one such array, Arrow reads a column of its periods as their ordinal numbers."""
    import pandas as pd

    pa.array(pd.PeriodIndex([], freq="D"))


def _parquet_batches(stream: IO[bytes], limited: bool) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq  # It is slow to import, and most commands read no Parquet.

    body = stream.read() if limited else b""
    if int.from_bytes(body[-8:-4], "little") > _MOST_FOOTER_BYTES and body.endswith(b"PAR1"):
        raise TooLarge(f"the Parquet footer is past the limit of {_MOST_FOOTER_BYTES // MIB} MiB; use fewer row groups")
    metadata = pq.read_metadata(stream)
    check_shape(metadata.num_rows if limited else 1, metadata.num_columns)
    columns = decoded_size.parquet_columns(metadata)
    # Repeated text stays a dictionary until its size is known. Arrow cannot do that for delta encodings.
    text = {column.path for column, _ in columns if column.physical_type == "BYTE_ARRAY"}
    deltas = text & {column.path for column, chunks in columns if any(map(decoded_size.is_delta, chunks))}
    most_rows = min(CHUNK_ROWS, decoded_size.check_parquet_pages(body, columns, deltas)) if limited else CHUNK_ROWS
    options = {"pre_buffer": False, "buffer_size": MIB // 8, "coerce_int96_timestamp_unit": "us"}
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=text - deltas, **options)
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        rows = min(most_rows, 1 + 4 * CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1))
        for batch in file.iter_batches(rows, [number], use_threads=False):
            yield _with_parquet_types(batch, metadata)


def _with_parquet_types(batch: pa.RecordBatch, metadata: Any) -> pa.RecordBatch:
    """Arrow reads an INTERVAL as bytes, and an INT96, which Spark and Hive write in UTC, as a time without a zone."""
    by_arrow = b"ARROW:schema" in (metadata.metadata or {})  # That schema says whether a time had a zone.
    by_type = {"INTERVAL": _interval, "INT96": None if by_arrow else lambda leaf: leaf.cast(pa.timestamp("us", "UTC"))}
    repairs = [by_type.get(leaf.converted_type) or by_type.get(leaf.physical_type) for leaf in metadata.schema]
    if not any(repairs):
        return batch
    remaining = iter(repairs)
    arrays = [map_leaves(array, lambda leaf: fix(leaf) if (fix := next(remaining)) else leaf) for array in batch]
    return pa.RecordBatch.from_arrays(arrays, batch.schema.names)


def _interval(array: pa.Array) -> pa.Array:
    parts = (stored and struct.unpack("<3i", stored) for stored in array.to_pylist())  # months, days, milliseconds
    return pa.array([part and interval_seconds(part[0], part[1], part[2] * 10**6) for part in parts], pa.float64())


def _arrow_batches(stream: IO[bytes], limited: bool) -> Iterator[pa.RecordBatch]:
    head = stream.read(-1 if limited else 8)
    stream.seek(0)
    if limited:
        decoded_size.check_arrow_buffers(head)
    source, options = pa.BufferReader(head) if limited else stream, pa.ipc.IpcReadOptions(use_threads=False)
    if head.startswith(b"ARROW1"):
        file = pa.ipc.open_file(source, options=options)
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from pa.ipc.open_stream(source, options=options)


def _rebatched(batches: Iterable[pa.RecordBatch], limited: bool) -> Iterator[pa.RecordBatch]:
    """The same rows in batches of about a chunk, whether they came one at a time or all at once."""
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = total = 0
    for batch in batches:
        check_shape(len(batch) if limited else 1, max(batch.num_columns, 1))
        batch.validate(full=True)
        for piece, size in _pieces(batch, CHUNK_ROWS):
            total += size
            decoded_size.check_decoded(total if limited else 0)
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
        size = sum(map(decoded_size.decoded_bytes, piece.columns))
        if size > 2 * CHUNK_BYTES and len(piece) > 1:
            yield from _pieces(piece, (len(piece) + 1) // 2)
        else:
            check_row_size(size)
            yield piece, size


def _flat(name: str, array: pa.Array, depth: int = 1) -> Iterator[tuple[str, Any]]:
    array = to_plain_type(array)
    if not (pa.types.is_struct(array.type) or pa.types.is_map(array.type)):
        yield name, array
    elif depth >= MAX_DEPTH:
        raise TooLarge(f"the column {name} is nested past the limit of {MAX_DEPTH} levels")
    elif pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _flat(f"{name}.{field.name}", child, depth + 1)
    else:
        keys, items = map_entries(array)
        keys, items = to_plain_type(keys).cast(pa.string()).dictionary_encode(), to_plain_type(items)
        check_shape(len(array), len(keys.dictionary))
        rows, codes = np.repeat(np.arange(len(array)), np.diff(array.offsets)), keys.indices.to_numpy()
        for code, key in enumerate(keys.dictionary.to_pylist()):
            entries, index = np.flatnonzero(codes == code), np.full(len(array), -1)
            index[rows[entries]] = entries
            yield from _flat(f"{name}.{key}", items.take(pa.array(index, mask=index < 0)), depth + 1)
