"""Every setting, with its default."""

import base64
import binascii
import hashlib
from collections.abc import Container, Mapping
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from driftline.conditions import parse_condition
from driftline.config.values import Class, Duration, Holidays, Window, Zone, holiday_calendar, suggestion
from driftline.ingest import Dialect, canonical
from driftline.times import micros

CheckName = Literal[
    "seasonal_anomaly",
    "no_data",
    "class_imbalance",
    "novel_class",
    "class_fusion",
    "prediction_bias",
    "performance",
    "feature_drift",
    "data_quality",
    "fairness",
    "limit",
]
CHECKS: tuple[str, ...] = get_args(CheckName)
Role = Literal["ingest", "read", "operator", "admin"]
SliceName = Annotated[str, Field(pattern=r"^[\w .-]{1,64}$")]
DateOrder = Literal["day_first", "month_first"]
RowField = Literal["id", "timestamp", "prediction", "score", "proba", "label", "version", "embedding", "features"]

CLASS_SERIES = ("predicted_share", "label_share", "precision", "recall")
FEATURE_SERIES = ("drift", "missing_share")
SERIES = (
    *("volume", "mean_score", "mean_prediction", "prediction_bias", "label_coverage", "disparate_impact"),
    *("accuracy", "f1", "roc_auc", "log_loss", "mae", "rmse"),
    *CLASS_SERIES,
    *FEATURE_SERIES,
)
_SHARES = ("mean_score", "label_coverage", "accuracy", "f1", "roc_auc", *CLASS_SERIES, *FEATURE_SERIES)


