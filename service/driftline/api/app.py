"""Puts the routes together."""

from collections import Counter
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline

from driftline.api import problems, schemas
from driftline.api.access import Tokens
from driftline.api.batcher import PostBatcher
from driftline.api.middleware.admission import Admission
from driftline.api.middleware.browser_guard import BrowserGuard
from driftline.api.middleware.fast_path import Shortcut
from driftline.api.middleware.slash_guard import SlashGuard
from driftline.api.parameters import refuse_ignored_parameters
from driftline.api.queues import read_queues
from driftline.api.routes import (
    actions,
    alerts,
    catalogue,
    charts,
    deliveries,
    ingest,
    insight,
    kpis,
    kserve,
    maintenance,
    models,
    operations,
    pages,
    review,
    silences,
    versions,
)
from driftline.api.service import Service
from driftline.config import Role

_DESCRIPTION = """
Send predictions, labels, KPI points and events; read metrics and alerts. A model is created by its first row.

Times are RFC 3339 in UTC. Lists are paged with `limit` and `cursor`. Errors are RFC 9457 problem details.
"""
_PROBLEM: dict[str, Any] = {
    "description": "Problem details",
    "content": {problems.MEDIA_TYPE: {"schema": schemas.Problem.model_json_schema()}},
}
# Maintenance comes before the KPIs' routes, whose names may hold slashes.
_DATA_ROUTES = [ingest, kserve, models, versions, insight, review, maintenance, kpis]
_RESPONDER_ROUTES = [alerts, deliveries, actions, silences, operations, catalogue, charts, pages]


def create_app(service: Service, open_role: Role = "admin") -> FastAPI:
    """`open_role` is what every caller may do while no tokens are set."""
    app = FastAPIOffline(
        title="Driftline",
        version=version("driftline"),
        description=_DESCRIPTION,
        redoc_url=None,  # Its page fetches a logo from its makers.
        docs_url=None,
        static_url=f"/{pages.DOCS_ASSETS}",
        servers=[{"url": "."}],  # Wherever the document came from, which may be behind a proxy's prefix.
        dependencies=[Depends(refuse_ignored_parameters)],
        responses={"default": _PROBLEM},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service, app.state.tokens = service, Tokens(service.core.config.tokens, open_role)
    app.state.queues = read_queues()
    app.state.batcher, app.state.refused = PostBatcher(service), Counter[int]()
    for routes in (*_DATA_ROUTES, *_RESPONDER_ROUTES):
        app.include_router(routes.router)
    problems.handle_errors(app)
    pages.add_navigation(app)
    # A request meets these last one first.
    app.add_middleware(Shortcut)
    app.add_middleware(SlashGuard)
    app.add_middleware(Admission, app.state.refused)
    app.add_middleware(BrowserGuard, lambda: service.core.config)
    return app
