"""What the state store records about ClickHouse's rows. Its tables are those of the migration `v7_ledger`.

A row counts if its number is at most its model's `numbered`, its attempt is not listed as unfinished, and no removal
covers it. One commit here changes all three, so a write or an erasure shows whole or not at all.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, column, insert, table, text

from driftline.domain.sources import Source
from driftline.store.clickhouse.columns import expression
from driftline.store.events.database import Fact
from driftline.store.events.queries import ModelTables

FACTS: tuple[Fact, ...] = ("label", "version", "refusals", "labels")
"""In the order of their bits in `models.facts`."""
GIVEN_UP = -1
"""In place of the turn in which an attempt succeeded."""
_KEYS_AT_ONCE = 500


@dataclass(frozen=True)
class View:
    """Which of one model's rows in one table count."""

    numbered: int
    attempts: dict[int, int | None]
    """Those with rows that do not count, each with the turn whose rows do."""
    rules: list[str]
    lists: list[int]
    """The tickets under which the table `gone` lists removed rows. A ticket is an attempt plus a turn."""


def unfinished(attempts: dict[int, int | None]) -> str:
    won = [attempt + turn for attempt, turn in attempts.items() if turn not in (None, GIVEN_UP)]
    return f"attempt IN ({listed(list(attempts))})" + (f" AND attempt + turn NOT IN ({listed(won)})" if won else "")


def on_lists(gone: str, model: str, tickets: list[int]) -> str:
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
            keys = pa.array(map(_short, rows["key"].to_pylist()), pa.string())
            rows = rows.set_column(rows.column_names.index("key"), "key", keys)
        if rows:
            self.connection.execute(insert(table(name, *map(column, rows.column_names))), rows.to_pylist())

    def known_keys(self, keys: list[str], since: int) -> list[tuple[str, str | None]]:
        whole, known = {_short(key): key for key in keys}, []
        for start in range(0, len(whole), _KEYS_AT_ONCE):
            part = list(whole)[start : start + _KEYS_AT_ONCE]
            query = f"SELECT key, taken FROM requests WHERE arrived >= ? AND key IN ({', '.join('?' * len(part))})"
            known += [(whole[key], taken) for key, taken in self.ask(query, since, *part)]
        return known

    def tables(self, model: str) -> ModelTables:
        query = """SELECT m.id, c.name, c.position FROM models m LEFT JOIN model_columns c ON c.model = m.id
            WHERE m.name = ? ORDER BY c.number"""
        if not (found := self.ask(query, model)):
            raise KeyError(model)
        return ModelTables(found[0][0], {name: expression(at) for _, name, at in found if name is not None})

    def set_newest(self, newest: dict[Source, int]) -> None:
        upsert = text("INSERT INTO newest VALUES (:name, :seq) ON CONFLICT (name) DO UPDATE SET seq = excluded.seq")
        if newest:
            self.connection.execute(upsert, [{"name": source.key, "seq": seq} for source, seq in newest.items()])

    def add_removal(self, model: int, target: str, ticket: int, rule: str) -> None:
        """Without a rule, it is of the rows that `gone` lists under the ticket."""
        self.ask("INSERT INTO removals (model, target, ticket, rule) VALUES (?, ?, ?, ?)", model, target, ticket, rule)

    def view(self, model: int, target: str) -> View:
        """One statement, and so one moment."""
        found = self.ask(
            """SELECT 0, numbered, CAST(NULL AS BIGINT), CAST(NULL AS TEXT) FROM models WHERE id = ?
            UNION ALL SELECT 1, id, won, NULL FROM attempts
            UNION ALL SELECT 2, ticket, NULL, rule FROM removals WHERE model = ? AND target = ?""",
            *(model, model, target),
        )
        return View(
            numbered=max((number for kind, number, _, _ in found if kind == 0), default=-1),
            attempts={attempt: won for kind, attempt, won, _ in found if kind == 1},
            rules=[rule for kind, _, _, rule in found if kind == 2 and rule],
            lists=[ticket for kind, ticket, _, rule in found if kind == 2 and not rule],
        )


def _short(key: str) -> str:
    """PostgreSQL indexes only short texts."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]
