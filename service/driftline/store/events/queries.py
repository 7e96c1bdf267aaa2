"""The pieces that the event store's queries are put together from, in SQL that every database reads alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftline.domain.rows import PROBA, TEXT
from driftline.domain.times import FOREVER
from driftline.store.events.digests import Numbers
from driftline.store.events.rare_features import RARE, unfold

Span = tuple[int, int]
"""From its start up to, but not including, its end."""
Mask = NDArray[np.bool_]
LargeTable = Literal["predictions", "reference", "labels", "kpis"]
Columns = Sequence[str] | Mapping[str, str]
"""Expressions, which also name the result's columns; or each name with its expression."""

ALWAYS = (-FOREVER, FOREVER)
OUTPUTS = ["timestamp", "version", "prediction", "score"]
_MAX_SPANS = 32
_PRIME = 2**31 - 1
_TEXTS = {"id", "version", "prediction", "label", "previous", "field", "model", "kind", "text", "name"}
_TYPES = {"rival_open": pa.bool_(), "id_hash": pa.uint64(), "content": pa.uint64()}
_TYPES |= {"score": pa.float64(), "value": pa.float64()} | dict.fromkeys(_TEXTS, pa.string())
Aggregates = Mapping[str, tuple[Literal["min", "max", "sum", "count"], str]]
"""Each column of the result, with a function and the column that it is applied to."""
Grains = Mapping[str, int]
"""Rows are one group if their values in each of these columns, divided by its grain, round down to the same."""
_REDUCERS: dict[str, np.ufunc] = {"min": np.minimum, "max": np.maximum, "sum": np.add}


@dataclass(frozen=True)
class Scan:
    """Some of one model's rows in one of the large tables. KPIs belong to model 0.

    Only `conditions` is SQL. A scan without any can be answered from rows that are held in memory.
    """

    table: LargeTable
    model: int = 0
    kpi: str | None = None
    seqs: Span = ALWAYS
    times: tuple[Sequence[Span], ...] = ()
    """A row's `time` must lie in one span of each of these sorted lists."""
    not_null: str | None = None
    conditions: tuple[str, ...] = ()
    sets: Mapping[str, pa.Table] = field(default_factory=dict)
    """What the conditions read through `in_set`. Each has one column, `v`."""

    @property
    def time(self) -> str:
        return "timestamp" if self.table in ("predictions", "kpis") else "coalesce(timestamp, arrived)"

    def where(self, *conditions: str, **sets: Any) -> "Scan":
        tables = {name: pa.table({"v": values}) for name, values in sets.items()}
        return replace(self, conditions=self.conditions + conditions, sets={**self.sets, **tables})

    def during(self, *spans: Span) -> "Scan":
        return replace(self, times=(*self.times, spans))

    def between(self, after: int, upto: int) -> "Scan":
        """The rows whose number is above `after`, and at most `upto`."""
        return replace(self, seqs=(max(self.seqs[0], after + 1), min(self.seqs[1], upto + 1)))

    def upto(self, seq: int) -> "Scan":
        return self.between(-FOREVER - 1, seq)

    def having(self, column: str) -> "Scan":
        return replace(self, not_null=column)

    def among(self, column: str, values: Any) -> "Scan":
        return self.where(in_set(column, f"wanted_{column}"), **{f"wanted_{column}": values})

    def one_in(self, every: int) -> "Scan":
        """A fixed sample. No hash function is the same in every database, so it squares a number modulo a prime."""
        identity = f"CAST(coalesce(id_hash % {_PRIME}, seq % {_PRIME}) AS BIGINT)"
        seed = f"(({identity} + abs(timestamp) % {_PRIME}) % {_PRIME})"
        return self.where(f"{seed} * {seed} % {_PRIME} % {every} = 0") if every > 1 else self


