"""What requests carry besides rows: small JSON bodies, ranges of time, and places in a list."""

import base64
import re
from collections.abc import Callable, Iterable
from datetime import datetime, tzinfo
from itertools import islice
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, HTTPException, Query, Request
from pydantic import BeforeValidator

from driftline.domain.times import FOREVER, micros
from driftline.ingest import TooLarge

T = TypeVar("T")

_MAX_JSON_BYTES = 1 << 20


async def bounded_body(request: Request, most: int) -> bytes:
    too_large = TooLarge(f"a body may hold {most >> 20} MiB at most; `driftline send` uploads a file in parts")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > most:
            raise too_large
        chunks.append(chunk)
    return b"".join(chunks)


async def _json_object(request: Request) -> dict[str, Any]:
    try:
        return msgspec.json.decode(await bounded_body(request, _MAX_JSON_BYTES) or b"{}", type=dict[str, Any])
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise HTTPException(400, f"the body must be a JSON object: {error}") from None


JsonObject = Annotated[dict[str, Any], Depends(_json_object)]
"""FastAPI's own body parameters are read whole, whatever their size, before the caller is known."""


def json_body(schema: dict[str, Any], required: bool = True) -> dict[str, Any]:
    """How a `JsonObject` shows in the OpenAPI pages."""
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def _plus_restored(value: object) -> object:
    """A query string turns the `+` of `+01:00` into a space."""
    return re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", value) if isinstance(value, str) else value


Moment = Annotated[datetime, BeforeValidator(_plus_restored)]
From = Annotated[Moment | None, Query(alias="from", description="Inclusive. RFC 3339, a date, or Unix seconds.")]
To = Annotated[Moment | None, Query(description="Exclusive. A time without a zone is in the configured one.")]


def instant(moment: datetime, zone: tzinfo) -> int:
    return micros(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def span_of(start: datetime | None, end: datetime | None, zone: tzinfo) -> tuple[int, int]:
    span = (instant(start, zone) if start else -FOREVER, instant(end, zone) if end else FOREVER)
    if span[0] > span[1]:
        raise HTTPException(422, "`from` is after `to`")
    return span


Limit = Annotated[int, Query(ge=1, le=10_000, description="Items on a page.")]
Cursor = Annotated[str | None, Query(max_length=4000, description="The `next` of the page before.")]
Position = Annotated[int, msgspec.Meta(ge=-FOREVER, le=FOREVER)]
"""A number in a cursor, which must fit the stores' integers."""


def place(cursor: str | None, shape: Any) -> Any:
    """The key of the last item that the caller has seen, or None on the first page."""
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=shape) if cursor else None
    except (ValueError, msgspec.MsgspecError):
        raise HTTPException(422, "the cursor is not one that this list gave") from None


def page(items: Iterable[T], limit: int, key: Callable[[T], Any], show: Callable[[T], Any]) -> dict[str, Any]:
    taken = list(islice(items, limit + 1))
    last = msgspec.json.encode(key(taken[limit - 1])) if len(taken) > limit else None
    cursor = base64.urlsafe_b64encode(last).decode().rstrip("=") if last else None
    return {"items": [show(item) for item in taken[:limit]], "next": cursor}
