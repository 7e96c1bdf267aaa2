"""Decides which receiver gets which message, by comparing the notification log with the alerts as they are now.

Programs are notified of every alert. People are notified when an incident opens, turns critical and resolves.
A silence holds back firings only: a receiver that was sent a firing is always sent its resolution.
"""

from collections.abc import Collection
from dataclasses import dataclass

from driftline.alerting.alert_notifications import notify_feed, notify_mirror
from driftline.alerting.incident_notifications import notify_people
from driftline.alerting.receiver import Installation, Receiver, Snapshot
from driftline.channels import CHANNELS
from driftline.channels.base import AlertFeed, AlertMirror
from driftline.domain.alerts import Alert
from driftline.store.state import State
from driftline.store.state.notification_log import LogEntry


@dataclass(frozen=True)
class Notifier:
    _installation: Installation

    def notify(self, state: State, changed: Collection[Alert], now: int, new: Collection[Alert] = ()) -> None:
        """Queues the messages for these alerts' incidents. A `new` alert is sent even if it has already resolved."""
        if ids := {alert.incident or alert.id for alert in (*changed, *new)}:
            alerts = state.alerts.of_incidents(ids, None)
            log = state.notification_log.about(ids | {alert.id for alert in alerts})
            self._update(Snapshot(self._installation, state, now, alerts, {alert.id for alert in new}), log)

    def catch_up(self, state: State, now: int) -> None:
        """The same for every incident that is firing, here or at a receiver."""
        log = state.notification_log.all()
        ids = {alert.incident or alert.id for alert in state.alerts.find(firing=True)} | {entry.about for entry in log}
        if ids:
            self._update(Snapshot(self._installation, state, now, state.alerts.of_incidents(ids, None), set()), log)

    def _update(self, snapshot: Snapshot, log: list[LogEntry]) -> None:
        snapshot.record_silences()
        channels = {channel.destination: channel for channel in self._installation.config.notify}
        # A destination that has left the config still gets its resolutions queued, in case it comes back.
        types = {entry.destination: entry.channel for entry in log} | {name: c.type for name, c in channels.items()}
        receivers = {name: Receiver(snapshot, name, type_, channels.get(name)) for name, type_ in types.items()}
        for entry in log:
            if entry.channel == types[entry.destination]:
                receivers[entry.destination].log[entry.about] = entry
            else:
                snapshot.state.notification_log.remove(entry)
        for receiver in receivers.values():
            if issubclass(CHANNELS[receiver.type], AlertFeed):
                notify_feed(snapshot, receiver)
            elif issubclass(CHANNELS[receiver.type], AlertMirror):
                notify_mirror(snapshot, receiver)
            else:
                notify_people(snapshot, receiver)
