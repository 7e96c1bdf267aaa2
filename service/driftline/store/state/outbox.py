"""Messages waiting to be sent. They are written in the same transaction as the change that they announce."""

import hashlib
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Select, func, insert, select, update

from driftline.sources import Source
from driftline.store.state.tables import alerts, outbox

DeliveryState = Literal["pending", "delivered", "failed"]
_FORGOTTEN = "forgotten"


@dataclass(frozen=True)
class Delivery:
    number: int
    id: str
    """The `webhook-id`, the same on every attempt."""
    destination: str
    alert: str
    message: dict[str, Any]
    state: DeliveryState
    attempts: int
    created_at: int
    due_at: int
    last_error: str | None
    incident: str | None = None
    """For a message about a whole incident, the key under which its destination knows it."""


@dataclass(frozen=True)
class Outbox:
    _connection: Connection

    def add(
        self, destinations: Collection[str], alert: str, message: dict[str, Any], now: int, incident: str | None = None
    ) -> None:
        row = {"alert": alert, "message": message, "state": "pending", "attempts": 0, "created_at": now, "due_at": now}
        for destination in destinations:
            id_ = self._unused_id(destination, alert, message.get("type"), message.get("timestamp"))
            self._connection.execute(
                insert(outbox), row | {"id": id_, "destination": destination, "incident": incident}
            )

    def head(self, destination: str) -> Delivery | None:
        """The message that must go before any other to this destination."""
        waiting = select(outbox).where(outbox.c.state == "pending", outbox.c.destination == destination)
        return next(iter(self._read(waiting.order_by(outbox.c.number).limit(1))), None)

    def attempted(self, delivery: Delivery, state: DeliveryState, due_at: int, error: str | None) -> None:
        outcome = {"state": state, "attempts": delivery.attempts + 1, "due_at": due_at, "last_error": error}
        self._connection.execute(update(outbox).where(outbox.c.number == delivery.number).values(outcome))

    def retry(self, delivery: Delivery, now: int) -> None:
        self._connection.execute(
            update(outbox).where(outbox.c.number == delivery.number).values(state="pending", due_at=now)
        )

    def forget(self, source: Source) -> None:
        """Blanks the finished messages about a deleted source. Their ids stay taken: receivers drop a repeat."""
        own = select(alerts.c.id).where(alerts.c.source == source.key)
        finished = update(outbox).where(outbox.c.alert.in_(own), outbox.c.state != "pending")
        self._connection.execute(finished.values(state=_FORGOTTEN, message={}, last_error=None))

    def overtaken(self, delivery: Delivery) -> bool:
        """Whether its destination has had later word of the same alert or incident."""
        same = {"incident": delivery.incident} if delivery.incident else {"alert": delivery.alert}
        newest = self.find(None, 1, destination=delivery.destination, state="delivered", **same)
        return any(other.number > delivery.number for other in newest)

    def find(self, before: int | None = None, limit: int | None = None, **equal: str) -> list[Delivery]:
        """Newest first."""
        query = select(outbox).filter_by(**equal).where(outbox.c.state != _FORGOTTEN)
        query = query.order_by(outbox.c.number.desc()).limit(limit)
        return self._read(query if before is None else query.where(outbox.c.number < before))

    def backlog(self) -> dict[str, tuple[int, int]]:
        """For each destination with messages waiting: how many, and since when."""
        query = select(outbox.c.destination, func.count(), func.min(outbox.c.created_at))
        rows = self._connection.execute(query.where(outbox.c.state == "pending").group_by(outbox.c.destination))
        return {destination: (count, oldest) for destination, count, oldest in rows}

    def _unused_id(self, *about: object) -> str:
        """An alert that is found again after a restore goes out under the id that its receiver has seen."""
        ids = ("msg_" + hashlib.sha256(repr((about, n)).encode()).hexdigest()[:32] for n in itertools.count())
        return next(id_ for id_ in ids if not self._connection.scalar(select(outbox.c.id).where(outbox.c.id == id_)))

    def _read(self, query: Select[Any]) -> list[Delivery]:
        return [Delivery(**row) for row in self._connection.execute(query).mappings()]
