"""Serves the web pages and the API's own page. They hold no data and need no token: they ask the API for it."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Header, HTTPException, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

from driftline.api import problems
from driftline.api.middleware import slash_guard as names
from driftline.api.service import Running
from driftline.web.assets import POLICY, assets, compressed, edition, named, page

router = APIRouter()

DOCS_ASSETS = "docs/assets"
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


def add_navigation(app: FastAPI) -> None:
    app.add_api_route("/docs", _show_api, include_in_schema=False)
    app.add_exception_handler(404, _not_found)


async def _show_api() -> HTMLResponse:
    # Every address is relative, so that it works behind a proxy whatever prefix that strips.
    return get_swagger_ui_html(
        title="Driftline API",
        openapi_url="openapi.json",
        swagger_js_url=f"{DOCS_ASSETS}/swagger-ui-bundle.js",
        swagger_css_url=f"{DOCS_ASSETS}/swagger-ui.css",
        swagger_favicon_url=f"{DOCS_ASSETS}/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    )


async def _not_found(request: Request, error: Exception) -> Response:
    if "endpoint" in request.scope:  # The route exists, and says itself what it could not find.
        return problems.explained(error)
    if names.SLASHED_ROUTE.fullmatch(request.scope["path"]):
        return problems.problem(422, names.NO_SLASH)
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return problems.problem(404, "there is no such route; /docs lists them")
    response = show_page(request, request.app.state.service)  # Its script says that there is no such page.
    response.status_code = 404
    return response
