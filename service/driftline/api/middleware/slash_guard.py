"""Refuses a model's name that holds a slash. Decoded, it would lead to no route, or to another model's."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

from driftline.api.problems import problem

NO_SLASH = "a model's name cannot hold a slash, because it is part of the URL; use another character, as in team-loans"
SLASHED_ROUTE = re.compile(r"/v1/models/[^/]+/.+/(predictions|labels|reference|kserve)")
"""An address that no route has, and that is likely one for rows, with a slash that was not encoded."""
_ENCODED_SLASH = re.compile(rb"/v1/models/[^/]*%2f", re.IGNORECASE)


class SlashGuard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] == "http" and _ENCODED_SLASH.match(scope["raw_path"])
        await (problem(422, NO_SLASH) if refused else self._app)(scope, receive, send)
