"""Each model has one thread that writes for it, and commits everything that waited in one transaction."""

import queue
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from threading import Thread
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import structlog

from driftline.domain.rows import SCHEMAS, Kind
from driftline.domain.sources import MAX_KPIS, Source
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.events import references, version_events
from driftline.store.events.column_policy import ColumnPolicy
from driftline.store.events.database import Database, Fact, Needs, Transaction
from driftline.store.events.inserts import insert, unseen_rows
from driftline.store.events.queries import Mask, ModelTables
from driftline.store.events.writes import Receipt, Write

T = TypeVar("T")

log = structlog.get_logger()

_GROUP_ROWS = 100_000
_IDLE_SECONDS = 10

_Job = tuple[Write | Callable[[], Any], Future[Any]]
_REFUSAL = pa.schema({"model": pa.int64(), "arrived": pa.int64(), "field": pa.string(), "rows": pa.int64()})
_OWN_FACTS: list[Fact] = ["label", "version"]


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queues: list[queue.SimpleQueue[_Job | None]] = [queue.SimpleQueue() for _ in range(database.writers)]
        self._threads = [Thread(target=self._run, args=[q], name="event-writer", daemon=True) for q in self._queues]
        for thread in self._threads:
            thread.start()

    def submit(self, work: Write | Callable[[], Any], model: str | None = None) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A sender that hangs up does not take its rows back.
        self._queues[hash(model) % len(self._queues)].put((work, future))
        return future

    def change(self, source: Source, work: Callable[[Transaction, Source], T]) -> T:
        """Runs `work` in a transaction of its own, in its turn among the source's writes."""
        model = source.name if source.kind == "model" else None

        def run() -> T:
            with self._database.writing({model: None} if model else {}, kpis=not model) as tx:
                return work(tx, source)

        return cast(T, self.submit(run, model).result())

    def close(self) -> None:
        for jobs in self._queues:
            jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _run(self, jobs: queue.SimpleQueue[_Job | None]) -> None:
        group: list[tuple[Write, Future[Any]]] = []
        rows, column_policy = 0, ColumnPolicy(self._database)
        while job := self._next(jobs):
            work, future = job
            if isinstance(work, Write):
                group.append((work, future))
                rows += work.table.num_rows
                if rows < _GROUP_ROWS and not jobs.empty():
                    continue
            self._commit(group, column_policy)
            group, rows = [], 0
            if not isinstance(work, Write):
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
            del job, work, future
            self._housekeep(idle=False)
        self._commit(group, column_policy)

    def _next(self, jobs: queue.SimpleQueue[_Job | None]) -> _Job | None:
        while True:
            with suppress(queue.Empty):
                return jobs.get(timeout=_IDLE_SECONDS)
            self._housekeep(idle=True)

    def _housekeep(self, idle: bool) -> None:
        try:
            self._database.housekeep(idle)
        except Exception:  # If the thread ended, every later write would wait for ever.
            log.exception("the event store's housekeeping failed")

    def _commit(self, group: list[tuple[Write, Future[Any]]], column_policy: ColumnPolicy) -> None:
        try:
            receipts = _store(self._database, column_policy, [write for write, _ in group]) if group else []
        except Exception as error:
            if len(group) > 1 and not isinstance(error, StoreUnavailable):
                for job in group:  # One sender's fault must not fail the others.
                    self._commit([job], column_policy)
            else:
                for _, future in group:
                    future.set_exception(error)
        else:
            for (_, future), receipt in zip(group, receipts, strict=True):
                future.set_result(receipt)


