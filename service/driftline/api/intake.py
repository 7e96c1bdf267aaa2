"""From a body of rows to its answer, which is 200 only once the rows are durable."""

import asyncio
import hashlib
from concurrent.futures import Future, wait
from dataclasses import asdict, dataclass
from functools import lru_cache

from fastapi import Response
from fastapi.responses import JSONResponse

from driftline.api.access import Caller
from driftline.api.admission import SMALL_BYTES
from driftline.api.gathering import Gatherer
from driftline.api.problems import problem
from driftline.api.service import Service
from driftline.domain.rows import Kind
from driftline.domain.times import micros
from driftline.ingest import Batch, read_body
from driftline.ingest.formats import GZIP_MARK, JSON, UNDATED_HEADER, body_format
from driftline.store.events import Receipt, ReferencePart, Write


@dataclass(slots=True)
class Upload:
    kind: Kind
    model: str | None
    body: bytes
    content_type: str | None
    content_encoding: str | None
    idempotency_key: str | None
    part: ReferencePart | None = None


class Intake:
    def __init__(self, service: Service) -> None:
        self._service, self._gatherer = service, Gatherer(service)

    async def take(self, upload: Upload, caller: Caller) -> Response:
        gathered = upload.model if _is_small_post(upload) else None
        if gathered and (receipt := await self._gatherer.store(upload.kind, gathered, upload.body, _retry_key(upload))):
            return Response(_faultless(receipt.accepted, receipt.duplicates), media_type=JSON)
        batch, commit = await asyncio.wrap_future(self._service.parsers.submit(self._read_and_write, upload, caller))
        receipt = await asyncio.wrap_future(commit)
        outcomes = {"accepted": receipt.accepted, "duplicate": receipt.duplicates, "refused": batch.rejected}
        self._service.count(upload.model, upload.kind, **outcomes)
        return _answer(batch, receipt)

    def _read_and_write(self, upload: Upload, caller: Caller) -> tuple[Batch, Future[Receipt]]:
        core, kind, model = self._service.core, upload.kind, upload.model
        dialect = core.settings(model).dialect if model else self._service.dialect
        batch = read_body(upload.body, upload.content_type, upload.content_encoding, kind, dialect, core.clock())
        if kind == "events":
            for named in batch.table["model"].unique().to_pylist():
                caller.require(named)
        now, key = micros(core.clock()), _retry_key(upload)
        # Written even when no row is usable, so that the refusals are on record.
        write = Write(kind, model, batch.table, now, key, batch.refused_fields, upload.part, row_numbers=batch.rows)
        commit = core.events.write(write)
        # Admission counted the body. Rows that take far more room than that must not pile up behind the writer.
        if batch.table.get_total_buffer_size() > 2 * max(len(upload.body), SMALL_BYTES):
            wait([commit])
        return batch, commit


def _is_small_post(upload: Upload) -> bool:
    plain = len(upload.body) <= SMALL_BYTES and not upload.content_encoding and _is_json(upload.content_type)
    return plain and upload.kind in ("predictions", "labels")


@lru_cache(64)
def _is_json(content_type: str | None) -> bool:
    return body_format(content_type) == "json"


def _retry_key(upload: Upload) -> str | None:
    """The body is part of it, so that a key used twice by mistake never drops new rows."""
    if not upload.idempotency_key:
        return None
    # A gzip header holds the time of compression, which differs when a retry compresses again.
    content = memoryview(upload.body)[8:] if upload.body.startswith(GZIP_MARK) else upload.body
    return hashlib.sha256(upload.idempotency_key.encode() + hashlib.sha256(content).digest()).hexdigest()[:32]


def _faultless(accepted: int, duplicates: int) -> bytes:
    return b'{"accepted":%d,"duplicates":%d,"rejected":0,"errors":[]}' % (accepted, duplicates)


def _answer(batch: Batch, receipt: Receipt) -> Response:
    counts: dict[str, object] = {"accepted": receipt.accepted, "duplicates": receipt.duplicates}
    counts |= {"rejected": batch.rejected, "errors": [asdict(error) for error in batch.errors]}
    if batch.table.num_rows:
        undated = batch.table["timestamp"].null_count
        return JSONResponse(counts, headers={UNDATED_HEADER: str(undated)} if undated else None)
    why = f"row {batch.errors[0].row}: {batch.errors[0].detail}" if batch.errors else "the body has none"
    return problem(422, f"no row is usable; {why}", None, **counts)
