"""Routes about KPIs. A KPI's name may hold slashes."""

from typing import Any

from fastapi import APIRouter

from driftline.api import schemas
from driftline.api import source_view as watched
from driftline.api.access import Admin, Operator, Reader
from driftline.api.inputs import Cursor, From, JsonObject, Limit, Position, To, page, place, span_of
from driftline.api.queues import CHARTS
from driftline.api.service import Running
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.engine.disclosure import ANY_ROWS
from driftline.engine.series import Selection
from driftline.engine.status import SourceStatus

router = APIRouter(prefix="/v1/kpis", tags=["KPIs"])


def _described(core: Driftline, source: Source, status: SourceStatus | None = None) -> dict[str, Any]:
    return watched.describe(source, status or core.status(source)) | {"settings": core.settings_of(source)}


@router.get("", response_model=schemas.Page[schemas.Kpi])
def list_kpis(caller: Reader, service: Running, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """By name, each with its settings and the status of each check."""
    core, after, statuses = service.core, place(cursor, str) or "", service.core.statuses()
    kpis = (s for s in core.sources() if s.kind == "kpi" and s.name > after and caller.sees_source(s))
    return page(kpis, limit, lambda source: source.name, lambda s: _described(core, s, statuses.get(s)))


# Before the next route, which would take "/links" for the end of a name.
@router.get("/{kpi:path}/links", response_model=schemas.Page[schemas.Link], dependencies=[CHARTS])
def list_links(_: Reader, service: Running, kpi: str, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """The models' series that it moves with once seasons are removed, strongest first. Association, not proof."""
    service.existing(Source("kpi", kpi))
    after = place(cursor, Position) or 0
    links = (each for each in enumerate(service.core.links(kpi), 1) if each[0] > after)
    return page(links, limit, lambda each: each[0], lambda each: each[1])


@router.get("/{kpi:path}", response_model=schemas.KpiPoints, dependencies=[CHARTS])
def get_kpi(
    _: Reader, service: Running, kpi: str, start: From = None, to: To = None, limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Its status, and its points with their expected band, oldest first."""
    core, source = service.core, service.existing(Source("kpi", kpi))
    span = span_of(start, to, core.config.kpi(kpi).zone)
    return _described(core, source) | watched.points_page(core, source, span, limit, cursor, Selection(), ANY_ROWS)


@router.delete("/{kpi:path}", status_code=204)
def delete_kpi(_: Admin, service: Running, kpi: str) -> None:
    """Resolves its alerts, and removes its points and alerts for good."""
    service.delete(service.existing(Source("kpi", kpi)))


@router.post("/{kpi:path}/accept", response_model=schemas.Accepted, openapi_extra=watched.ACCEPT_BODY)
def accept_kpi(caller: Operator, service: Running, kpi: str, body: JsonObject) -> Any:
    """Declares the KPI's present level its new normal, and resolves its alerts as `accepted`."""
    source = service.existing(Source("kpi", kpi))
    return watched.accept(service, caller, source, body, service.core.config.kpi(kpi).zone)
