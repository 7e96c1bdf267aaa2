"""64-bit hashes of ids and rows."""

from collections.abc import Iterable
from hashlib import md5
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Digests = NDArray[np.uint64]
Numbers = NDArray[np.int64]


def of_bytes(values: Iterable[bytes]) -> Digests:
    """They are stored, so the function must never change. XXH3's output is fixed by its specification."""
    return np.fromiter(map(xxh3_64_intdigest, values), np.uint64)


def of_keys(keys: Iterable[str]) -> Digests:
    """The same as DuckDB's `md5_number_lower`, by which the index of requests is read from its table."""
    joined = b"".join([md5(key.encode(), usedforsecurity=False).digest() for key in keys])
    return np.frombuffer(joined, "<u8")[1::2].copy()


def of_texts(texts: pa.ChunkedArray) -> Digests:
    """0 for a null."""
    digests = np.zeros(len(texts), np.uint64)
    digests[texts.is_valid().to_numpy()] = of_bytes(texts.drop_null().cast(pa.binary()).to_numpy().tolist())
    return digests


def of_rows(table: pa.Table) -> Digests:
    """Depends neither on the order of columns, nor on those in which the row has no value."""
    total = np.zeros(table.num_rows, np.uint64)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count < len(column):
            cells = mixed(_bits(column) ^ np.uint64(xxh3_64_intdigest(name.encode())))
            total += cells * column.is_valid().to_numpy() if column.null_count else cells
    return total


def of_records(records: list[dict[str, float | str]]) -> Digests:
    """What `of_rows` gives for a table of these rows, without making a column for each name."""
    total = np.zeros(len(records), np.uint64)
    for kind in (float, str):
        cells = [(row, *cell) for row, record in enumerate(records) for cell in record.items() if type(cell[1]) is kind]
        if cells:
            rows, names, values = zip(*cells, strict=True)
            salts = of_bytes(name.encode() for name in names)
            np.add.at(total, list(rows), mixed(_bits(pa.chunked_array([values])) ^ salts))
    return total


def of_identities(hashes: Digests, predictions: pa.Table) -> Digests:
    """What identifies each one: its id, timestamp and version, or its whole `content` if it came undated."""
    content = predictions["content"]
    if not content.null_count:
        return np.asarray(content.to_numpy())
    dated = hashes + of_rows(predictions.select(["timestamp", "version"]))
    return np.where(content.is_valid().to_numpy(), content.fill_null(0).to_numpy(), dated)


def ranges(starts: Numbers, counts: Numbers) -> Numbers:
    """
    >>> ranges(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    return np.asarray(np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum()))


def locate(ordered: NDArray[Any], wanted: NDArray[Any]) -> tuple[Numbers, NDArray[np.bool_]]:
    """The place of each wanted value in a sorted array, and whether it is there at all."""
    places = ordered.searchsorted(wanted)
    return places, ordered.take(places, mode="clip") == wanted if len(ordered) else np.zeros(len(wanted), bool)


def _bits(column: pa.ChunkedArray) -> Digests:
    if column.type == pa.string():
        encoded = column.combine_chunks().dictionary_encode("encode")
        return np.asarray(of_texts(pa.chunked_array([encoded.dictionary]))[encoded.indices.to_numpy()])
    if pa.types.is_list(column.type):
        return of_bytes(b"" if vector is None else vector.tobytes() for vector in column.to_numpy())
    numbers = (column.fill_null(0) if column.null_count else column).to_numpy()
    if numbers.dtype.kind == "f":
        numbers = np.where(np.isnan(numbers), np.nan, numbers)  # NaN has many bit patterns.
    return np.asarray(numbers.view(np.uint64))


def mixed(bits: Digests) -> Digests:
    """SplitMix64's finaliser, so that a sum of cells does not cancel out."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return np.asarray(bits ^ (bits >> 31))
