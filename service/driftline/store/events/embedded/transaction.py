"""One transaction on the DuckDB file, and what has to follow it in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from driftline.domain.sources import Source
from driftline.domain.times import HOUR
from driftline.store.events import digests
from driftline.store.events.database import KEYS_KEPT, Database, Fact, Needs, Transaction
from driftline.store.events.embedded.appender import Appender
from driftline.store.events.embedded.cache import RecentRows
from driftline.store.events.embedded.file import DUCKDB, File, name_of, query_of, sets_of
from driftline.store.events.embedded.index import Entries
from driftline.store.events.queries import Columns, Scan, named

# The bytes of recent rows that all models share, by table, and the most that one table may hold.
_RECENT_BYTES = {"predictions": 96 << 20, "labels": 16 << 20}
_MOST_RECENT_BYTES = 1 << 20


class EmbeddedTransaction(Transaction):
    dialect = DUCKDB

    def __init__(self, database: Database, file: File, appender: Appender, needs: Needs, last: int) -> None:
        self.database, self.file, self.last, self.newest = database, file, last, {}
        self.models = {name: file.models[name] for name in needs if name in file.models}
        self._appender = appender
        self._recent: dict[str, RecentRows] = {}
        self._once_committed: list[Callable[[], object]] = []

    def committed(self) -> None:
        self.file.cache.recent.update(self._recent)
        for step in self._once_committed:
            step()
        self.file.newest = self.file.newest | self.newest  # Last: whoever sees it must find the rows in the cache.

    def ask(self, statement: str, *values: Any) -> list[Any]:
        return self._appender.db.execute(statement, values).fetchall()

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        with sets_of(scan, db := self._appender.db):
            return db.sql(f"{query_of(self, scan, columns)} {tail}").to_arrow_table().rename_columns([*named(columns)])

    def matching(self, *arguments: Any, **options: Any) -> pa.Table | None:
        return self.database.matching(*arguments, **options)

    def append(self, scan: Scan, rows: pa.Table) -> None:
        table, names, models = name_of(scan), rows.column_names, self.file.models
        if "embedding" in names:
            self.file.make_room(max(len(tables.columns) for tables in models.values()), embeddings=True)
        self._appender.append(table, rows.drop_columns("mark") if "mark" in names else rows)
        if recent := self._recent.get(table) or self.file.cache.recent.get(table):
            share = _RECENT_BYTES[scan.table] // len(models) if scan.model else _MOST_RECENT_BYTES
            self._recent[table] = recent.with_rows(rows, min(share, _MOST_RECENT_BYTES))
        if "id_hash" in names:
            self._index(table, rows.filter(rows["id_hash"].is_valid()) if rows["id_hash"].null_count else rows)

    def record(self, table: str, rows: pa.Table) -> None:
        self._appender.append(table, rows)
        if table == "requests":
            self._index(table, pa.table({"id_hash": digests.of_keys(rows["key"].to_pylist()), "seq": rows["arrived"]}))

    def remove(self, scan: Scan) -> None:
        with sets_of(scan, self._appender.db):
            self.ask(f"DELETE FROM {name_of(scan)} WHERE {self.condition(scan)}")
        self._once_committed.append(partial(self.file.cache.forget_rows, name_of(scan)))

    def known_keys(self, keys: list[str], now: int) -> list[tuple[str, str | None]]:
        if now - self.file.keys_swept_at > HOUR:
            self.file.keys_swept_at = now
            if self.ask("DELETE FROM requests WHERE arrived < ?", now - KEYS_KEPT) != [(0,)]:
                self._once_committed.append(partial(self.file.cache.forget_rows, "requests"))
        times = self.file.cache.index("requests").find(digests.of_keys(keys))[0].seqs
        if not len(times):
            return []
        query = "SELECT key, taken FROM requests WHERE arrived BETWEEN ? AND ? AND key IN (SELECT unnest(?))"
        return self.ask(query, max(int(times.min()), now - KEYS_KEPT), int(times.max()), keys)

    def note(self, model: int, facts: Sequence[Fact] = ()) -> None:
        self._once_committed.append(partial(self.file.cache.note, model, facts))

    def forget_columns(self, model: str, names: set[str]) -> None:
        super().forget_columns(model, names)
        self._once_committed.append(partial(self.file.replace, model, self.models[model].without(names)))

    def drop(self, source: Source) -> None:
        if tables := self.models.get(source.name):
            for table in map(name_of, (tables.predictions, tables.reference, tables.labels)):
                self.ask(f"DROP TABLE {table}")
                self._once_committed.append(partial(self.file.cache.forget_rows, table))
            self.note(tables.id)  # Its number may be given to another model.
        self._once_committed.append(partial(self.file.forget, source))

    def _index(self, table: str, rows: pa.Table) -> None:
        self._once_committed.append(partial(self.file.cache.index(table).add, Entries.of(rows)))
