"""One thread writes, and commits everything that waited for it in one transaction."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from driftline.rows import SCHEMAS, Kind
from driftline.sources import MAX_KPIS, Source
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.events import references, retries
from driftline.store.events.database import Database, ModelTables
from driftline.times import DAY

_GROUP_ROWS = 100_000
_MOST_VERSIONS = 1000
_KEYS_KEPT = 7 * DAY


@dataclass(frozen=True)
class ReferencePart:
    upload: str
    number: int = 1
    last: bool = True
    version: str | None = None


@dataclass(frozen=True)
class Write:
    kind: Kind
    model: str | None
    table: pa.Table
    arrived: int
    key: str | None = None
    """A second write with the same key is a retry."""
    refused: dict[str, int] = field(default_factory=dict)
    part: ReferencePart | None = None


@dataclass(frozen=True)
class Receipt:
    accepted: int
    duplicates: int


_Job = tuple[Write | Callable[[], Any], Future[Any]]


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._seq = max(database.newest.values(), default=0)
        self._thread = threading.Thread(target=self._run, name="event-writer", daemon=True)
        self._thread.start()

    def submit(self, work: Write | Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A sender that hangs up does not take its rows back.
        self._queue.put((work, future))
        return future

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        group: list[tuple[Write, Future[Any]]] = []
        rows = 0
        while job := self._queue.get():
            work, future = job
            if isinstance(work, Write):
                group.append((work, future))
                rows += work.table.num_rows
                if rows < _GROUP_ROWS and not self._queue.empty():
                    continue
            self._commit(group)
            group, rows = [], 0
            if not isinstance(work, Write):
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(self._explained(error))
        self._commit(group)

    def _commit(self, group: list[tuple[Write, Future[Any]]]) -> None:
        try:
            receipts = self._store([write for write, _ in group]) if group else []
        except Exception as error:
            explained = self._explained(error)
            if len(group) > 1 and not isinstance(explained, StoreUnavailable):
                for job in group:  # One sender's fault must not fail the others.
                    self._commit([job])
            else:
                for _, future in group:
                    future.set_exception(explained)
        else:
            for (_, future), receipt in zip(group, receipts, strict=True):
                future.set_result(receipt)

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, duckdb.FatalException | duckdb.ConnectionException):
            # After a failed write, such as on a full disk, DuckDB refuses everything until it is reopened.
            try:
                self._database.close()
                self._database.open()
            except StoreUnavailable as reopening:
                return reopening
        elif not isinstance(error, duckdb.IOException | duckdb.TransactionException | duckdb.OutOfMemoryException):
            return error
        return StoreUnavailable(f"the event store could not be written: {error}")

    def _store(self, writes: list[Write]) -> list[Receipt]:
        self._make_room(writes)
        accepted = [0] * len(writes)
        newest: dict[Source, int] = {}
        versions: dict[str, frozenset[str]] = {}
        with self._database.transaction() as db:
            batches: dict[tuple[Kind, str | None, str | None], list[int]] = defaultdict(list)
            for index in self._not_retries(db, writes):
                write = writes[index]
                batches[write.kind, write.model, write.part.upload if write.part else None].append(index)
            for (kind, model, upload), members in batches.items():
                tables = self._database.models.get(model or "")
                batch = self._numbered([writes[index] for index in members], tables)
                kept = _insert(db, kind, tables, batch, upload)
                ends = np.cumsum([writes[index].table.num_rows for index in members])
                counts = np.diff(np.r_[0, kept.cumsum()][np.r_[0, ends]])
                for index, count in zip(members, counts.tolist(), strict=True):
                    accepted[index] = count
                    if tables:
                        _record(db, tables, writes[index])
                if model and kind == "predictions":
                    versions |= _new_versions(
                        db,
                        model,
                        batch.select(["seq", "arrived", "timestamp", "version"]).filter(kept),
                        self._database.versions | versions,
                    )
                if kept.any() and kind == "kpis":
                    newest |= {Source("kpi", name): self._seq for name in batch["name"].filter(kept).unique().tolist()}
                elif tables and model and (kept.any() or upload):
                    newest[Source("model", model)] = self._seq
        self._database.newest = self._database.newest | newest
        self._database.versions |= versions
        return [Receipt(n, write.table.num_rows - n) for n, write in zip(accepted, writes, strict=True)]

    def _make_room(self, writes: list[Write]) -> None:
        kpis = set()
        for write in writes:
            # A part of a reference counts even if all its rows were refused: without it the upload never completes.
            if write.model and (write.table.num_rows or (write.part and not write.part.last)):
                self._database.prepare(write.model, write.table.column_names[len(SCHEMAS[write.kind]) :])
            elif write.kind == "kpis":
                kpis |= {Source("kpi", name) for name in write.table["name"].unique().tolist()}
        if kpis and len(kpis | {source for source in self._database.newest if source.kind == "kpi"}) > MAX_KPIS:
            raise LimitReached(f"these rows would make more than {MAX_KPIS:,} KPIs, which is the limit")

    def _not_retries(self, db: DuckDBPyConnection, writes: list[Write]) -> list[int]:
        keys = [_key(write) for write in writes]
        if not any(keys):
            return list(range(len(writes)))
        now = max(write.arrived for write in writes)
        db.execute("DELETE FROM requests WHERE arrived < ?", [now - _KEYS_KEPT])
        found = db.execute("SELECT key FROM requests WHERE key IN (SELECT unnest(?))", [keys]).fetchall()
        seen = {key for (key,) in found}
        fresh, remembered = [], []
        for index, (write, key) in enumerate(zip(writes, keys, strict=True)):
            if key in seen:
                continue
            fresh.append(index)
            if key:
                seen.add(key)
                tables = self._database.models.get(write.model or "")
                remembered.append({"key": key, "model": tables.id if tables else 0, "arrived": now})
        if remembered:
            db.from_arrow(pa.Table.from_pylist(remembered)).insert_into("requests")
        return fresh

    def _numbered(self, writes: list[Write], tables: ModelTables | None) -> pa.Table:
        batch = pa.concat_tables([write.table for write in writes], promote_options="default").combine_chunks()
        arrived = pa.array(np.repeat([write.arrived for write in writes], [write.table.num_rows for write in writes]))
        # Starting from the clock keeps numbers from being reused after the newest rows are deleted.
        first = max(self._seq + 1, writes[0].arrived)
        self._seq = first + batch.num_rows
        columns = {(tables.columns if tables else {}).get(name, name): batch[name] for name in batch.column_names}
        stamps = {"stamped": pc.is_valid(batch["timestamp"]), "timestamp": pc.coalesce(batch["timestamp"], arrived)}
        return pa.table(columns | stamps | {"seq": np.arange(first, self._seq), "arrived": arrived})


def _key(write: Write) -> str | None:
    key = f"{write.part.upload}/{write.part.number}" if write.part else write.key
    return key and f"{write.kind}/{write.model}/{key}"


def _insert(db: DuckDBPyConnection, kind: Kind, tables: ModelTables | None, batch: pa.Table, upload: str | None) -> Any:
    """Stores the rows that are new, and says which those were."""
    if not batch.num_rows:
        return np.zeros(0, bool)
    db.register("batch", batch)
    span = (pc.min(batch["timestamp"]).as_py(), pc.max(batch["timestamp"]).as_py())
    undated = "REPLACE (CASE WHEN stamped THEN timestamp END AS timestamp)"
    if tables is None and kind == "kpis":
        table, columns = "kpis", ""
        query = retries.new_rows(table, ["name", "id", "timestamp"], ["name", "id", "value"], "id IS NOT NULL", span)
    elif tables is None:
        table, columns = "events", ""
        query = retries.new_rows(table, ["model", "kind", "text", "timestamp"], ["text"], "stamped", span)
    elif kind == "labels":
        table, columns = tables.labels, f"{undated}, md5_number_lower(id) AS id_hash"
        query = retries.new_labels(table)
    elif kind == "reference":
        table, columns, query = tables.reference, undated, "SELECT seq FROM batch"
        batch = batch.append_column("upload", pa.repeat(upload, batch.num_rows))
    else:
        table, columns = tables.predictions, ", md5_number_lower(id) AS id_hash"
        batch = batch.append_column("content", _content(db, batch))
        db.register("batch", batch)
        query = retries.new_rows(table, ["id", "timestamp", "version"], ["id", "content"], "id IS NOT NULL", span)
    kept = np.isin(batch["seq"].to_numpy(), db.execute(query).fetchnumpy()["seq"])
    db.register("batch", batch if kept.all() else batch.filter(kept))
    db.execute(f"INSERT INTO {table} BY NAME SELECT * EXCLUDE (stamped) {columns} FROM batch")
    return kept


def _content(db: DuckDBPyConnection, batch: pa.Table) -> Any:
    """A digest of each undated row that does not depend on column order, or on which other rows came with it."""
    if pc.all(batch["stamped"]).as_py():
        return pa.nulls(batch.num_rows, pa.uint64())
    names = sorted(set(batch.column_names) - {"seq", "arrived", "timestamp", "stamped"})
    cells = ", ".join(f"'{name}=' || {name}::VARCHAR" for name in names)
    digest = f"CASE WHEN NOT stamped THEN md5_number_lower(concat_ws(chr(31), {cells})) END"
    return pa.table(db.sql(f"SELECT {digest} FROM batch ORDER BY seq"))[0]


def _new_versions(
    db: DuckDBPyConnection, model: str, rows: pa.Table, known: dict[str, frozenset[str]]
) -> dict[str, frozenset[str]]:
    """A version's first row is an event. Gives the model's versions, if there are new ones."""
    old = known.get(model, frozenset())
    new = [name for name in rows["version"].unique().tolist() if name is not None and name not in old]
    if not (new := new[: max(_MOST_VERSIONS - len(old), 0)]):
        return {}
    db.register("batch", rows)
    db.execute(
        """INSERT INTO events SELECT min(seq), min(arrived), $1, min(timestamp), 'version', version
        FROM batch WHERE list_contains($2, version) GROUP BY version""",
        [model, new],
    )
    return {model: old.union(new)}


def _record(db: DuckDBPyConnection, tables: ModelTables, write: Write) -> None:
    if part := write.part:
        references.add_part(db, tables, part.upload, part.number, part.last, part.version, write.arrived)
    elif write.refused and write.kind == "predictions":
        offered = write.table.num_rows + sum(write.refused.values())
        values = [tables.id, write.arrived, [*write.refused, None], [*write.refused.values(), offered]]
        db.execute("INSERT INTO refusals SELECT ?, ?, unnest(?), unnest(?)", values)