@dataclass(frozen=True)
class ModelTables:
    """Users' names never reach SQL: models and columns are numbered, which also keeps `Age` apart from `age`."""

    id: int
    columns: Mapping[str, str] = field(default_factory=dict)
    """Each probability and feature column, with the name that the database has for it."""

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

    def outputs(self, also: Sequence[str] = ()) -> list[str]:
        """The columns of the model's outputs, and of the features in `also`."""
        also = [*also, RARE] if also else also
        return [*OUTPUTS, *(at for name, at in self.columns.items() if name.startswith(PROBA) or name in also)]

    def renamed(self, rows: pa.Table) -> pa.Table:
        """With the users' names for the columns."""
        return unfold(rows.rename_columns(self._for_users(rows.column_names)))

    def no_rows(self, columns: Sequence[str]) -> pa.Table:
        """With the types that a query for these columns would give."""
        return table_of(self._for_users(columns)).rename_columns(columns)

    def _for_users(self, columns: Sequence[str]) -> list[str]:
        return [self._users_names.get(name, name) for name in columns]

    @cached_property
    def _users_names(self) -> dict[str, str]:
        return {at: name for name, at in self.columns.items()}


def named(columns: Columns) -> Mapping[str, str]:
    return columns if isinstance(columns, Mapping) else {column: column for column in columns}


def table_of(columns: Sequence[str], rows: Sequence[Sequence[Any]] = ()) -> pa.Table:
    """Rows of Python values, typed as a query for these columns, under their users' names, would give them."""
    types = [type_of(name) for name in columns]
    arrays = map(pa.array, zip(*rows, strict=True), types) if rows else (pa.nulls(0, type_) for type_ in types)
    return pa.Table.from_arrays(list(arrays), list(columns))


def type_of(column: str) -> pa.DataType:
    if ":" in column:
        return pa.string() if column.startswith(TEXT) else pa.float64()
    return _TYPES.get(column, pa.int64())


def row_times(rows: pa.Table) -> Numbers:
    """An undated row has the time of its arrival."""
    dated = rows["timestamp"]
    return np.asarray((pc.coalesce(dated, rows["arrived"]) if dated.null_count else dated).to_numpy())


def in_parts(values: Any, most: int) -> Iterator[Any]:
    return (values[start : start + most] for start in range(0, len(values), most))


def in_set(column: str, name: str) -> str:
    return f"{column} IN (SELECT v FROM {name})"


def within(column: str, spans: Sequence[Span]) -> str:
    """Sorted spans as a condition. Very many are read as one, and `only` drops the rows between them."""
    if len(spans) > _MAX_SPANS:
        spans = [(spans[0][0], spans[-1][1])]
    return "(" + (" OR ".join(f"{column} >= {start} AND {column} < {end}" for start, end in spans) or "1 = 0") + ")"


def inside(values: Numbers, spans: Sequence[Span]) -> Mask:
    return np.asarray(np.array(spans, np.int64).ravel().searchsorted(values, "right") & 1, bool)


def only(table: pa.Table, column: str, spans: Sequence[Span]) -> pa.Table:
    return filtered(table, inside(table[column].to_numpy(), spans))


def filtered(table: pa.Table, kept: Mask) -> pa.Table:
    return table if kept.all() else taken(table, kept.nonzero()[0])


def taken(table: pa.Table, places: Numbers) -> pa.Table:
    """The rows at these increasing places. Neighbouring rows are not copied."""
    if not len(places):
        return table.slice(0, 0)
    return table.slice(places[0], len(places)) if places[-1] - places[0] < len(places) else table.take(places)


def aggregate(columns: Mapping[str, Numbers], aggregates: Aggregates, by: Grains) -> pa.Table:
    """GROUP BY in memory, sorted by the result's columns. Arrow's own takes ten times as long over a window's rows.

    >>> wanted = {"first": ("min", "time"), "rows": ("count", "time")}
    >>> aggregate({"time": np.array([25, 3, 21])}, wanted, {"time": 10}).to_pydict()
    {'first': [3, 21], 'rows': [1, 2]}
    """
    cells = np.array([columns[name] // grain for name, grain in by.items()])
    order = np.lexsort(cells)
    is_edge = np.ones(len(order) + 1, bool)
    is_edge[1:-1] = (cells[:, order[1:]] != cells[:, order[:-1]]).any(axis=0)
    edges = is_edge.nonzero()[0]
    found = [
        edges[1:] - edges[:-1] if how == "count" else _REDUCERS[how].reduceat(columns[name][order], edges[:-1])
        for how, name in aggregates.values()
    ]
    order = np.lexsort(found[::-1])
    return pa.Table.from_arrays([pa.array(column[order]) for column in found], list(aggregates))
