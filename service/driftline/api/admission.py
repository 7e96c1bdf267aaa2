"""Bounds the bytes of rows that are in the process but not yet stored, and shares that allowance among the senders."""

import asyncio
import re
from collections import Counter
from typing import NamedTuple

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.engine.uptime import ANY_KPI
from driftline.ingest.limits import MIB

MOST_BYTES = 128 * MIB
SMALL_BYTES = 64 * 1024
"""What any request counts for at least."""
MODEST_BYTES = 4 * MIB
RESERVE_BYTES = 64 * MIB
"""More room, only for small requests and for models that hold a modest amount, so that uploads never shut them out."""
_STALL_SECONDS = 60
_ROW_ROUTES = re.compile(r"/v1/(?:(kpis|events)|models/([^/]+)/(predictions|labels|reference|kserve))")


class _Account(NamedTuple):
    """A model's small requests count apart from its large ones, so that its own backfill does not shut them out."""

    route: str
    """The path of a model, of KPIs, or of events."""
    small: bool


class _Allowance:
    def __init__(self) -> None:
        self._total, self._held = 0, Counter[_Account]()

    def has_room(self, account: _Account, size: int) -> bool:
        """An account's further requests must leave as much free as it then holds, so a few accounts cannot fill it."""
        others = self._held[account]
        own = others + size
        room = MOST_BYTES + (RESERVE_BYTES if account.small or own <= MODEST_BYTES else 0)
        return room - self._total - size >= (own if others else 0)

    def change(self, account: _Account, size: int) -> None:
        self._total += size
        self._held[account] += size
        if not self._held[account]:
            del self._held[account]


class _Claim:
    """One request's part of the allowance."""

    def __init__(self, allowance: _Allowance, route: str) -> None:
        self._allowance, self._account = allowance, _Account(route, small=True)
        self.held = 0

    def hold(self, size: int, expected: int) -> None:
        """Takes room for `size` bytes, or refuses the request if there is none for all that is `expected`."""
        self.release()
        self._account = self._account._replace(small=expected <= SMALL_BYTES)
        if not self._allowance.has_room(self._account, max(expected, SMALL_BYTES)):
            detail = "Driftline is taking rows as fast as it can; nothing of this request was stored, so send it again"
            raise HTTPException(429, detail, {"Retry-After": "1"})
        self.held = max(size, SMALL_BYTES)
        self._allowance.change(self._account, self.held)

    def release(self) -> None:
        self._allowance.change(self._account, -self.held)
        self.held = 0


class Admission:
    def __init__(self, app: ASGIApp, refused: Counter[int]) -> None:
        """`refused` counts the requests with rows that were answered with an error, by status."""
        self._app, self._refused, self._allowance = app, refused, _Allowance()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROW_ROUTES.fullmatch(scope["path"]) if scope.get("method") in ("POST", "PUT") else None
        if not route:
            return await self._app(scope, receive, send)
        stated = int(dict(scope["headers"]).get(b"content-length", 0))
        claim, size = _Claim(self._allowance, scope["path"].rpartition("/")[0] if route[2] else scope["path"]), 0

        # Bytes count as they come, so that a sender that only promises a large body keeps nobody out.
        async def admitted() -> Message:
            nonlocal size
            if claim.held:
                message = await _in_time(receive)
            else:
                claim.hold(0, stated)  # If there is no room, the body is never read.
                claim.release()
                message = await receive()
            size += len(message.get("body", b""))
            claim.hold(size, max(stated, size))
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
            claim.release()

    def _note(self, status: int, scope: Scope, route: re.Match[str]) -> None:
        """Rows that Driftline itself turned away are its own downtime, and no silence of their source."""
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
