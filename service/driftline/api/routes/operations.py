"""Routes for whoever runs Driftline: probes, the scrape, and evaluation on demand."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from driftline.api import schemas
from driftline.api.access import Operator, Reader
from driftline.api.prometheus import Scrape
from driftline.api.service import Running, Service

router = APIRouter(tags=["Operations"])


@router.post("/v1/evaluate", response_model=schemas.Evaluated)
def evaluate(caller: Operator, service: Running) -> Any:
    """Evaluates every closed window now, and answers when done. The scheduler does this every few seconds."""
    failed = service.evaluate()
    if service.stopping.is_set():
        raise HTTPException(503, "Driftline is stopping, and will finish the evaluation when it starts again")
    return {"failed": [source._asdict() for source in failed if caller.sees_source(source)]}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(caller: Reader, service: Running, request: Request) -> Response:
    """Prometheus text. If the stored state cannot be read the scrape fails, rather than show no alerts."""
    scrape = Scrape(service, caller, request.app.state.refused)
    text = await asyncio.wrap_future(service.scrapes.submit(generate_latest, scrape))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


@router.get("/healthz")
async def live() -> schemas.Health:
    """The process answers."""
    return schemas.Health()


@router.get("/readyz")
async def ready(service: Running) -> schemas.Health:
    """Both stores answer, and the service is neither loading nor stopping."""
    if service.loading or service.stopping.is_set():
        raise HTTPException(503, "Driftline is loading" if service.loading else "Driftline is stopping")
    try:
        await asyncio.wrap_future(service.probes.submit(_ping_stores, service))
    except Exception as error:
        raise HTTPException(503, f"a store cannot be read ({type(error).__name__})") from error
    return schemas.Health()


def _ping_stores(service: Service) -> None:
    service.core.events.ping()
    with service.core.state.read() as state:
        state.alerts.get("")
