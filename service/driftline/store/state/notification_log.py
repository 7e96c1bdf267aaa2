"""The notification log: for each destination, the firings that it was sent and that are not resolved there yet."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Select, delete, select

from driftline.store.state.tables import told
from driftline.store.state.types import upsert


@dataclass(frozen=True)
class LogEntry:
    destination: str
    about: str
    """An alert's id, or an incident's."""
    channel: str
    """The destination's type, which is still needed if it leaves the config."""
    at: int
    data: dict[str, Any]
    """The last notification. Empty for a webhook, which needs none, so that example ids are not stored here too."""
    acknowledged: bool = False
    silenced: bool = False

    @property
    def incident(self) -> str | None:
        """The key of its messages, if they are about a whole incident."""
        key: str | None = self.data.get("key")
        return None if key == self.data.get("alert") else key


@dataclass(frozen=True)
class NotificationLog:
    _connection: Connection

    def all(self) -> list[LogEntry]:
        return self._read(select(told))

    def about(self, ids: Collection[str]) -> list[LogEntry]:
        return self._read(select(told).where(told.c.about.in_(ids)))

    def to(self, destination: str) -> list[LogEntry]:
        return self._read(select(told).where(told.c.destination == destination))

    def put(self, entry: LogEntry) -> None:
        self._connection.execute(upsert(self._connection, told), asdict(entry))

    def remove(self, entry: LogEntry) -> None:
        self._connection.execute(delete(told).filter_by(destination=entry.destination, about=entry.about))

    def _read(self, query: Select[Any]) -> list[LogEntry]:
        rows = self._connection.execute(query.order_by(told.c.at, *told.primary_key))
        return [LogEntry(**row) for row in rows.mappings()]
