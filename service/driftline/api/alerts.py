"""Routes for whoever was paged: alerts, the messages sent about them, and the events around them."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import groupby
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Query, Response

from driftline.api import schemas
from driftline.api.access import Operator, Reader
from driftline.api.exports import FILE_TYPES, Format, export
from driftline.api.inputs import Cursor, From, Limit, Position, To, page, place, span_of
from driftline.api.queues import SAMPLES
from driftline.api.service import Running
from driftline.config.watched import CheckName
from driftline.store.state import Delivery
from driftline.store.state.outbox import DeliveryState
from driftline.times import micros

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
    sources = caller.sources_among(model, kpi)
    firing, before = state == "firing" if state else None, place(cursor, tuple[Position, str])
    with service.core.state.read() as stored:
        found = stored.alerts.find(sources=sources, check=check or None, firing=firing, before=before, limit=limit + 1)
    return page(found, limit, lambda alert: (alert.fired_at, alert.id), partial(service.shown, caller))


@router.get("/v1/alerts/{id}", response_model=schemas.Alert)
def get_alert(caller: Reader, service: Running, id: str) -> Any:
    return service.shown(caller, service.alert(caller, id))


@router.get(
    "/v1/alerts/{id}/examples",
    response_model=schemas.Page[dict[str, Any]],
    responses={200: {"content": {media_type: {} for media_type in FILE_TYPES.values()}}},
    dependencies=[SAMPLES],
)
def get_examples(
    caller: Operator, service: Running, id: str, form: Annotated[Format, Query(alias="format")] = "json"
) -> Response:
    """The rows that show the change, most typical first, with their labels."""
    alert = service.alert(caller, id)
    return export(service.core.examples(alert), form, f"{alert.id}-examples")


@router.get("/v1/deliveries", response_model=schemas.Page[schemas.Delivery])
def list_deliveries(
    caller: Reader,
    service: Running,
    state: DeliveryState | Literal[""] = "",
    destination: str = "",
    alert: str = "",
    incident: Annotated[str, Query(description="Finds the messages about an incident as a whole.")] = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """The outbox, newest first: messages that wait, that were delivered, and that were given up."""
    filters = {"state": state, "destination": destination, "alert": alert, "incident": incident}

    def visible(before: int | None) -> Iterator[Delivery]:
        while found := stored.outbox.find(before, max(limit + 1, 100), **{k: v for k, v in filters.items() if v}):
            yield from (delivery for delivery in found if caller.sees(delivery.message["data"]["model"]))
            before = found[-1].number

    with service.core.state.read() as stored:
        return page(visible(place(cursor, Position)), limit, lambda delivery: delivery.number, _delivery)


@router.post("/v1/deliveries/{id}/retry", response_model=schemas.Delivery)
def retry_delivery(caller: Operator, service: Running, id: str) -> Any:
    """Tries a message that waits, or that was given up, again now."""
    with service.core.state.write() as stored:
        delivery = next(iter(stored.outbox.find(id=id)), None)
        if delivery is None or not caller.sees(delivery.message["data"]["model"]):
            raise HTTPException(404, "there is no such delivery")
        if delivery.state == "delivered":
            raise HTTPException(409, "this message was delivered")
        if stored.outbox.overtaken(delivery):
            raise HTTPException(409, "a later message about the same thing was delivered, and this one would undo it")
        if delivery.destination not in {channel.destination for channel in service.core.config.notify}:
            raise HTTPException(409, f"the destination {delivery.destination} is no longer configured")
        stored.outbox.retry(delivery, micros(service.core.clock()))
        return _delivery(stored.outbox.find(id=id)[0])


def _delivery(delivery: Delivery) -> dict[str, Any]:
    due = delivery.due_at if delivery.state == "pending" else None
    return asdict(delivery) | {"type": delivery.message["type"], "next_attempt_at": due}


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
