"""Takes JSON posts of predictions and labels past FastAPI's routing, which costs more than storing a row does.

Only a request that its route would accept comes this way. Any other goes on, and gets the route's own refusal.
"""

import re
from contextlib import suppress
from typing import cast

from fastapi import HTTPException
from starlette.datastructures import State
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from driftline.api import problems
from driftline.api.access import Caller
from driftline.api.intake import Upload
from driftline.domain.rows import Kind
from driftline.ingest import MAX_BODY_BYTES, BadInput, check_name
from driftline.ingest.formats import JSON

_ROUTE = re.compile(r"/v1/models/([^/]+)/(predictions|labels)")
_SENDERS = ("ingest", "admin")


class Shortcut:
    def __init__(self, app: ASGIApp, state: State) -> None:
        self._app, self._state = app, state

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope.get("method") == "POST" and not scope["query_string"] else None
        headers = dict(reversed(scope["headers"])) if route else {}
        if not route or not _is_plain_json(headers) or not (caller := self._sender(headers, route[1])):
            return await self._app(scope, receive, send)
        try:
            key = headers.get(b"idempotency-key", b"").decode("latin-1")
            upload = Upload(cast(Kind, route[2]), route[1], await _body(receive), JSON, None, key)
            response = await self._state.intake.take(upload, caller)
        except problems.EXPECTED as error:
            response = problems.explained(error)
        await response(scope, receive, send)

    def _sender(self, headers: dict[bytes, bytes], model: str) -> Caller | None:
        scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        with suppress(HTTPException, BadInput):
            caller: Caller = self._state.tokens.caller(token if scheme == "Bearer" else None)
            if caller.role in _SENDERS and caller.sees(check_name(model, "model")):
                return caller
        return None


def _is_plain_json(headers: dict[bytes, bytes]) -> bool:
    return (
        headers.get(b"content-type", b"").partition(b";")[0] == b"application/json"
        and 0 < int(headers.get(b"content-length", 0)) <= MAX_BODY_BYTES
        and b"content-encoding" not in headers
    )


async def _body(receive: Receive) -> bytes:
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect
