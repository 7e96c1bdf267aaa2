"""Routes about one model, or all of them."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from driftline.analysis.summary import summarise
from driftline.api import schemas
from driftline.api import source_view as watched
from driftline.api.access import Admin, Caller, Operator, Reader
from driftline.api.inputs import Cursor, From, JsonObject, Limit, Moment, To, json_body, page, place, span_of
from driftline.api.queues import CHARTS, SUMMARIES
from driftline.api.routes.insight import look_at
from driftline.api.service import Running
from driftline.config.values import suggestion
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.engine.series import Selection
from driftline.engine.status import SourceStatus
from driftline.ingest import canonical, check_name
from driftline_detectors.metrics import series_names

router = APIRouter(prefix="/v1/models", tags=["Models"])

Slice = Annotated[str | None, Query(alias="slice", description="One of the model's `slices`.")]
_CONFIG_BODY = json_body({"$ref": "#/components/schemas/ModelConfig"})


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: Moment = Field(alias="from")
    to: Moment


def _described(core: Driftline, caller: Caller, source: Source, status: SourceStatus | None = None) -> dict[str, Any]:
    described, settings = watched.describe(source, status or core.status(source)), core.settings(source.name)
    configured = {key: getattr(settings, key) or described[key] for key in ("task", "positive_class")}
    if not caller.sees(None):
        settings = schemas.ModelConfigWithoutKpis.model_construct(None, **dict(settings) | {"kpis": None})
    return described | configured | {"settings": settings}


@router.get("", response_model=schemas.Page[schemas.Model])
def list_models(caller: Reader, service: Running, limit: Limit = 100, cursor: Cursor = None) -> Any:
    """By name, each with its settings and the status of each check."""
    core, after, statuses = service.core, place(cursor, str) or "", service.core.statuses()
    models = (s for s in core.sources() if s.kind == "model" and s.name > after and caller.sees(s.name))
    return page(models, limit, lambda source: source.name, lambda s: _described(core, caller, s, statuses.get(s)))


@router.get("/{model}", response_model=schemas.Model)
def get_model(caller: Reader, service: Running, model: str) -> Any:
    """Its settings, and each check's status: `ok`, `breach`, or `unknown` with the reason."""
    return _described(service.core, caller, service.existing(Source("model", model)))


@router.put("/{model}", response_model=schemas.Model, openapi_extra=_CONFIG_BODY)
def configure_model(caller: Admin, service: Running, model: str, block: JsonObject) -> Any:
    """Replaces the settings given here before. A key that the config file sets wins over them."""
    check_name(model, "model")
    if not caller.sees(None) and block.get("kpis") is None:  # It is not shown them, so it cannot send them back.
        with service.core.state.read() as state:
            block["kpis"] = state.sources.settings().get(model, {}).get("kpis")
    service.core.configure(model, block)
    return _described(service.core, caller, Source("model", model))


@router.delete("/{model}", status_code=204)
def delete_model(_: Admin, service: Running, model: str) -> None:
    """Resolves its alerts, and removes its rows, series, alerts and settings for good."""
    service.delete(service.existing(Source("model", model)))


@router.get("/{model}/summary", response_model=schemas.Summary, dependencies=[SUMMARIES])
def summarise_model(
    caller: Reader, service: Running, model: str, slice_name: Slice = None, start: From = None, to: To = None
) -> Any:
    """Statistics of the stored predictions in a range; by default, all of them."""
    query, slice_name = look_at(service, model), service.watched_slice(model, slice_name)
    return summarise(query, span_of(start, to, service.core.settings(model).zone), slice_name, caller.fewest_rows)


@router.get("/{model}/series", response_model=schemas.Page[schemas.Point], dependencies=[CHARTS])
def list_points(
    caller: Reader,
    service: Running,
    model: str,
    name: Annotated[str | None, Query(description="The name of a series; by default, all.")] = None,
    subject: Annotated[str | None, Query(description="A class or a feature.")] = None,
    slice_name: Slice = None,
    start: From = None,
    to: To = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """One point for each series and window, with its expected band, oldest first."""
    core, source = service.core, service.existing(Source("model", model))
    if name and name not in series_names():
        raise HTTPException(422, f"there is no series {name!r}{suggestion(name, series_names())}")
    slice_name = service.watched_slice(model, slice_name)
    if subject and canonical(subject) in core.status(source).classes:
        subject = canonical(subject)
    span = span_of(start, to, core.settings(model).zone)
    selection = Selection([name] if name else [], subject or None, slice_name)
    return watched.points_page(core, source, span, limit, cursor, selection, caller.fewest_rows)


@router.post("/{model}/accept", response_model=schemas.Accepted, openapi_extra=watched.ACCEPT_BODY)
def accept_model(caller: Operator, service: Running, model: str, body: JsonObject) -> Any:
    """Declares the model's present behaviour its new normal, and resolves its alerts as `accepted`."""
    source = service.existing(Source("model", model))
    return watched.accept(service, caller, source, body, service.core.settings(model).zone)


@router.post("/{model}/reference", response_model=schemas.Model, openapi_extra=json_body(Range.model_json_schema()))
def take_reference(caller: Admin, service: Running, model: str, body: JsonObject) -> Any:
    """Makes the stored predictions in a range the model's reference."""
    source, chosen = service.existing(Source("model", model)), Range.model_validate(body)
    try:
        service.core.take_reference(model, span_of(chosen.start, chosen.to, service.core.settings(model).zone))
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    return _described(service.core, caller, source)
