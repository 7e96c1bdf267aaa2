"""What is known about each source, and about Driftline's own running time."""

import secrets
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from driftline.domain.sources import Source
from driftline.store.state.tables import refused_spans, revision, sources, uptime
from driftline.store.state.types import upsert

# Every visit runs these, and building a statement costs more than running it.
_GET = select(sources).where(sources.c.source == bindparam("key"))
_SET = update(sources).where(sources.c.source == bindparam("key"))
_REFUSED = select(refused_spans).where(refused_spans.c.source.in_(bindparam("keys", expanding=True)))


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
        row = self._connection.execute(_GET, {"key": source.key}).first()
        return SourceRecord(*row[1:]) if row else SourceRecord()

    def statuses(self) -> dict[Source, dict[str, Any] | None]:
        rows = self._connection.execute(select(sources.c.source, sources.c.status))
        return {Source.from_key(key): status for key, status in rows}

    def settings(self) -> dict[str, dict[str, Any]]:
        """By model, for those that were given any."""
        rows = self._connection.execute(select(sources.c.source, sources.c.settings))
        return {Source.from_key(key).name: settings for key, settings in rows if settings is not None}

    def revision(self) -> int:
        return self._connection.scalar(select(revision.c.number)) or 0

    def revise(self) -> None:
        """To be called in each transaction that changes settings or marks."""
        self._connection.execute(upsert(self._connection, revision), {"of": "settings", "number": secrets.randbits(62)})

    def set(self, source: Source, **fields: Any) -> None:
        if not self._connection.execute(_SET, {"key": source.key} | fields).rowcount:
            self._connection.execute(insert(sources).values(source=source.key, **fields))


@dataclass(frozen=True)
class Uptime:
    _connection: Connection

    def extend(self, start: int, now: int) -> None:
        self._connection.execute(upsert(self._connection, uptime), {"start": start, "end": now})

    def refuse(self, key: str, start: int, end: int) -> None:
        self._connection.execute(upsert(self._connection, refused_spans), {"source": key, "start": start, "end": end})

    def refused(self, keys: list[str]) -> list[tuple[int, int]]:
        """When any replica refused rows under one of these keys."""
        return [(start, end) for _, start, end in self._connection.execute(_REFUSED, {"keys": keys})]

    def gaps(self) -> list[tuple[int, int]]:
        """When no replica was up."""
        runs = self._connection.execute(select(uptime).order_by(uptime.c.start)).all()
        reached = accumulate((run.end for run in runs), max)
        return [(end, after.start) for end, after in zip(reached, runs[1:], strict=False) if end < after.start]