def refuse_unknown(keys: Any, known: list[str], what: str) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown {what} '{key}'" + suggestion(str(key), known))


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// URL")
    return url


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)

    @classmethod
    def _expand(cls, data: Any) -> Any:
        """Turn a block's one-word form into its full form."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls._expand({} if data is None else data)
        if not isinstance(data, Mapping):
            return data
        refuse_unknown(data, list(cls.model_fields), "key")
        return {key: value for key, value in data.items() if value is not None}


class Limit(Block):
    series: str = Field("value", description="A model's series. A KPI has one, so it needs no name.")
    subject: str | None = Field(None, description="The class or feature, for a series that has one.")
    min: float | None = None
    max: float | None = None

    @field_validator("subject", mode="before")
    @classmethod
    def _as_text(cls, subject: object) -> str:
        return canonical(subject)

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

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, str | bool) else data


class FeatureSetting(Block):
    kind: Literal["number", "category", "ignore"] | None = None
    min_effect: float | None = Field(default=None, ge=0)

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data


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
        return next((setting for check, setting in self.checks.items() if check == name), _DEFAULT_CHECK)


_DEFAULT_CHECK = CheckSetting()


class ModelConfig(SourceConfig):
    task: Literal["binary", "multiclass", "regression"] | None = None
    positive_class: Class | None = None
    window: Window = timedelta(hours=1)
    labels_mature_after: Duration | None = None
    columns: dict[RowField, str] = {}
    date_order: DateOrder | None = None
    features: dict[str, FeatureSetting] = {}
    protected: list[str] = []
    favorable_class: Class | None = None
    class_map: dict[Class, Class] = {}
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
                raise ValueError("a model's limit needs a series, such as accuracy")
            refuse_unknown([limit.series], list(SERIES), "series")
            if limit.series in _SHARES and not all(0 <= edge <= 1 for edge in (limit.min or 0, limit.max or 0)):
                raise ValueError(f"{limit.series} runs from 0 to 1, so write 80% as 0.8")
        return limits

    @property
    def dialect(self) -> Dialect:
        columns = {str(field): column for field, column in self.columns.items()}
        return Dialect(self.zone, columns, _day_first(self.date_order), numeric_target=self.task == "regression")


class KpiConfig(SourceConfig):
    window: Window | None = Field(None, description="With an aggregate; 1h by default.")
    aggregate: Literal["sum", "mean", "count", "min", "max", "median"] | None = None
    direction: Literal["up", "down", "both"] | None = None

    @model_validator(mode="after")
    def _window_has_aggregate(self) -> Self:
        if self.window and not self.aggregate:
            raise ValueError("a KPI with a window needs an aggregate: sum, mean, count, min, max or median")
        return self


class Webhook(Block):
    type: Literal["webhook"]
    name: str | None = Field(None, pattern=r"^[\w.-]{1,64}$", description="How logs and metrics call it.")
    url: SecretStr  # A URL is often a credential.
    secret: SecretStr | None = None

    @property
    def destination(self) -> str:
        """What the outbox files its messages under. Give a name, and they survive a change of URL."""
        return self.name or f"{self.type}-{hashlib.sha256(self.url.get_secret_value().encode()).hexdigest()[:8]}"

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        _http_url(url.get_secret_value())
        return url

    @field_validator("secret")
    @classmethod
    def _is_key(cls, secret: SecretStr) -> SecretStr:
        try:
            size = len(base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True))
        except (binascii.Error, ValueError):
            size = 0
        if size < 24:
            raise ValueError("must be whsec_ and 24 or more random bytes in base64; `driftline secret` makes one")
        return secret


class Token(Block):
    name: str
    token: SecretStr = Field(min_length=1)
    role: Role
    models: list[str] | None = Field(None, description="The models it may touch; all of them, and KPIs, by default.")


class Retention(Block):
    rows: Duration | None = None
    series: Duration | None = None


class Storage(Block):
    events: SecretStr | None = None
    state: SecretStr | None = None

    @model_validator(mode="after")
    def _embedded(self) -> Self:
        if self.events or self.state:
            raise ValueError("this version keeps its data only in the data directory; remove the storage URLs")
        return self


class Config(Block):
    timezone: Zone = "UTC"
    holidays: Holidays = ()
    date_order: DateOrder | None = None
    external_url: Annotated[str, AfterValidator(_http_url)] | None = None
    retention: Retention = Retention()
    storage: Storage = Storage()
    models: dict[str, ModelConfig] = {}
    kpis: dict[str, KpiConfig] = {}
    notify: list[Webhook] = []
    tokens: list[Token] = []

    @field_validator("tokens")
    @classmethod
    def _distinct(cls, tokens: list[Token]) -> list[Token]:
        if len({entry.token.get_secret_value() for entry in tokens}) < len(tokens):
            raise ValueError("two entries have the same token")
        return tokens

    @field_validator("notify")
    @classmethod
    def _separate(cls, channels: list[Webhook]) -> list[Webhook]:
        if len({channel.destination for channel in channels}) < len(channels):
            raise ValueError("two entries have the same name or URL")
        return channels

    def model(self, name: str, stored: Mapping[str, Any] | None = None) -> ModelConfig:
        """A model's settings: the file's block over what was set through the API, over the file's top level."""
        settings = self._inherited("timezone", "holidays", "date_order") | dict(stored or {})
        return ModelConfig.model_validate(settings | _given(self.models.get(name)))

    def kpi(self, name: str) -> KpiConfig:
        return KpiConfig.model_validate(self._inherited("timezone", "holidays") | _given(self.kpis.get(name)))

    @property
    def dialect(self) -> Dialect:
        """For KPI points and events."""
        zones = {name: self.kpi(name).zone for name, kpi in self.kpis.items() if "timezone" in kpi.model_fields_set}
        return Dialect(ZoneInfo(self.timezone), day_first=_day_first(self.date_order), zones=zones)

    def _inherited(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}


def _given(block: Block | None) -> dict[str, Any]:
    return {key: getattr(block, key) for key in block.model_fields_set} if block else {}


def _day_first(order: DateOrder | None) -> bool | None:
    return None if order is None else order == "day_first"
