"""The two sides that the notifier compares: a snapshot of the alerts, and what one receiver has been sent."""

from dataclasses import dataclass, field, replace
from datetime import UTC
from functools import cache
from typing import Any, Protocol

from driftline.channels.base import Channel
from driftline.channels.notification import Notification
from driftline.config import Config, SourceConfig
from driftline.domain.alerts import Action, Alert, Silence
from driftline.domain.incidents import Incident, incidents_of
from driftline.domain.sources import Source
from driftline.domain.times import rfc3339
from driftline.store.state import Delivery, State
from driftline.store.state.notification_log import LogEntry


class Installation(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def base_url(self) -> str | None: ...

    def settings_of(self, source: Source) -> SourceConfig: ...


class Snapshot:
    """Some incidents as they are now."""

    def __init__(self, installation: Installation, state: State, now: int, alerts: list[Alert], new: set[str]) -> None:
        self.state, self.now, self.base_url = state, now, installation.base_url
        self.new = new
        """The ids of the alerts that were just found. They are sent even if they have already resolved."""
        self.settings = cache(installation.settings_of)
        self._silences = state.silences.active(now)
        self.alerts = {alert.id: alert for alert in alerts}

    def silence(self, alert: Alert) -> Silence | None:
        return next((silence for silence in self._silences if silence.matcher.matches(alert)), None)

    def incidents(self) -> dict[str, Incident]:
        return {incident.id: incident for incident in incidents_of(self.alerts.values())}

    def notification(self, key: str, alert: Alert, incident: Incident) -> Notification:
        settings = self.settings(alert.source)
        progress = self.state.sources.get(alert.source).progress if alert.kpi else None
        # A KPI whose dates are written as midnight UTC is described in UTC, so that a Monday stays a Monday.
        zone = UTC if progress and progress.get("utc_dates") else settings.zone
        return Notification.of(key, alert, incident, settings.owner, zone, self.base_url)

    def record_silences(self) -> None:
        """Adds an action to each alert on which a silence has begun or ended."""
        for alert in list(self.alerts.values()):
            silence = self.silence(alert) if alert.state == "firing" else None
            if bool(silence) != alert.silenced:
                by, comment = (silence.by, silence.comment) if silence else (None, None)
                action = Action("silenced" if silence else "unsilenced", self.now, by, comment)
                self.state.actions.add(alert.source, alert, action)
                self.alerts[alert.id] = replace(alert, actions=(*alert.actions, action))


@dataclass(frozen=True)
class Receiver:
    """One destination, with its part of the notification log and of the outbox."""

    _snapshot: Snapshot
    name: str
    type: str
    channel: Channel | None
    """None once it has left the config."""
    log: dict[str, LogEntry] = field(default_factory=dict)
    """What is firing as far as it knows, by the id of the alert or incident."""

    def matches(self, alert: Alert) -> bool:
        return bool(self.channel and self.channel.matches(alert, self._snapshot.settings(alert.source).owner))

    def add(self, about: str, data: dict[str, Any]) -> LogEntry:
        return self.save(LogEntry(self.name, about, self.type, self._snapshot.now, data))

    def save(self, entry: LogEntry) -> LogEntry:
        self._snapshot.state.notification_log.put(entry)
        self.log[entry.about] = entry
        return entry

    def remove(self, entry: LogEntry) -> None:
        self._snapshot.state.notification_log.remove(entry)
        del self.log[entry.about]

    def send(self, type_: str, entry: LogEntry, data: dict[str, Any], time: int | None = None) -> None:
        now = self._snapshot.now
        message = {"type": type_, "timestamp": rfc3339(now if time is None else time), "data": data}
        self._snapshot.state.outbox.add([self.name], data.get("alert", entry.about), message, now, entry.incident)

    def resolve(self, type_: str, entry: LogEntry, data: dict[str, Any], time: int | None = None) -> None:
        """Drops the messages that a silence still holds, because they would page people for something that is over."""
        self.send(type_, entry, data, time)
        if entry.silenced:
            self.hold(entry)
        self.remove(entry)

    def hold(self, entry: LogEntry) -> None:
        """Holds back the firings that are still queued for something that is silenced."""
        outbox, waiting, holding = self._snapshot.state.outbox, self._waiting(entry), False
        for index, delivery in enumerate(waiting):
            if delivery.is_resolution:
                continue
            if any(later.is_resolution and later.repeat == delivery.repeat for later in waiting[index:]):
                outbox.set_aside(delivery, "dropped")
            elif holding or not delivery.is_acknowledgement:  # An acknowledgement is held only if its page is.
                outbox.set_aside(delivery, "held")
                holding = True
        if not entry.silenced:
            self.save(replace(entry, silenced=True))

    def release(self, entry: LogEntry) -> bool:
        """Queues the messages that a silence held. Returns whether there were any: then no reminder is needed."""
        held = [delivery for delivery in self._waiting(entry) if delivery.state == "held"]
        for delivery in held:
            self._snapshot.state.outbox.release(delivery, self._snapshot.now)
        self.save(replace(entry, silenced=False))
        return bool(held)

    def _waiting(self, entry: LogEntry) -> list[Delivery]:
        return self._snapshot.state.outbox.waiting(self.name, entry.about, entry.incident)


def as_firing(alert: Alert) -> Alert:
    return replace(alert, resolved_at=None, resolution=None, resolution_summary=None)


def resolved(entry: LogEntry, resolution: str | None, summary: str | None) -> dict[str, Any]:
    """The last notification that was sent, with how it ended."""
    return entry.data | {"resolution": resolution, "resolution_summary": summary}
