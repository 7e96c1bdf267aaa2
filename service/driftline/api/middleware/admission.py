"""Bounds the bytes of rows that are in the process but not yet stored, and shares that allowance among the senders."""

import asyncio
import re
from collections import Counter

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.engine.uptime import ANY_KPI
from driftline.ingest.limits import MIB

MOST_BYTES = 128 * MIB  # the allowance
SMALL_BYTES = 64 * 1024  # what any request counts for at least
MODEST_BYTES = 4 * MIB
RESERVE_BYTES = 64 * MIB
"""More room, only for small requests and for models that hold a modest amount, so that uploads never shut them out."""
_STALL_SECONDS = 60  # A body that stops coming for so long gives up its room.
_ROW_ROUTES = re.compile(r"/v1/(?:(kpis|events)|models/([^/]+)/(predictions|labels|reference|kserve))")

_Account = tuple[str, bool]
"""The path of a model, of KPIs or of events; and whether its small requests are meant. These count apart from its
large ones, so that its own backfill does not shut them out."""


class Admission:
    def __init__(self, app: ASGIApp, refused: Counter[int]) -> None:
        """`refused` counts the requests with rows that were answered with an error, by status."""
        self._app, self._refused = app, refused
        self._total = 0
        self._held: dict[_Account, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROW_ROUTES.fullmatch(scope["path"]) if scope.get("method") in ("POST", "PUT") else None
        if not route:
            return await self._app(scope, receive, send)
        stated = int(dict(scope["headers"]).get(b"content-length", 0))
        path = scope["path"].rpartition("/")[0] if route[2] else scope["path"]
        account, received, held = (path, True), 0, 0

        # Bytes count as they come, so that a sender that only promises a large body keeps nobody out.
        async def admitted() -> Message:
            nonlocal account, received, held
            if not held:
                self._require_room(path, stated)  # If there is no room, the body is never read.
            message = await (_in_time(receive) if held else receive())
            received += len(message.get("body", b""))
            self._charge(account, -held)
            held = 0  # The next line may refuse the request.
            account = self._require_room(path, max(stated, received))
            self._charge(account, held := max(received, SMALL_BYTES))
            return message

        async def counted(message: Message) -> None:
            if message.get("status", 0) >= 400:
                self._note(message["status"], scope, route)
            await send(message)

        try:
            await self._app(scope, admitted, counted)
        except Exception:
            self._note(500, scope, route)
            raise
        finally:
            self._charge(account, -held)

    def _require_room(self, path: str, expected: int) -> _Account:
        """An account's further requests must leave as much free as it then holds, so a few accounts cannot fill it."""
        size, small = max(expected, SMALL_BYTES), expected <= SMALL_BYTES
        others = self._held.get((path, small), 0)
        own = others + size
        room = MOST_BYTES + (RESERVE_BYTES if small or own <= MODEST_BYTES else 0)
        if room - self._total - size < (own if others else 0):
            detail = "Driftline is taking rows as fast as it can; nothing of this request was stored, so send it again"
            raise HTTPException(429, detail, {"Retry-After": "1"})
        return path, small

    def _charge(self, account: _Account, size: int) -> None:
        self._total += size
        if held := self._held.pop(account, 0) + size:
            self._held[account] = held

    def _note(self, status: int, scope: Scope, route: re.Match[str]) -> None:
        """Rows that Driftline itself turned away are its own downtime, and do not make their source stale."""
        self._refused[status] += 1
        kind = route[1] or route[3]
        if (status == 429 or status >= 500) and kind in ("predictions", "kserve", "kpis"):
            core: Driftline = scope["app"].state.service.core
            core.monitor.uptime.refused(Source("model", route[2]) if route[2] else ANY_KPI, micros(core.clock()))


async def _in_time(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            return await receive()
    except TimeoutError:
        raise HTTPException(408, f"the body stopped coming for {_STALL_SECONDS} seconds") from None
