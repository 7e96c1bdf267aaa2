"""Routes about incidents. A token for some models sees each as if their alerts were the only ones in it."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter

from driftline.api import schemas
from driftline.api.access import Reader
from driftline.api.inputs import Cursor, Limit, Position, page, place
from driftline.api.service import Running
from driftline.domain.incidents import Incident
from driftline.domain.sources import Source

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

    return page(matching(place(cursor, tuple[Position, str])), limit, _key, partial(service.shown_incident, caller))


@router.get("/{id}", response_model=schemas.Incident)
def get_incident(caller: Reader, service: Running, id: str) -> Any:
    return service.shown_incident(caller, service.incident(caller, id))


def _key(incident: Incident) -> tuple[int, str]:
    return incident.fired_at, incident.id
