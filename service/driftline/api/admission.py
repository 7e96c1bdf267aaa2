"""Bounds the bytes of rows that are in the process but not yet stored. Other routes are never turned away."""

import asyncio
import re
from collections import Counter

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driftline.ingest.limits import MIB

MOST_BYTES = 128 * MIB
SMALL_BYTES = 64 * 1024
"""What any request counts for at least. Those within it have room of their own, so uploads never shut them out."""
_SMALL_ROOM = 64 * MIB
_STALL_SECONDS = 60
_ROW_ROUTES = re.compile(r"/v1/(kpis|events|models/[^/]+/(predictions|labels|reference|kserve))")


class Admission:
    def __init__(self, app: ASGIApp, refused: Counter[int]) -> None:
        """`refused` counts the requests with rows that were answered with an error, by status."""
        self._app, self._refused = app, refused
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PUT") or not _ROW_ROUTES.fullmatch(scope["path"]):
            return await self._app(scope, receive, send)
        stated = int(dict(scope["headers"]).get(b"content-length", 0))
        size = held = 0

        # Bytes count as they come, so that a sender that only promises a large body keeps nobody out.
        async def admitted() -> Message:
            nonlocal size, held
            self._check(max(stated, size), held)
            message = await (_in_time(receive) if held else receive())
            size += len(message.get("body", b""))
            self._check(size, held)
            more = max(size, SMALL_BYTES) - held
            held, self._held = held + more, self._held + more
            return message

        async def counted(message: Message) -> None:
            if message.get("status", 0) >= 400:
                self._refused[message["status"]] += 1
            await send(message)

        try:
            await self._app(scope, admitted, counted)
        finally:
            self._held -= held

    def _check(self, size: int, held: int) -> None:
        room = MOST_BYTES + (_SMALL_ROOM if size <= SMALL_BYTES else 0)
        if self._held - held + max(size, SMALL_BYTES) > room:
            detail = "Driftline is taking rows as fast as it can; nothing of this request was stored, so send it again"
            raise HTTPException(429, detail, {"Retry-After": "1"})


async def _in_time(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            return await receive()
    except TimeoutError:
        raise HTTPException(408, f"the body stopped coming for {_STALL_SECONDS} seconds") from None
