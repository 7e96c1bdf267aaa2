"""The config file as a whole, and how it is read. Its errors never quote a value, which may be a secret."""

import os
import re
from collections.abc import Hashable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import yaml
from pydantic import AfterValidator, Field, SecretStr, ValidationError, field_validator, model_validator

from driftline.channels.base import SecretUrl
from driftline.config.sources import DateOrder, KpiConfig, ModelConfig, day_first
from driftline.config.values import Block, Channel, Duration, Holidays, Zone, each_replica, http_url
from driftline.config.wording import complaints
from driftline.ingest import Dialect

Role = Literal["ingest", "read", "operator", "admin"]


def _at_least_a_week(value: timedelta) -> timedelta:
    if value < timedelta(days=7):
        raise ValueError("keep at least 7d, which a weekly pattern and late rows need (`m` is minutes, not months)")
    return value


Kept = Annotated[Duration, AfterValidator(_at_least_a_week)]


class Retention(Block):
    rows: Kept | None = Field(default=None, description="Predictions, labels and KPI points; but not a reference.")
    series: Kept | None = Field(default=None, description="The metrics of each window, which charts show.")


def _url_of(*schemes: str) -> AfterValidator:
    """Its errors quote nothing of the URL, which holds a password."""

    def check(url: SecretStr) -> SecretStr:
        scheme, _, rest = url.get_secret_value().partition("://")
        if scheme not in schemes or not rest:
            raise ValueError(f"must be a URL that starts with {schemes[0]}://")
        # Read wrongly, part of the password would be taken for the host, and errors name the host.
        if "@" in rest and not re.fullmatch(r"[^@/?#]*@[^@]*", rest):
            raise ValueError("write @ / ? # in a user name or password as %40 %2F %3F %23")
        return url

    return AfterValidator(check)


class Storage(Block):
    events: Annotated[SecretStr, _url_of("clickhouse", "clickhouses")] | None = None
    state: Annotated[SecretStr, _url_of("postgresql", "postgres")] | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.events) != bool(self.state):
            raise ValueError("give both `events` and `state`, or neither to keep everything in the data directory")
        return self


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
        top = {"timezone": self.timezone, "holidays": self.holidays, "date_order": self.date_order}
        return ModelConfig.model_validate(top | dict(stored or {}) | _given(self.models.get(name)))

    def kpi(self, name: str) -> KpiConfig:
        top = {"timezone": self.timezone, "holidays": self.holidays}
        return KpiConfig.model_validate(top | _given(self.kpis.get(name)))

    @property
    def secrets(self) -> set[str]:
        """Every value that must appear in no log."""
        return set(_secrets(self.model_dump()))

    @property
    def dialect(self) -> Dialect:
        """For KPI points and events."""
        zones = {name: self.kpi(name).zone for name, kpi in self.kpis.items() if "timezone" in kpi.model_fields_set}
        return Dialect(ZoneInfo(self.timezone), day_first=day_first(self.date_order), zones=zones)


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets(item)


def _given(block: Block | None) -> dict[str, Any]:
    return {key: getattr(block, key) for key in block.model_fields_set} if block else {}


class ConfigError(ValueError):
    pass


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to type: to YAML, the country NO is false and the class 010 is 8."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        return Config.model_validate(_with_environment(yaml.load(path.read_text("utf-8-sig"), _Loader)))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (UnicodeDecodeError, yaml.reader.ReaderError):
        raise ConfigError(f"{path}: not UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}") from None
    except ValidationError as error:
        raise ConfigError(f"{path}: {describe_errors(error)}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def describe_errors(error: ValidationError) -> str:
    return "\n".join(f"{path}: {why}" if path else why for path, why in complaints(error.errors()))


def _with_environment(value: Any) -> Any:
    """Fills in `${NAME}` after parsing, so that a variable's content is never read as YAML."""
    if isinstance(value, dict):
        return {key: _with_environment(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_environment(item) for item in value]
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise ConfigError(f"the environment variable {match[1]} is not set")
    return os.environ[match[1]]
