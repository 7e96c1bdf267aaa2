"""What people did about alerts: their actions, and their silences."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Row, Select, func, insert, select, tuple_, update

from driftline.domain.alerts import MARKING, Action, Alert, Matcher, Silence
from driftline.domain.sources import Source
from driftline.store.state.tables import actions, silences
from driftline.store.state.types import Queries


@dataclass(frozen=True)
class ActionRecord:
    number: int
    source: Source
    alert: str | None
    incident: str | None
    check: str | None
    action: Action


class Actions(Queries):
    """None is ever changed: undoing is another action."""

    def add(self, source: Source, alert: Alert | None, action: Action) -> None:
        row = asdict(action) | {"source": source.key}
        if alert:
            row |= {"alert": alert.id, "incident": alert.incident, "check": alert.check, "severity": alert.severity}
        self._run(insert(actions), row)

    def find(self, sources: Collection[Source] | None, before: int | None, limit: int | None) -> list[ActionRecord]:
        """Newest first."""
        return self._read(select(actions), sources, before, limit)

    def marks(
        self, sources: Collection[Source] | None = None, before: int | None = None, limit: int | None = None
    ) -> list[ActionRecord]:
        """Those that have not been removed, newest first."""
        latest = select(func.max(actions.c.number)).where(actions.c.kind.in_(MARKING)).group_by(actions.c.alert)
        standing = select(actions).where(actions.c.number.in_(latest), actions.c.kind != "unmarked")
        return self._read(standing, sources, before, limit)

    def _read(
        self, query: Select[Any], sources: Collection[Source] | None, before: int | None, limit: int | None
    ) -> list[ActionRecord]:
        if sources is not None:
            query = query.where(actions.c.source.in_([source.key for source in sources]))
        if before is not None:
            query = query.where(actions.c.number < before)
        rows = self._run(query.order_by(actions.c.number.desc()).limit(limit))
        return [
            ActionRecord(r.number, Source.from_key(r.source), r.alert, r.incident, r.check, action_of(r)) for r in rows
        ]


def action_of(row: Row[Any]) -> Action:
    return Action(row.kind, row.at, row.by, row.comment, row.severity)


class Silences(Queries):
    def get(self, id_: str) -> Silence | None:
        return next(iter(self._read(select(silences).where(silences.c.id == id_))), None)

    def active(self, now: int) -> list[Silence]:
        return self._read(select(silences).where(silences.c.until > now))

    def find(self, before: tuple[int, str] | None, limit: int) -> list[Silence]:
        """Newest first. `before` is the `created_at` and id of the last silence of the previous page."""
        query = select(silences).order_by(silences.c.created_at.desc(), silences.c.id.desc()).limit(limit)
        return self._read(query.where(tuple_(silences.c.created_at, silences.c.id) < before) if before else query)

    def signatures(self, models: Collection[str]) -> set[tuple[str | None, str | None, str | None]]:
        """For the silences of these models: the model, who made or ended each, and the comment."""
        own = [silence for silence in self._read(select(silences)) if silence.matcher.model in models]
        return {(s.matcher.model, *signed) for s in own for signed in ((s.by, s.comment), (s.ended_by, None))}

    def add(self, silence: Silence) -> None:
        self._run(insert(silences), asdict(silence))

    def end(self, id_: str, now: int, by: str | None) -> None:
        unended = update(silences).where(silences.c.id == id_, silences.c.until > now)
        self._run(unended.values(until=now, ended_by=by))

    def _read(self, query: Select[Any]) -> list[Silence]:
        rows = self._run(query).mappings()
        return [Silence(**{**row, "matcher": Matcher(**row["matcher"])}) for row in rows]
