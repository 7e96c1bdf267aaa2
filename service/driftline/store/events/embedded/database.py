"""One process holds the file, so it sees every write, and can answer many reads from memory."""

import contextlib
import gc
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb
import numpy as np
import pyarrow as pa
import structlog

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.errors import StoreUnavailable
from driftline.store.events.database import Database, Fact, Needs, Transaction
from driftline.store.events.digests import Digests, Numbers, locate
from driftline.store.events.embedded import memory
from driftline.store.events.embedded.cache import RecentRows
from driftline.store.events.embedded.file import DUCKDB, ROW_GROUP, STORAGE_ERRORS, File, name_of, query_of
from driftline.store.events.embedded.transaction import EmbeddedTransaction
from driftline.store.events.queries import (
    ALWAYS,
    Aggregates,
    Columns,
    Grains,
    ModelTables,
    Scan,
    Span,
    aggregate,
    in_parts,
    named,
    taken,
    within,
)

T = TypeVar("T")

log = structlog.get_logger()

_ROWS_THAT_SHOW: dict[Fact, str] = {
    "label": "predictions_{} WHERE label IS NOT NULL",
    "version": "predictions_{} WHERE version IS NOT NULL",
    "refusals": "refusals WHERE model = {}",
    "labels": "labels_{}",
}
_LOOKUP_CELLS_KEPT = 500_000
_MANY_ROW_GROUPS = 32
_MOST_COPIED_COLUMNS = 16
_COPIED_AT_ONCE = 1 << 18
_RELEASE_SECONDS = 10
_LOG_BYTES = 16 << 20
_PAUSE_SECONDS = 60
_BUSY_CPU_SECONDS = 1
"""A process that has used so much since the writer was last idle is at work, although it writes nothing."""


