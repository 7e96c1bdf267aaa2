"""Removes from the state store what is too old, or is to be erased."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, or_, select

from driftline.store.state.tables import alerts, outbox


@dataclass(frozen=True)
class Keeping:
    _connection: Connection

    def expire_messages(self, before: int) -> None:
        """Those that are done with, unless their alert still fired after that time."""
        recent = select(alerts.c.id).where(or_(alerts.c.resolved_at.is_(None), alerts.c.resolved_at >= before))
        old = (outbox.c.state != "pending", outbox.c.created_at < before, outbox.c.alert.not_in(recent))
        self._connection.execute(delete(outbox).where(*old))
