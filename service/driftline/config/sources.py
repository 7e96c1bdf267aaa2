"""The settings of one model or KPI, with their defaults."""

from collections.abc import Container, Mapping
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, field_validator, model_validator

from driftline.config.calendars import holiday_calendar
from driftline.config.conditions import parse_condition
from driftline.config.values import Block, Class, Duration, Holidays, OneOf, TaskName, Window, Zone, refuse_unknown
from driftline.domain.rows import MAX_FEATURES
from driftline.domain.times import micros
from driftline.ingest import Dialect, canonical
from driftline_detectors.checks import CHECKS
from driftline_detectors.metrics import METRICS, family, series_names
from driftline_detectors.tasks import TASKS

CheckName = Annotated[str, OneOf(CHECKS)]
SliceName = Annotated[str, Field(pattern=r"^[\w .-]{1,64}$")]
ColumnName = Annotated[str, Field(min_length=1, max_length=200)]
Subject = Annotated[str | None, BeforeValidator(canonical)]
DateOrder = Literal["day_first", "month_first"]
RowField = Literal["id", "timestamp", "prediction", "score", "proba", "label", "version", "embedding", "features"]


class Limit(Block):
    series: str = Field("value", description="A model's series. A KPI has one, so it needs no name.")
    subject: Subject = Field(None, description="The class or feature, for a series that has one.")
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a limit needs a min, a max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class CheckSetting(Block):
    enabled: bool = True
    severity: Literal["warning", "critical"] | None = None
    min_effect: float | None = Field(default=None, ge=0)
    tolerance: float = Field(default=1.0, ge=1, le=10, description="How many times as far a change must go to alert.")

    one_word = ("enabled", (str, bool))


_DEFAULT_CHECK = CheckSetting()


class FeatureSetting(Block):
    kind: Literal["number", "category", "ignore"] | None = None
    min_effect: float | None = Field(default=None, ge=0)

    one_word = ("kind", (str,))


class SourceConfig(Block):
    """What models and KPIs have in common."""

    owner: str | None = Field(None, max_length=200)
    timezone: Zone = "UTC"
    holidays: Holidays = ()
    grace: Duration | None = None
    archived: bool = False
    false_alarm_budget: float = Field(1.0, gt=0, le=1000, description="False alerts allowed per 90 days.")
    checks: dict[CheckName, CheckSetting] = {}
    limits: list[Limit] = Field([], max_length=100)

    @field_validator("checks", mode="before")
    @classmethod
    def _known_checks(cls, checks: Any) -> Any:
        refuse_unknown(checks if isinstance(checks, Mapping) else (), list(CHECKS), "check")
        return checks

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def calendar(self) -> Container[date]:
        return holiday_calendar(self.holidays) if self.holidays else frozenset()

    @property
    def step(self) -> int:
        """The length of a window, in microseconds; an hour for a KPI that has none."""
        return micros(getattr(self, "window", None) or timedelta(hours=1))

    def check(self, name: str) -> CheckSetting:
        return self.checks.get(name, _DEFAULT_CHECK)


class ModelConfig(SourceConfig):
    task: TaskName | None = None
    positive_class: Class | None = None
    window: Window = timedelta(hours=1)
    labels_mature_after: Duration | None = None
    columns: dict[RowField, str] = {}
    inputs: list[ColumnName] = Field([], max_length=MAX_FEATURES, description="In order, for inputs without names.")
    outputs: list[ColumnName] = Field([], max_length=MAX_FEATURES, description="The same for outputs.")
    date_order: DateOrder | None = None
    features: dict[str, FeatureSetting] = {}
    protected: list[str] = []
    favorable_class: Class | None = None
    class_map: dict[Class, Class] = {}
    training_error: float | None = Field(
        None, ge=0, description="On its training data: the share that it got wrong, or its mean absolute error."
    )
    kpis: list[str] = []
    slices: dict[SliceName, Annotated[str, Field(max_length=1000)]] = Field({}, max_length=20)

    @field_validator("slices")
    @classmethod
    def _readable(cls, slices: dict[str, str]) -> dict[str, str]:
        for condition in slices.values():
            parse_condition(condition)
        return slices

    @field_validator("limits")
    @classmethod
    def _known_series(cls, limits: list[Limit]) -> list[Limit]:
        for limit in limits:
            if "series" not in limit.model_fields_set:
                raise ValueError(f"a model's limit needs a series, such as {family('quality')[0].name}")
            refuse_unknown([limit.series], series_names(), "series")
            edges = (limit.min or 0, limit.max or 0)
            if METRICS[limit.series].range == (0, 1) and not all(0 <= edge <= 1 for edge in edges):
                raise ValueError(f"{limit.series} runs from 0 to 1, so write 80% as 0.8")
        return limits

    @property
    def dialect(self) -> Dialect:
        columns = {str(field): column for field, column in self.columns.items()}
        order, task = day_first(self.date_order), TASKS.get(self.task or "")
        numeric, scores = (task.is_numeric, task.has_positive_class) if task else (False, False)
        return Dialect(
            self.zone, columns, order, numeric, inputs=self.inputs, outputs=self.outputs, fraction_is_score=scores
        )


class KpiConfig(SourceConfig):
    window: Window | None = Field(None, description="With an aggregate; 1h by default.")
    aggregate: Literal["sum", "mean", "count", "min", "max", "median"] | None = None
    direction: Literal["up", "down", "both"] | None = None

    @model_validator(mode="after")
    def _window_has_aggregate(self) -> Self:
        if self.window and not self.aggregate:
            raise ValueError("a KPI with a window needs an aggregate: sum, mean, count, min, max or median")
        return self


def day_first(order: DateOrder | None) -> bool | None:
    return None if order is None else order == "day_first"
