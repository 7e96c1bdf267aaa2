"""What spares the event store a query: indexes of ids, and facts that seldom change. All can be read again."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from driftline.store.events.digests import of_identities
from driftline.store.events.embedded.index import Entries, IdIndex

T = TypeVar("T")

_ENTRIES = {
    "predictions": "id_hash, seq, timestamp, version, content",
    "labels": "id_hash, seq",
    "requests": "md5_number_lower(key) AS id_hash, arrived AS seq",
}
_ROWS_AT_ONCE = 1 << 19


class Lookups:
    def __init__(self, batches: Callable[[str, int], Iterator[pa.Table]], folder: Path | None) -> None:
        self._batches, self._folder = batches, folder
        self._indexes: dict[str, IdIndex] = {}
        self._facts: dict[int, dict[str, Any]] = {}

    def index(self, table: str) -> IdIndex:
        if (index := self._indexes.get(table)) is None:
            index = self._indexes.setdefault(table, IdIndex(partial(self._entries, table), self._folder))
        return index

    def fact(self, model: int, name: str, read: Callable[[], T]) -> T:
        # A commit meanwhile replaces the dictionary, so an answer from before it is never served afterwards.
        facts = self._facts.setdefault(model, {})
        if name not in facts:
            facts[name] = read()
        fact: T = facts[name]
        return fact

    def note(self, model: int, facts: Iterable[str]) -> None:
        """These are true from now on."""
        self._facts[model] = self._facts.get(model, {}) | dict.fromkeys(facts, True)

    def forget_facts(self, model: int) -> None:
        self._facts.pop(model, None)

    def forget_index(self, table: str) -> None:
        self._indexes.pop(table, None)

    def release(self) -> None:
        for index in list(self._indexes.values()):
            index.release()

    def _entries(self, table: str) -> Iterator[Entries]:
        query = f"SELECT {_ENTRIES[table.partition('_')[0]]} FROM {table} WHERE id_hash IS NOT NULL"
        for rows in self._batches(query, _ROWS_AT_ONCE):
            hashes, seqs = rows["id_hash"].to_numpy(), rows["seq"].to_numpy()
            if "timestamp" in rows.column_names:
                times = rows["timestamp"].to_numpy()
                yield Entries(hashes, seqs, of_identities(hashes, rows), (int(times.min()), int(times.max())))
            else:
                yield Entries(hashes, seqs, np.zeros_like(hashes))
