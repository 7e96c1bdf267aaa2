"""Puts the new rows of one batch into their table, within the writer's transaction.

There is no primary key. The id index clears nearly every batch without a query; rows that look alike are read, and
their real ids compared.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.rows import Kind
from driftline.store.events import digests, retries
from driftline.store.events.appending import Appender
from driftline.store.events.database import Database, ModelTables
from driftline.store.events.index import Entries
from driftline.store.events.retries import Mask
from driftline.times import FOREVER

_BOOKKEEPING = ["seq", "arrived", "id"]


@dataclass(frozen=True)
class Inserter:
    appender: Appender
    database: Database
    once_committed: list[Callable[[], None]] = field(default_factory=list)

    def insert(self, kind: Kind, tables: ModelTables | None, batch: pa.Table, upload: str | None) -> Mask:
        """Says which rows were new."""
        if not batch.num_rows:
            return np.zeros(0, bool)
        if tables is None:
            return self._plain(kind, _stamped(batch))
        if kind == "reference":
            batch = batch.append_column("upload", pa.repeat(upload, batch.num_rows))
            return self._append(tables.reference, batch, np.ones(batch.num_rows, bool))
        return self._labels(tables.labels, batch) if kind == "labels" else self._predictions(tables.predictions, batch)

    def _plain(self, table: str, batch: pa.Table) -> Mask:
        """KPI points and events are few, and their earlier copies are looked for by time."""
        identity, key = (retries.KPI_POINTS, "id") if table == "kpis" else (retries.EVENTS, "text")
        identified = (batch["id"].is_valid() if table == "kpis" else batch["stamped"]).to_numpy()
        kept = np.ones(batch.num_rows, bool)
        if identified.any():
            first, last = _reach(batch)
            query = f"FROM {table} SEMI JOIN batch USING ({key}) WHERE timestamp BETWEEN {first} AND {last}"
            stored = self.database.table(query, relations={"batch": batch.select([key])})
            kept = retries.new_rows(batch, stored, identity, identified)
        return self._append(table, batch.drop_columns("stamped"), kept)

    def _labels(self, table: str, batch: pa.Table) -> Mask:
        hashes = digests.of_texts(batch["id"])
        entries = Entries(hashes, batch["seq"].to_numpy(), np.zeros_like(hashes))
        kept, alike = np.ones(batch.num_rows, bool), self.database.lookups.index(table).find(hashes).seqs
        if len(alike) or _repeats(hashes):
            kept = retries.new_labels(batch, self.database.rows(table, retries.LABEL_COLUMNS, alike))
        self._index(table, entries.only(kept))
        return self._append(table, batch.append_column("id_hash", pa.array(hashes)), kept)

    def _predictions(self, table: str, batch: pa.Table) -> Mask:
        hashes, named = digests.of_texts(batch["id"]), batch["id"].is_valid().to_numpy()
        content = pa.nulls(batch.num_rows, pa.uint64())
        if batch["timestamp"].null_count and named.any():
            whole = hashes + digests.of_rows(batch.drop_columns(_BOOKKEEPING))
            content = pa.array(whole, mask=batch["timestamp"].is_valid().to_numpy() | ~named)
        batch = (
            _stamped(batch).append_column("id_hash", pa.array(hashes, mask=~named)).append_column("content", content)
        )
        times = batch["timestamp"].to_numpy()
        marks = digests.of_identities(hashes, batch)
        entries = Entries(hashes, batch["seq"].to_numpy(), marks, (int(times.min()), int(times.max())))
        found = self.database.lookups.index(table).find(hashes[named], _reach(batch))
        kept, alike = np.ones(batch.num_rows, bool), found.seqs[np.isin(found.marks, marks) if len(found.seqs) else []]
        if len(alike) or _repeats(marks[named]):
            stored = self.database.rows(table, ["arrived", *chain(*retries.PREDICTIONS)], alike)
            kept = retries.new_rows(batch, stored, retries.PREDICTIONS, named)
        self._index(table, entries.only(named & kept))
        return self._append(table, batch.drop_columns("stamped"), kept)

    def _index(self, table: str, entries: Entries) -> None:
        self.once_committed.append(partial(self.database.lookups.index(table).add, entries))

    def _append(self, table: str, batch: pa.Table, kept: Mask) -> Mask:
        if kept.any():
            filled = [name for name, c in zip(batch.column_names, batch.columns, strict=True) if c.null_count < len(c)]
            self.appender.append(table, batch.select(filled) if kept.all() else batch.select(filled).filter(kept))
        return kept


def _reach(batch: pa.Table) -> tuple[int, int]:
    """The timestamps between which earlier copies of a batch's rows must lie."""
    times = batch["timestamp"].to_numpy()
    first, last = int(times.min()), int(times.max())
    return (first, last) if pc.all(batch["stamped"]).as_py() else (first - retries.RETRY_SPAN, FOREVER)


def _repeats(values: digests.Digests) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] == ordered[:-1]).any())


def _stamped(batch: pa.Table) -> pa.Table:
    """A row without a timestamp takes the time of its arrival; `stamped` says which had their own."""
    own, place = batch["timestamp"], batch.schema.get_field_index("timestamp")
    batch = batch.set_column(place, "timestamp", pc.coalesce(own, batch["arrived"])) if own.null_count else batch
    return batch.append_column("stamped", own.is_valid())
