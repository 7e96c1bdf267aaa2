"""What the API answers, as the OpenAPI pages show it."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from driftline.config import KpiConfig, ModelConfig, Role
from driftline.domain.alerts import ActionKind, Matcher, Severity, Verdict
from driftline.domain.times import rfc3339
from driftline_detectors.finding import Status
from driftline_detectors.versions import Verdict as VersionOutcome

T = TypeVar("T")

_AS_TEXT = BeforeValidator(lambda time: time if isinstance(time, str) else rfc3339(time))
Time = Annotated[str, _AS_TEXT, Field(json_schema_extra={"format": "date-time"})]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str
    title: str
    status: int
    detail: str


class RowProblem(BaseModel):
    row: int
    field: str | None
    detail: str


class Ingested(BaseModel):
    accepted: int = Field(description="Rows that are now durable.")
    duplicates: int = Field(description="Rows that were already stored.")
    rejected: int
    errors: list[RowProblem] = Field(description="Why the first of the rejected rows were refused.")


class Check(BaseModel):
    status: Status
    reason: str


class Reference(BaseModel):
    version: str | None = Field(description="Null for the reference of every version that has none of its own.")
    kind: Literal["uploaded", "range", "learned", "learning"]
    rows: int
    start: Time | None
    end: Time | None


class Watched(BaseModel):
    name: str
    checks: dict[str, Check]
    evaluated_at: Time | None
    judged_until: Time | None = Field(description="The end of the last window evaluated.")
    live: bool = Field(description="Whether rows arrive as they happen, so that their stopping would be an outage.")
    grace_seconds: float = Field(description="How long a window waits for late rows.")
    progress: float | None = Field(description="While it catches up, the share of its history that has been evaluated.")
    error: str | None = Field(description="Why the last evaluation failed.")


class Estimate(BaseModel):
    trusted: bool
    reason: str


class LabelProblem(BaseModel):
    reason: str


class VersionVerdict(BaseModel, from_attributes=True):
    baseline: str
    candidate: str
    verdict: VersionOutcome
    reason: str


class ModelConfigWithoutKpis(ModelConfig):
    """The settings as a token for some models sees them."""

    kpis: None = None  # type: ignore[assignment]


class Model(Watched):
    task: str | None = Field(description="As configured, or else as inferred.")
    positive_class: str | None
    classes: list[str]
    features: dict[str, str] = Field(description="Each feature's kind.")
    references: list[Reference]
    labels_mature_after_seconds: float | None
    versions: VersionVerdict | None = Field(description="The verdict on the newest version, if two served lately.")
    estimate: Estimate | None = Field(None, description="Whether quality estimated without labels can be trusted.")
    label_problem: LabelProblem | None = Field(description="Why its labels cannot measure quality.")
    settings: ModelConfigWithoutKpis | ModelConfig


class Kpi(Watched):
    settings: KpiConfig


class Point(BaseModel):
    timestamp: Time = Field(description="The start of the window, or the time of the KPI point.")
    name: str
    subject: str | None = Field(description="The class or feature, for a series that has one.")
    value: float | None
    low: float | None = Field(description="The bottom of the expected band.")
    high: float | None
    expected: float | None
    level: float | None = Field(description="The expectation without its daily and weekly pattern.")
    season: float | None = Field(description="expected - level")
    residual: float | None = Field(description="value - expected")


class KpiPoints(Page[Point], Kpi):
    pass


class Summary(BaseModel, extra="allow"):
    """Statistics of stored predictions. One that is undefined is null.

    For a caller who may not see rows, `widened_to` gives the range that was read, if it is not the one asked for.
    `based_on` gives the `predictions` and the `labelled` ones behind the statistics, if those are not all in the range.
    """

    predictions: int
    labelled: int
    label_coverage: float | None = None
    classes: dict[str, dict[str, Any]] = Field(description="By class: `predicted`, `labelled`, and its own metrics.")
    metrics: dict[str, float | None]
    intervals: Any = Field(None, description="Confidence intervals of the metrics.")
    confusion: Any = None
    calibration: Any = None
    fairness: Any = Field(None, description="By protected column, group and rate: how it compares with the best.")
    features: dict[str, dict[str, Any]] = Field(description="By feature: `kind`, `missing`, `mean` or `top`, `drift`.")
    unknown: str | None = Field(None, description="Why the labels cannot measure quality, and what to send or set.")
    withheld: str | None = Field(None, description="Why values are left out for a caller who may not see rows.")


class Link(BaseModel):
    model: str
    series: str
    subject: str | None
    lag_seconds: int = Field(description="How long after the series the KPI moves.")
    correlation: float
    points: int
    detail: str


class Cause(BaseModel, extra="allow"):
    """Some have more: a feature's `share` of the change, an event's `time`, a model's own `alert`."""

    kind: Literal["feature", "slice", "version", "event", "model"]
    name: str
    detail: str


