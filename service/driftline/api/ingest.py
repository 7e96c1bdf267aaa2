"""Routes that take rows. They answer 200 only once the rows are durable."""

import asyncio
import hashlib
import uuid
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers

from driftline.api import schemas
from driftline.api.access import Caller, Labeller, Sender
from driftline.api.inputs import bounded_body
from driftline.api.problems import problem
from driftline.api.service import Service
from driftline.ingest import MAX_BODY_BYTES, Batch, check_name, read_body
from driftline.ingest.formats import ARROW, GZIP_MARK, JSON, body_format
from driftline.rows import Kind
from driftline.store.events import Receipt, ReferencePart, Write
from driftline.times import micros

router = APIRouter(prefix="/v1", tags=["Ingest"])

_TINY_BYTES = 2048  # Parsing this much JSON takes less time than handing it to a thread.
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a retry of rows without ids count once.",
    "schema": {"type": "string"},
}


async def _take(
    request: Request, caller: Caller, kind: Kind, model: str | None = None, part: ReferencePart | None = None
) -> Response:
    # Not through FastAPI's parameters and dependencies, which are much of the cost of posting one row.
    service: Service = request.app.state.service
    if model is not None:
        check_name(model, "model")
    form = body_format(request.headers.get("content-type"))
    body = await bounded_body(request, MAX_BODY_BYTES)
    parse = partial(_parse, service, request.headers, body, kind, model)
    tiny = len(body) <= _TINY_BYTES and form in ("json", "lines") and not body.startswith(GZIP_MARK)
    batch, key = parse() if tiny else await asyncio.wrap_future(service.parsers.submit(parse))
    if kind == "events":
        for named in batch.table["model"].unique().to_pylist():
            caller.require(named)
    # Written even when no row is usable, so that the refusals are on record.
    write = Write(kind, model, batch.table, micros(service.core.clock()), key, batch.refused_fields, part)
    receipt = await asyncio.wrap_future(service.core.events.write(write))
    service.count(model, kind, accepted=receipt.accepted, duplicate=receipt.duplicates, refused=batch.rejected)
    return _answer(batch, receipt)


def _parse(service: Service, headers: Headers, body: bytes, kind: Kind, model: str | None) -> tuple[Batch, str | None]:
    dialect, now = service.core.settings(model).dialect if model else service.dialect, service.core.clock()
    batch = read_body(body, headers.get("content-type"), headers.get("content-encoding"), kind, dialect, now)
    key = headers.get("idempotency-key")
    return batch, _retry_key(key, body) if key else None


def _retry_key(key: str, body: bytes) -> str:
    """The body is part of it, so that a key used twice by mistake never drops new rows."""
    # A gzip header holds the time of compression, which differs when a retry compresses again.
    content = memoryview(body)[8:] if body.startswith(GZIP_MARK) else body
    return hashlib.sha256(key.encode() + hashlib.sha256(content).digest()).hexdigest()[:32]


def _answer(batch: Batch, receipt: Receipt) -> Response:
    counts = asdict(receipt) | {"rejected": batch.rejected, "errors": [asdict(error) for error in batch.errors]}
    if batch.table.num_rows:
        return JSONResponse(counts)
    why = f"row {batch.errors[0].row}: {batch.errors[0].detail}" if batch.errors else "the body has none"
    return problem(422, f"no row is usable; {why}", None, **counts)


def _documented(**example: Any) -> dict[str, Any]:
    row = {"type": "object"}
    files = ("application/x-ndjson", "text/csv", "application/vnd.apache.parquet", ARROW)
    content: dict[str, Any] = {
        JSON: {"schema": {"oneOf": [{"type": "array", "items": row}, row]}, "example": [example]}
    }
    content |= {media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in files}
    described = {"parameters": [_IDEMPOTENCY_KEY], "requestBody": {"required": True, "content": content}}
    return {"response_model": schemas.Ingested, "openapi_extra": described}


@router.post("/models/{model}/predictions", **_documented(id="p-1", prediction=1, score=0.83, features={"age": 41}))
async def add_predictions(caller: Sender, request: Request, model: str) -> Response:
    """Needs `prediction`, `score` or `proba`. Good rows are kept when others are refused; 422 when none is usable."""
    return await _take(request, caller, "predictions", model)


@router.post("/models/{model}/labels", **_documented(id="p-1", label=1))
async def add_labels(caller: Labeller, request: Request, model: str) -> Response:
    """Needs `id` and `label`. A label may come before its prediction, and the newest one wins."""
    return await _take(request, caller, "labels", model)


@router.put("/models/{model}/reference", **_documented(prediction=1, score=0.83, label=1, features={"age": 41}))
async def upload_reference(
    caller: Sender,
    request: Request,
    model: str,
    upload: Annotated[str | None, Query(pattern=r"^[\w.-]{1,100}$", description="A fresh id for all parts.")] = None,
    part: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    last: bool | None = None,
    version: Annotated[str | None, Query(description="The model version whose own reference this is.")] = None,
) -> Response:
    """Rows that show what normal is. They replace the old reference at once, when every part up to the `last` is in."""
    if upload is None and (part != 1 or last is False):
        raise HTTPException(422, "a reference in parts needs `upload`, an id that all of its parts share")
    version = check_name(version.strip(), "version") if version else None
    piece = ReferencePart(upload or uuid.uuid4().hex, part, upload is None or bool(last), version)
    return await _take(request, caller, "reference", model, piece)


@router.post("/kpis", **_documented(name="revenue", value=1250.5))
async def add_kpi_points(caller: Sender, request: Request) -> Response:
    """Needs `name` and `value`; or a wide table of `timestamp` and one column for each KPI."""
    caller.require(None)
    return await _take(request, caller, "kpis")


@router.post("/events", **_documented(text="Deployed v7", kind="deploy", model="loans"))
async def add_events(caller: Sender, request: Request) -> Response:
    """Deploys and the like. Needs `text`."""
    return await _take(request, caller, "events")
