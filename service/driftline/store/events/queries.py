"""The pieces that the event store's queries are put together from."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from driftline.rows import PROBA, TEXT
from driftline.store.events.database import ModelTables
from driftline.times import FOREVER

Span = tuple[int, int]
"""From its start up to, but not including, its end."""

OUTPUTS = ["timestamp", "version", "prediction", "score"]
_MAX_SPANS = 32


def output_columns(tables: ModelTables, also: Sequence[str] = ()) -> list[str]:
    return [
        *OUTPUTS,
        *(physical for name, physical in tables.columns.items() if name.startswith(PROBA) or name in also),
    ]


def users_names(tables: ModelTables, columns: Sequence[str]) -> list[str]:
    names = {physical: name for name, physical in tables.columns.items()}
    return [names.get(name, name) for name in columns]


def renamed(tables: ModelTables, table: pa.Table) -> pa.Table:
    return table.rename_columns(users_names(tables, table.column_names))


def no_rows(columns: Sequence[str]) -> pa.Table:
    """What a query for these columns, under their users' names, would give if nothing matched."""

    def type_of(name: str) -> pa.DataType:
        if name in ("version", "prediction", "label", "field") or name.startswith(TEXT):
            return pa.string()
        return pa.float64() if name == "score" or ":" in name else pa.int64()

    return pa.Table.from_arrays([pa.nulls(0, type_of(name)) for name in columns], list(columns))


def one_in(every: int) -> str:
    return f"hash(coalesce(id_hash, seq::UBIGINT), timestamp) % {every} = 0" if every > 1 else "true"


def floor(column: str, grain: int) -> str:
    return f"({column} + {FOREVER // grain * grain}) // {grain}"  # `//` rounds towards zero, which is wrong before 1970


def within(column: str, spans: Sequence[Span]) -> str:
    """Sorted spans as a condition. Very many are read as one, and `only` drops the rows between them."""
    if len(spans) > _MAX_SPANS:
        spans = [(spans[0][0], spans[-1][1])]
    return "(" + (" OR ".join(f"{column} >= {start} AND {column} < {end}" for start, end in spans) or "false") + ")"


def only(table: pa.Table, column: str, spans: Sequence[Span]) -> pa.Table:
    inside = np.searchsorted(np.ravel(spans), table[column].to_numpy(), "right") % 2 == 1
    return table if inside.all() else table.filter(inside)
