"""What spares the event store a query: id indexes, recent rows, and facts that seldom change."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import FOREVER
from driftline.store.events.digests import Numbers, locate, of_identities
from driftline.store.events.embedded import memory
from driftline.store.events.embedded.index import Entries, IdIndex
from driftline.store.events.queries import Scan, inside, row_times

_KEPT_WHEN_FULL = 0.75
_ENTRIES = {
    "predictions": "id_hash, seq, timestamp, version, content",
    "labels": "id_hash, seq",
    "requests": "md5_number_lower(key) AS id_hash, arrived AS seq",
}
_ROWS_AT_ONCE = 1 << 19


class Bound(NamedTuple):
    """The highest number and the latest time among some rows."""

    seq: int
    time: int


@dataclass(frozen=True)
class RecentRows:
    """The newest rows of one large table, held in memory, like the head block of Prometheus.

    A query costs DuckDB a millisecond or more however few rows it reads, and a live window needs a dozen, all about
    rows that have just been written. This never changes, so readers need no lock: each commit makes a new one.
    """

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
        return -1 not in map(self.rows.schema.get_field_index, columns)

    def numbers(self, column: str) -> Numbers:
        if column not in self._arrays:
            self._arrays[column] = row_times(self.rows) if column == "time" else self.rows[column].to_numpy()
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
        if "name" in dropped.column_names:
            groups = dropped.group_by("name", use_threads=False).aggregate([("seq", "max"), ("timestamp", "max")])
            bounds = list(zip(*groups.to_pydict().values(), strict=True))
        else:
            bounds = [(None, dropped["seq"][-1].as_py(), int(row_times(dropped).max()))] if dropped else []
        for name, *bound in bounds:
            older[name] = Bound(*map(max, bound, older.get(name, bound)))
        return RecentRows(self.rows.slice(len(dropped)) if count else self.rows.schema.empty_table(), older)


class ColumnCopy:
    """An uncompressed copy of a few columns of a table, for labels that are scattered over a model's history.

    DuckDB reads whole blocks of each row group that it takes a row from, so they could cost as much as a scan. Only a
    table that is read so has a copy. Like the index, it lies in unlinked files and can always be made again.
    """

    def __init__(self, columns: list[str], folder: Path) -> None:
        self.columns, self._folder = columns, folder
        self.last = -FOREVER
        """The number of its last row."""
        self._parts: list[tuple[pa.RecordBatch, pa.Buffer]] = []
        self._lock = threading.Lock()

    def extend(self, rows_after: Callable[[int], Iterable[pa.Table]]) -> None:
        with self._lock:
            for rows in rows_after(self.last):
                self._parts.append(memory.mapped_batch(rows, self._folder))
                self.last = rows["seq"][-1].as_py()

    def take(self, seqs: Numbers) -> list[pa.Table]:
        """The rows with these sorted numbers."""
        taken = []
        for batch, file in list(self._parts):
            stored = batch["seq"].to_numpy()
            places, found = locate(stored, seqs[slice(*seqs.searchsorted([stored[0], stored[-1] + 1]))])
            taken.append(pa.Table.from_batches([batch.take(places[found])]))
            memory.release_mapped(file)
        return taken


class Cache:
    def __init__(self, batches: Callable[[str, int], Iterator[pa.Table]], folder: Path | None) -> None:
        self._batches, self._folder = batches, folder
        self._indexes: dict[str, IdIndex] = {}
        self._copies: dict[str, ColumnCopy] = {}
        self.facts: dict[int, dict[str, Any]] = {}
        self.recent: dict[str, RecentRows] = {}
        self.last_lookup: dict[str, tuple[object, pa.Table]] = {}
        """What `matching` was last asked of predictions and of labels, and its answer. Evaluations repeat it."""

    def index(self, table: str) -> IdIndex:
        if (index := self._indexes.get(table)) is None:
            index = self._indexes.setdefault(table, IdIndex(partial(self._entries, table), self._folder))
        return index

    def copy(self, table: str, columns: list[str]) -> ColumnCopy | None:
        """One that has these columns. A store that is in memory needs none."""
        had = copy.columns if (copy := self._copies.get(table)) else []
        if self._folder and not set(columns) <= set(had):
            copy = self._copies[table] = ColumnCopy(list(dict.fromkeys([*had, *columns])), self._folder)
        return copy

    def note(self, model: int, facts: Iterable[str]) -> None:
        """These are true from now on. Without any, all the model's facts will be read again."""
        self.facts[model] = self.facts.get(model, {}) | dict.fromkeys(facts, True) if facts else {}

    def forget_rows(self, table: str) -> None:
        """For a table that has lost rows."""
        self._indexes.pop(table, None)
        self._copies.pop(table, None)
        self.last_lookup.clear()
        if table in self.recent:
            self.recent[table] = self.recent[table].last(0)

    def release(self) -> None:
        self.last_lookup.clear()
        for index in list(self._indexes.values()):
            index.release()

    def _entries(self, table: str) -> Iterator[Entries]:
        query = f"SELECT {_ENTRIES[table.partition('_')[0]]} FROM {table} WHERE id_hash IS NOT NULL"
        for rows in self._batches(query, _ROWS_AT_ONCE):
            if "timestamp" in rows.column_names:
                rows = rows.append_column("mark", pa.array(of_identities(rows["id_hash"].to_numpy(), rows)))
            yield Entries.of(rows)
