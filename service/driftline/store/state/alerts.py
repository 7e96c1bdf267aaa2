"""The stored alerts, each read together with the actions that were taken on it."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from sqlalchemy import Select, func, insert, or_, select, tuple_, update

from driftline.domain.alerts import Action, Alert
from driftline.domain.sources import Source
from driftline.store.state.actions import action_of
from driftline.store.state.tables import actions, alerts
from driftline.store.state.types import Queries

_IN_ORDER = select(alerts).order_by(alerts.c.fired_at, alerts.c.id)


class Alerts(Queries):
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
        query = _of(select(alerts), sources).order_by(alerts.c.fired_at.desc(), alerts.c.id.desc()).limit(limit)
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
        return self._read(_IN_ORDER.where(alerts.c.source == source.key, unended))

    def begun_between(self, first: int, last: int) -> list[Alert]:
        return self._read(_IN_ORDER.where(alerts.c.started_at.between(first, last)))

    def incident_ids(
        self, sources: Collection[Source] | None, firing: bool | None, before: tuple[int, str] | None, limit: int | None
    ) -> list[str]:
        """Newest first, by their first alert among these sources'."""
        opened = func.min(alerts.c.fired_at)
        query = _of(select(alerts.c.incident), sources).group_by(alerts.c.incident)
        if firing is not None:
            query = query.having((func.count(alerts.c.resolved_at) < func.count()) == firing)
        if before is not None:
            query = query.having(tuple_(opened, alerts.c.incident) < before)
        return list(self._connection.scalars(query.order_by(opened.desc(), alerts.c.incident.desc()).limit(limit)))

    def of_incidents(self, ids: Collection[str], sources: Collection[Source] | None) -> list[Alert]:
        return self._read(_of(_IN_ORDER, sources).where(alerts.c.incident.in_(ids)))

    def save(self, alert: Alert) -> None:
        row = asdict(alert) | {"source": alert.source.key}
        del row["actions"]
        if not self._run(update(alerts).where(alerts.c.id == alert.id), row).rowcount:
            self._run(insert(alerts), row)

    def _read(self, query: Select[Any]) -> list[Alert]:
        rows = self._run(query).mappings().all()
        done: dict[str, list[Action]] = {row["id"]: [] for row in rows}
        if rows:
            wanted = select(actions).where(actions.c.alert.in_(query.with_only_columns(alerts.c.id)))
            for each in self._run(wanted.order_by(actions.c.number)):
                done.setdefault(each.alert, []).append(action_of(each))
        return [_alert({**row, "actions": tuple(done[row["id"]])}) for row in rows]


def _of(query: Select[Any], sources: Collection[Source] | None) -> Select[Any]:
    return query if sources is None else query.where(alerts.c.source.in_([source.key for source in sources]))


def _alert(row: dict[str, Any]) -> Alert:
    row |= {"source": Source.from_key(row["source"]), "expected": row["expected"] and tuple(row["expected"])}
    return Alert(**row)
