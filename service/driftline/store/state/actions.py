"""Who did what about which alert. Nothing here is ever changed: undoing is another action."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Row, Select, func, insert, select

from driftline.domain.alerts import MARKING, Action, Alert
from driftline.domain.sources import Source
from driftline.store.state.tables import actions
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
