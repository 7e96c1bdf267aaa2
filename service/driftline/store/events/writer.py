"""Each model has one thread that writes for it, and commits everything that waited in one transaction."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import structlog

from driftline.domain.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.events.column_policy import ColumnPolicy
from driftline.store.events.commit import commit
from driftline.store.events.database import Database, Transaction
from driftline.store.events.writes import Write

T = TypeVar("T")

log = structlog.get_logger()

_GROUP_ROWS = 100_000
_IDLE_SECONDS = 10

_Job = tuple[Write | Callable[[], Any], Future[Any]]


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queues: list[queue.SimpleQueue[_Job | None]] = [queue.SimpleQueue() for _ in range(database.writers)]
        self._threads = [
            threading.Thread(target=self._run, args=[jobs], name="event-writer", daemon=True) for jobs in self._queues
        ]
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

        result: T = self.submit(run, model).result()
        return result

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
            try:
                return jobs.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                self._housekeep(idle=True)

    def _housekeep(self, idle: bool) -> None:
        try:
            self._database.housekeep(idle)
        except Exception:  # If the thread ended, every later write would wait for ever.
            log.exception("the event store's housekeeping failed")

    def _commit(self, group: list[tuple[Write, Future[Any]]], column_policy: ColumnPolicy) -> None:
        try:
            receipts = commit(self._database, column_policy, [write for write, _ in group]) if group else []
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
