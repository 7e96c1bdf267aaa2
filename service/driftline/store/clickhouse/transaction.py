"""One transaction: rows go to ClickHouse under an unfinished attempt, and the ledger's commit makes them count."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from driftline.domain.sources import Source
from driftline.store.clickhouse import columns
from driftline.store.clickhouse.cluster import Cluster
from driftline.store.clickhouse.ledger import ClickHouseQuerier, Ledger, flags, listed, short_key
from driftline.store.clickhouse.schema import TABLES
from driftline.store.errors import StoreUnavailable
from driftline.store.events.database import KEYS_KEPT, Database, Fact, Needs, Transaction, check_room, check_width
from driftline.store.events.queries import ModelTables, Scan, in_parts

_CELLS_AT_ONCE = 1_000_000
_KEYS_AT_ONCE = 500


@dataclass
class Attempt:
    """One writer's tries up to its next commit. However long an outage, it leaves one entry in the ledger."""

    id: int
    turn: int = 0
    """Goes up after each try that may have left rows behind."""


class ClickHouseTransaction(ClickHouseQuerier, Transaction):
    def __init__(self, database: Database, cluster: Cluster, ledger: Ledger, attempt: Attempt) -> None:
        self.cluster, self.models, self.last, self.newest = cluster, {}, 0, {}
        self.removals = 0
        self.database, self._ledger, self._attempt, self._turn = database, ledger, attempt, attempt.turn
        self._locked: list[int] = []
        self._waiting: dict[str, dict[str, list[Any]]] = {}
        self._cells, self._heard = 0, time.monotonic()

    def lock(self, needs: Needs, kpis: bool) -> None:
        """Always in one order, so that no two writers wait for each other: the catalogue, KPIs, models by name."""
        wanted = [name for name, names in needs.items() if names is not None]
        creating = any(not self.ask("SELECT id FROM models WHERE name = ?", name) for name in wanted)
        if creating:
            self.ask("UPDATE event_format SET models = models")
        if kpis:
            self._lock("id", 0)
        for name in sorted(needs):
            if not self._lock("name", name):
                if needs[name] is None:
                    continue
                if not creating:
                    raise StoreUnavailable("the model was deleted just now; send the rows again")
                self._create(name)
            self.models[name] = self._widened(self.tables(name), needs[name] or ())

    def finish(self) -> None:
        self._flush()
        if self._locked:
            self.ask(f"UPDATE models SET numbered = ? WHERE id IN ({listed(self._locked)})", self.last)
        self._ledger.set_newest(self.newest)
        if self._turn:
            self.ask("UPDATE attempts SET won = ? WHERE id = ?", self._turn, self._attempt.id)
        else:
            self.ask("DELETE FROM attempts WHERE id = ?", self._attempt.id)

    def ask(self, statement: str, *values: Any) -> list[Any]:
        self._heard = time.monotonic()
        return self._ledger.ask(statement, *values)

    def append(self, scan: Scan, rows: pa.Table) -> None:
        width = columns.cells(rows)
        for part in in_parts(rows, max(_CELLS_AT_ONCE // width, 1)):
            lists = columns.to_lists(part, TABLES[scan.table].columns) | self._stamps(scan.model, len(part))
            for name, values in lists.items():
                self._waiting.setdefault(scan.table, {}).setdefault(name, []).extend(values)
            self._cells += width * len(part)
            if 2 * self._cells > _CELLS_AT_ONCE:
                self._flush()

    def record(self, table: str, rows: pa.Table) -> None:
        self._ledger.record(table, rows)

    def remove(self, scan: Scan) -> None:
        rule = f"{self.condition(scan)} AND seq <= {self.last}"
        if scan.sets:
            rule = ""
            for seqs in in_parts(self.select(scan, ["seq"])[0].to_pylist(), _CELLS_AT_ONCE // 4):
                self._attempt.turn = self._turn + 1
                rows = self._stamps(scan.model, len(seqs)) | {"seq": seqs}
                self.cluster.insert_everywhere("gone", rows, self.progress)
        self._ledger.add_removal(scan.model, scan.table, self._attempt.id + self._turn, rule)
        self.removals += 1

    def known_keys(self, keys: list[str], now: int) -> list[tuple[str, str | None]]:
        whole, known = {short_key(key): key for key in keys}, []
        for part in in_parts(list(whole), _KEYS_AT_ONCE):
            query = f"SELECT key, taken FROM requests WHERE arrived >= ? AND key IN ({', '.join('?' * len(part))})"
            known += [(whole[key], taken) for key, taken in self.ask(query, now - KEYS_KEPT, *part)]
        return known

    def note(self, model: int, facts: Sequence[Fact] = ()) -> None:
        if facts:
            self.ask("UPDATE models SET facts = facts | ? WHERE id = ?", flags(facts), model)

    def drop(self, source: Source) -> None:
        if tables := self.models.get(source.name):
            for scan in (tables.predictions, tables.reference, tables.labels):
                self.remove(scan)
        self.ask("DELETE FROM newest WHERE name = ?", source.key)

    def _lock(self, column: str, value: int | str) -> bool:
        found = self.ask(f"UPDATE models SET facts = facts WHERE {column} = ? RETURNING id, numbered", value)
        for id_, numbered in found:
            self._locked.append(id_)
            self.last = max(self.last, numbered)
        return bool(found)

    def _create(self, name: str) -> None:
        check_room(self.ask("SELECT count(name) FROM models")[0][0])
        # A number is never given twice, since a deleted model's rows stay for a while.
        [(id_,)] = self.ask("UPDATE event_format SET models = models + 1 RETURNING models")
        self.ask("INSERT INTO models (id, name, numbered, facts) VALUES (?, ?, 0, 0)", id_, name)
        self._locked.append(id_)
        self.newest[Source("model", name)] = 0

    def _widened(self, tables: ModelTables, names: Sequence[str]) -> ModelTables:
        if not (added := [name for name in names if name not in tables.columns]):
            return tables
        check_width([*tables.columns, *added])
        taken = [at for (at,) in self.ask("SELECT position FROM model_columns WHERE model = ?", tables.id)]
        positions = columns.next_positions(taken, added)
        numbers = range(len(taken), len(taken) + len(added))
        rows = {"model": [tables.id] * len(added), "number": numbers, "position": positions, "name": added}
        self.record("model_columns", pa.table(rows))
        new = dict(zip(added, map(columns.expression, positions), strict=True))
        return ModelTables(tables.id, {**tables.columns, **new})

    def _stamps(self, model: int, rows: int) -> dict[str, list[int]]:
        return {"model": [model] * rows, "attempt": [self._attempt.id] * rows, "turn": [self._turn] * rows}

    def _flush(self, *tables: str) -> None:
        """One insert a table, whatever the number of models: each costs ClickHouse a part on disk."""
        for table in tables or list(self._waiting):
            if lists := self._waiting.pop(table, None):
                self._attempt.turn = self._turn + 1
                self.cluster.insert(table, lists)
                self.progress()
        self._cells *= bool(self._waiting)

    def _counting(self, scan: Scan, own: dict[int, int] | None = None) -> list[str]:
        if scan.model in self._waiting.get(scan.table, {}).get("model", ()):
            self._flush(scan.table)
        return super()._counting(scan, {self._attempt.id: self._turn})

    def progress(self) -> None:
        """PostgreSQL ends a transaction that it has not heard from, which is how a frozen writer loses its locks."""
        if time.monotonic() > self._heard + 1:
            self.ask("SELECT 1")
