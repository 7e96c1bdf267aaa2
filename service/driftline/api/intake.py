"""From a request with rows to its answer, which is 200 only once the rows are durable."""

import asyncio
import hashlib
from concurrent.futures import Future, wait
from dataclasses import asdict

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from driftline.api.access import Caller
from driftline.api.batcher import PostBatcher
from driftline.api.inputs import bounded_body
from driftline.api.middleware.admission import SMALL_BYTES
from driftline.api.problems import problem
from driftline.api.service import Service
from driftline.domain.rows import Kind
from driftline.domain.times import micros
from driftline.ingest import ParsedRows, check_name, read_body
from driftline.ingest.formats import GZIP_MARK, JSON, UNDATED_HEADER, body_format
from driftline.ingest.limits import MAX_BODY_BYTES
from driftline.store.events import Receipt, ReferencePart, Write

_ALL_STORED = b'{"accepted":%d,"duplicates":%d,"rejected":0,"errors":[]}'


async def take_rows(
    request: Request, caller: Caller, kind: Kind, model: str | None = None, part: ReferencePart | None = None
) -> Response:
    service: Service = request.app.state.service
    if model is not None:
        check_name(model, "model")
    headers = dict(reversed(request.headers.items()))  # Starlette is slow to find that a header is absent.
    content_type, encoding, key = map(headers.get, ("content-type", "content-encoding", "idempotency-key"))
    is_plain_json = body_format(content_type) == "json" and not encoding  # Refuses before the body is read.
    body = await bounded_body(request, MAX_BODY_BYTES)
    if model and is_plain_json and len(body) <= SMALL_BYTES and kind in ("predictions", "labels"):
        batcher: PostBatcher = request.app.state.batcher
        if stored := await batcher.store(kind, model, body, _retry_key(key, body)):
            return Response(_ALL_STORED % (stored.accepted, stored.duplicates), media_type=JSON)

    def read_and_write() -> tuple[ParsedRows, Future[Receipt]]:
        core = service.core
        dialect = core.settings(model).dialect if model else service.dialect
        batch = read_body(body, content_type, encoding, kind, dialect, core.clock())
        if kind == "events":
            for named in batch.table["model"].unique().to_pylist():
                caller.require(named)
        now, retry_key = micros(core.clock()), _retry_key(key, body)
        # Written even when no row is usable, so that the refusals are on record.
        write = Write(kind, model, batch.table, now, retry_key, batch.refused_fields, part, row_numbers=batch.rows)
        commit = core.events.write(write)
        # Admission counted the body. Rows that take far more room than that must not pile up behind the writer.
        if batch.table.get_total_buffer_size() > 2 * max(len(body), SMALL_BYTES):
            wait([commit])
        return batch, commit

    batch, commit = await asyncio.wrap_future(service.parsers.submit(read_and_write))
    receipt = await asyncio.wrap_future(commit)
    service.count(model, kind, accepted=receipt.accepted, duplicate=receipt.duplicates, refused=batch.rejected)
    return _answer(batch, receipt)


def _retry_key(idempotency_key: str | None, body: bytes) -> str | None:
    """The body is part of it, so that a key used twice by mistake never drops new rows."""
    if not idempotency_key:
        return None
    # A gzip header holds the time of compression, which differs when a retry compresses again.
    content = memoryview(body)[8:] if body.startswith(GZIP_MARK) else body
    return hashlib.sha256(idempotency_key.encode() + hashlib.sha256(content).digest()).hexdigest()[:32]


def _answer(batch: ParsedRows, receipt: Receipt) -> Response:
    counts: dict[str, object] = {"accepted": receipt.accepted, "duplicates": receipt.duplicates}
    counts |= {"rejected": batch.rejected, "errors": [asdict(error) for error in batch.errors]}
    if batch.table.num_rows:
        undated = batch.table["timestamp"].null_count
        return JSONResponse(counts, headers={UNDATED_HEADER: str(undated)} if undated else None)
    why = f"row {batch.errors[0].row}: {batch.errors[0].detail}" if batch.errors else "the body has none"
    return problem(422, f"no row is usable; {why}", None, **counts)
