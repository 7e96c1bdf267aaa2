"""What a browser gets besides the web pages: the API's own page, and a page for an address that leads nowhere."""

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse

from driftline.api import names, pages, problems

ASSETS = "docs/assets"


def add_navigation(app: FastAPI) -> None:
    app.add_api_route("/docs", _show_api, include_in_schema=False)
    app.add_exception_handler(404, _not_found)


async def _show_api() -> HTMLResponse:
    # Every address is relative, so that it works behind a proxy whatever prefix that strips.
    return get_swagger_ui_html(
        title="Driftline API",
        openapi_url="openapi.json",
        swagger_js_url=f"{ASSETS}/swagger-ui-bundle.js",
        swagger_css_url=f"{ASSETS}/swagger-ui.css",
        swagger_favicon_url=f"{ASSETS}/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    )


async def _not_found(request: Request, error: Exception) -> Response:
    if "endpoint" in request.scope:  # The route exists, and says itself what it could not find.
        return problems.explained(error)
    if names.SLASHED_ROUTE.fullmatch(request.scope["path"]):
        return problems.problem(422, names.NO_SLASH)
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return problems.problem(404, "there is no such route; /docs lists them")
    page = pages.show_page(request, request.app.state.service)  # Its script says that there is no such page.
    page.status_code = 404
    return page
