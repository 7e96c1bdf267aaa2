"""The route for KServe's inference logger, which sends no token in a header and never retries."""

import asyncio
import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel
from pydantic_core import from_json
from starlette.datastructures import Headers

from driftline.api.access import Tokens
from driftline.api.inputs import bounded_body
from driftline.api.pairing import EVENTS
from driftline.api.service import Running, Service
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.ingest import MAX_BODY_BYTES, BadInput, check_name, values
from driftline.ingest.bodies import decoded
from driftline.ingest.inference import input_rows, output_rows, without_id
from driftline.ingest.json_rows import not_json
from driftline.ingest.limits import MAX_ID_LENGTH
from driftline.ingest.timestamps import timestamps
from driftline.store.state.halves import Half, Side

router = APIRouter(tags=["Ingest"])

_SIDES: dict[str, Side] = {
    "org.kubeflow.serving.inference.request": "request",
    "org.kubeflow.serving.inference.response": "response",
}
# The logger also reports calls for a model's health, metadata and explanations.
_OTHER_ANSWERS = {"ready", "live", "platform", "extensions", "models", "explanations"}
# What the logger makes up for a call without a `Ce-Id` header: a random UUID, which the caller never sees.
_LOGGERS_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
_HEADERS = [
    {"name": "ce-id", "in": "header", "required": True, "schema": {"type": "string"}},
    {"name": "ce-type", "in": "header", "required": True, "schema": {"type": "string", "enum": list(_SIDES)}},
    {"name": "ce-time", "in": "header", "schema": {"type": "string", "format": "date-time"}},
]
_BODY = {"content": {"application/json": {"schema": {"type": "object"}, "example": {"instances": [[41, "east"]]}}}}


class Logged(BaseModel):
    rows: int


@router.post("/v1/models/{model}/kserve", openapi_extra={"parameters": _HEADERS, "requestBody": _BODY})
async def log_inference(
    request: Request,
    service: Running,
    model: str,
    token: Annotated[str | None, Query(description="A token with the role `ingest`, where tokens are set.")] = None,
    version: Annotated[str | None, Query(description="For responses that name no `model_version`.")] = None,
    id: Annotated[Literal["ce-id"] | None, Query(description="Says that callers set `Ce-Id`, even to a UUID.")] = None,
) -> Logged:
    """One CloudEvent: a V1 or V2 request or response. The two become predictions within seconds of both being in."""
    try:
        _authorise(request, token, model)
        check_name(model, "model")
        # Any Content-Type will do: KServe passes on its caller's, and another site's page cannot send `ce-type`.
        body = await bounded_body(request, MAX_BODY_BYTES)
        reading = service.parsers.submit(_half, service, model, version, bool(id), request.headers, body)
        half = await asyncio.wrap_future(reading)
        if half:
            await asyncio.wrap_future(service.pairing.hold(half))
    except Exception as error:
        service.count(model, EVENTS, refused=1)
        stranger = isinstance(error, HTTPException) and error.status_code == 401
        service.pairing.complain(None if stranger else model[:200], str(error) or type(error).__name__)
        raise
    service.count(model, EVENTS, **{"accepted" if half else "ignored": 1})
    return Logged(rows=len(half.rows) if half else 0)


def _authorise(request: Request, token: str | None, model: str) -> None:
    if not request.app.state.service.core.config.tokens:
        return
    # Tokens are compared as the bytes that a header would hold.
    presented = (
        token.encode().decode("latin-1") if token else request.headers.get("authorization", "")[len("Bearer ") :]
    )
    if not presented:
        raise HTTPException(401, "end the logger's URL in `?token=TOKEN`, with a token whose role is ingest")
    tokens: Tokens = request.app.state.tokens
    caller = tokens.caller(presented)
    if caller.role != "ingest":
        raise HTTPException(403, "a URL is seen by many, so only a token with the role ingest is taken in one")
    caller.require(model)


def _half(
    service: Service, model: str, version: str | None, callers_id: bool, headers: Headers, body: bytes
) -> Half | None:
    side, call = _SIDES.get(headers.get("ce-type", "")), _header(headers, "ce-id", values.identifier)
    if not side or not call:
        raise BadInput(f"send a CloudEvent in binary mode, with `ce-id` and a `ce-type` of {' or '.join(_SIDES)}")
    if len(call.encode()) > MAX_ID_LENGTH:  # As part of a key, PostgreSQL could refuse it, and its neighbours with it.
        raise BadInput(f"ce-id must take at most {MAX_ID_LENGTH:,} bytes")
    component = _header(headers, "ce-component", values.name) or "predictor"
    if not body or component == "explainer":
        return None
    plain = decoded(body, headers.get("content-encoding"))
    try:
        payload = from_json(plain)
    except ValueError as error:
        raise BadInput(f"the {side} is {not_json(error)}; binary tensors cannot be read") from None
    if side == "response" and _is_other_answer(payload):
        return None
    if side == "response" and (callers_id or not _LOGGERS_ID.fullmatch(call)):
        payload = without_id(payload)
    dialect, now = service.core.settings(model).dialect, service.core.clock()
    time = _header(headers, "ce-time", timestamps(dialect.zone, None, now).one) or micros(now)
    rows = (input_rows if side == "request" else output_rows)(payload, call, dialect)
    common = {"version": check_name(version, "version")} if version and side == "response" else {}
    return Half(Source("model", model), f"{component}/{call}", side, time, micros(now), [common | row for row in rows])


def _header(headers: Headers, name: str, read: Any) -> Any:
    try:
        return read(headers.get(name))
    except values.BadValue as error:
        raise BadInput(f"{name} {error}") from None


def _is_other_answer(payload: Any) -> bool:
    if not isinstance(payload, dict) or "predictions" in payload:
        return False
    return payload == {"status": "alive"} or not _OTHER_ANSWERS.isdisjoint(payload)
