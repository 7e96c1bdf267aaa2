"""What spares the event store a query: id indexes, recent rows, and facts that seldom change."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from driftline.store.events.digests import of_identities
from driftline.store.events.embedded.column_copy import ColumnCopy
from driftline.store.events.embedded.index import Entries, IdIndex
from driftline.store.events.embedded.recent_rows import RecentRows

T = TypeVar("T")

_ENTRIES = {
    "predictions": "id_hash, seq, timestamp, version, content",
    "labels": "id_hash, seq",
    "requests": "md5_number_lower(key) AS id_hash, arrived AS seq",
}
_ROWS_AT_ONCE = 1 << 19


class Cache:
    def __init__(self, batches: Callable[[str, int], Iterator[pa.Table]], folder: Path | None) -> None:
        self._batches, self._folder = batches, folder
        self._indexes: dict[str, IdIndex] = {}
        self._copies: dict[str, ColumnCopy] = {}
        self._facts: dict[int, dict[str, Any]] = {}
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

    def fact(self, model: int, name: str, read: Callable[[], T]) -> T:
        # A commit meanwhile replaces the dictionary, so an answer from before it is never served afterwards.
        facts = self._facts.setdefault(model, {})
        if name not in facts:
            facts[name] = read()
        fact: T = facts[name]
        return fact

    def note(self, model: int, facts: Iterable[str]) -> None:
        """These are true from now on. Without any, all the model's facts will be read again."""
        self._facts[model] = self._facts.get(model, {}) | dict.fromkeys(facts, True) if facts else {}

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
