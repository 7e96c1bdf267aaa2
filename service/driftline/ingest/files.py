"""A file of any size, as batches for `replay` or as request bodies for `send`."""

import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from driftline.domain.rows import Kind
from driftline.ingest import columns
from driftline.ingest.connectors.sagemaker import dated, refuse_manifest
from driftline.ingest.fields import FOLDER_DATE, key, merge, named_columns
from driftline.ingest.formats import ARROW, GZIP_MARK, JSON_LINES, file_format, gunzipped, named_format, read_chunks
from driftline.ingest.formats.csv_numbers import as_metadata
from driftline.ingest.limits import MAX_BODY_BYTES
from driftline.ingest.tables import interpret
from driftline.ingest.types import BadInput, Chunk, Dialect, ParsedRows, RowError

OnProgress = Callable[[int], None]  # told how many of the file's bytes were read since the last call
_OwnedChunk = tuple[str | None, Chunk]  # with its model

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MONTH, _DAY = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATE = re.compile(rf"(19|20)\d\d(-{_MONTH}|(-{_MONTH}-{_DAY}|{_MONTH}{_DAY})([ T_-]?[0-2]\d)?)")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*")
_UNITS = ("year", "month", "day", "hour", "minute")


@dataclass(frozen=True)
class Part:
    model: str | None
    body: bytes
    content_type: str
    rows: Sequence[int]  # the file's row number of each row in the body; with none, there is nothing to send
    errors: list[RowError]  # rows too broken to send


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by the files of rows at any depth in it, in order of name."""
    files = []
    for path in paths:
        found = sorted(file for file in path.rglob("*") if _holds_rows(file, path)) if path.is_dir() else [path]
        if not found:
            raise BadInput(f"{path}: the folder has no JSON, JSON Lines, CSV, Parquet or Arrow file")
        files += found
    return files


def _holds_rows(file: Path, folder: Path) -> bool:
    """Spark, Jupyter and others keep their own records, and copies, under names that start with `.` or `_`."""
    hidden = any(name.startswith((".", "_")) for name in file.relative_to(folder).parts)
    return not hidden and named_format(file) is not None and file.is_file() and file.stat().st_size > 0


def read_file(
    path: Path, kind: Kind, dialect_of: Callable[[str | None], Dialect], now: datetime, *, model: str | None = None
) -> Iterator[tuple[str | None, ParsedRows]]:
    """Batches in file order, each with its model: None for KPIs and events."""
    for owner, chunk in _owned_chunks(path, kind, model, lambda _: None):
        yield owner, interpret(chunk, kind, dialect_of(owner), now)


def file_parts(
    path: Path, kind: Kind, *, model: str | None = None, progress: OnProgress = lambda _: None
) -> Iterator[Part]:
    """The same rows as `read_file` sees, left for the server to interpret. The same file gives the same bodies."""
    for owner, chunk in _owned_chunks(path, kind, model, progress):
        yield from _parts(owner, chunk)


def _parts(model: str | None, chunk: Chunk) -> Iterator[Part]:
    if isinstance(chunk.data, list):
        body, content_type = b"\n".join(to_json(row, inf_nan_mode="constants") for row in chunk.data), JSON_LINES
    else:
        sink = io.BytesIO()
        with pa.ipc.new_stream(sink, chunk.data.schema.with_metadata(as_metadata(chunk.numbers))) as writer:
            writer.write_table(chunk.data)
        body, content_type = sink.getvalue(), ARROW
    if len(body) > MAX_BODY_BYTES // 2 and len(chunk.rows) > 1:
        first, second = np.array_split(np.arange(len(chunk.rows)), 2)
        yield from _parts(model, _subset(chunk, first, chunk.errors))
        yield from _parts(model, _subset(chunk, second, []))
    else:
        yield Part(model, body, content_type, chunk.rows, chunk.errors)


class _CountedFile(io.FileIO):
    """Counts what is read, as Parquet's position in a file says nothing about progress."""

    count = 0

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self.count += size
        return size


