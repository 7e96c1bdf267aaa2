"""The two sides that the notifier compares: what is so, and what one destination has been told."""

from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cache
from typing import Any, Protocol

from driftline.alerting.notice import notice_of
from driftline.channels.base import Channel
from driftline.channels.notice import Notice
from driftline.config import Config, SourceConfig
from driftline.domain.alerts import Action, Alert, Silence
from driftline.domain.incidents import Incident, incidents_of
from driftline.domain.sources import Source
from driftline.domain.times import rfc3339
from driftline.store.state import Delivery, State
from driftline.store.state.notification_log import Notification


class Installation(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def base_url(self) -> str | None: ...

    def settings_of(self, source: Source) -> SourceConfig: ...


class Snapshot:
    """Some incidents as they are now. Taking it records on each alert that a silence has begun or ended."""

    def __init__(self, installation: Installation, state: State, now: int, alerts: list[Alert], new: set[str]) -> None:
        self.state, self.now, self.base_url = state, now, installation.base_url
        self.new = new
        """The alerts that were just found. They are told of even if they are over already."""
        self.settings = cache(installation.settings_of)
        self._silences = state.silences.active(now)
        self.alerts = {alert.id: self._with_silence(alert) for alert in alerts}
        self.incidents = {incident.id: incident for incident in incidents_of(self.alerts.values())}

    def silence(self, alert: Alert) -> Silence | None:
        return next((silence for silence in self._silences if silence.matcher.matches(alert)), None)

    def notice(self, key: str, alert: Alert, incident: Incident) -> Notice:
        owner = self.settings(alert.source).owner
        return notice_of(key, alert, incident, owner, self._zone(alert.source), self.base_url)

    def _zone(self, source: Source) -> tzinfo:
        """A KPI whose dates are written as midnight UTC is worded in UTC, so that a Monday stays a Monday."""
        progress = self.state.sources.get(source).progress if source.kind == "kpi" else None
        return UTC if progress and progress.get("utc_dates") else self.settings(source).zone

    def _with_silence(self, alert: Alert) -> Alert:
        silence = self.silence(alert) if alert.state == "firing" else None
        if bool(silence) == alert.silenced:
            return alert
        action = (
            Action("silenced", self.now, silence.by, silence.comment) if silence else Action("unsilenced", self.now)
        )
        self.state.actions.add(alert.source, alert, action)
        return replace(alert, actions=(*alert.actions, action))


@dataclass(frozen=True)
class Recipient:
    _snapshot: Snapshot
    name: str
    type: str
    channel: Channel | None
    """None once it has left the config."""
    told: dict[str, Notification] = field(default_factory=dict)
    """What it takes to be firing, by the id of the alert or incident."""

    def wants(self, alert: Alert) -> bool:
        return bool(self.channel and self.channel.wants(alert, self._snapshot.settings(alert.source).owner))

    def remember(self, about: str, data: dict[str, Any]) -> Notification:
        return self.update(Notification(self.name, about, self.type, self._snapshot.now, data))

    def update(self, row: Notification) -> Notification:
        self._snapshot.state.told.put(row)
        self.told[row.about] = row
        return row

    def forget(self, row: Notification) -> None:
        self._snapshot.state.told.remove(row)
        del self.told[row.about]

    def send(self, type_: str, row: Notification, data: dict[str, Any], time: int | None = None) -> None:
        now = self._snapshot.now
        message = {"type": type_, "timestamp": rfc3339(now if time is None else time), "data": data}
        self._snapshot.state.outbox.add([self.name], data.get("alert", row.about), message, now, _incident(row))

    def end(self, type_: str, row: Notification, data: dict[str, Any], time: int | None = None) -> None:
        """What a silence still holds would now page people for something that is over, so only the ending goes."""
        self.send(type_, row, data, time)
        if row.silenced:
            self.hold(row)
        self.forget(row)

    def hold(self, row: Notification) -> None:
        """Keeps back the bad news that is still queued about something that is silenced."""
        outbox, waiting, holding = self._snapshot.state.outbox, self._waiting(row), False
        for place, delivery in enumerate(waiting):
            if delivery.is_ending:
                continue
            if any(later.is_ending and later.repeat == delivery.repeat for later in waiting[place:]):
                outbox.set_aside(delivery, "dropped")
            elif holding or not delivery.is_acknowledgement:  # An acknowledgement waits only for its page.
                outbox.set_aside(delivery, "held")
                holding = True
        if not row.silenced:
            self.update(replace(row, silenced=True))

    def release(self, row: Notification) -> bool:
        """Lets go what a silence held, and says whether there was any. If so, it serves as the reminder."""
        held = [delivery for delivery in self._waiting(row) if delivery.state == "held"]
        for delivery in held:
            self._snapshot.state.outbox.release(delivery, self._snapshot.now)
        self.update(replace(row, silenced=False))
        return bool(held)

    def _waiting(self, row: Notification) -> list[Delivery]:
        return self._snapshot.state.outbox.waiting(self.name, row.about, _incident(row))


def _incident(row: Notification) -> str | None:
    """The key of messages about a whole incident. A message about one alert has that alert as its key, or none."""
    key: str | None = row.data.get("key")
    return None if key == row.data.get("alert") else key


def as_firing(alert: Alert) -> Alert:
    return replace(alert, resolved_at=None, resolution=None, resolution_summary=None)


def ending(resolution: str | None, summary: str | None) -> dict[str, Any]:
    return {"resolution": resolution, "resolution_summary": summary}
