"""Every error as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from driftline.analysis.review import UnknownRows
from driftline.config.wording import complaints
from driftline.ingest import BadInput, TooLarge
from driftline.ingest.types import UnknownFormat
from driftline.maintenance.backup import NoRoom
from driftline.store.errors import LimitReached, StoreUnavailable, WrongReference

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
_STATUS_OF: dict[type[Exception], int] = {
    WrongReference: 409,
    TooLarge: 413,
    LimitReached: 413,
    UnknownFormat: 415,
    UnknownRows: 422,
    NoRoom: 507,
    BadInput: 400,
    ClientDisconnect: 400,
}
_WITH_OWN_ANSWERS = (HTTPException, RequestValidationError, ValidationError, StoreUnavailable)
EXPECTED: tuple[type[Exception], ...] = (*_WITH_OWN_ANSWERS, *_STATUS_OF)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> JSONResponse:
    # A detail may quote a sender's broken text, which has to survive being encoded.
    detail = detail.encode(errors="replace").decode()
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail} | more
    retry = {"Retry-After": "5"} if status == 503 else {}
    return JSONResponse(body, status, retry | dict(headers or {}), MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    for kind in (*EXPECTED, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(_: Request, error: Exception) -> JSONResponse:
    return explained(error)


def explained(error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            # A location begins with the part of the request, such as the query.
            return _invalid(complaints(entry | {"loc": entry["loc"][1:]} for entry in error.errors()))
        case ValidationError():
            return _invalid(complaints(error.errors()))
        case StoreUnavailable():
            log.error("the store is unavailable", reason=str(error))
            return problem(503, "a store is unavailable, as on a full disk; try again")
    for kind, status in _STATUS_OF.items():
        if isinstance(error, kind):
            return problem(status, str(error))
    return problem(500, "Driftline failed; its log says why")  # The server logs it, with its traceback.


def _invalid(found: list[tuple[str, str]]) -> JSONResponse:
    # A field's name may be a sender's broken text too.
    found = [(field.encode(errors="replace").decode(), why.encode(errors="replace").decode()) for field, why in found]
    detail = "; ".join(f"{field}: {why}" if field else why for field, why in found)
    return problem(422, detail, errors=[{"field": field or None, "detail": why} for field, why in found])