def _store(database: Database, column_policy: ColumnPolicy, writes: list[Write]) -> list[Receipt]:
    for write in writes:
        if write.model and write.part:
            references.check_part(database, write.model, write.part, write.table)
    writes = column_policy.narrowed(writes)
    kept = [np.zeros(write.table.num_rows, bool) for write in writes]
    with database.writing(_needs(writes), kpis=any(write.model is None for write in writes)) as tx:
        _check_kpis(database, writes)
        batches: dict[tuple[Kind, str | None, str | None], dict[int, Write]] = defaultdict(dict)
        for index, unseen in enumerate(unseen_rows(tx, writes)):
            write = writes[index]
            if unseen is not None:
                kept[index] = unseen
                fresh = write if unseen.all() else replace(write, table=write.table.filter(kept[index]))
                batches[write.kind, write.model, write.part.upload if write.part else None][index] = fresh
        for (kind, model, upload), members in batches.items():
            tables = tx.models.get(model or "")
            batch = _numbered(tx, list(members.values()), tables)
            new, start = insert(tx, kind, tables, batch, upload), 0
            for index, write in members.items():
                kept[index][np.flatnonzero(kept[index])] = new[start : (start := start + write.table.num_rows)]
                if tables:
                    _record(tx, tables, write)
            if tables and model and kind == "predictions":
                if facts := [name for name in _OWN_FACTS if batch[name].null_count < batch.num_rows]:
                    tx.note(tables.id, facts)
                if "version" in facts:
                    version_events.record_new(tx, model, batch if new.all() else batch.filter(new))
            if new.any() and kind == "kpis":
                tx.newest |= {Source("kpi", name): tx.last for name in batch["name"].filter(new).unique().tolist()}
            elif tables and model and (new.any() or upload):
                tx.newest[Source("model", model)] = tx.last
    return list(map(_receipt, writes, kept))


def _needs(writes: list[Write]) -> Needs:
    needs: dict[str, list[str] | None] = {}
    for write in writes:
        # A part of a reference counts even if all its rows were refused: without it the upload never completes.
        if write.model and (write.table.num_rows or (write.part and not write.part.last)):
            columns = write.table.column_names[len(SCHEMAS[write.kind]) :]
            needs[write.model] = list(dict.fromkeys([*(needs.get(write.model) or ()), *columns]))
        elif write.model:
            needs.setdefault(write.model, None)
    return needs


def _check_kpis(database: Database, writes: list[Write]) -> None:
    names = {name for write in writes if write.kind == "kpis" for name in write.table["name"].unique().tolist()}
    if names and len(names | {name for kind, name in database.newest() if kind == "kpi"}) > MAX_KPIS:
        raise LimitReached(f"these rows would make more than {MAX_KPIS:,} KPIs, which is the limit")


def _numbered(tx: Transaction, writes: list[Write], tables: ModelTables | None) -> pa.Table:
    batch = writes[0].table
    if len(writes) > 1:
        batch = pa.concat_tables([write.table for write in writes], promote_options="default").combine_chunks()
    arrived = np.repeat([write.arrived for write in writes], [write.table.num_rows for write in writes])
    # Starting from the clock keeps numbers from being reused after the newest rows are deleted.
    first = max(tx.last + 1, writes[0].arrived)
    tx.last = first + batch.num_rows
    names = [tables.columns.get(name, name) for name in batch.column_names] if tables else batch.column_names
    numbers = [pa.array(np.arange(first, tx.last)), pa.array(arrived)]
    return pa.Table.from_arrays([*batch.columns, *numbers], [*names, "seq", "arrived"])


def _receipt(write: Write, kept: Mask) -> Receipt:
    edges = np.cumsum([0, *(share.rows for share in write.each_share())])
    counts: list[int] = np.diff(np.append(0, kept.cumsum())[edges]).tolist()
    return Receipt(sum(counts), len(kept) - sum(counts), counts)


def _record(tx: Transaction, tables: ModelTables, write: Write) -> None:
    if write.part:
        references.add_part(tx, tables, write.part, write.arrived)
    elif write.refused and write.kind == "predictions":
        counts = [*write.refused.items(), (None, write.table.num_rows + sum(write.refused.values()))]
        rows = [{"model": tables.id, "arrived": write.arrived, "field": field, "rows": rows} for field, rows in counts]
        tx.record("refusals", pa.Table.from_pylist(rows, _REFUSAL))
        tx.note(tables.id, ["refusals"])
