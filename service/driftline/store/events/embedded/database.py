"""One process holds the file, so it knows of every write, and keeps indexes and facts in memory."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from driftline.domain.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.events.database import ALWAYS, Database, Fact, Needs, Transaction
from driftline.store.events.digests import Digests, Numbers
from driftline.store.events.embedded.changing import Changes
from driftline.store.events.embedded.file import STORAGE_ERRORS, File, Relations, name_of
from driftline.store.events.embedded.reading import Reading, query_for, relations_for
from driftline.store.events.embedded.upkeep import Upkeep
from driftline.store.events.queries import Columns, ModelTables, Scan, Span, named

T = TypeVar("T")

_ROWS_THAT_SHOW: dict[Fact, str] = {
    "label": "predictions_{} WHERE label IS NOT NULL",
    "version": "predictions_{} WHERE version IS NOT NULL",
    "refusals": "refusals WHERE model = {}",
    "labels": "labels_{}",
}


class Embedded(Reading, Database):
    def __init__(self, path: Path | None) -> None:
        self.file = File(path)
        self._upkeep, self._last = Upkeep(self.file), max(self.file.newest.values(), default=0)

    def text(self, value: str) -> str:
        return f"decode(unhex('{value.encode().hex()}'))"

    def quotient(self, number: str, divisor: int) -> str:
        return f"({number}) // {divisor}"

    def digest(self, number: str) -> str:
        return f"md5_number_lower({number}::VARCHAR)"

    def tables(self, model: str) -> ModelTables:
        return self.file.models[model]

    def newest(self) -> dict[Source, int]:
        return self.file.newest

    def has(self, tables: ModelTables, fact: Fact) -> bool:
        query = f"SELECT 1 FROM {_ROWS_THAT_SHOW[fact].format(tables.id)} LIMIT 1"
        return self.remembered(tables.id, fact, lambda: bool(self.ask(query)))

    def remembered(self, model: int, name: str, read: Callable[[], T]) -> T:
        return self.file.lookups.fact(model, name, read)

    def ask(self, statement: str, *values: Any) -> list[Any]:
        with self.file.cursor(keep=True) as db:
            return db.execute(statement, values).fetchall()

    def batches(self, rows: int, *parts: tuple[Scan, Columns]) -> Iterator[pa.Table]:
        """DuckDB gives rows in the order in which they were appended."""
        query, names = " UNION ALL ".join(query_for(*part) for part in parts), [*named(parts[0][1])]
        relations = {name: table for scan, _ in parts for name, table in relations_for(scan).items()}
        return (batch.rename_columns(names) for batch in self.file.batches(query, rows, relations))

    def find(self, scan: Scan, hashes: Digests, span: Span = ALWAYS) -> tuple[Digests, Numbers]:
        return (
            self.file.lookups.index(name_of(scan)).find(hashes, span)[:2]
            if len(hashes)
            else (hashes, hashes.view("i8"))
        )

    @contextlib.contextmanager
    def writing(self, needs: Needs, kpis: bool) -> Iterator[Transaction]:
        try:
            for model, columns in needs.items():
                if columns is not None:
                    self.file.prepare(model, columns)
                    self.file.make_room(len(self.file.models[model].columns))
            with self.file.appending() as appender:
                known = {name: self.file.models[name] for name in needs if name in self.file.models}
                yield (changes := Changes(self, self.file, appender, known, self._last))
                self._last = changes.last
        except (StoreUnavailable, *STORAGE_ERRORS) as error:
            with contextlib.suppress(*STORAGE_ERRORS):
                self.file.mend()
            failure = StoreUnavailable(f"the event store could not be written: {error}")
            raise self.file.diagnosed(error) or failure from error
        except duckdb.Error as error:
            if corrupt := self.file.diagnosed(error):
                raise corrupt from error
            raise
        changes.committed()

    @contextlib.contextmanager
    def snapshot(self, path: Path) -> Iterator[Callable[[], None]]:
        def copy() -> None:
            db.execute("COPY FROM DATABASE driftline TO snapshot")

        try:
            with self.file.cursor() as outer:
                location = str(path).replace("'", "''")
                outer.execute(f"ATTACH '{location}' AS snapshot (ROW_GROUP_SIZE 16384)")
                try:
                    with self.file.transaction() as db:
                        db.execute("SELECT * FROM format").fetchall()  # A transaction's view dates from its first read.
                        yield copy
                    outer.execute("CHECKPOINT snapshot")
                finally:
                    outer.execute("DETACH snapshot")
        except duckdb.Error as error:
            raise StoreUnavailable(f"the event store could not be copied: {error}") from error

    def rest(self, idle: bool) -> None:
        (self._upkeep.when_idle if idle else self._upkeep.after_commit)()

    def ping(self) -> None:
        self.ask("SELECT version FROM format")

    def close(self) -> None:
        self.file.close()

    def _run(self, query: str, relations: Relations) -> pa.Table:
        return self.file.table(query, relations)
