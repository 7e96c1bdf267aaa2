"""One thread writes, and commits everything that waited for it in one transaction."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog
from duckdb import DuckDBPyConnection

from driftline.rows import SCHEMAS, Kind
from driftline.sources import MAX_KPIS, Source
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.events import references
from driftline.store.events.appending import Appender
from driftline.store.events.database import STORAGE_ERRORS, Database, ModelTables
from driftline.store.events.inserting import Inserter
from driftline.store.events.keys import RequestKeys
from driftline.store.events.retries import Mask
from driftline.store.events.upkeep import IDLE_SECONDS, Upkeep
from driftline.store.events.writes import Receipt, Write

log = structlog.get_logger()

_GROUP_ROWS = 100_000
_MOST_VERSIONS = 1000

_Job = tuple[Write | Callable[[], Any], Future[Any]]


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._seq = max(database.newest.values(), default=0)
        self._keys, self._upkeep = RequestKeys(), Upkeep(database)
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
        while job := self._next():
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
            del job, work, future
            _safely(self._upkeep.after_commit)
        self._commit(group)

    def _next(self) -> _Job | None:
        while True:
            try:
                return self._queue.get(timeout=IDLE_SECONDS)
            except queue.Empty:
                _safely(self._upkeep.when_idle)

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
        if not isinstance(error, (StoreUnavailable, *STORAGE_ERRORS)):
            return error
        _safely(self._database.mend)
        return StoreUnavailable(f"the event store could not be written: {error}")

    def _store(self, writes: list[Write]) -> list[Receipt]:
        self._make_room(writes)
        database = self._database
        kept = [np.zeros(write.table.num_rows, bool) for write in writes]
        newest: dict[Source, int] = {}
        versions: dict[str, frozenset[str]] = {}
        with database.appending() as appender:
            inserter = Inserter(appender, database)
            batches: dict[tuple[Kind, str | None, str | None], dict[int, Write]] = defaultdict(dict)
            for index, firsts in enumerate(self._keys.first_times(inserter, writes, database.models)):
                write = writes[index]
                if any(firsts):
                    kept[index] = np.repeat(firsts, [share.rows for share in write.each_share()])
                    fresh = write if all(firsts) else replace(write, table=write.table.filter(kept[index]))
                    batches[write.kind, write.model, write.part.upload if write.part else None][index] = fresh
            for (kind, model, upload), members in batches.items():
                tables = database.models.get(model or "")
                batch = self._numbered(list(members.values()), tables)
                new, start = inserter.insert(kind, tables, batch, upload), 0
                for index, write in members.items():
                    kept[index][np.flatnonzero(kept[index])] = new[start : (start := start + write.table.num_rows)]
                    if tables:
                        _record(appender.db, tables, write)
                if tables and upload:
                    inserter.once_committed.append(partial(database.lookups.forget_facts, tables.id))
                if tables and model and kind == "predictions":
                    facts = [name for name in ("label", "version") if batch[name].null_count < batch.num_rows]
                    facts += ["refusals" for write in members.values() if write.refused]
                    inserter.once_committed.append(partial(database.lookups.note, tables.id, facts))
                    versions |= _new_versions(appender, model, batch, new, database.versions.get(model, frozenset()))
                if new.any() and kind == "kpis":
                    newest |= {Source("kpi", name): self._seq for name in batch["name"].filter(new).unique().tolist()}
                elif tables and model and (new.any() or upload):
                    newest[Source("model", model)] = self._seq
        # `newest` comes last: whoever sees it must find the rows in the indexes too.
        for step in inserter.once_committed:
            step()
        database.versions |= versions
        database.newest = database.newest | newest
        return list(map(_receipt, writes, kept))

    def _make_room(self, writes: list[Write]) -> None:
        kpis = set()
        for write in writes:
            # A part of a reference counts even if all its rows were refused: without it the upload never completes.
            if write.model and (write.table.num_rows or (write.part and not write.part.last)):
                self._database.prepare(write.model, write.table.column_names[len(SCHEMAS[write.kind]) :])
                embedded = write.kind != "labels" and write.table["embedding"].null_count < write.table.num_rows
                self._database.make_room(len(self._database.models[write.model].columns), embedded)
            elif write.kind == "kpis":
                kpis |= {Source("kpi", name) for name in write.table["name"].unique().tolist()}
        if kpis and len(kpis | {source for source in self._database.newest if source.kind == "kpi"}) > MAX_KPIS:
            raise LimitReached(f"these rows would make more than {MAX_KPIS:,} KPIs, which is the limit")

    def _numbered(self, writes: list[Write], tables: ModelTables | None) -> pa.Table:
        batch = writes[0].table
        if len(writes) > 1:
            batch = pa.concat_tables([write.table for write in writes], promote_options="default").combine_chunks()
        arrived = np.repeat([write.arrived for write in writes], [write.table.num_rows for write in writes])
        # Starting from the clock keeps numbers from being reused after the newest rows are deleted.
        first = max(self._seq + 1, writes[0].arrived)
        self._seq = first + batch.num_rows
        names = [tables.columns.get(name, name) for name in batch.column_names] if tables else batch.column_names
        numbers = [pa.array(np.arange(first, self._seq)), pa.array(arrived)]
        return pa.Table.from_arrays([*batch.columns, *numbers], [*names, "seq", "arrived"])


def _safely(chore: Callable[[], object]) -> None:
    """If the writer's thread ended, every later write would wait for ever."""
    try:
        chore()
    except Exception:
        log.exception("the event store's upkeep failed")


def _receipt(write: Write, kept: Mask) -> Receipt:
    edges = np.cumsum([0, *(share.rows for share in write.each_share())])
    counts: list[int] = np.diff(np.append(0, kept.cumsum())[edges]).tolist()
    return Receipt(sum(counts), len(kept) - sum(counts), counts)


def _new_versions(
    appender: Appender, model: str, batch: pa.Table, kept: Mask, old: frozenset[str]
) -> dict[str, frozenset[str]]:
    """A version's first row is an event. Gives the model's versions, if there are new ones."""
    named = (batch["version"] if kept.all() else batch["version"].filter(kept)).unique().tolist()
    new = [name for name in named if name is not None and name not in old]
    if not (new := new[: max(_MOST_VERSIONS - len(old), 0)]):
        return {}
    rows = batch.select(["seq", "arrived", "timestamp", "version"]).filter(kept)
    rows = rows.set_column(2, "timestamp", pc.coalesce(rows["timestamp"], rows["arrived"]))
    firsts = rows.filter(pc.is_in(rows["version"], pa.array(new))).group_by("version", use_threads=False)
    events = firsts.aggregate([(name, "min") for name in ("seq", "arrived", "timestamp")])
    events = events.rename_columns(["text", "seq", "arrived", "timestamp"])
    events = events.append_column("model", pa.repeat(model, len(new)))
    appender.append("events", events.append_column("kind", pa.repeat("version", len(new))))
    return {model: old.union(new)}


def _record(db: DuckDBPyConnection, tables: ModelTables, write: Write) -> None:
    if part := write.part:
        references.add_part(db, tables, part.upload, part.number, part.last, part.version, write.arrived)
    elif write.refused and write.kind == "predictions":
        offered = write.table.num_rows + sum(write.refused.values())
        values = [tables.id, write.arrived, [*write.refused, None], [*write.refused.values(), offered]]
        db.execute("INSERT INTO refusals SELECT ?, ?, unnest(?), unnest(?)", values)
