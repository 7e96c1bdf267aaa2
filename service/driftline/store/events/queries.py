"""The pieces that the event store's queries are put together from, in SQL that every database reads alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from driftline.domain.rows import PROBA, TEXT
from driftline.store.events.rare_features import RARE, unfold

Span = tuple[int, int]
"""From its start up to, but not including, its end."""
Large = Literal["predictions", "reference", "labels", "kpis"]
Columns = Sequence[str] | Mapping[str, str]
"""Expressions, which also name the result's columns; or each name with its expression."""

OUTPUTS = ["timestamp", "version", "prediction", "score"]
EVERY, NONE = "1 = 1", "1 = 0"
_MAX_SPANS = 32
_PRIME = 2**31 - 1


@dataclass(frozen=True)
class Scan:
    """Some of one model's rows in one of the large tables. KPIs belong to model 0."""

    table: Large
    model: int = 0
    condition: str = EVERY
    sets: Mapping[str, Any] = field(default_factory=dict)
    """The arrays that the condition reads through `in_set`."""

    @property
    def time(self) -> str:
        return "timestamp" if self.table in ("predictions", "kpis") else "coalesce(timestamp, arrived)"

    def where(self, *conditions: str, **sets: Any) -> "Scan":
        condition = " AND ".join(part for part in (self.condition, *conditions) if part != EVERY) or EVERY
        return Scan(self.table, self.model, condition, {**self.sets, **sets})

    def during(self, *spans: Span) -> "Scan":
        return self.where(within(self.time, spans))

    def upto(self, seq: int) -> "Scan":
        return self.where(f"seq <= {seq}")

    def among(self, column: str, values: Any) -> "Scan":
        return self.where(in_set(column, f"wanted_{column}"), **{f"wanted_{column}": values})


@dataclass(frozen=True)
class ModelTables:
    """Users' names never reach SQL: models and columns are numbered, which also keeps `Age` apart from `age`."""

    id: int
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def predictions(self) -> Scan:
        return Scan("predictions", self.id)

    @property
    def reference(self) -> Scan:
        return Scan("reference", self.id)

    @property
    def labels(self) -> Scan:
        return Scan("labels", self.id)

    def without(self, names: set[str]) -> "ModelTables":
        return replace(self, columns={name: at for name, at in self.columns.items() if name not in names})


def named(columns: Columns) -> Mapping[str, str]:
    return columns if isinstance(columns, Mapping) else {column: column for column in columns}


def output_columns(tables: ModelTables, also: Sequence[str] = ()) -> list[str]:
    also = [*also, RARE] if also else also
    return [
        *OUTPUTS,
        *(physical for name, physical in tables.columns.items() if name.startswith(PROBA) or name in also),
    ]


def users_names(tables: ModelTables, columns: Sequence[str]) -> list[str]:
    """The names of the columns that `renamed` gives."""
    names = {physical: name for name, physical in tables.columns.items()}
    return [names.get(name, name) for name in columns if names.get(name) != RARE]


def renamed(tables: ModelTables, table: pa.Table) -> pa.Table:
    names = {physical: name for name, physical in tables.columns.items()}
    return unfold(table.rename_columns([names.get(name, name) for name in table.column_names]))


def table_of(columns: Sequence[str], rows: Sequence[Sequence[Any]] = ()) -> pa.Table:
    """Rows of Python values, typed as a query for these columns, under their users' names, would give them."""
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    return pa.Table.from_arrays(list(map(pa.array, values, map(_type_of, columns))), list(columns))


def _type_of(name: str) -> pa.DataType:
    if name in ("id", "version", "prediction", "label", "field", "model", "kind", "text") or name.startswith(TEXT):
        return pa.string()
    if name == "rival_open":
        return pa.bool_()
    if name in ("id_hash", "content"):
        return pa.uint64()
    return pa.float64() if name == "score" or ":" in name else pa.int64()


def in_set(column: str, name: str) -> str:
    return f"{column} IN (SELECT v FROM {name})"


def one_in(every: int) -> str:
    """The middle of a square, more or less. No hash function is the same in every database."""
    start = f"((CAST(coalesce(id_hash % {_PRIME}, seq % {_PRIME}) AS BIGINT) + abs(timestamp) % {_PRIME}) % {_PRIME})"
    return f"{start} * {start} % {_PRIME} % {every} = 0" if every > 1 else EVERY


def within(column: str, spans: Sequence[Span]) -> str:
    """Sorted spans as a condition. Very many are read as one, and `only` drops the rows between them."""
    if len(spans) > _MAX_SPANS:
        spans = [(spans[0][0], spans[-1][1])]
    return "(" + (" OR ".join(f"{column} >= {start} AND {column} < {end}" for start, end in spans) or NONE) + ")"


def only(table: pa.Table, column: str, spans: Sequence[Span]) -> pa.Table:
    inside = np.searchsorted(np.ravel(spans), table[column].to_numpy(), "right") % 2 == 1
    return table if inside.all() else table.filter(inside)
