"""Routes for whoever was paged: alerts, the messages sent about them, and the events around them."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import groupby
from typing import Annotated, Any, Literal
from urllib.parse import quote
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import RedirectResponse

from driftline.alerts import Alert
from driftline.api import schemas
from driftline.api.access import Caller, Operator, Reader
from driftline.api.exports import FILE_TYPES, Format, export
from driftline.api.inputs import Cursor, From, Limit, Position, To, page, place, span_of
from driftline.api.service import Running, Service
from driftline.config.watched import CheckName
from driftline.sources import Source
from driftline.store.state import Delivery

router = APIRouter(tags=["Alerts"])


@router.get("/v1/alerts", response_model=schemas.Page[schemas.Alert])
def list_alerts(
    caller: Reader,
    service: Running,
    model: str | None = None,
    kpi: str | None = None,
    state: Literal["firing", "resolved", ""] = "",
    check: CheckName | Literal[""] = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Newest first."""
    sources = [source for source in (Source("model", model or ""), Source("kpi", kpi or "")) if source.name] or None
    if (visible := caller.sources) is not None:
        sources = [source for source in sources or visible if source in visible]
    firing, before = state == "firing" if state else None, place(cursor, tuple[Position, str])
    with service.core.state.read() as stored:
        found = stored.alerts.find(sources=sources, check=check or None, firing=firing, before=before, limit=limit + 1)
    return page(found, limit, lambda alert: (alert.fired_at, alert.id), partial(service.shown, caller))


@router.get("/v1/alerts/{id}", response_model=schemas.Alert)
def get_alert(caller: Reader, service: Running, id: str) -> Any:
    return service.shown(caller, _found(service, caller, id))


@router.get(
    "/v1/alerts/{id}/examples",
    response_model=schemas.Page[dict[str, Any]],
    responses={200: {"content": {media_type: {} for media_type in FILE_TYPES.values()}}},
)
def get_examples(
    caller: Operator, service: Running, id: str, form: Annotated[Format, Query(alias="format")] = "json"
) -> Response:
    """The rows that show the change, most typical first, with their labels."""
    alert = _found(service, caller, id)
    return export(service.core.examples(alert), form, f"{alert.id}-examples")


def _found(service: Service, caller: Caller, id: str) -> Alert:
    with service.core.state.read() as stored:
        alert = stored.alerts.get(id)
    if alert is None or not caller.sees(alert.model):
        raise HTTPException(404, "there is no such alert")
    return alert


@router.get("/alerts/{id}", include_in_schema=False)
async def alert_link(id: str) -> RedirectResponse:
    return RedirectResponse(f"../v1/alerts/{quote(id, safe='')}")  # Relative, to work behind a proxy's prefix.


@router.get("/v1/deliveries", response_model=schemas.Page[schemas.Delivery])
def list_deliveries(caller: Reader, service: Running, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """The outbox, newest first: messages that wait, that were delivered, and that were given up."""

    def visible(before: int | None) -> Iterator[Delivery]:
        while found := stored.outbox.find(before, max(limit + 1, 100)):
            yield from (delivery for delivery in found if caller.sees(delivery.message["data"]["model"]))
            before = found[-1].number

    def shown(delivery: Delivery) -> dict[str, Any]:
        due = delivery.due_at if delivery.state == "pending" else None
        return asdict(delivery) | {"type": delivery.message["type"], "next_attempt_at": due}

    with service.core.state.read() as stored:
        return page(visible(place(cursor, Position)), limit, lambda delivery: delivery.number, shown)


@router.get("/v1/events", response_model=schemas.Page[schemas.Event])
def list_events(
    caller: Reader,
    service: Running,
    model: str | None = None,
    start: From = None,
    to: To = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Deploys and the like, newest first. With `model`: its own, and those that name no model."""
    span, before = span_of(start, to, ZoneInfo(service.core.config.timezone)), place(cursor, tuple[Position, int])
    table = service.core.events.events((span[0], min(span[1], before[0] + 1)) if before else span, model or None)

    def visible() -> Iterator[tuple[tuple[int, int], dict[str, Any]]]:
        events = (event for batch in table[::-1].to_batches(1000) for event in batch.to_pylist())
        for time, together in groupby((e for e in events if caller.sees(e["model"])), lambda e: e["timestamp"]):
            # Events have no id; their order of arrival within one instant never changes.
            for number, event in reversed(list(enumerate(reversed(list(together))))):
                if not before or (time, number) < before:
                    yield (time, number), event

    return page(visible(), limit, lambda each: each[0], lambda each: each[1])
