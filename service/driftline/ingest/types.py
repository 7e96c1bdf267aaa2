"""What ingest is told, what it returns, and how it refuses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Any

import pyarrow as pa


class BadInput(ValueError):
    """The body or file as a whole is unreadable."""


class TooLarge(BadInput):
    """The input is past one of the stated limits."""


class UnknownFormat(BadInput):
    """The content type, content encoding or file extension is not one that Driftline reads."""


@dataclass(frozen=True)
class RowError:
    row: int  # counts data rows from 1, across the whole body or file
    field: str | None
    detail: str


@dataclass(frozen=True)
class Dialect:
    """What the config says about a source."""

    zone: tzinfo = UTC  # for timestamps without one
    columns: Mapping[str, str] = field(default_factory=dict)  # our field -> the team's column
    day_first: bool | None = None  # settles 03/04/2025
    numeric_target: bool = False  # prediction and label must be finite numbers
    zones: Mapping[str, tzinfo] = field(default_factory=dict)  # KPI -> its own zone
    inputs: Sequence[str] = ()  # names, in order, for a model server's inputs that come without
    outputs: Sequence[str] = ()
    fraction_is_score: bool = False  # a model server's lone fraction is a score


@dataclass(frozen=True)
class ParsedRows:
    table: pa.Table  # good rows: the kind's schema, then the proba and feature columns that have a value, by name
    rejected: int
    errors: list[RowError]  # the first MAX_ERRORS
    refused_fields: dict[str, int]  # all refused rows by field; "" when no one field is at fault
    rows: Sequence[int] = field(default=(), compare=False)  # the row number that each good row came from


@dataclass(frozen=True)
class Marks:
    """What the first cells of a CSV column show of the file's decimal mark."""

    points: int = 0  # cells that can only have a decimal point
    commas: int = 0
    either: tuple[str, ...] = ()  # examples of cells that read both ways, such as 1.234


@dataclass(frozen=True)
class NumberStyle:
    """What settles whether a CSV writes `1.234,5` or `1,234.5`."""

    separator: str
    columns: list[Marks]


@dataclass(frozen=True)
class Chunk:
    """A bounded run of rows, parsed but not yet interpreted."""

    data: list[dict[str, Any]] | pa.Table  # JSON objects, or a table without nested objects
    rows: Sequence[int]  # each one's row number
    errors: list[RowError] = field(default_factory=list)  # rows too broken to parse
    numbers: NumberStyle | None = None  # of a CSV, whose numbers are still as the file wrote them
