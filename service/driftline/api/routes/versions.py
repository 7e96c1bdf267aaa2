"""Routes for a rollout: a model's versions, and how two of them compare."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from driftline.analysis.versions import compare_versions
from driftline.api import schemas
from driftline.api.access import Reader
from driftline.api.inputs import Cursor, From, Limit, Position, To, page, place, span_of
from driftline.api.queues import SAMPLES
from driftline.api.routes.insight import look_at
from driftline.api.service import Running
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.engine.model.versions import tenures
from driftline_detectors.versions import Design, Difference, Verdict

router = APIRouter(prefix="/v1/models/{model}/versions", tags=["Versions"])


class Version(BaseModel):
    version: str
    predictions: int
    first_seen: schemas.Time = Field(description="In all history, whatever the range.")
    last_seen: schemas.Time


class Side(BaseModel):
    version: str
    start: schemas.Time = Field(alias="from")
    to: schemas.Time
    predictions: int
    sampled: int = Field(description="The predictions behind `outputs`.")
    labelled: int = Field(description="The labelled predictions behind `metrics`; also a bounded sample.")
    outputs: dict[str, Any] = Field(description="By series: the mean output, and the share of each class.")
    metrics: dict[str, float | None]
    intervals: dict[str, list[float] | None] = Field(description="Ordinary 95% intervals of the metrics.")
    classes: dict[str, dict[str, Any]]


class Comparison(BaseModel):
    verdict: Verdict = Field(description="On the candidate. It stays valid however often it is asked for.")
    reason: str
    design: Design | None = Field(None, description="The same ids, shared traffic, or one after the other.")
    baseline: Side | None = None
    candidate: Side | None = None
    tests: list[Difference] = Field([], description="The differences on which the verdict rests, the main one first.")
    agreement: dict[str, Any] | None = Field(None, description="For shadow traffic.")


@router.get("", response_model=schemas.Page[Version], dependencies=[SAMPLES])
def list_versions(
    _: Reader,
    service: Running,
    model: str,
    start: From = None,
    to: To = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """From the last to appear."""
    service.existing(Source("model", model))
    span, before = span_of(start, to, service.core.settings(model).zone), place(cursor, tuple[Position, str])
    found = sorted((((t.appeared, t.version), t) for t in tenures(service.core.events, model, span)), reverse=True)
    return page(
        (tenure for key, tenure in found if not before or key < before),
        limit,
        lambda tenure: (tenure.appeared, tenure.version),
        lambda t: {"version": t.version, "predictions": t.rows, "first_seen": t.appeared, "last_seen": t.last},
    )


@router.get("/compare", response_model=Comparison, dependencies=[SAMPLES])
def compare(
    caller: Reader,
    service: Running,
    model: str,
    baseline: Annotated[str | None, Query(description="By default, the busiest other in the candidate's time.")] = None,
    candidate: Annotated[str | None, Query(description="By default, the last to appear in all history.")] = None,
    start: From = None,
    to: To = None,
) -> Any:
    """Two versions side by side, and a verdict that a rollout job may poll."""
    query, span = look_at(service, model), span_of(start, to, service.core.settings(model).zone)
    if baseline and baseline == candidate:
        raise HTTPException(422, "`baseline` and `candidate` are the same version")
    now = micros(service.core.clock())
    return compare_versions(query, baseline or None, candidate or None, span, now, caller.fewest_rows)
