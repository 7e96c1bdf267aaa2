"""Serves the web pages. They hold no data, so they need no token: what they show, they ask of the API."""

from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from driftline.api import charts
from driftline.api.service import Running
from driftline.web.assets import POLICY, assets, compressed, edition, named, page

router = APIRouter()
router.include_router(charts.router)

_PATHS = [
    *("/", "/models/{model}", "/models/{model}/review", "/kpis/{kpi:path}"),
    *("/incidents", "/incidents/{id}", "/alerts/{id}", "/handling", "/runbook"),
]
_POLICY = f"{POLICY}; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'"


def show_page(request: Request, service: Running) -> HTMLResponse:
    # Relative, so that it works behind a proxy whatever prefix that strips.
    static = "../" * (request.scope["raw_path"].count(b"/") - 1) + f"static/{edition()}"
    head = [
        *(f'<link rel="stylesheet" href="{static}/{name}">' for name in named(".css")),
        *(f'<link rel="modulepreload" href="{static}/{name}">' for name in named(".js")),
        f'<script type="module" src="{static}/app.js"></script>',
    ]
    head += ['<meta name="tokens" content="required">'] if service.core.config.tokens else []
    html = page("\n".join(head))
    return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"})


for path in _PATHS:
    router.add_api_route(path, show_page, include_in_schema=False)


@router.get("/static/{of}/{name:path}", include_in_schema=False)
def get_asset(of: str, name: str, accept_encoding: Annotated[str, Header()] = "") -> Response:
    if of != edition() or name not in assets():
        raise HTTPException(404, "there is no such file; if Driftline was upgraded, load the page again")
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in accept_encoding:
        return Response(compressed(name), 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(assets()[name], 200, headers, media_type)
