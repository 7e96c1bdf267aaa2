"""The newest rows of one large table, held in memory, like the head block of Prometheus.

A query costs DuckDB a millisecond or more however few rows it reads, and a live window needs a dozen. All of them are
about rows that have just been written, so they are answered from here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import FOREVER
from driftline.store.events.digests import Numbers
from driftline.store.events.label_history import label_times
from driftline.store.events.queries import Scan, inside

_KEPT_WHEN_FULL = 0.75


class Bound(NamedTuple):
    """The highest number and the latest time among some rows."""

    seq: int
    time: int


@dataclass(frozen=True)
class RecentRows:
    """It never changes, so readers need no lock: each commit makes a new one."""

    rows: pa.Table
    """In the order of their numbers."""
    older: Mapping[str | None, Bound]
    """Of the table's other rows: by KPI, or under None for a model's table."""
    _arrays: dict[str, Numbers] = field(default_factory=dict, init=False)

    def places(self, scan: Scan) -> Numbers | None:
        """Where the scan's rows are; or None, unless it is certain that they are all here."""
        older, starts = self.older.get(scan.kpi), (spans[0][0] if spans else FOREVER for spans in scan.times)
        if scan.conditions or (scan.table == "kpis" and scan.kpi is None):
            return None
        if older and scan.seqs[0] <= older.seq and max(starts, default=-FOREVER) <= older.time:
            return None
        places = np.arange(*self.numbers("seq").searchsorted(scan.seqs))
        for spans in scan.times:
            places = places[inside(self.numbers("time")[places], spans)]
        if scan.not_null and self.rows[scan.not_null].null_count:
            places = places[self.rows[scan.not_null].is_valid().to_numpy()[places]]
        if scan.kpi is not None and len(places):
            names = self.rows["name"].slice(places[0], places[-1] + 1 - places[0])
            places = places[pc.equal(names, pa.scalar(scan.kpi, pa.string())).to_numpy()[places - places[0]]]
        return places

    def has(self, columns: Iterable[str]) -> bool:
        schema = self.rows.schema
        return all(schema.get_field_index(column) >= 0 for column in columns)

    def numbers(self, column: str) -> Numbers:
        if column not in self._arrays:
            self._arrays[column] = label_times(self.rows) if column == "time" else self.rows[column].to_numpy()
        return self._arrays[column]

    def with_columns(self, empty: pa.Table) -> "RecentRows":
        return replace(self, rows=pa.concat_tables([self.rows, empty], promote_options="default"))

    def with_rows(self, new: pa.Table, most_bytes: int) -> "RecentRows":
        given, schema = dict(zip(new.column_names, new.columns, strict=True)), self.rows.schema
        columns = [given.get(name) or pa.nulls(len(new), schema.field(name).type) for name in schema.names]
        grown = replace(self, rows=pa.concat_tables([self.rows, pa.Table.from_arrays(columns, schema=schema)]))
        if grown.rows.get_total_buffer_size() > most_bytes and (size := grown.rows.nbytes) > most_bytes:
            grown = grown.last(int(len(grown.rows) * _KEPT_WHEN_FULL * most_bytes / size))
        # A part of a request's rows would keep its whole body in memory, and only several chunks are copied.
        rows = grown.rows if grown.rows[0].num_chunks > 1 else pa.concat_tables([grown.rows, grown.rows[:0]])
        return replace(grown, rows=rows.combine_chunks())

    def last(self, count: int) -> "RecentRows":
        """Only so many stay, and the others join the `older` ones."""
        dropped, older = self.rows.slice(0, len(self.rows) - count), dict(self.older)
        for name, *bound in _bounds(dropped) if dropped else ():
            older[name] = Bound(*map(max, bound, older.get(name, bound)))
        return RecentRows(self.rows.slice(len(dropped)) if count else self.rows.schema.empty_table(), older)


def _bounds(rows: pa.Table) -> list[tuple[str | None, int, int]]:
    if "name" not in rows.column_names:
        return [(None, rows["seq"][-1].as_py(), int(label_times(rows).max()))]
    groups = rows.group_by("name", use_threads=False).aggregate([("seq", "max"), ("timestamp", "max")])
    return list(zip(*groups.to_pydict().values(), strict=True))
