"""What every block of the config has in common, and the kinds of value that settings take."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SerializeAsAny,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticKnownError, core_schema

from driftline.channels import CHANNELS, base
from driftline.config.calendars import holiday_calendar
from driftline.config.wording import listed
from driftline.ingest import canonical
from driftline_detectors.tasks import TASKS

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}


def refuse_unknown(keys: Any, known: list[str], what: str) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown {what} '{key}'" + suggestion(str(key), known))


def _given_keys(data: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    refuse_unknown(data, list(model.model_fields), "key")
    return {key: value for key, value in data.items() if value is not None}


def http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// URL")
    return url


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)

    one_word: ClassVar[tuple[str, tuple[type, ...]]] = ("", ())
    """The key that a lone value in place of the block stands for, and the types that such a value may have."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        key, types = cls.one_word
        if isinstance(data, types):
            return {key: data}
        return _given_keys(data or {}, cls) if isinstance(data, Mapping | None) else data


def parse_duration(text: object) -> timedelta:
    """
    >>> parse_duration("90m").total_seconds()
    5400.0
    """
    if isinstance(text, timedelta):
        return text
    match = re.fullmatch(r"(\d{1,5})\s*([smhdw])", str(text).strip())
    if not match:
        raise ValueError("write a duration as a whole number and a unit, such as 30s, 5m, 1h or 7d")
    return timedelta(seconds=int(match[1]) * _UNITS[match[2]])


def spell_duration(value: timedelta) -> str:
    seconds = int(value.total_seconds())
    unit = next(unit for unit in "dhms" if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"


def suggestion(word: str, known: list[str]) -> str:
    nearest = get_close_matches(word, known, n=1, cutoff=0)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def _window(value: timedelta) -> timedelta:
    if not timedelta(seconds=1) <= value <= timedelta(days=31):
        raise ValueError("a window is between 1s and 31d")
    return value


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"unknown time zone '{name}'" + suggestion(name, sorted(available_timezones()))) from None
    return name


def _holidays(entries: tuple[str, ...]) -> tuple[str, ...]:
    holiday_calendar(entries)
    return entries


def _class(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("a class is text, a number or a boolean")
    return canonical(value)


@dataclass(frozen=True, eq=False)
class OneOf:
    """As a `Literal` of the names in a registry, but of those that it has when a value is checked."""

    names: Collection[str]

    def _check(self, name: object) -> object:
        if not (isinstance(name, str) and name in self.names):
            raise PydanticKnownError("literal_error", {"expected": listed([repr(each) for each in self.names], "or")})
        return name

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(self._check, core_schema.str_schema())

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.names)}


TaskName = Annotated[str, OneOf(TASKS)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(spell_duration, when_used="json"),
    WithJsonSchema({"type": "string", "examples": ["1h"]}),
]
Window = Annotated[Duration, AfterValidator(_window)]
Zone = Annotated[str, AfterValidator(_zone)]
Holidays = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), AfterValidator(_holidays)
]
Class = Annotated[str, BeforeValidator(_class)]


def _of_its_type(entry: Any) -> base.Channel:
    if not (isinstance(entry, Mapping) and entry.get("type")):
        raise ValueError(f"needs a type: {', '.join(CHANNELS)}")
    refuse_unknown([entry["type"]], list(CHANNELS), "type")
    channel = CHANNELS[entry["type"]]
    return channel.model_validate(_given_keys(entry, channel))


Channel = Annotated[SerializeAsAny[base.Channel], BeforeValidator(_of_its_type)]


def each_replica(entry: Any) -> list[Any]:
    """The destinations that one entry stands for. What is wrong with it is reported later, by `Channel`."""
    channel = CHANNELS.get(str(entry.get("type"))) if isinstance(entry, Mapping) else None
    return channel.entries(entry) if channel else [entry]
