"""Column types and queries that mean the same on SQLite and PostgreSQL."""

import json
import math
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Connection, Dialect, Double, Integer, Table, Text, TypeDecorator
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles

Serial = BigInteger().with_variant(Integer, "sqlite")
"""A key that the store counts up. SQLite does so only for a column that it calls INTEGER, which has 64 bits there."""


class Json(TypeDecorator[Any]):
    """Kept as text, since PostgreSQL's own JSON refuses NaN and the infinities."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        try:
            return None if value is None else msgspec.json.decode(value)
        except ValueError:  # It is several times faster, but refuses NaN, the infinities and lone surrogates.
            return json.loads(value or "")


class Number(TypeDecorator[float]):
    """NaN is kept as null, as SQLite would have it."""

    impl, cache_ok = Double, True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> float | None:
        return None if value is None or math.isnan(value) else value


@compiles(Text, "postgresql")
def _sorted_by_code_point(*_: Any, **__: Any) -> str:
    """As in Python and SQLite, whatever the database's language. Cursors compare text in both places."""
    return 'TEXT COLLATE "C"'


def upsert(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that replaces the row with the same key, even if another replica is adding that row just now."""
    insert = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    rest = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)


class Queries:
    """The base of the classes that read and write a few tables, within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._run = connection, connection.execute

    def _upsert(self, table: Table, rows: dict[str, Any] | list[dict[str, Any]]) -> None:
        self._run(upsert(self._connection.dialect.name, table), rows)
