"""The route for KServe's inference logger, which sends no token in a header and never retries."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel

from driftline.api.access import Tokens
from driftline.api.inputs import bounded_body
from driftline.api.pairing import EVENTS
from driftline.api.service import Running
from driftline.ingest import check_name
from driftline.ingest.connectors.kserve import EVENT_TYPES, KServeEvent, read_event
from driftline.ingest.limits import MAX_BODY_BYTES

router = APIRouter(tags=["Ingest"])

_HEADERS = [
    {"name": "ce-id", "in": "header", "required": True, "schema": {"type": "string"}},
    {"name": "ce-type", "in": "header", "required": True, "schema": {"type": "string", "enum": list(EVENT_TYPES)}},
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

    def read(body: bytes) -> KServeEvent | None:
        dialect, now = service.core.settings(model).dialect, service.core.clock()
        return read_event(model, request.headers, body, dialect, now, version=version, id_from_caller=bool(id))

    try:
        if service.core.config.tokens:
            _authorise(request, token, model)
        check_name(model, "model")
        # Any Content-Type will do: KServe passes on its caller's, and another site's page cannot send `ce-type`.
        body = await bounded_body(request, MAX_BODY_BYTES)
        if event := await asyncio.wrap_future(service.parsers.submit(read, body)):
            await asyncio.shield(asyncio.wrap_future(service.pairing.hold(event)))
    except Exception as error:
        service.count(model, EVENTS, refused=1)
        unknown_caller = isinstance(error, HTTPException) and error.status_code == 401
        service.pairing.log_refusal(None if unknown_caller else model[:200], str(error) or type(error).__name__)
        raise
    service.count(model, EVENTS, **{"accepted" if event else "ignored": 1})
    return Logged(rows=len(event.rows) if event else 0)


def _authorise(request: Request, token: str | None, model: str) -> None:
    # Tokens are compared as the bytes that a header would hold.
    presented = (token or "").encode().decode("latin-1") or request.headers.get("authorization", "")[len("Bearer ") :]
    if not presented:
        raise HTTPException(401, "end the logger's URL in `?token=TOKEN`, with a token whose role is ingest")
    tokens: Tokens = request.app.state.tokens
    caller = tokens.caller(presented)
    if caller.role != "ingest":
        raise HTTPException(403, "a URL is seen by many, so only a token with the role ingest is taken in one")
    caller.require(model)
