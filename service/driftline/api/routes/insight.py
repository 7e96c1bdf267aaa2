"""What is known of a model without its labels."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from driftline.analysis.explanations import audit_sample, explanations, importance
from driftline.analysis.query import ModelQuery
from driftline.api import schemas
from driftline.api.access import Operator, Reader
from driftline.api.inputs import From, To, span_of
from driftline.api.queues import SAMPLES
from driftline.api.service import Running, Service
from driftline.domain.sources import Source
from driftline.engine.artifacts import ArtifactStore
from driftline_detectors.auxiliary.diagnosis import Diagnosis, diagnose
from driftline_detectors.auxiliary.surrogate import Surrogate
from driftline_detectors.checks import ranked_checks

router = APIRouter(prefix="/v1/models/{model}", tags=["Models"])


class Imitation(BaseModel):
    fidelity: float = Field(description="How well the surrogate imitates the model, from 0 to 1. Under 0.8, beware.")
    output: Literal["log_odds", "prediction", "class"] = Field(description="What it imitates.")


class Weight(BaseModel):
    feature: str
    importance: float = Field(description="Its share of the mean absolute Shapley values.")
    drift: float | None = Field(description="The Jensen-Shannon distance from the reference.")
    weighted_drift: float | None


class Importance(Imitation):
    items: list[Weight]


class Row(BaseModel):
    id: str | None
    timestamp: schemas.Time
    version: str | None
    prediction: str | None
    score: float | None


class Contribution(BaseModel):
    feature: str
    value: float | str | None
    contribution: float


class Explanation(Row):
    base: float
    imitated: float = Field(description="The surrogate's output: the base and all contributions.")
    contributions: list[Contribution]


class Explanations(Imitation):
    items: list[Explanation]


def look_at(service: Service, model: str) -> ModelQuery | None:
    """None for a model that has settings and no rows."""
    core, source = service.core, service.existing(Source("model", model))
    if not core.has_rows(source):
        return None
    return ModelQuery.at(core.events, model, core.settings(model), core.choice(source), core.status(source))


def _with_surrogate(service: Service, model: str) -> tuple[ModelQuery, Surrogate]:
    query = look_at(service, model)
    if query and (surrogate := ArtifactStore(service.core.state, query.source).get(Surrogate, query.status.surrogate)):
        return query, surrogate
    name = next(check.name for check in ranked_checks() if Surrogate in check.auxiliary)
    status = service.core.status(Source("model", model)).checks.get(name)
    raise HTTPException(404, "the model has no surrogate" + (f" ({name}: {status.reason})" if status else ""))


@router.get("/importance", response_model=Importance, dependencies=[SAMPLES])
def rank_features(caller: Reader, service: Running, model: str, start: From = None, to: To = None) -> Any:
    """Each feature's importance, and its drift in a range: by default, the newest 5,000 rows or so."""
    query, surrogate = _with_surrogate(service, model)
    items = importance(query, surrogate, span_of(start, to, query.reader.settings.zone), caller.fewest_rows)
    return {"fidelity": surrogate.fidelity, "output": surrogate.output, "items": items}


@router.get("/explanations", response_model=Explanations, dependencies=[SAMPLES])
def explain_decisions(
    _: Operator,
    service: Running,
    model: str,
    ids: Annotated[list[str] | None, Query(alias="id", max_length=100, description="By default, a sample.")] = None,
    start: From = None,
    to: To = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    """Shapley values of the surrogate, for the rows with these ids or for a sample that is the same every time."""
    query, surrogate = _with_surrogate(service, model)
    span = span_of(start, to, query.reader.settings.zone)
    rows = service.core.events.rows_by_id(model, ids, span)[-limit:] if ids else audit_sample(query, span, limit)
    items = explanations(query, surrogate, rows)
    if ids and not items:
        raise HTTPException(404, "there is no prediction with such an id")
    return {"fidelity": surrogate.fidelity, "output": surrogate.output, "items": items}


@router.get("/diagnosis")
def diagnose_model(_: Reader, service: Running, model: str) -> Diagnosis:
    """Whether today's error is bias, variance, input shift or concept shift, and what usually helps."""
    status = service.core.status(service.existing(Source("model", model)))
    return diagnose(status.errors, service.core.settings(model).training_error)
