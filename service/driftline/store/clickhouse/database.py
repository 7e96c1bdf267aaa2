"""Nothing is remembered between calls, since another process may have written meanwhile."""

import contextlib
import secrets
import threading
import time
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import structlog

from driftline.domain.sources import Source
from driftline.domain.times import HOUR
from driftline.store.clickhouse import schema
from driftline.store.clickhouse.cluster import Cluster, read_url
from driftline.store.clickhouse.ledger import ClickHouseQuerier, Ledger, flags, unfinished
from driftline.store.clickhouse.sweeper import Sweeper
from driftline.store.clickhouse.transaction import Attempt, ClickHouseTransaction
from driftline.store.errors import StoreUnavailable
from driftline.store.events.database import Database, Fact, Needs, Transaction
from driftline.store.events.digests import Digests, Numbers
from driftline.store.events.queries import ALWAYS, Columns, ModelTables, Scan, Span
from driftline.store.state import StateStore

log = structlog.get_logger()

_PATIENCE = "SELECT set_config('idle_in_transaction_session_timeout', ?, true), set_config('lock_timeout', ?, true)"
_TABLES = ("predictions", "labels", "reference", "kpis")
_ORPHANS = (
    "ClickHouse holds rows that are newer than the state store, as after a restore; "
    "restore a later state store, or start once with discard_newer=true in storage.events to delete those rows"
)


