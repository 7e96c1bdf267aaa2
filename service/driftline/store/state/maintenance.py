"""Removes from the state store what is too old, or is to be erased; and copies it."""

import contextlib
import sqlite3
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, Table, delete, func, insert, or_, select, tuple_, update

from driftline.domain.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.state.tables import (
    actions,
    alerts,
    leases,
    metadata,
    notification_log,
    outbox,
    reviews,
    revision,
    uptime,
)
from driftline.store.state.types import Queries

_ROWS_AT_ONCE = 50  # A checkpoint or a fitted model can take megabytes.


class Maintenance(Queries):
    def expire_messages(self, before: int) -> None:
        """Those that are done with, unless their alert still fired after that time."""
        recent = select(alerts.c.id).where(or_(alerts.c.resolved_at.is_(None), alerts.c.resolved_at >= before))
        old = (outbox.c.state != "pending", outbox.c.created_at < before, outbox.c.alert.not_in(recent))
        self._run(delete(outbox).where(*old))

    def drop_reviews(self, source: Source, span: tuple[int, int]) -> None:
        """Those of the predictions made in this span."""
        made = (reviews.c.timestamp >= span[0], reviews.c.timestamp < span[1])
        self._run(delete(reviews).where(reviews.c.source == source.key, *made))

    def drop_review(self, source: Source, id_: str, timestamp: int) -> None:
        self._run(delete(reviews).filter_by(source=source.key, id=id_, timestamp=timestamp))

    def erase(self, source: Source, ids: Collection[str]) -> None:
        """Takes these ids out of a model's reviews, its alerts' examples, and messages both sent and waiting."""
        run, ids = self._run, set(ids)
        run(delete(reviews).where(reviews.c.source == source.key, reviews.c.id.in_(ids)))
        for id_, examples in run(select(alerts.c.id, alerts.c.examples).where(alerts.c.source == source.key)).all():
            if ids.intersection(examples):
                run(update(alerts).where(alerts.c.id == id_).values(examples=[e for e in examples if e not in ids]))
        for table, column in ((outbox, outbox.c.message), (notification_log, notification_log.c.data)):
            rows = run(select(column, *table.primary_key))
            changed = [(key, new) for old, *key in rows if (new := _without(old, source.name, ids)) != old]
            for key, new in changed:
                run(update(table).where(tuple_(*table.primary_key) == tuple(key)).values({column: new}))

    def copy_to(self, path: Path) -> None:
        """Writes a new file of the store as this transaction sees it, which is as of the transaction's first read."""
        try:
            with contextlib.closing(sqlite3.connect(path)) as copy:
                cast(sqlite3.Connection, self._connection.connection.driver_connection).backup(copy)
                copy.execute("VACUUM")  # Free pages may hold what was erased.
        except sqlite3.Error as error:
            raise StoreUnavailable(f"the state store could not be copied: {error}") from error


def _without(value: Any, model: str, ids: Collection[str]) -> Any:
    """
    >>> _without({"data": {"model": "loans", "examples": ["a", "b"]}}, "loans", {"a"})
    {'data': {'model': 'loans', 'examples': ['b']}}
    """
    if isinstance(value, list):
        return [_without(item, model, ids) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("model") == model and "examples" in value:
        value = value | {"examples": [example for example in value["examples"] if example not in ids]}
    return {key: _without(item, model, ids) for key, item in value.items()}


def holds_data(connection: Connection) -> bool:
    """More than a service leaves by merely starting."""
    tables = set(metadata.tables.values()) - {leases, uptime, revision}
    return any(_count(connection, table) for table in tables)


def copy_tables(source: Connection, target: Connection) -> dict[str, int]:
    """Gives each table's number of rows."""
    counts = {}
    for table in (table for table in metadata.sorted_tables if table is not leases):
        target.execute(delete(table))
        for rows in source.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
            target.execute(insert(table), [dict(row) for row in rows])
        counts[table.name] = _count(source, table)
        if (found := _count(target, table)) != counts[table.name]:
            raise StoreUnavailable(f"the copy of {table.name} has {found:,} rows of {counts[table.name]:,}")
    for table in (outbox, actions) if target.dialect.name == "postgresql" else ():
        sequence = func.pg_get_serial_sequence(table.name, "number")
        target.execute(select(func.setval(sequence, func.max(table.c.number))))
    return counts


def _count(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()
