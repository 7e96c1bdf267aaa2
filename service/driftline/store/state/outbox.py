"""Messages waiting to be sent. They are written in the same transaction as the change that they announce."""

import hashlib
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Select, delete, func, insert, select, update

from driftline.domain.sources import Source
from driftline.store.state.tables import alerts, disabled_destinations, outbox
from driftline.store.state.types import Queries

DeliveryState = Literal["pending", "delivered", "failed", "held", "dropped"]
"""A `held` message waits for the end of a silence. It is `dropped` if what it is about ends first."""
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

    @property
    def is_resolution(self) -> bool:
        return str(self.message["type"]).endswith(".resolved")

    @property
    def is_acknowledgement(self) -> bool:
        return str(self.message["type"]).endswith(".acknowledged")

    @property
    def repeat(self) -> int:
        """Which trigger of its incident it belongs to."""
        return int(self.message["data"].get("repeat", 0))


class Outbox(Queries):
    def add(
        self, destinations: Collection[str], alert: str, message: dict[str, Any], now: int, incident: str | None = None
    ) -> None:
        row = {"alert": alert, "message": message, "state": "pending", "attempts": 0, "created_at": now, "due_at": now}
        for destination in destinations:
            id_ = self._unused_id(destination, alert, message.get("type"), message.get("timestamp"))
            self._run(insert(outbox), row | {"id": id_, "destination": destination, "incident": incident})

    def head(self, destination: str) -> Delivery | None:
        """The message that must go before any other to this destination."""
        waiting = select(outbox).where(outbox.c.state == "pending", outbox.c.destination == destination)
        return next(iter(self._read(waiting.order_by(outbox.c.number).limit(1))), None)

    def waiting(self, destination: str, alert: str, incident: str | None) -> list[Delivery]:
        """The pending and held messages about this incident or, without one, this alert. Oldest first."""
        query = _about(destination, alert, incident).where(outbox.c.state.in_(("pending", "held")))
        return self._read(query.order_by(outbox.c.number))

    def delivered_after(self, delivery: Delivery) -> list[Delivery]:
        """The later messages about the same alert or incident that its destination has received."""
        query = _about(delivery.destination, delivery.alert, delivery.incident)
        return self._read(query.where(outbox.c.state == "delivered", outbox.c.number > delivery.number))

    def resolutions_since(self, destination: str, time: int) -> list[Delivery]:
        """Those whose last attempt was made since then."""
        finished = select(outbox).where(outbox.c.state.in_(("delivered", "failed")), outbox.c.due_at >= time)
        return [each for each in self._read(finished.filter_by(destination=destination)) if each.is_resolution]

    def count_about(self, destination: str, incident: str) -> int:
        """With those that were forgotten, so that deleting a model does not start the count again."""
        query = select(func.count()).select_from(outbox).filter_by(destination=destination, incident=incident)
        return self._connection.scalar(query) or 0

    def attempted(self, delivery: Delivery, state: DeliveryState, due_at: int, error: str | None) -> None:
        # One that is to be tried again keeps its state: a silence may have begun during the attempt.
        outcome = {} if state == "pending" else {"state": state}
        self._set(delivery, attempts=delivery.attempts + 1, due_at=due_at, last_error=error, **outcome)

    def retry(self, delivery: Delivery, now: int) -> None:
        """Also wakes its destination's queue, since the oldest message must go first."""
        for each in filter(None, (delivery, self.head(delivery.destination))):
            self._set(each, state="pending", due_at=now)
        self._run(delete(disabled_destinations).filter_by(destination=delivery.destination))

    def set_aside(self, delivery: Delivery, state: Literal["held", "dropped"]) -> None:
        if delivery.state != state:
            self._set(delivery, state=state)

    def release(self, delivery: Delivery, now: int) -> None:
        """It counts as written now, or a long silence would look like a destination that is stuck."""
        self._set(delivery, state="pending", created_at=now, due_at=now)

    def disable(self, destination: str, address: str) -> None:
        self._upsert(disabled_destinations, {"destination": destination, "address": address})

    def disabled(self) -> set[tuple[str, str]]:
        """The destinations that asked not to be called, each with the digest of the address that said so."""
        return {(row.destination, row.address) for row in self._run(select(disabled_destinations))}

    def forget(self, source: Source) -> None:
        """Blanks the finished messages about a deleted source. Their ids stay taken: receivers drop a repeat."""
        own = select(alerts.c.id).where(alerts.c.source == source.key)
        finished = update(outbox).where(outbox.c.alert.in_(own), outbox.c.state != "pending")
        self._run(finished.values(state=_FORGOTTEN, message={}, last_error=None))

    def find(self, before: int | None = None, limit: int | None = None, **equal: str) -> list[Delivery]:
        """Newest first."""
        query = select(outbox).filter_by(**equal).where(outbox.c.state != _FORGOTTEN)
        query = query.order_by(outbox.c.number.desc()).limit(limit)
        return self._read(query if before is None else query.where(outbox.c.number < before))

    def backlog(self) -> dict[str, tuple[int, int]]:
        """For each destination with messages waiting: how many, and since when."""
        query = select(outbox.c.destination, func.count(), func.min(outbox.c.created_at))
        rows = self._run(query.where(outbox.c.state == "pending").group_by(outbox.c.destination))
        return {destination: (count, oldest) for destination, count, oldest in rows}

    def _unused_id(self, *about: object) -> str:
        """An alert that is found again after a restore goes out under the id that its receiver has seen."""
        ids = ("msg_" + hashlib.sha256(repr((about, n)).encode()).hexdigest()[:32] for n in itertools.count())
        return next(id_ for id_ in ids if not self._connection.scalar(select(outbox.c.id).where(outbox.c.id == id_)))

    def _set(self, delivery: Delivery, **values: Any) -> None:
        self._run(update(outbox).where(outbox.c.number == delivery.number).values(values))

    def _read(self, query: Select[Any]) -> list[Delivery]:
        return [Delivery(**row) for row in self._run(query).mappings()]


def _about(destination: str, alert: str, incident: str | None) -> Select[Any]:
    topic = outbox.c.incident == incident if incident else outbox.c.alert == alert
    return select(outbox).where(outbox.c.destination == destination, topic)
