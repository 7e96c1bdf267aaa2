"""Removes from the state store what is too old, or is to be erased; and copies it."""

import contextlib
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, delete, or_, select, tuple_, update

from driftline.domain.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.state.reviews import reviews
from driftline.store.state.tables import alerts, outbox, told


@dataclass(frozen=True)
class Maintenance:
    _connection: Connection

    def expire_messages(self, before: int) -> None:
        """Those that are done with, unless their alert still fired after that time."""
        recent = select(alerts.c.id).where(or_(alerts.c.resolved_at.is_(None), alerts.c.resolved_at >= before))
        old = (outbox.c.state != "pending", outbox.c.created_at < before, outbox.c.alert.not_in(recent))
        self._connection.execute(delete(outbox).where(*old))

    def drop_reviews(self, source: Source, span: tuple[int, int]) -> None:
        """Those of the predictions made in this span."""
        made = (reviews.c.timestamp >= span[0], reviews.c.timestamp < span[1])
        self._connection.execute(delete(reviews).where(reviews.c.source == source.key, *made))

    def drop_review(self, source: Source, id_: str, timestamp: int) -> None:
        self._connection.execute(delete(reviews).filter_by(source=source.key, id=id_, timestamp=timestamp))

    def erase(self, source: Source, ids: Collection[str]) -> None:
        """Takes these ids out of a model's reviews, its alerts' examples, and messages both sent and waiting."""
        run, ids = self._connection.execute, set(ids)
        run(delete(reviews).where(reviews.c.source == source.key, reviews.c.id.in_(ids)))
        for id_, examples in run(select(alerts.c.id, alerts.c.examples).where(alerts.c.source == source.key)).all():
            if ids.intersection(examples):
                run(update(alerts).where(alerts.c.id == id_).values(examples=[e for e in examples if e not in ids]))
        for table, column in ((outbox, outbox.c.message), (told, told.c.data)):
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