class ClickHouse(ClickHouseQuerier, Database):
    writers, removes_by_rule = 4, True

    def __init__(self, url: str, state: StateStore, moving_in: bool = False) -> None:
        self._state, self._thread = state, threading.local()
        address = read_url(url)
        [(version, token, ready, moving)] = self.ask("SELECT version, token, ready, moving FROM event_format")
        if version > schema.FORMAT:
            raise StoreUnavailable("ClickHouse's tables were written by a newer release of Driftline; upgrade")
        if moving and not moving_in:
            raise StoreUnavailable("`driftline migrate` has not finished filling these stores; run it again")
        self.cluster = Cluster(address)
        layout = f"cluster={address.cluster or ''}&replicated={str(address.replicated).lower()}"
        try:
            if ready not in (None, layout):
                raise StoreUnavailable(f"ClickHouse's tables were made for {ready}; storage.events cannot change that")
            schema.prepare(self.cluster, token, bool(ready))
            if ready:
                self._check_restore()
            else:
                with state.transaction() as connection:
                    Ledger(connection).ask("UPDATE event_format SET ready = ?", layout)
        except BaseException:
            self.cluster.close()
            raise
        self.sweeper = Sweeper(self.cluster, state)

    def newest(self, wanted: Source | None = None) -> dict[Source, int]:
        query = "SELECT name, seq FROM newest"
        found = self.ask(f"{query} WHERE name = ?", wanted.key) if wanted else self.ask(query)
        return {Source.from_key(key): seq for key, seq in found}

    def has(self, tables: ModelTables, fact: Fact) -> bool:
        return any(facts & flags([fact]) for (facts,) in self.ask("SELECT facts FROM models WHERE id = ?", tables.id))

    def ask(self, statement: str, *values: Any) -> list[Any]:
        with self._state.read() as state:
            return Ledger(state.connection).ask(statement, *values)

    def batches(self, scan: Scan, columns: Columns, rows: int) -> Iterator[pa.Table]:
        # The driver makes an object of each value, so a page is a quarter of what Arrow alone could afford.
        for page in self.pages(scan, max(rows // 4, 1)):
            yield self.select(page, columns, "ORDER BY seq")

    def find(self, scan: Scan, hashes: Digests, span: Span = ALWAYS) -> tuple[Digests, Numbers]:
        if not len(hashes):
            return hashes, hashes.view("i8")
        columns = {"id_hash": "hashed", "seq": "seq"}
        found = self._select(schema.INDEXES[scan.table], scan.during(span).among("hashed", hashes), columns)
        return found["id_hash"].to_numpy(), found["seq"].to_numpy()

    @contextlib.contextmanager
    def writing(self, needs: Needs, kpis: bool) -> Iterator[Transaction]:
        with self._attempting() as (ledger, attempt):
            transaction = ClickHouseTransaction(self, self.cluster, ledger, attempt)
            transaction.lock(needs, kpis)
            self._thread.transaction = transaction
            try:
                yield transaction
            finally:
                self._thread.transaction = None
            transaction.finish()
        self._thread.attempt = None
        if transaction.removals:
            self.sweeper.note(transaction.removals, transaction.urgent)

    def progress(self) -> None:
        if transaction := getattr(self._thread, "transaction", None):
            transaction.progress()

    def ping(self) -> None:
        """Reaches the ledger and every shard."""
        self.count(Scan("kpis", kpi=""))

    def close(self) -> None:
        self.sweeper.stop()
        self.cluster.close()

    def _check_restore(self) -> None:
        """Notices a ledger that was restored to an earlier moment than ClickHouse.

        The rows in between would come back with the next write, failed inserts too, and under other models' numbers.
        """
        try:
            newest = self._newest_rows()
        except StoreUnavailable as error:
            log.warning("ClickHouse could not be compared with the state store", reason=str(error))
            return
        with self._state.read() as state:
            if not _orphans(Ledger(state.connection), newest):
                return
        if not self.cluster.address.discard_newer:
            raise StoreUnavailable(_ORPHANS)
        with self._state.transaction() as connection:
            ledger = Ledger(connection)
            ledger.ask("UPDATE event_format SET models = models")  # Replicas that start together take turns.
            for model, (known, last) in _orphans(ledger, newest).items():
                for table in _TABLES:
                    ledger.add_removal(model, table, 0, f"seq > {known} AND seq <= {last}")
                ledger.ask("UPDATE models SET numbered = ? WHERE id = ?", last, model)
                ledger.ask("UPDATE event_format SET models = ? WHERE models < ?", model, model)
        log.warning("rows that were newer than the state store have been discarded")

    def _newest_rows(self) -> list[tuple[int, int, int]]:
        """Of each model in each table: the model, the row's number, and its attempt."""
        with self._state.read() as state:
            ask = Ledger(state.connection).ask
            [(top,)], attempts = ask("SELECT max(numbered) FROM models"), dict(ask("SELECT id, won FROM attempts"))
        recent = f"seq > {top - HOUR}" + (f" AND NOT ({unfinished(attempts)})" if attempts else "")
        query = "SELECT model, max(seq), argMax(attempt, seq) FROM {} WHERE {} GROUP BY model"
        return [row for t in _TABLES for row in self.cluster.entry.rows(query.format(self.cluster.whole(t), recent))]

    @contextlib.contextmanager
    def _attempting(self) -> Iterator[tuple[Ledger, Attempt]]:
        """A transaction that holds an attempt which every reader already knows to be unfinished."""
        while True:
            if not (attempt := getattr(self._thread, "attempt", None)):
                attempt = self._thread.attempt = Attempt(secrets.randbits(62))
                with self._state.transaction() as connection:
                    entry = "INSERT INTO attempts (id, touched, swept) VALUES (?, ?, ?)"
                    Ledger(connection).ask(entry, attempt.id, int(time.time()), False)
            with self._state.transaction() as connection:
                ledger, seconds = Ledger(connection), self.cluster.address.timeout
                if self._state.shared:
                    ledger.ask(_PATIENCE, f"{1.5 * seconds}s", f"{2 * seconds}s")
                # It is closed if a commit went through whose answer was lost, or if it was given up long ago.
                claim = "UPDATE attempts SET touched = ? WHERE id = ? AND won IS NULL RETURNING id"
                if ledger.ask(claim, int(time.time()), attempt.id):
                    yield ledger, attempt
                    return
            self._thread.attempt = None


def _orphans(ledger: Ledger, newest: list[tuple[int, int, int]]) -> dict[int, tuple[int, int]]:
    """Each model with such rows, the last number that the ledger knows of, and the last in ClickHouse."""
    under_way = {attempt for (attempt,) in ledger.ask("SELECT id FROM attempts")}  # before a commit can take one away
    numbered = dict(ledger.ask("SELECT id, numbered FROM models"))
    [(models,)] = ledger.ask("SELECT models FROM event_format")
    return {
        model: (numbered.get(model, 0), seq)
        for model, seq, attempt in sorted(newest)
        if attempt not in under_way and (model > models or seq > numbered.get(model, seq))
    }
