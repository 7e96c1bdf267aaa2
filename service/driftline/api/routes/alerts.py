"""Routes for whoever was paged: alerts, incidents, and the events around them.

A token for some models sees each incident as if their alerts were the only ones in it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Response

from driftline.analysis.examples import example_rows
from driftline.api import schemas
from driftline.api.access import Operator, Reader
from driftline.api.exports import FILE_TYPES, Format, export
from driftline.api.inputs import Cursor, From, Limit, Position, To, page, place, span_of
from driftline.api.queues import SAMPLES
from driftline.api.service import Running
from driftline.config.sources import CheckName
from driftline.domain.incidents import Incident
from driftline.domain.sources import Source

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
    return export(example_rows(service.core.events, alert), form, f"{alert.id}-examples")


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


@router.get("/v1/incidents", response_model=schemas.Page[schemas.Incident])
def list_incidents(
    caller: Reader,
    service: Running,
    model: str | None = None,
    kpi: str | None = None,
    state: Literal["firing", "resolved", ""] = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Alerts grouped by cause, newest first. With `model` or `kpi`: each incident that it has a part in, whole."""
    wanted = {source for source in (Source("model", model or ""), Source("kpi", kpi or "")) if source.name}
    firing, batch = state == "firing" if state else None, max(limit + 1, 100)
    key = attrgetter("fired_at", "id")

    def matching(before: tuple[int, str] | None) -> Iterator[Incident]:
        while found := service.core.incidents(sources=caller.sources, firing=firing, before=before, limit=batch):
            yield from (incident for incident in found if not wanted or wanted.intersection(incident.sources))
            before = key(found[-1])

    incidents = matching(place(cursor, tuple[Position, str]))
    return page(incidents, limit, key, partial(service.shown_incident, caller))


@router.get("/v1/incidents/{id}", response_model=schemas.Incident)
def get_incident(caller: Reader, service: Running, id: str) -> Any:
    return service.shown_incident(caller, service.incident(caller, id))
