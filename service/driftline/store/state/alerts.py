from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Select, insert, or_, select, tuple_, update

from driftline.alerts import Alert
from driftline.sources import Source
from driftline.store.state.tables import alerts


@dataclass(frozen=True)
class Alerts:
    _connection: Connection

    def get(self, id_: str) -> Alert | None:
        return next(iter(self._read(select(alerts).where(alerts.c.id == id_))), None)

    def find(
        self,
        *,
        sources: Collection[Source] | None = None,
        check: str | None = None,
        firing: bool | None = None,
        before: tuple[int, str] | None = None,
        limit: int | None = None,
    ) -> list[Alert]:
        """Newest first. `before` is the `fired_at` and id of the last alert of the previous page."""
        query = select(alerts).order_by(alerts.c.fired_at.desc(), alerts.c.id.desc()).limit(limit)
        if sources is not None:
            query = query.where(alerts.c.source.in_([source.key for source in sources]))
        if check is not None:
            query = query.where(alerts.c.check == check)
        if firing is not None:
            query = query.where(alerts.c.resolved_at.is_(None) if firing else alerts.c.resolved_at.is_not(None))
        if before is not None:
            query = query.where(tuple_(alerts.c.fired_at, alerts.c.id) < before)
        return self._read(query)

    def open_since(self, source: Source, time: int) -> list[Alert]:
        """The alerts that had not ended before this time, oldest first."""
        unended = or_(alerts.c.resolved_at.is_(None), alerts.c.resolved_at >= time)
        return self._read(select(alerts).where(alerts.c.source == source.key, unended).order_by(alerts.c.fired_at))

    def save(self, alert: Alert) -> None:
        row = asdict(alert) | {"source": alert.source.key}
        if not self._connection.execute(update(alerts).where(alerts.c.id == alert.id), row).rowcount:
            self._connection.execute(insert(alerts), row)

    def _read(self, query: Select[Any]) -> list[Alert]:
        return [_alert(dict(row)) for row in self._connection.execute(query).mappings()]


def _alert(row: dict[str, Any]) -> Alert:
    row |= {"source": Source.from_key(row["source"]), "expected": row["expected"] and tuple(row["expected"])}
    return Alert(**row)
