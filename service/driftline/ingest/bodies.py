"""HTTP bodies as batches: one alone, or many small ones at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from io import BytesIO

import pyarrow as pa

from driftline.domain.rows import Kind
from driftline.ingest.connectors.sagemaker import is_from_sagemaker
from driftline.ingest.fields import named_columns
from driftline.ingest.formats import GZIP_MARK, body_format, gunzipped, read_chunks
from driftline.ingest.formats.json_rows import json_chunks
from driftline.ingest.formats.json_tables import json_table
from driftline.ingest.limits import MAX_BODY_BYTES, MAX_BODY_ROWS, MIB, check_shape
from driftline.ingest.tables import combine, interpret
from driftline.ingest.types import BadInput, Chunk, Dialect, ParsedRows, TooLarge, UnknownFormat
from driftline.ingest.values import shown

_ADVICE = "send fewer rows at a time, or use `driftline send`, which takes files of any size"


def read_body(
    body: bytes, content_type: str | None, content_encoding: str | None, kind: Kind, dialect: Dialect, now: datetime
) -> ParsedRows:
    form, body = body_format(content_type), decompressed(body, content_encoding)
    uniform = json_table(body, kind, dialect) if form in ("json", "lines") else None
    batches, rows, cells = [], 0, 0
    for chunk in [uniform] if uniform else read_chunks(form, BytesIO(body), kind, limited=True):
        batches.append(batch := interpret(chunk, kind, dialect, now))
        rows += len(batch.table) + batch.rejected
        if rows > MAX_BODY_ROWS:
            raise TooLarge(f"the body is past the limit of {MAX_BODY_ROWS:,} rows; {_ADVICE}")
        cells += len(batch.table) * batch.table.num_columns
        check_shape(rows, cells // max(rows, 1))
    return combine(batches, kind)


def read_bodies(
    bodies: Sequence[bytes], kind: Kind, dialect: Dialect, now: datetime
) -> Iterator[tuple[pa.Table, dict[int, int]]]:
    """Small JSON bodies of predictions or labels as few tables, since a batch of 100 rows costs about what one does.

    With each table comes the number of rows of each body in it, by the body's index. Every row is as `read_body` would
    make it. A body with any fault is left out, to be read alone for its exact errors.
    """
    groups: defaultdict[frozenset[str], dict[int, Chunk]] = defaultdict(dict)
    for index, body in enumerate(bodies):
        with suppress(ValueError):
            [chunk] = json_chunks(BytesIO(body), lines=False)
            if not chunk.errors and not is_from_sagemaker(chunk):
                # Whether a team's name for a field replaces ours depends on which fields a body has.
                groups[frozenset(dict(named_columns(chunk)) if dialect.columns else ())][index] = chunk
    for chunks in groups.values():
        with suppress(BadInput):
            if (batch := _interpret_all(chunks, kind, dialect, now)).rejected:
                faulty = {error.row for error in batch.errors}
                chunks = {index: chunk for index, chunk in chunks.items() if index not in faulty}
                batch = _interpret_all(chunks, kind, dialect, now)
            if chunks and not batch.rejected:
                yield batch.table, {index: len(chunk.rows) for index, chunk in chunks.items()}


def _interpret_all(chunks: dict[int, Chunk], kind: Kind, dialect: Dialect, now: datetime) -> ParsedRows:
    """Each row is numbered with its body's index, so that an error names the body."""
    indexes = [index for index, chunk in chunks.items() for _ in chunk.rows]
    return interpret(Chunk([row for chunk in chunks.values() for row in chunk.data], indexes), kind, dialect, now)


def decompressed(body: bytes, content_encoding: str | None) -> bytes:
    encoding = (content_encoding or "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise UnknownFormat(f"Content-Encoding {shown(encoding)} is not accepted; send gzip, or no encoding")
    if len(body) <= MAX_BODY_BYTES and ("gzip" in encoding or body.startswith(GZIP_MARK)):
        with gunzipped(BytesIO(body)) as plain:
            body = plain.read(MAX_BODY_BYTES + 1)
    if len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"the body, uncompressed, is past the limit of {MAX_BODY_BYTES // MIB} MiB; {_ADVICE}")
    if not body or body.isspace():
        raise BadInput("the body is empty; send at least one row")
    return body
