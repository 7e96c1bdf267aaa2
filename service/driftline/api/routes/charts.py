"""What the web pages draw. Each route gives a whole range in one answer, however long the range is."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import BaseModel, Field

from driftline.api import schemas
from driftline.api.access import Reader
from driftline.api.inputs import From, To, span_of
from driftline.api.queues import CHARTS, SAMPLES
from driftline.api.routes.insight import look_at
from driftline.api.service import Running
from driftline.config.sources import Limit
from driftline.config.values import parse_duration, suggestion
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, micros
from driftline.engine.series import Selection
from driftline.store.events import Span
from driftline.web.charts import Extent, drawn
from driftline.web.dates import date_zones
from driftline.web.distributions import distributions
from driftline.web.evidence import charts_of, suspect_of
from driftline.web.pooling import series_to_draw
from driftline_detectors.metrics import series_names

router = APIRouter(prefix="/v1/charts", tags=["Charts"])

_EARLIEST, _LATEST = (micros(datetime(year, 1, 1, tzinfo=UTC)) for year in (1000, 9000))

Points = Annotated[int, Query(ge=10, le=5000, description="The most points in a series, not counting gaps.")]
Last = Annotated[
    str | None,
    Query(pattern=r"^(all|[1-9]\d{0,3}[smhdw])$", description="Such as `7d`, back from the newest data; or `all`."),
]


class Line(BaseModel):
    name: str
    subject: str | None
    time: list[int] = Field(description="Unix milliseconds: the start of each window, or the time of a KPI point.")
    value: list[float | None] = Field(description="Null marks a gap.")
    low: list[float | None]
    high: list[float | None]
    expected: list[float | None]
    pooled: list[tuple[int, int, int] | None] = Field(
        description="For a point that joins windows with few rows: the time of the first, of the last, and their rows."
    )


Zone = Annotated[str | None, Field(description="Where the times are dates: the time zone that they are dates in.")]


class Ranged(BaseModel):
    start: schemas.Time = Field(alias="from")
    to: schemas.Time
    zone: Zone


class Chart(Ranged):
    window: int = Field(description="The milliseconds that a point covers.")
    series: list[Line]
    too_few_rows: list[str] = Field(description="The names of series that have too few rows for a point.")


class ModelChart(Chart):
    explainable: bool = Field(description="Whether the model has a surrogate, and so importances and explanations.")


class Spread(BaseModel):
    """Each pair is the reference's figure, and then the range's."""

    bins: list[str | list[float | None] | None] = Field(description="A value, null for all others, or two edges.")
    shares: list[list[float] | None]


class FeatureSpread(Spread):
    kind: str
    in_reference: bool = Field(description="False if there is a reference, and none of its rows has this feature.")
    unusable: list[float | None] = Field(description="The share of rows that are missing, broken or of another kind.")
    drift: dict[str, float | None]


class Distributions(BaseModel):
    rows: list[int] = Field(description="The sizes of the two samples.")
    outputs: dict[str, Spread]
    features: dict[str, FeatureSpread]


class AlertChart(BaseModel):
    window: int
    zone: Zone
    slice: str | None
    series: Line
    limits: list[Limit]


class Suspect(FeatureSpread):
    model: str
    feature: str


class Evidence(Ranged):
    charts: dict[str, AlertChart] = Field(description="By alert, for 20 at most.")
    suspect: Suspect | None


class DateZones(BaseModel):
    models: dict[str, str]
    kpis: dict[str, str]


@dataclass(frozen=True)
class _Range:
    start: From = None
    to: To = None
    last: Last = None

    def of(self, core: Driftline, source: Source, extent: Extent, usual: Span) -> Span:
        if self.start or self.to:
            if self.last:
                raise HTTPException(422, "give `last`, or `from` and `to`, not both")
            start, end = span_of(self.start, self.to, core.settings_of(source).zone)
            if any(abs(edge) != FOREVER and not _EARLIEST < edge < _LATEST for edge in (start, end)):
                raise HTTPException(422, "a chart's range lies between the years 1000 and 9000")
            start = min(extent.start, end) if start == -FOREVER else start
            return start, max(extent.end, start) if end == FOREVER else end
        if self.last in (None, "all"):
            return (extent.start, extent.end) if self.last else usual
        return extent.end - micros(parse_duration(self.last)), extent.end


Range = Annotated[_Range, Depends()]


async def most_points_read() -> float:
    """What one chart may read of a model's stored series: about 100 MB."""
    return 2_000_000


