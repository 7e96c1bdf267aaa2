"""The config file as a whole."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr, field_validator

from driftline.config.block import Block, http_url
from driftline.config.channels import Channel, SecretUrl, each_replica
from driftline.config.storage import Retention, Storage
from driftline.config.values import Holidays, Zone
from driftline.config.watched import DateOrder, KpiConfig, ModelConfig, day_first
from driftline.ingest import Dialect

Role = Literal["ingest", "read", "operator", "admin"]


class Token(Block):
    name: str
    token: SecretStr = Field(min_length=1)
    role: Role
    models: list[str] | None = Field(None, description="The models it may touch; all of them, and KPIs, by default.")


class Config(Block):
    timezone: Zone = "UTC"
    holidays: Holidays = ()
    date_order: DateOrder | None = None
    external_url: Annotated[str, AfterValidator(http_url)] | None = None
    retention: Retention = Retention()
    storage: Storage = Storage()
    models: dict[str, ModelConfig] = {}
    kpis: dict[str, KpiConfig] = {}
    notify: list[Channel] = []
    heartbeat: SecretUrl | None = None
    tokens: list[Token] = []

    @field_validator("tokens")
    @classmethod
    def _distinct(cls, tokens: list[Token]) -> list[Token]:
        if len({entry.token.get_secret_value() for entry in tokens}) < len(tokens):
            raise ValueError("two entries have the same token")
        return tokens

    @field_validator("notify", mode="before")
    @classmethod
    def _replicas(cls, entries: Any) -> Any:
        return [each for entry in entries for each in each_replica(entry)] if isinstance(entries, list) else entries

    @field_validator("notify")
    @classmethod
    def _separate(cls, channels: list[Channel]) -> list[Channel]:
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
    def secrets(self) -> set[str]:
        """Every value that must appear in no log."""
        return set(_secrets(self.model_dump()))

    @property
    def dialect(self) -> Dialect:
        """For KPI points and events."""
        zones = {name: self.kpi(name).zone for name, kpi in self.kpis.items() if "timezone" in kpi.model_fields_set}
        return Dialect(ZoneInfo(self.timezone), day_first=day_first(self.date_order), zones=zones)

    def _inherited(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys}


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets(item)


def _given(block: Block | None) -> dict[str, Any]:
    return {key: getattr(block, key) for key in block.model_fields_set} if block else {}