class Embedded(Database):
    dialect = DUCKDB

    def __init__(self, path: Path | None) -> None:
        self.file = File(path)
        self._last = max(self.file.newest.values(), default=0)
        self._not_before = self._released_at = self._cpu_seconds = 0.0

    def tables(self, model: str) -> ModelTables:
        return self.file.models[model]

    def newest(self, wanted: Source | None = None) -> dict[Source, int]:
        return self.file.newest

    def has(self, tables: ModelTables, fact: Fact) -> bool:
        query = f"SELECT 1 FROM {_ROWS_THAT_SHOW[fact].format(tables.id)} LIMIT 1"
        return self.remembered(tables.id, fact, lambda: bool(self.ask(query)))

    def remembered(self, model: int, name: str, read: Callable[[], T]) -> T:
        # A commit meanwhile replaces the dictionary, so an answer from before it is never served afterwards.
        facts = self.file.cache.facts.setdefault(model, {})
        if name not in facts:
            facts[name] = read()
        return cast(T, facts[name])

    def ask(self, statement: str, *values: Any) -> list[Any]:
        return self.file.ask(statement, *values)

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        if not tail and (held := self._from_memory(scan, columns)) is not None:
            return held
        with self.file.cursor(scan, keep=True) as db:
            return db.sql(f"{query_of(self, scan, columns)} {tail}").to_arrow_table().rename_columns([*named(columns)])

    def matching(
        self, scan: Scan, columns: Sequence[str], hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        cache = self.file.cache
        index = cache.index(name_of(scan))
        key = index.version, span, hashes.tobytes()
        last_key, last = cache.last_lookup.get(scan.table, (None, None))
        if last and key == last_key and set(columns) <= set(last.column_names):
            return last.select(columns)
        found, places = index.find(hashes, span)
        at = np.unique(found.seqs, return_index=True)[1]  # An index that was read during a commit has rows twice.
        if marks is not None and len(at):
            at = at[np.isin(found.marks[at], marks)]
        if not len(at):
            return None
        # The hashes come from the index. DuckDB cannot compress them, so they are its slowest numbers to read.
        seqs, hashes = found.seqs[at], found.hashes[at]
        rows = self._rows_at(scan, seqs, places[at], ["seq", *(c for c in columns if c not in ("seq", "id_hash"))])
        if len(rows) < len(seqs):  # Some have been removed just now.
            hashes = hashes[seqs.searchsorted(rows["seq"].to_numpy())]
        rows = rows.append_column("id_hash", pa.array(hashes))
        if marks is None and len(rows) * rows.num_columns <= _LOOKUP_CELLS_KEPT:
            cache.last_lookup[scan.table] = key, rows
        return rows.select(columns)

    def count(self, scan: Scan) -> int:
        return len(found[1]) if (found := self._recent(scan)) else super().count(scan)

    def aggregate(self, scan: Scan, aggregates: Aggregates, by: Grains) -> pa.Table:
        if not (found := self._recent(scan)):
            return super().aggregate(scan, aggregates, by)
        (recent, places), columns = found, {*by, *(column for _, column in aggregates.values())}
        return aggregate({column: recent.numbers(column)[places] for column in columns}, aggregates, by)

    def batches(self, scan: Scan, columns: Columns, rows: int) -> Iterator[pa.Table]:
        """DuckDB gives rows in the order in which they were appended."""
        if (held := self._from_memory(scan, columns)) is not None:
            return in_parts(held, rows)
        parts = [scan]
        if scan.table == "labels" and scan.times:  # DuckDB skips row groups by a column, but not by an expression.
            dated, undated = (within(column, scan.times[0]) for column in ("timestamp", "arrived"))
            parts = [scan.where(dated), scan.where("timestamp IS NULL", undated)]
        query, names = " UNION ALL ".join(query_of(self, part, columns) for part in parts), [*named(columns)]
        return (batch.rename_columns(names) for batch in self.file.batches(query, rows, scan))

    def find(self, scan: Scan, hashes: Digests, span: Span = ALWAYS) -> tuple[Digests, Numbers]:
        return self.file.cache.index(name_of(scan)).find(hashes, span)[0][:2]

    @contextlib.contextmanager
    def writing(self, needs: Needs, kpis: bool) -> Iterator[Transaction]:
        try:
            for model, columns in needs.items():
                if columns is not None:
                    self.file.prepare(model, columns)
                    self.file.make_room(len(self.file.models[model].columns))
            with self.file.appending() as appender:
                yield (tx := EmbeddedTransaction(self, self.file, appender, needs, self._last))
                self._last = tx.last
        except (StoreUnavailable, *STORAGE_ERRORS) as error:
            with contextlib.suppress(*STORAGE_ERRORS):
                self.file.recover()
            failure = StoreUnavailable(f"the event store could not be written: {error}")
            raise self.file.diagnosed(error) or failure from error
        except duckdb.Error as error:
            if corrupt := self.file.diagnosed(error):
                raise corrupt from error
            raise
        tx.committed()

    @contextlib.contextmanager
    def snapshot(self, path: Path) -> Iterator[Callable[[], object]]:
        try:
            with self.file.cursor() as outer:
                location = str(path).replace("'", "''")
                outer.execute(f"ATTACH '{location}' AS snapshot (ROW_GROUP_SIZE {ROW_GROUP})")
                try:
                    with self.file.transaction() as db:
                        db.execute("SELECT * FROM format").fetchall()  # A transaction's view dates from its first read.
                        yield partial(db.execute, "COPY FROM DATABASE driftline TO snapshot")
                    outer.execute("CHECKPOINT snapshot")
                finally:
                    outer.execute("DETACH snapshot")
        except duckdb.Error as error:
            raise StoreUnavailable(f"the event store could not be copied: {error}") from error

    def housekeep(self, idle: bool) -> None:
        """Gives memory back, and checkpoints the file."""
        if idle:
            if self.file.recover():  # A store that is not ready is sent no rows, so no write would reopen it.
                self.file.release_cache()
            before, self._cpu_seconds = self._cpu_seconds, time.process_time()
            if self._cpu_seconds < before + _BUSY_CPU_SECONDS:
                gc.collect()  # Nothing else would set it off while nothing is allocated.
        if idle or time.monotonic() > self._released_at + _RELEASE_SECONDS:
            self._released_at = time.monotonic()
            self.file.cache.release()
            memory.release_freed()
        if not idle and self.file.log_bytes() >= _LOG_BYTES and time.monotonic() >= self._not_before:
            try:
                self.ask("CHECKPOINT")
            except StoreUnavailable as error:
                # The log still holds every row, and takes more for as long as there is any room.
                log.error("the event store could not be checkpointed", reason=str(error))
                self._not_before = time.monotonic() + _PAUSE_SECONDS
                self.file.recover()

    def ping(self) -> None:
        self.ask("SELECT version FROM format")

    def close(self) -> None:
        self.file.close()

    def _rows_at(self, scan: Scan, seqs: Numbers, places: Numbers, columns: list[str]) -> pa.Table:
        """The rows with these sorted numbers, which are at about these places in their table."""
        if (recent := self.file.cache.recent.get(name_of(scan))) and recent.has(columns):
            at, found = locate(recent.numbers("seq"), seqs)
            if found.all():
                return taken(recent.rows.select(columns), at)
        parts = []
        if "id" not in columns and len(columns) <= _MOST_COPIED_COLUMNS and _is_scattered(places):
            with contextlib.suppress(OSError):  # On a full disk, DuckDB answers.
                if copy := self.file.cache.copy(name_of(scan), columns):
                    if _is_scattered(places[seqs > copy.last]):
                        copy.extend(partial(self._rows_after, scan, copy.columns))
                    copied = seqs <= copy.last
                    parts, seqs = [part.select(columns) for part in copy.take(seqs[copied])], seqs[~copied]
        parts += [self.select(scan.among("seq", seqs), columns).sort_by("seq")] if len(seqs) else []
        return pa.concat_tables(parts).combine_chunks()

    def _rows_after(self, scan: Scan, columns: list[str], seq: int) -> Iterator[pa.Table]:
        return self.file.batches(query_of(self, scan.between(seq, FOREVER), columns), _COPIED_AT_ONCE)

    def _recent(self, scan: Scan) -> tuple[RecentRows, Numbers] | None:
        """The table's recent rows, and the places of the scan's, if all of those are among them."""
        recent = self.file.cache.recent.get(name_of(scan))
        return (recent, places) if recent and (places := recent.places(scan)) is not None else None

    def _from_memory(self, scan: Scan, columns: Columns) -> pa.Table | None:
        found, wanted = self._recent(scan), named(columns)
        if not found or not found[0].has(wanted.values()):
            return None
        recent, places = found
        rows = taken(recent.rows.select(list(wanted.values())), places)
        return rows.rename_columns(list(wanted)) if wanted is columns else rows


def _is_scattered(places: Numbers) -> bool:
    return bool(np.count_nonzero(np.diff(places // ROW_GROUP)) > _MANY_ROW_GROUPS)
