"""What each destination believes to be firing."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Select, delete, insert, select

from driftline.store.state.tables import told


@dataclass(frozen=True)
class Notification:
    destination: str
    about: str
    """An alert's id, or an incident's."""
    channel: str
    """The destination's type, which is still needed if it leaves the config."""
    at: int
    data: dict[str, Any]
    """The last notice. Empty for a webhook, which needs none, so that example ids are kept in no further place."""
    acknowledged: bool = False
    silenced: bool = False


@dataclass(frozen=True)
class NotificationLog:
    _connection: Connection

    def all(self) -> list[Notification]:
        return self._read(select(told))

    def about(self, ids: Collection[str]) -> list[Notification]:
        return self._read(select(told).where(told.c.about.in_(ids)))

    def to(self, destination: str) -> list[Notification]:
        return self._read(select(told).where(told.c.destination == destination))

    def put(self, row: Notification) -> None:
        self.remove(row)
        self._connection.execute(insert(told), asdict(row))

    def remove(self, row: Notification) -> None:
        self._connection.execute(delete(told).where(told.c.destination == row.destination, told.c.about == row.about))

    def _read(self, query: Select[Any]) -> list[Notification]:
        return [
            Notification(**row)
            for row in self._connection.execute(query.order_by(told.c.at, *told.primary_key)).mappings()
        ]