def _owned_chunks(path: Path, kind: Kind, model: str | None, report: OnProgress) -> Iterator[_OwnedChunk]:
    form, reported = file_format(path), 0
    with ExitStack() as stack:
        try:
            file = _CountedFile(path)
        except OSError as error:
            raise BadInput(f"the file cannot be opened: {error.strerror}") from None
        size, buffered = path.stat().st_size, stack.enter_context(io.BufferedReader(file))
        if not buffered.peek(2):
            raise BadInput("the file is empty")
        stream: IO[bytes] = buffered
        if buffered.peek(2).startswith(GZIP_MARK):
            stream = stack.enter_context(gunzipped(stream))
            if form in ("parquet", "arrow"):  # These are read from the end.
                plain, stream = stream, stack.enter_context(TemporaryFile())
                shutil.copyfileobj(plain, stream)
                stream.seek(0)
        partitions = _partition_values(path)
        for read in read_chunks(form, stream, kind, limited=False):
            refuse_manifest(read)
            chunk = _with_partitions(read, partitions)
            yield from [(None, chunk)] if kind in ("kpis", "events") else _by_model(dated(chunk, path), model)
            done = min(file.count, size)
            report(done - reported)
            reported = done
    report(size - reported)


def _partition_values(path: Path) -> dict[str, str | None]:
    """The columns that Hive, Spark and pandas keep in folders' names, from the path as the user gave it.

    >>> _partition_values(Path("logs/year=2025/month=3/city=New%20York/part-0.csv"))
    {'city': 'New York', '__folder_date__date': '2025-03-01T00:00'}
    """
    pairs = (folder.partition("=") for folder in path.parent.parts)
    found = {unquote(name): unquote(value) for name, sign, value in pairs if name and sign}
    dates: dict[str, str] = {}
    parts: dict[str, dict[str, str]] = {}
    for name in [name for name in found if name.lower() not in ("id", "model", "version")]:
        if _DATE_AND_TIME.fullmatch(found[name]):
            dates[FOLDER_DATE + name] = found.pop(name)
        elif _DATE.fullmatch(found[name]):
            parts[name] = dict(zip(_UNITS, re.findall(r"^\d{4}|\d\d", found.pop(name)), strict=False))
    units = {name.lower(): name for name, value in found.items() if name.lower() in _UNITS and value.isdecimal()}
    if parts or units.keys() >= {"year", "month"}:  # `year=`, `month=` and so on make one `date`.
        given = {"day": "1", "hour": "0", "minute": "0"} | {unit: found.pop(name) for unit, name in units.items()}
        for name, own in (parts or {"date": {}}).items():
            dates[FOLDER_DATE + name] = "{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}".format_map(given | own)
    return {name: None if value == _NULL_PARTITION else value for name, value in found.items()} | dates


def _with_partitions(chunk: Chunk, partitions: dict[str, str | None]) -> Chunk:
    """A column that the file has too keeps the file's values."""
    if not partitions or not len(chunk.rows):
        return chunk
    table = chunk.data
    own = set(map(key, set().union(*table) if isinstance(table, list) else table.column_names))
    added = {name: value for name, value in partitions.items() if name.removeprefix(FOLDER_DATE).lower() not in own}
    if isinstance(table, list):
        return replace(chunk, data=[row | added for row in table])
    for name, value in added.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return replace(chunk, data=table)


def _by_model(chunk: Chunk, default: str | None) -> Iterator[_OwnedChunk]:
    if not len(chunk.rows) or not (found := _model_columns(chunk)):
        yield default, chunk
        return
    column, *others = found
    faults: columns.Faults = {}
    for other in others:
        column, conflicts = merge(column, other)
        faults |= conflicts
    names, unusable = columns.read(column, columns.NAME)
    faults |= unusable
    errors = chunk.errors + [RowError(chunk.rows[at], "model", f"model {fault}") for at, fault in faults.items()]
    errors.sort(key=lambda error: error.row)
    encoded = (names if default is None else names.fill_null(default)).dictionary_encode("encode")
    codes = encoded.indices.to_numpy().copy()
    codes[list(faults)] = -1
    # Rows that name no usable model are reported with the first one that is.
    for code in np.unique(codes[codes >= 0]).tolist():
        yield encoded.dictionary[code].as_py(), _subset(chunk, np.flatnonzero(codes == code), errors)
        errors = []
    if errors:
        yield default, _subset(chunk, np.arange(0), errors)


def _model_columns(chunk: Chunk) -> list[columns.Column]:
    if not isinstance(chunk.data, list):
        return [column for name, column in named_columns(chunk) if key(name) == "model"]
    names = sorted(name for name in set().union(*chunk.data) if key(name) == "model")
    # An object under `model` describes the model, and is flattened into features like any other.
    return [[None if type(cell := row.get(name)) is dict else cell for row in chunk.data] for name in names]


def _subset(chunk: Chunk, positions: Any, errors: list[RowError]) -> Chunk:
    rows = [chunk.rows[at] for at in positions.tolist()]
    return Chunk(columns.take(chunk.data, positions), rows, errors, chunk.numbers)
