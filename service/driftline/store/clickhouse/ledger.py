"""Which of ClickHouse's rows count, and queries that see only those. The ledger's tables come from `v7_ledger`.

A row counts if its number is at most its model's `numbered`, its attempt is not listed as unfinished, and no removal
covers it. One commit here changes all three, so a write or an erasure shows whole or not at all.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, column, insert, table, text

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.store.clickhouse.cluster import Cluster
from driftline.store.clickhouse.columns import element, expression, in_slices, to_arrow
from driftline.store.clickhouse.schema import INDEXES
from driftline.store.events.database import Dialect, Fact, Querier
from driftline.store.events.digests import Digests
from driftline.store.events.queries import ALWAYS, Columns, ModelTables, Scan, Span, in_parts, in_set, named

FACTS: tuple[Fact, ...] = ("label", "version", "refusals", "labels")
"""In the order of their bits in `models.facts`."""
GIVEN_UP = -1
"""In place of the turn in which an attempt succeeded."""
_IDS_AT_ONCE = 100_000
_AGGREGATES_AT_ONCE = 100
# One statement, and so one moment.
_VIEW = """SELECT 0, numbered, CAST(NULL AS BIGINT), CAST(NULL AS TEXT) FROM models WHERE id = ?
    UNION ALL SELECT 1, id, won, NULL FROM attempts
    UNION ALL SELECT 2, ticket, NULL, rule FROM removals WHERE model = ? AND target = ?"""


def unfinished(attempts: dict[int, int | None]) -> str:
    """Each attempt comes with the turn whose rows count, if any."""
    won = [attempt + turn for attempt, turn in attempts.items() if turn not in (None, GIVEN_UP)]
    return f"attempt IN ({listed(list(attempts))})" + (f" AND attempt + turn NOT IN ({listed(won)})" if won else "")


def on_lists(gone: str, model: str, tickets: list[int]) -> str:
    """The table `gone` lists removed rows under tickets. A ticket is an attempt plus a turn."""
    return f"(model, seq) IN (SELECT model, seq FROM {gone} WHERE {model} AND attempt + turn IN ({listed(tickets)}))"


def listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))


def flags(facts: Sequence[Fact]) -> int:
    return sum(1 << FACTS.index(fact) for fact in set(facts))


@dataclass(frozen=True)
class Ledger:
    connection: Connection

    def ask(self, statement: str, *values: Any) -> list[Any]:
        if values and self.connection.dialect.paramstyle != "qmark":
            statement = statement.replace("?", "%s")
        result = self.connection.exec_driver_sql(statement, values)
        return [tuple(row) for row in result] if result.returns_rows else []

    def record(self, name: str, rows: pa.Table) -> None:
        if name == "requests":
            keys = pa.array(map(short_key, rows["key"].to_pylist()), pa.string())
            rows = rows.set_column(rows.column_names.index("key"), "key", keys)
        if rows:
            self.connection.execute(insert(table(name, *map(column, rows.column_names))), rows.to_pylist())

    def set_newest(self, newest: dict[Source, int]) -> None:
        upsert = text("INSERT INTO newest VALUES (:name, :seq) ON CONFLICT (name) DO UPDATE SET seq = excluded.seq")
        if newest:
            self.connection.execute(upsert, [{"name": source.key, "seq": seq} for source, seq in newest.items()])

    def add_removal(self, model: int, target: str, ticket: int, rule: str) -> None:
        """Without a rule, it is of the rows that `gone` lists under the ticket."""
        self.ask("INSERT INTO removals (model, target, ticket, rule) VALUES (?, ?, ?, ?)", model, target, ticket, rule)


def short_key(key: str) -> str:
    """PostgreSQL indexes only short texts."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


class ClickHouseQuerier(Querier):
    cluster: Cluster
    dialect = Dialect("unhex('{}')", "intDiv({}, {})", "reinterpretAsUInt64(substring(MD5(toString({})), 9, 8))")

    def tables(self, model: str) -> ModelTables:
        query = """SELECT m.id, c.name, c.position FROM models m LEFT JOIN model_columns c ON c.model = m.id
            WHERE m.name = ? ORDER BY c.number"""
        if not (found := self.ask(query, model)):
            raise KeyError(model)
        return ModelTables(found[0][0], {name: expression(at) for _, name, at in found if name is not None})

    def progress(self) -> None:
        """Called again and again while a query runs."""

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        return self._select(scan.table, scan, columns, tail)

    def one(self, scan: Scan, *aggregates: str) -> list[Any]:
        parts = in_parts(aggregates, _AGGREGATES_AT_ONCE)
        return [aggregate for part in parts for aggregate in Querier.one(self, scan, *part)]

    def matching(
        self, scan: Scan, columns: Sequence[str], hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        scan = scan.during(span)
        if span[1] - span[0] > HOUR:  # A shorter span is read sooner than the index.
            entries = f"model = {scan.model} AND {self.condition(scan)} AND {in_set('hashed', 'ids')}"
            times = f"SELECT {scan.time} FROM {self.cluster.local(INDEXES[scan.table])} WHERE {entries}"
            scan = scan.where(f"{scan.time} IN ({times})")
        scan, hashes, wanted = scan.where(in_set("id_hash", "ids")), np.unique(hashes), {"seq": "seq", **named(columns)}
        found = [rows for part in in_parts(hashes, _IDS_AT_ONCE) if (rows := self.select(scan.where(ids=part), wanted))]
        return pa.concat_tables(found).sort_by("seq").select(columns) if found else None

    def _select(self, table: str, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        # No alias is used: in ClickHouse it would hide the column of its name from the rest of the query.
        columns, slices = named(columns), in_slices(named(columns).values())
        wanted = {slices[each][0] if each in slices else each: name for name, each in columns.items()}
        conditions = " AND ".join([*self._counting(scan), self.condition(scan)])
        query = f"SELECT {', '.join(wanted)} FROM {self.cluster.whole(table)} WHERE {conditions} {tail}"
        answer = zip(wanted.items(), self.cluster.entry.run(query, scan.sets, self.progress), strict=True)
        found = {each: to_arrow(name, *column) for (each, name), column in answer}
        found |= {each: element(found[part], place) for each, (part, place) in slices.items()}
        return pa.table({name: found[each] for name, each in columns.items()})

    def _counting(self, scan: Scan, own: dict[int, int] | None = None) -> list[str]:
        """The conditions that a row meets if it counts. A writer also sees the rows of its `own` attempt and turn."""
        found = self.ask(_VIEW, scan.model, scan.model, scan.table)
        numbered = max((number for kind, number, _, _ in found if kind == 0), default=-1)
        attempts = {attempt: won for kind, attempt, won, _ in found if kind == 1} | (own or {})
        hidden, mine = [rule for *_, rule in found if rule], f"model = {scan.model}"
        hidden += [unfinished(attempts)] if attempts else []
        if tickets := [ticket for kind, ticket, _, rule in found if kind == 2 and not rule]:
            hidden.append(on_lists(self.cluster.local("gone"), mine, tickets))
        return [mine, f"seq <= {FOREVER if own else numbered}", *(f"NOT ({condition})" for condition in hidden)]
