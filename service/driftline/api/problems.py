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

from driftline.config import describe_errors
from driftline.ingest import BadInput, TooLarge, UnknownFormat
from driftline.store.errors import LimitReached, StoreUnavailable

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
STATUS_OF: dict[type[Exception], int] = {
    TooLarge: 413,
    LimitReached: 413,
    UnknownFormat: 415,
    BadInput: 400,
    ClientDisconnect: 400,
}
EXPECTED: tuple[type[Exception], ...] = (
    HTTPException,
    RequestValidationError,
    ValidationError,
    StoreUnavailable,
    *STATUS_OF,
)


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
            errors = [{"field": str(entry["loc"][-1]), "detail": entry["msg"]} for entry in error.errors()]
            return problem(422, "; ".join(f"{each['field']}: {each['detail']}" for each in errors), errors=errors)
        case ValidationError():
            return problem(422, describe_errors(error))
        case StoreUnavailable():
            log.error("the store is unavailable", reason=str(error))
            return problem(503, "a store is unavailable, as on a full disk; try again")
    for kind, status in STATUS_OF.items():
        if isinstance(error, kind):
            return problem(status, str(error))
    return problem(500, "Driftline failed; its log says why")  # The server logs it, with its traceback.
