"""Routes that take rows. They answer 200 only once the rows are durable."""

import uuid
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from driftline.api import schemas
from driftline.api.access import Labeller, Sender
from driftline.api.intake import take_rows
from driftline.api.service import Running
from driftline.ingest import check_name
from driftline.ingest.formats import ARROW, JSON, JSON_LINES
from driftline.store.events import ReferencePart

router = APIRouter(prefix="/v1", tags=["Ingest"])

_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a retry of rows without ids count once.",
    "schema": {"type": "string"},
}


def _documented(**example: Any) -> dict[str, Any]:
    row, file = {"type": "object"}, {"schema": {"type": "string", "format": "binary"}}
    rows = {"schema": {"oneOf": [{"type": "array", "items": row}, row]}, "example": [example]}
    content = {JSON: rows, JSON_LINES: file, "text/csv": file, "application/vnd.apache.parquet": file, ARROW: file}
    described = {"parameters": [_IDEMPOTENCY_KEY], "requestBody": {"required": True, "content": content}}
    return {"response_model": schemas.Ingested, "openapi_extra": described}


@router.post("/models/{model}/predictions", **_documented(id="p-1", prediction=1, score=0.83, features={"age": 41}))
async def add_predictions(caller: Sender, request: Request, model: str) -> Response:
    """Needs `prediction`, `score` or `proba`. Good rows are kept when others are refused; 422 when none is usable."""
    return await take_rows(request, caller, "predictions", model)


@router.post("/models/{model}/labels", **_documented(id="p-1", label=1))
async def add_labels(caller: Labeller, request: Request, model: str) -> Response:
    """Needs `id` and `label`. A label may come before its prediction, and the newest one wins."""
    return await take_rows(request, caller, "labels", model)


@router.put("/models/{model}/reference", **_documented(prediction=1, score=0.83, label=1, features={"age": 41}))
async def upload_reference(
    caller: Sender,
    request: Request,
    service: Running,
    model: str,
    upload: Annotated[str | None, Query(pattern=r"^[\w.-]{1,100}$", description="A fresh id for all parts.")] = None,
    part: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
    last: bool | None = None,
    version: Annotated[str | None, Query(description="The model version whose own reference this is.")] = None,
    force: Annotated[bool, Query(description="Takes it even if it looks like another model's.")] = False,
) -> Response:
    """Rows that show what normal is. They replace the old reference at once, when every part up to the `last` is in.

    409 if their features or outputs are plainly another model's; the old reference then stays.
    """
    if upload is None and (part != 1 or last is False):
        raise HTTPException(422, "a reference in parts needs `upload`, an id that all of its parts share")
    version = check_name(version.strip(), "version") if version else None
    last, class_map = upload is None or bool(last), service.core.settings(model).class_map
    piece = ReferencePart(upload or uuid.uuid4().hex, part, last, version, checked=not force, class_map=class_map)
    return await take_rows(request, caller, "reference", model, piece)


@router.post("/kpis", **_documented(name="revenue", value=1250.5))
async def add_kpi_points(caller: Sender, request: Request) -> Response:
    """Needs `name` and `value`; or a wide table of `timestamp` and one column for each KPI."""
    caller.require(None)
    return await take_rows(request, caller, "kpis")


@router.post("/events", **_documented(text="Deployed v7", kind="deploy", model="loans"))
async def add_events(caller: Sender, request: Request) -> Response:
    """Deploys and the like. Needs `text`."""
    return await take_rows(request, caller, "events")
