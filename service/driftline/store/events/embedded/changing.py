"""One transaction on the DuckDB file, and what has to follow it in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.domain.sources import Source
from driftline.domain.times import HOUR
from driftline.store.events import digests
from driftline.store.events.database import KEYS_KEPT, Database, Fact, Transaction
from driftline.store.events.embedded.appending import Appender
from driftline.store.events.embedded.file import File, Relations, name_of
from driftline.store.events.embedded.index import Entries
from driftline.store.events.embedded.reading import Reading, relations_for
from driftline.store.events.queries import ModelTables, Scan


class Changes(Reading, Transaction):
    def __init__(
        self, database: Database, file: File, appender: Appender, models: dict[str, ModelTables], last: int
    ) -> None:
        self.file, self.models, self.last, self.newest = file, models, last, {}
        self._database, self._appender = database, appender
        self._once_committed: list[Callable[[], object]] = []

    def committed(self) -> None:
        for step in self._once_committed:
            step()
        self.file.newest = self.file.newest | self.newest  # Last: whoever sees it must find the rows in the indexes.

    def ask(self, statement: str, *values: Any) -> list[Any]:
        return self._appender.db.execute(statement, values).fetchall()

    def append(self, scan: Scan, rows: pa.Table) -> None:
        names = rows.column_names
        if "embedding" in names:
            self.file.make_room(max(len(tables.columns) for tables in self.models.values()), embeddings=True)
        self._appender.append(name_of(scan), rows.drop_columns("mark") if "mark" in names else rows)
        if "id_hash" in names:
            rows = rows.filter(rows["id_hash"].is_valid()) if rows["id_hash"].null_count else rows
            hashes = rows["id_hash"].to_numpy()
            entries = Entries(hashes, rows["seq"].to_numpy(), np.zeros_like(hashes))
            if "mark" in names:
                times = rows["timestamp"].to_numpy()
                entries = entries._replace(marks=rows["mark"].to_numpy(), span=(int(times.min()), int(times.max())))
            self._index(name_of(scan), entries)

    def record(self, table: str, rows: pa.Table) -> None:
        self._appender.append(table, rows)
        if table == "requests":
            hashes = digests.of_keys(rows["key"].to_pylist())
            self._index(table, Entries(hashes, rows["arrived"].to_numpy(), np.zeros_like(hashes)))

    def remove(self, scan: Scan) -> None:
        self._run(f"DELETE FROM {name_of(scan)} WHERE {scan.condition}", relations_for(scan))
        self._once_committed.append(partial(self.file.lookups.forget_index, name_of(scan)))

    def known_keys(self, keys: list[str], now: int) -> list[tuple[str, str | None]]:
        if now - self.file.keys_swept_at > HOUR:
            self.file.keys_swept_at = now
            if self.ask("DELETE FROM requests WHERE arrived < ?", now - KEYS_KEPT) != [(0,)]:
                self._once_committed.append(partial(self.file.lookups.forget_index, "requests"))
        times = self.file.lookups.index("requests").find(digests.of_keys(keys)).seqs
        if not len(times):
            return []
        query = "SELECT key, taken FROM requests WHERE arrived BETWEEN ? AND ? AND key IN (SELECT unnest(?))"
        return self.ask(query, max(int(times.min()), now - KEYS_KEPT), int(times.max()), keys)

    def note(self, model: int, facts: Sequence[Fact] = ()) -> None:
        lookups = self.file.lookups
        self._once_committed.append(
            partial(lookups.note, model, facts) if facts else partial(lookups.forget_facts, model)
        )

    def forget_columns(self, model: str, names: set[str]) -> None:
        """The physical column stays, so that a query under way still finds it."""
        tables = self.models[model]
        unname = "UPDATE model_columns SET name = NULL WHERE model = ? AND list_contains(?::VARCHAR[], name)"
        self.ask(unname, tables.id, list(names))
        self._once_committed.append(partial(self.file.replace, model, tables.without(names)))

    def drop(self, source: Source) -> None:
        if source.kind == "kpi":
            self.remove(self._database.stream(source))
        elif tables := self.models.get(source.name):
            for scan in (tables.predictions, tables.reference, tables.labels):
                self.ask(f"DROP TABLE {name_of(scan)}")
            self.ask("DELETE FROM models WHERE id = ?", tables.id)
        self._once_committed.append(partial(self.file.forget, source))

    def _index(self, table: str, entries: Entries) -> None:
        self._once_committed.append(partial(self.file.lookups.index(table).add, entries))

    def _run(self, query: str, relations: Relations) -> pa.Table:
        db = self._appender.db
        for name, table in relations.items():
            db.register(name, table)
        result = db.sql(query)  # None for a statement that gives no rows
        found = None if result is None else result.to_arrow_table()
        for name in relations:
            db.unregister(name)
        return found
