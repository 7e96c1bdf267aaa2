"""What is known about each source, and about Driftline's own running time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, insert, select, update

from driftline.sources import Source
from driftline.store.state.tables import sources, uptime


@dataclass(frozen=True)
class SourceRecord:
    settings: dict[str, Any] | None = None
    choice: dict[str, Any] | None = None
    progress: dict[str, Any] | None = None
    status: dict[str, Any] | None = None


@dataclass(frozen=True)
class Sources:
    _connection: Connection

    def get(self, source: Source) -> SourceRecord:
        row = self._connection.execute(select(sources).where(sources.c.source == source.key)).first()
        return SourceRecord(*row[1:]) if row else SourceRecord()

    def all(self) -> dict[Source, SourceRecord]:
        return {Source.from_key(row[0]): SourceRecord(*row[1:]) for row in self._connection.execute(select(sources))}

    def statuses(self) -> dict[Source, dict[str, Any] | None]:
        rows = self._connection.execute(select(sources.c.source, sources.c.status))
        return {Source.from_key(key): status for key, status in rows}

    def set(self, source: Source, **fields: Any) -> None:
        if not self._connection.execute(update(sources).where(sources.c.source == source.key).values(fields)).rowcount:
            self._connection.execute(insert(sources).values(source=source.key, **fields))


@dataclass(frozen=True)
class Uptime:
    _connection: Connection

    def extend(self, start: int, now: int) -> None:
        if not self._connection.execute(update(uptime).where(uptime.c.start == start).values(end=now)).rowcount:
            self._connection.execute(insert(uptime).values(start=start, end=now))

    def gaps(self) -> list[tuple[int, int]]:
        runs = self._connection.execute(select(uptime).order_by(uptime.c.start)).all()
        return [(before.end, after.start) for before, after in pairwise(runs) if before.end < after.start]
