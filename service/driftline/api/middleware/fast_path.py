"""Takes posts of predictions and labels past FastAPI's routing, which would add half to the cost of a post.

It calls what the two routes in `ingest` call, so a request gets the same answer either way.
"""

import re
from typing import cast

from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from driftline.api import access, problems
from driftline.api.intake import take_rows
from driftline.domain.rows import Kind

_ROUTE = re.compile(r"/v1/models/(?P<model>[^/]+)/(?P<kind>predictions|labels)")
_ROLES = {"predictions": access.SEND, "labels": access.LABEL}


class Shortcut:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope.get("method") == "POST" and not scope["query_string"] else None
        if not route:
            return await self._app(scope, receive, send)
        scope["path_params"], request = route.groupdict(), Request(scope, receive)
        try:
            caller = access.authorise(request, await access.BEARER(request), _ROLES[route["kind"]])
            response = await take_rows(request, caller, cast(Kind, route["kind"]), route["model"])
        except problems.EXPECTED as error:
            response = problems.explained(error)
        await response(scope, receive, send)
