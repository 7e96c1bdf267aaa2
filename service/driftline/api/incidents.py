"""Routes about incidents. A token for some models sees each as if their alerts were the only ones in it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter, HTTPException

from driftline.api import schemas
from driftline.api.access import Caller, Reader
from driftline.api.inputs import Cursor, Limit, Position, page, place
from driftline.api.service import Running, Service
from driftline.incidents import Incident
from driftline.sources import Source

router = APIRouter(prefix="/v1/incidents", tags=["Alerts"])


@router.get("", response_model=schemas.Page[schemas.Incident])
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

    def matching(before: tuple[int, str] | None) -> Iterator[Incident]:
        while found := service.core.incidents(sources=caller.sources, firing=firing, before=before, limit=batch):
            yield from (incident for incident in found if not wanted or wanted.intersection(incident.sources))
            before = _key(found[-1])

    return page(matching(place(cursor, tuple[Position, str])), limit, _key, lambda each: _shown(service, each, caller))


@router.get("/{id}", response_model=schemas.Incident)
def get_incident(caller: Reader, service: Running, id: str) -> Any:
    if (incident := service.core.incident(id, caller.sources)) is None:
        raise HTTPException(404, "there is no such incident")
    return _shown(service, incident, caller)


def _key(incident: Incident) -> tuple[int, str]:
    return incident.fired_at, incident.id


def _shown(service: Service, incident: Incident, caller: Caller) -> dict[str, Any]:
    seen = replace(incident, alerts=[service.seen_by(caller, alert) for alert in incident.alerts])
    return seen.as_json(service.core.base_url, service.core.owner_of(seen))
