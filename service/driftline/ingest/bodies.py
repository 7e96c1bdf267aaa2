"""An HTTP body as one batch."""

from datetime import datetime
from io import BytesIO

from driftline.domain.rows import Kind
from driftline.ingest.batch import BadInput, Batch, Dialect, TooLarge, UnknownFormat
from driftline.ingest.formats import GZIP_MARK, body_format, chunks, gunzipped
from driftline.ingest.json_tables import json_table
from driftline.ingest.limits import MAX_BODY_BYTES, MAX_BODY_ROWS, MIB, check_shape
from driftline.ingest.tables import combine, interpret
from driftline.ingest.values import shown

_ADVICE = "send fewer rows at a time, or use `driftline send`, which takes files of any size"


def read_body(
    body: bytes, content_type: str | None, content_encoding: str | None, kind: Kind, dialect: Dialect, now: datetime
) -> Batch:
    form = body_format(content_type)
    batches, rows, cells = [], 0, 0
    body = decoded(body, content_encoding)
    whole = json_table(body, kind, dialect) if form in ("json", "lines") else None
    for chunk in [whole] if whole else chunks(BytesIO(body), form, kind, limited=True):
        batches.append(batch := interpret(chunk, kind, dialect, now))
        rows += len(batch.table) + batch.rejected
        if rows > MAX_BODY_ROWS:
            raise TooLarge(f"the body is past the limit of {MAX_BODY_ROWS:,} rows; {_ADVICE}")
        cells += len(batch.table) * batch.table.num_columns
        check_shape(rows, cells // max(rows, 1))
    return combine(batches, kind)


def decoded(body: bytes, content_encoding: str | None) -> bytes:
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
