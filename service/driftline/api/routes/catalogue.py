"""The route that describes the registered checks, metrics and tasks, so that a client need not know them."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from driftline.api.access import Reader
from driftline_detectors.checks import ranked_checks
from driftline_detectors.metrics import METRICS, metrics_of
from driftline_detectors.tasks import TASKS

router = APIRouter(tags=["Charts"])


class CheckEntry(BaseModel):
    title: str
    charts: list[str] = Field(description="The families of metrics that show its faults.")
    subject_label: str | None = Field(description="What the subject of its alerts is, unless it is a metric.")
    configured: bool = Field(description="Whether the owner sets its thresholds.")
    outage: bool = Field(description="Whether its alerts mean that data has stopped.")


class MetricEntry(BaseModel):
    title: str
    short_title: str | None
    family: str
    basis: str = Field(description="What it is worked out from: `rows`, `labels` or `estimate`.")
    subject: str | None = Field(description="`class`, `feature` or `group`, if it has a series for each.")
    unit: str = Field(description="`percent`, `number` or `difference`.")
    is_main: bool = Field(description="Whether it is the first measure of quality of the tasks that have it.")
    estimates: str | None = Field(description="For an estimate, the metric that it estimates.")
    needs_probabilities: bool
    why_undefined: str | None = Field(description="`{}` stands for the subject.")


class TaskEntry(BaseModel):
    title: str
    has_classes: bool
    has_positive_class: bool
    series: list[str] = Field(description="The metrics for which a model with this task has series.")


class Catalogue(BaseModel):
    checks: dict[str, CheckEntry] = Field(description="From cause to effect.")
    metrics: dict[str, MetricEntry]
    tasks: dict[str, TaskEntry]


@router.get("/v1/catalogue", response_model=Catalogue)
def get_catalogue(_: Reader) -> Any:
    """Every check, metric and task, by name."""
    return {
        "checks": {check.name: _fields(CheckEntry, check) for check in ranked_checks()},
        "metrics": {n: _fields(MetricEntry, m, estimates=m.estimates and m.estimates.name) for n, m in METRICS.items()},
        "tasks": {n: _fields(TaskEntry, t, series=[m.name for m in metrics_of(t)]) for n, t in TASKS.items()},
    }


def _fields(schema: type[BaseModel], entry: object, **derived: Any) -> dict[str, Any]:
    return {name: derived[name] if name in derived else getattr(entry, name) for name in schema.model_fields}
