"""Routes that take rows. They answer 200 only once the rows are durable."""

import asyncio
import hashlib
import uuid
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse

from driftline.api import schemas
from driftline.api.access import Caller, Labeller, Sender
from driftline.api.inputs import bounded_body
from driftline.api.problems import problem
from driftline.api.service import Running, Service
from driftline.ingest import MAX_BODY_BYTES, Batch, canonical, check_name, read_body
from driftline.ingest.formats import ARROW, GZIP_MARK, JSON, body_format
from driftline.rows import Kind
from driftline.sources import Source
from driftline.store.events import Receipt, ReferencePart, Write
from driftline.times import micros

router = APIRouter(prefix="/v1", tags=["Ingest"])

_TINY_BYTES = 2048  # Parsing this much JSON takes less time than handing it to a thread.


@dataclass(frozen=True)
class Intake:
    request: Request
    service: Service
    idempotency_key: str | None

    async def take(
        self, caller: Caller, kind: Kind, model: str | None = None, part: ReferencePart | None = None
    ) -> Response:
        core = self.service.core
        if model is not None:
            check_name(model, "model")
        form = body_format(self.request.headers.get("content-type"))
        body = await bounded_body(self.request, MAX_BODY_BYTES)
        if len(body) <= _TINY_BYTES and form in ("json", "lines") and not body.startswith(GZIP_MARK):
            batch, key = self._parse(body, kind, model)
        else:
            batch, key = await asyncio.wrap_future(self.service.parsers.submit(self._parse, body, kind, model))
        if kind == "events":
            for named in batch.table["model"].unique().to_pylist():
                caller.require(named)
        # Written even when no row is usable, so that the refusals are on record.
        write = Write(kind, model, batch.table, micros(core.clock()), key, batch.refused_fields, part)
        receipt = await asyncio.wrap_future(core.events.write(write))
        # Names that never became a model are counted together, or any sender could make series without end.
        owner = model if model and Source("model", model) in core.events.newest() else None
        for outcome, rows in (
            ("accepted", receipt.accepted),
            ("duplicate", receipt.duplicates),
            ("refused", batch.rejected),
        ):
            self.service.rows[owner, kind, outcome] += rows
        return _answer(batch, receipt)

    def _parse(self, body: bytes, kind: Kind, model: str | None) -> tuple[Batch, str | None]:
        core, headers = self.service.core, self.request.headers
        dialect = core.settings(model).dialect if model else self.service.dialect
        batch = read_body(
            body, headers.get("content-type"), headers.get("content-encoding"), kind, dialect, core.clock()
        )
        return batch, _retry_key(self.idempotency_key, body) if self.idempotency_key else None


async def _intake(
    request: Request,
    service: Running,
    idempotency_key: Annotated[str | None, Header(description="Makes a retry of rows without ids count once.")] = None,
) -> Intake:
    return Intake(request, service, idempotency_key)


Rows = Annotated[Intake, Depends(_intake)]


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
    return {
        "response_model": schemas.Ingested,
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


@router.post("/models/{model}/predictions", **_documented(id="p-1", prediction=1, score=0.83, features={"age": 41}))
async def add_predictions(caller: Sender, rows: Rows, model: str) -> Response:
    """Needs `prediction`, `score` or `proba`. Good rows are kept when others are refused; 422 when none is usable."""
    return await rows.take(caller, "predictions", model)


@router.post("/models/{model}/labels", **_documented(id="p-1", label=1))
async def add_labels(caller: Labeller, rows: Rows, model: str) -> Response:
    """Needs `id` and `label`. A label may come before its prediction, and the newest one wins."""
    return await rows.take(caller, "labels", model)


@router.put("/models/{model}/reference", **_documented(prediction=1, score=0.83, label=1, features={"age": 41}))
async def upload_reference(
    caller: Sender,
    rows: Rows,
    model: str,
    upload: Annotated[str | None, Query(pattern=r"^[\w.-]{1,100}$", description="A fresh id for all parts.")] = None,
    part: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    last: bool | None = None,
    version: Annotated[str | None, Query(description="The model version whose own reference this is.")] = None,
) -> Response:
    """Rows that show what normal is. They replace the old reference at once, when every part up to the `last` is in."""
    if upload is None and (part != 1 or last is False):
        raise HTTPException(422, "a reference in parts needs `upload`, an id that all of its parts share")
    version = canonical(check_name(version, "version")) if version else None
    piece = ReferencePart(upload or uuid.uuid4().hex, part, upload is None or bool(last), version)
    return await rows.take(caller, "reference", model, piece)


@router.post("/kpis", **_documented(name="revenue", value=1250.5))
async def add_kpi_points(caller: Sender, rows: Rows) -> Response:
    """Needs `name` and `value`; or a wide table of `timestamp` and one column for each KPI."""
    caller.require(None)
    return await rows.take(caller, "kpis")


@router.post("/events", **_documented(text="Deployed v7", kind="deploy", model="loans"))
async def add_events(caller: Sender, rows: Rows) -> Response:
    """Deploys and the like. Needs `text`."""
    return await rows.take(caller, "events")