@router.get("/dates", response_model=DateZones, dependencies=[CHARTS])
def list_date_zones(caller: Reader, service: Running) -> Any:
    """The models and KPIs whose times are dates, each with the time zone that they are dates in."""
    zones = date_zones(service.core, filter(caller.sees_source, service.core.sources()))
    return {f"{kind}s": {s.name: zone for s, zone in zones.items() if s.kind == kind} for kind in ("model", "kpi")}


@router.get("/models/{model}", response_model=ModelChart, dependencies=[CHARTS])
def chart_model(
    _: Reader,
    service: Running,
    model: str,
    chosen: Range,
    most_read: Annotated[float, Depends(most_points_read)],
    name: Annotated[list[str] | None, Query(description="A series; may be repeated. By default, all.")] = None,
    subject: str | None = None,
    slice_name: Annotated[str | None, Query(alias="slice")] = None,
    points: Points = 600,
) -> Any:
    """Its series as columns. A long one keeps the highs, the lows and what left its band.

    Windows of a share or a mean are joined until each point rests on 30 rows.
    """
    source = service.existing(Source("model", model))
    for unknown in set(name or ()) - set(series_names()):
        raise HTTPException(422, f"there is no series {unknown!r}{suggestion(unknown, series_names())}")
    slice_name = service.watched_slice(model, slice_name)
    chart = _chart(service.core, source, chosen, points, Selection(name or [], subject, slice_name, most_read))
    return chart | {"explainable": service.core.status(source).surrogate is not None}


@router.get("/kpis/{kpi:path}", response_model=Chart, dependencies=[CHARTS])
def chart_kpi(_: Reader, service: Running, kpi: str, chosen: Range, points: Points = 600) -> Any:
    return _chart(service.core, service.existing(Source("kpi", kpi)), chosen, points, Selection(["value"]))


@router.get("/models/{model}/distributions", response_model=Distributions, dependencies=[SAMPLES])
def chart_distributions(caller: Reader, service: Running, model: str, start: From = None, to: To = None) -> Any:
    """Its outputs and features beside the reference's, from samples of 20,000 rows at most."""
    query, span = look_at(service, model), span_of(start, to, service.core.settings(model).zone)
    with service.core.state.read() as state:
        firing = state.alerts.find(sources=[Source("model", model)], firing=True)
    classes = {alert.labels["class"] for alert in firing if "class" in alert.labels}
    return distributions(query, span, fewest=caller.fewest_rows, classes=classes)


@router.get("/incidents/{id}", response_model=Evidence, dependencies=[SAMPLES])
def chart_incident(caller: Reader, service: Running, id: str, chosen: Range, points: Points = 600) -> Any:
    """The series that shows each of its alerts best, and the values of the feature likeliest to be the cause."""
    core, incident = service.core, service.incident(caller, id)
    extent = Extent.of(core, source := incident.lead.source)
    span = chosen.of(core, source, extent, extent.around(incident.started_at, incident.resolved_at))
    query = look_at(service, source.name) if source.kind == "model" else None
    charts, suspect = charts_of(core, incident, span, points), suspect_of(query, incident.lead, caller.fewest_rows)
    return {"from": span[0], "to": span[1], "zone": extent.zone, "charts": charts, "suspect": suspect}


def _chart(core: Driftline, source: Source, chosen: _Range, points: int, selection: Selection) -> dict[str, Any]:
    with core.state.read() as state:
        onsets = [alert.started_at for alert in state.alerts.find(sources=[source], firing=True)]
    extent = Extent.of(core, source)
    span = chosen.of(core, source, extent, extent.usual(onsets, micros(core.clock())))
    series, too_few_rows = [], set()
    for each in series_to_draw(core, source, span, selection):
        if each.points:
            series.append(drawn(each, extent.window, points))
        else:
            too_few_rows.add(each.name)  # Without its subject, which may be one row's label.
    chart = {"from": span[0], "to": span[1], "zone": extent.zone, "window": extent.window // 1000}
    return chart | {"series": series, "too_few_rows": sorted(too_few_rows)}
