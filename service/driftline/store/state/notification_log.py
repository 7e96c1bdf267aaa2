"""The notification log: for each destination, the firings that it was sent and that are not resolved there yet."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Select, delete, select

from driftline.store.state.tables import notification_log
from driftline.store.state.types import Queries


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
        return None if self.data.get("key") == self.data.get("alert") else self.data.get("key")


class NotificationLog(Queries):
    def all(self) -> list[LogEntry]:
        return self._read(select(notification_log))

    def about(self, ids: Collection[str]) -> list[LogEntry]:
        return self._read(select(notification_log).where(notification_log.c.about.in_(ids)))

    def to(self, destination: str) -> list[LogEntry]:
        return self._read(select(notification_log).where(notification_log.c.destination == destination))

    def put(self, entry: LogEntry) -> None:
        self._upsert(notification_log, asdict(entry))

    def remove(self, entry: LogEntry) -> None:
        self._run(delete(notification_log).filter_by(destination=entry.destination, about=entry.about))

    def _read(self, query: Select[Any]) -> list[LogEntry]:
        rows = self._run(query.order_by(notification_log.c.at, *notification_log.primary_key))
        return [LogEntry(**row) for row in rows.mappings()]
