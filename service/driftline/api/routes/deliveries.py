"""Routes about the outbox: what was sent, what waits, and what was given up."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from driftline.alerting.dispatcher import is_disabled
from driftline.api import schemas
from driftline.api.access import Operator, Reader
from driftline.api.inputs import Cursor, Limit, Position, page, place
from driftline.api.service import Running, Service
from driftline.channels.base import IncidentChannel
from driftline.domain.sources import Source
from driftline.store.state import Delivery as Stored
from driftline.store.state import State
from driftline.store.state.outbox import DeliveryState

router = APIRouter(prefix="/v1/deliveries", tags=["Alerts"])

# The states that are listed together, group after group. "" is every state.
_ORDERS = {"newest": ("",), "failures_first": ("failed", "pending", "held", "delivered", "dropped")}
_NO_RETRY = {
    "delivered": "this message was delivered",
    "held": "a silence holds this message; end the silence, and it is sent",
    "dropped": "what this message is about ended during a silence, so it is not sent",
}


class Delivery(BaseModel):
    id: str = Field(description="The `webhook-id`.")
    destination: str
    type: str
    model: str | None
    kpi: str | None
    check: str
    subject: str | None
    alert: str
    incident: str | None = Field(description="For a message about a whole incident.")
    state: DeliveryState = Field(description="A silence has `held` it, or `dropped` it because the alert ended first.")
    attempts: int
    created_at: schemas.Time
    next_attempt_at: schemas.Time | None = Field(description="Not before this, nor before earlier messages have gone.")
    last_error: str | None
    destination_disabled: bool = Field(description="It answered 410, and is not called until a retry or a new URL.")


@router.get("", response_model=schemas.Page[Delivery])
def list_deliveries(
    caller: Reader,
    service: Running,
    state: DeliveryState | Literal[""] = "",
    destination: str = "",
    model: str = "",
    kpi: str = "",
    alert: str = "",
    incident: Annotated[str, Query(description="Finds the messages about an incident as a whole.")] = "",
    order: Literal["newest", "failures_first"] = "newest",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """The outbox, newest first. `failures_first` lists what was given up, then what waits, and then the rest."""
    given = {"destination": destination, "alert": alert, "incident": incident}
    groups, sources = (state,) if state else _ORDERS[order], caller.sources_among(model, kpi)
    first_group, first_before = place(cursor, tuple[Position, Position]) or (0, None)

    def visible() -> Iterator[tuple[int, Stored]]:
        for group, group_state in enumerate(groups):
            filters = {name: value for name, value in (given | {"state": group_state}).items() if value}
            before = first_before if group == first_group else None
            while group >= first_group and (found := stored.outbox.find(before, max(limit + 1, 100), **filters)):
                yield from ((group, each) for each in found if sources is None or _source(each) in sources)
                before = found[-1].number

    with service.core.state.read() as stored:
        disabled = _disabled(service, stored)
        return page(visible(), limit, lambda each: (each[0], each[1].number), lambda each: _shown(each[1], disabled))


@router.post("/{id}/retry", response_model=Delivery)
def retry_delivery(caller: Operator, service: Running, id: str) -> Any:
    """Wakes its destination's queue, which goes out in order. A message that was given up takes its old place in it."""
    with service.core.state.write() as stored:
        delivery = next(iter(stored.outbox.find(id=id)), None)
        if delivery is None or not caller.sees_source(_source(delivery)):
            raise HTTPException(404, "there is no such delivery")
        if delivery.state in _NO_RETRY:
            raise HTTPException(409, _NO_RETRY[delivery.state])
        channel = next((c for c in service.core.config.notify if c.destination == delivery.destination), None)
        if channel is None:
            raise HTTPException(409, f"the destination {delivery.destination} is no longer configured")
        later = stored.outbox.delivered_after(delivery)
        if isinstance(channel, IncidentChannel) and channel.deduplicates:  # There, each trigger is its own alert.
            later = [each for each in later if each.repeat == delivery.repeat]
        if later:
            raise HTTPException(409, "a later message about the same thing was delivered, and this one would undo it")
        service.core.triage.retry(stored, delivery)
        return _shown(stored.outbox.find(id=id)[0], _disabled(service, stored))


def _disabled(service: Service, stored: State) -> set[str]:
    return {channel.destination for channel in service.core.config.notify if is_disabled(stored, channel)}


def _source(delivery: Stored) -> Source:
    """An alert of a KPI has no model, and the KPI as its subject."""
    data = delivery.message["data"]
    return Source("model", data["model"]) if data["model"] else Source("kpi", data.get("kpi") or data["subject"])


def _shown(delivery: Stored, disabled: set[str]) -> dict[str, Any]:
    source, data, off = _source(delivery), delivery.message["data"], delivery.destination in disabled
    return asdict(delivery) | {
        "type": delivery.message["type"],
        "model": data["model"],
        "kpi": source.name if source.kind == "kpi" else None,
        "check": data["check"],
        "subject": data["subject"],
        "next_attempt_at": delivery.due_at if delivery.state == "pending" and not off else None,
        "destination_disabled": off,
    }