class Signature(BaseModel):
    by: str | None = Field(description="The token's name or, where no tokens are set, what the request said.")
    at: Time
    comment: str | None


class Feedback(Signature):
    verdict: Verdict


class Alert(BaseModel):
    id: str
    check: str
    model: str | None = Field(description="Null for a KPI.")
    subject: str | None
    labels: dict[str, str] = Field(
        description="Which part of its source it is about, such as a `class`, `feature`, `slice` or `version`; "
        "empty for the whole."
    )
    severity: Severity
    state: Literal["firing", "resolved"]
    incident: str | None
    started_at: Time = Field(description="When the change began.")
    fired_at: Time = Field(description="The first moment at which the evidence was there.")
    resolved_at: Time | None
    headline: str = Field(description="What happened, in a few words.")
    summary: str
    observed: float | None
    expected: tuple[float | None, float | None] | None = Field(description="Null on a side that has no bound.")
    resolution: str | None = Field(
        description="`recovered`, `new_level`, `accepted`, `superseded`, `withdrawn` or `archived`."
    )
    resolution_summary: str | None
    impact: float | None = Field(
        description="For a KPI, its distance from what was expected: in all if its `aggregate` is sum or count, "
        "or else on average."
    )
    causes: list[Cause] = Field(description="Likeliest first.")
    examples: list[str] = Field(description="Ids of predictions that show the change, most typical first.")
    silenced: bool
    acceptable: bool = Field(description="Whether accepting its incident can make it normal.")
    feedback: Feedback | None
    url: str | None


class Happening(BaseModel):
    time: Time
    kind: str = Field(description="`event`, `firing`, `resolved`, or the kind of an action.")
    alert: str | None
    text: str
    by: str | None = None
    comment: str | None = None


class Silence(BaseModel):
    id: str
    matcher: Matcher
    state: Literal["active", "ended"]
    created_at: Time
    until: Time
    by: str | None
    comment: str | None
    ended_by: str | None


class Incident(BaseModel):
    id: str
    state: Literal["firing", "resolved"]
    severity: Severity
    owner: str | None
    summary: str
    lead: str = Field(description="The alert nearest to the cause.")
    started_at: Time
    fired_at: Time
    resolved_at: Time | None
    models: list[str]
    kpis: list[str]
    causes: list[Cause]
    alerts: list[Alert] = Field(description="Oldest first.")
    timeline: list[Happening]
    acknowledged: Signature | None = Field(description="Null again if it turns critical, or comes back after its end.")
    silenced: bool = Field(description="Whether every alert that fires is.")
    gravest: str | None = Field(None, description="The alert that gives the incident its title and `summary`.")
    acknowledgements: list[Signature] = Field([], description="All that stand; `acknowledged` is the first.")
    accepted: Signature | None = Field(None, description="Set while its change is accepted as the new normal.")
    silenced_until: Time | None = Field(None, description="While it is `silenced`: when it is next heard of.")
    silences: list[Silence] = Field([], description="Those in force over its alerts, as far as the token sees them.")
    url: str | None


class Action(Signature):
    kind: ActionKind
    model: str | None
    kpi: str | None
    check: str | None
    alert: str | None


class Mark(Feedback):
    model: str | None
    kpi: str | None
    check: str
    alert: str
    tolerance: float = Field(description="The check's, with all of its marks.")
    effect: str


class Me(BaseModel):
    name: str | None
    role: Role
    models: list[str] | None = Field(description="Null for all of them, and KPIs.")
    tokens_required: bool


class Accepted(BaseModel):
    resolved: list[Alert]


class Event(BaseModel):
    timestamp: Time
    model: str | None
    kind: str | None
    text: str


class SourceName(BaseModel):
    kind: Literal["model", "kpi"]
    name: str


class Evaluated(BaseModel):
    failed: list[SourceName] = Field(description="Sources that could not be evaluated; their `error` says why.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
