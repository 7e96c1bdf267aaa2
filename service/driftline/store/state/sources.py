"""What is known about each source, and about Driftline's own running time."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from driftline.domain.sources import Source
from driftline.store.state.tables import artifacts, refused_spans, revision, sources, uptime
from driftline.store.state.types import Queries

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


class Sources(Queries):
    def get(self, source: Source) -> SourceRecord:
        row = self._run(_GET, {"key": source.key}).first()
        return SourceRecord(*row[1:]) if row else SourceRecord()

    def statuses(self) -> dict[Source, dict[str, Any] | None]:
        rows = self._run(select(sources.c.source, sources.c.status))
        return {Source.from_key(key): status for key, status in rows}

    def settings(self) -> dict[str, dict[str, Any]]:
        """By model, for those that were given any."""
        rows = self._run(select(sources.c.source, sources.c.settings))
        return {Source.from_key(key).name: settings for key, settings in rows if settings is not None}

    def revision(self) -> int:
        return self._connection.scalar(select(revision.c.number)) or 0

    def revise(self) -> None:
        """To be called in each transaction that changes settings or marks."""
        self._upsert(revision, {"of": "settings", "number": secrets.randbits(62)})

    def set(self, source: Source, **fields: Any) -> None:
        if not self._run(_SET, {"key": source.key} | fields).rowcount:
            self._run(insert(sources).values(source=source.key, **fields))


class Uptime(Queries):
    def extend(self, start: int, now: int) -> None:
        self._upsert(uptime, {"start": start, "end": now})

    def refuse(self, key: str, start: int, end: int) -> None:
        self._upsert(refused_spans, {"source": key, "start": start, "end": end})

    def refused(self, keys: list[str]) -> list[tuple[int, int]]:
        """When any replica refused rows under one of these keys."""
        return [(start, end) for _, start, end in self._run(_REFUSED, {"keys": keys})]

    def gaps(self) -> list[tuple[int, int]]:
        """When no replica was up."""
        runs = self._run(select(uptime).order_by(uptime.c.start)).all()
        reached = accumulate((run.end for run in runs), max)
        return [(end, after.start) for end, after in zip(reached, runs[1:], strict=False) if end < after.start]


class Artifacts(Queries):
    """Trained models. Like checkpoints, they can be made again from the event store."""

    def get(self, source: Source, key: str) -> bytes | None:
        return self._run(select(artifacts.c.data).filter_by(source=source.key, key=key)).scalar()

    def put(self, source: Source, key: str, data: bytes) -> None:
        self._run(delete(artifacts).filter_by(source=source.key, key=key))
        self._run(insert(artifacts).values(source=source.key, key=key, data=data))

    def keep_only(self, source: Source, keys: Collection[str]) -> None:
        self._run(delete(artifacts).where(artifacts.c.source == source.key, artifacts.c.key.not_in(keys)))
