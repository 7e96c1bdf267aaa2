"""Copies an embedded install into ClickHouse and its state store, with every row keeping its number.

Rows go a page to a commit, so a second run carries on after the last. Everything else goes in one final commit, which
also opens the stores for service.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc

from driftline.store.clickhouse.database import ClickHouse
from driftline.store.clickhouse.ledger import FACTS, Ledger, flags
from driftline.store.clickhouse.schema import TABLES
from driftline.store.errors import CannotMove
from driftline.store.events.database import Database
from driftline.store.events.embedded.database import Embedded
from driftline.store.events.queries import LargeTable, ModelTables, Scan
from driftline.store.state import StateStore
from driftline.store.state.maintenance import copy_tables, holds_data

_PAGE_CELLS = 2_000_000
_MODEL_TABLES: list[LargeTable] = ["reference", "predictions", "labels"]
_SMALL_TABLES = ("reference_parts", "active_references", "refusals", "requests", "events")
_SMALL_ROWS_AT_ONCE = 10_000
_NOT_COPIED = ("model", "attempt", "turn", "numbers", "texts")


@dataclass(frozen=True)
class Migration:
    source: Embedded
    source_state: StateStore
    target: ClickHouse
    target_state: StateStore

    def run(self, progress: Callable[[int, int], None]) -> Counter[str] | None:
        """Gives each table's number of rows, or None if an earlier run had finished."""
        models = sorted(name for kind, name in self.source.newest() if kind == "model")
        parts: list[tuple[str | None, LargeTable]] = [(None, "kpis"), *product(models, _MODEL_TABLES)]
        checksums = {part: _checksums(self.source, *part) for part in parts}
        columns = {model: list(self.source.tables(model).columns) for model in models}
        # The target keeps a hash of this text, to know the install again after an upgrade too. It must never change.
        listed = ", ".join(f"Part(model={part[0]!r}, table={part[1]!r}): {sums}" for part, sums in checksums.items())
        if not self._claim(hashlib.sha256(f"({{{listed}}}, {columns})".encode()).hexdigest()):
            return None
        for model in models:
            with self.target.writing({model: columns[model]}, kpis=False):
                pass
        counts, total = Counter[str](), sum(rows for rows, *_ in checksums.values())
        for (model_name, table), sums in checksums.items():
            for rows in self._copy(model_name, table) if sums[0] else ():
                counts[table] += rows
                progress(counts.total(), total)
        for (model_name, table), sums in checksums.items():
            if (found := _checksums(self.target, model_name, table)) != sums:
                what = f"the {table} of {model_name}" if model_name else "the KPI points"
                raise CannotMove(f"the copy of {what} differs from the original: {found[0]:,} rows of {sums[0]:,}")
        counts.update(self._finish(models))
        return counts

    def _claim(self, fingerprint: str) -> bool:
        """From here to the end, no service starts on the target."""
        with self.target_state.write() as state:
            ask = Ledger(state.connection).ask
            [(moving, moved)] = ask("UPDATE event_format SET models = models RETURNING moving, moved")
            if moved == fingerprint:
                return False
            if moving not in (None, fingerprint):
                raise CannotMove(
                    "the target holds part of another copy, or this install has changed since it was begun; "
                    "drop both target databases, make PostgreSQL's anew, and run this again"
                )
            if self.target_state.shared and state.leases.replicas():
                raise CannotMove("a service is running on the target; stop it first")
            written = ask("SELECT 1 FROM models WHERE id > 0 OR numbered > 0")
            if not moving and (written or holds_data(state.connection)):
                raise CannotMove("the target already holds data; name empty databases in `storage`")
            ask("UPDATE event_format SET moving = ?", fingerprint)
        return True

    def _copy(self, model: str | None, table: LargeTable) -> Iterator[int]:
        """Gives numbers of rows, first of those that were there already."""
        source, target = self.source, self.target
        there, names = _layout(target, model, table)
        copied, last = target.one(there, "count(*)", "max(seq)")
        yield copied
        here, columns = _layout(source, model, table)
        rest = here.where(f"seq > {last if copied else -1}")
        length = source.one(rest, "max(length(embedding))")[0] if "embedding" in columns else 0
        for page in source.pages(rest, max(_PAGE_CELLS // (len(columns) + (length or 0)), 1)):
            rows = source.select(page, columns).rename_columns(names)
            with target.writing({model: None} if model else {}, kpis=not model) as db:
                db.append(there, rows)
                db.last = max(db.last, pc.max(rows["seq"]).as_py() + 1)
            yield len(rows)

    def _finish(self, models: list[str]) -> dict[str, int]:
        source, counts = self.source, {}
        numbers = {0: 0} | {source.tables(model).id: self.target.tables(model).id for model in models}
        facts = {model: flags([fact for fact in FACTS if source.has(source.tables(model), fact)]) for model in models}
        with self.source_state.read() as old, self.target_state.transaction() as connection:
            ledger = Ledger(connection)
            for model in models:
                ledger.ask("UPDATE models SET facts = ? WHERE name = ?", facts[model], model)
            ledger.set_newest(source.newest())
            for table in _SMALL_TABLES:
                for rows in source.file.batches(f"SELECT * FROM {table}", _SMALL_ROWS_AT_ONCE):
                    ledger.record(table, rows if table == "events" else _renumbered(rows, numbers))
                [(counts[table],)] = expected = source.ask(f"SELECT count(*) FROM {table}")
                if ledger.ask(f"SELECT count(*) FROM {table}") != expected:
                    raise CannotMove(f"the copy of {table} differs from the original")
            counts |= copy_tables(old.connection, connection)
            ledger.ask("UPDATE event_format SET moved = moving, moving = NULL")
        return counts


def _layout(database: Database, model: str | None, table: LargeTable) -> tuple[Scan, list[str]]:
    """The rows and columns that are copied of one model in one large table, or of all KPIs."""
    tables, own = ModelTables(0) if model is None else database.tables(model), TABLES[table].columns
    features = tables.columns.values() if "numbers" in own else ()
    return Scan(table, tables.id), [*(name for name in own if name not in _NOT_COPIED), *features]


def _checksums(database: Database, model: str | None, table: LargeTable) -> list[int]:
    """How many rows there are, a sum of their numbers, and how many values each column holds."""
    scan, columns = _layout(database, model, table)
    counts = ("sum(length(embedding))" if name == "embedding" else f"count({name})" for name in columns)
    return [int(found or 0) for found in database.one(scan, "count(*)", "sum(seq % 1000003)", *counts)]


def _renumbered(rows: pa.Table, numbers: dict[int, int]) -> pa.Table:
    models = pa.array(map(numbers.get, rows["model"].to_pylist()))
    return rows.set_column(rows.column_names.index("model"), "model", models)
