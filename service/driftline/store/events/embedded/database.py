"""One process holds the file, so it sees every write, and can answer many reads from memory."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from driftline.domain.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.events.aggregates import Aggregates, Grains, aggregate
from driftline.store.events.database import Database, Fact, Needs, Transaction
from driftline.store.events.digests import Digests, Numbers
from driftline.store.events.embedded.file import ROW_GROUP, STORAGE_ERRORS, File, Relations, name_of
from driftline.store.events.embedded.housekeeping import Housekeeper
from driftline.store.events.embedded.querier import EmbeddedQuerier, relations_for
from driftline.store.events.embedded.recent_rows import RecentRows
from driftline.store.events.embedded.transaction import EmbeddedTransaction
from driftline.store.events.queries import ALWAYS, Columns, ModelTables, Scan, Span, named, taken, within

T = TypeVar("T")

_ROWS_THAT_SHOW: dict[Fact, str] = {
    "label": "predictions_{} WHERE label IS NOT NULL",
    "version": "predictions_{} WHERE version IS NOT NULL",
    "refusals": "refusals WHERE model = {}",
    "labels": "labels_{}",
}


class Embedded(EmbeddedQuerier, Database):
    def __init__(self, path: Path | None) -> None:
        self.file = File(path)
        self._housekeeper, self._last = Housekeeper(self.file), max(self.file.newest.values(), default=0)

    def tables(self, model: str) -> ModelTables:
        return self.file.models[model]

    def newest(self, wanted: Source | None = None) -> dict[Source, int]:
        return self.file.newest

    def has(self, tables: ModelTables, fact: Fact) -> bool:
        query = f"SELECT 1 FROM {_ROWS_THAT_SHOW[fact].format(tables.id)} LIMIT 1"
        return self.remembered(tables.id, fact, lambda: bool(self.ask(query)))

    def remembered(self, model: int, name: str, read: Callable[[], T]) -> T:
        return self.file.cache.fact(model, name, read)

    def ask(self, statement: str, *values: Any) -> list[Any]:
        with self.file.cursor(keep=True) as db:
            return db.execute(statement, values).fetchall()

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        rows = None if tail else self._from_memory(scan, columns)
        return super().select(scan, columns, tail) if rows is None else rows

    def count(self, scan: Scan) -> int:
        return len(found[1]) if (found := self._recent(scan)) else super().count(scan)

    def aggregate(self, scan: Scan, aggregates: Aggregates, by: Grains) -> pa.Table:
        if not (found := self._recent(scan)):
            return super().aggregate(scan, aggregates, by)
        (recent, places), columns = found, {*by, *(column for _, column in aggregates.values())}
        return aggregate({column: recent.numbers(column)[places] for column in columns}, aggregates, by)

    def batches(self, scan: Scan, columns: Columns, rows: int) -> Iterator[pa.Table]:
        """DuckDB gives rows in the order in which they were appended."""
        if (held := self._from_memory(scan, columns)) is not None:
            return (held.slice(start, rows) for start in range(0, len(held), rows))
        parts = [scan]
        if scan.table == "labels" and scan.times:  # DuckDB skips row groups by a column, but not by an expression.
            dated, undated = (within(column, scan.times[0]) for column in ("timestamp", "arrived"))
            parts = [scan.where(dated), scan.where("timestamp IS NULL", undated)]
        query, names = " UNION ALL ".join(self._query(part, columns) for part in parts), [*named(columns)]
        return (batch.rename_columns(names) for batch in self.file.batches(query, rows, relations_for(scan)))

    def find(self, scan: Scan, hashes: Digests, span: Span = ALWAYS) -> tuple[Digests, Numbers]:
        return self.file.cache.index(name_of(scan)).find(hashes, span)[0][:2]

    @contextlib.contextmanager
    def writing(self, needs: Needs, kpis: bool) -> Iterator[Transaction]:
        try:
            for model, columns in needs.items():
                if columns is not None:
                    self.file.prepare(model, columns)
                    self.file.make_room(len(self.file.models[model].columns))
            with self.file.appending() as appender:
                known = {name: self.file.models[name] for name in needs if name in self.file.models}
                yield (tx := EmbeddedTransaction(self, self.file, appender, known, self._last))
                self._last = tx.last
        except (StoreUnavailable, *STORAGE_ERRORS) as error:
            with contextlib.suppress(*STORAGE_ERRORS):
                self.file.recover()
            failure = StoreUnavailable(f"the event store could not be written: {error}")
            raise self.file.diagnosed(error) or failure from error
        except duckdb.Error as error:
            if corrupt := self.file.diagnosed(error):
                raise corrupt from error
            raise
        tx.committed()

    @contextlib.contextmanager
    def snapshot(self, path: Path) -> Iterator[Callable[[], None]]:
        def copy() -> None:
            db.execute("COPY FROM DATABASE driftline TO snapshot")

        try:
            with self.file.cursor() as outer:
                location = str(path).replace("'", "''")
                outer.execute(f"ATTACH '{location}' AS snapshot (ROW_GROUP_SIZE {ROW_GROUP})")
                try:
                    with self.file.transaction() as db:
                        db.execute("SELECT * FROM format").fetchall()  # A transaction's view dates from its first read.
                        yield copy
                    outer.execute("CHECKPOINT snapshot")
                finally:
                    outer.execute("DETACH snapshot")
        except duckdb.Error as error:
            raise StoreUnavailable(f"the event store could not be copied: {error}") from error

    def housekeep(self, idle: bool) -> None:
        (self._housekeeper.when_idle if idle else self._housekeeper.after_commit)()

    def ping(self) -> None:
        self.ask("SELECT version FROM format")

    def close(self) -> None:
        self.file.close()

    def _run(self, query: str, relations: Relations) -> pa.Table:
        with self.file.cursor(relations, keep=True) as db:
            return db.sql(query).to_arrow_table()

    def _recent(self, scan: Scan) -> tuple[RecentRows, Numbers] | None:
        """The table's recent rows, and the places of the scan's, if all of those are among them."""
        recent = self.file.cache.recent.get(name_of(scan))
        return (recent, places) if recent and (places := recent.places(scan)) is not None else None

    def _from_memory(self, scan: Scan, columns: Columns) -> pa.Table | None:
        found, wanted = self._recent(scan), named(columns)
        if not found or not found[0].has(wanted.values()):
            return None
        recent, places = found
        rows = taken(recent.rows.select(list(wanted.values())), places)
        return rows.rename_columns(list(wanted)) if wanted is columns else rows
