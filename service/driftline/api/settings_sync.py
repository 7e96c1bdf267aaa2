"""Any replica takes any request, so each must first learn of settings that were changed through another."""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Receive, Scope, Send

from driftline.core import Driftline
from driftline.store.errors import StoreUnavailable


class SettingsSync:
    def __init__(self, app: ASGIApp, core: Driftline) -> None:
        self._app, self._core = app, core
        self._one_read = asyncio.Lock()
        self._reads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(("/v1/", "/metrics")):
            before = self._reads
            async with self._one_read:
                if self._reads == before:  # One read serves every request that came before it began.
                    self._reads += 1
                    with suppress(StoreUnavailable):  # The route meets the outage too, and answers for it.
                        await asyncio.to_thread(self._core.follow)
        await self._app(scope, receive, send)
