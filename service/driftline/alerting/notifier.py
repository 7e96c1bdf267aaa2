"""Decides who is told what, by comparing what each destination has been told with what is so.

Programs hear of every alert. People hear of an incident when it opens, worsens and ends. A silence holds back bad
news only: whoever was told of a firing is told of its end.
"""

from collections.abc import Collection
from dataclasses import dataclass

from driftline.alerting.alert_messages import update_feed, update_mirror
from driftline.alerting.incident_messages import update_people
from driftline.alerting.recipient import Installation, Recipient, Snapshot
from driftline.channels import CHANNELS
from driftline.channels.base import AlertFeed, AlertMirror
from driftline.domain.alerts import Alert
from driftline.store.state import State
from driftline.store.state.notification_log import Notification


@dataclass(frozen=True)
class Notifier:
    _installation: Installation

    def tell(self, state: State, changed: Collection[Alert], now: int, new: Collection[Alert] = ()) -> None:
        """Tells of these alerts' incidents. Those that are `new` are told of even if they are over already."""
        if ids := {alert.incident or alert.id for alert in (*changed, *new)}:
            alerts = state.alerts.of_incidents(ids, None)
            told = state.told.about(ids | {alert.id for alert in alerts})
            self._update(Snapshot(self._installation, state, now, alerts, {alert.id for alert in new}), told)

    def catch_up(self, state: State, now: int) -> None:
        ids = {alert.incident or alert.id for alert in state.alerts.find(firing=True)}
        told = state.told.all()
        if ids or told:
            alerts = state.alerts.of_incidents(ids | {row.about for row in told}, None)
            self._update(Snapshot(self._installation, state, now, alerts, set()), told)

    def _update(self, snapshot: Snapshot, told: list[Notification]) -> None:
        channels = {channel.destination: channel for channel in self._installation.config.notify}
        # A destination that left the config is still owed its endings, in case it comes back.
        types = {row.destination: row.channel for row in told} | {name: each.type for name, each in channels.items()}
        recipients = {name: Recipient(snapshot, name, type_, channels.get(name)) for name, type_ in types.items()}
        for row in told:
            if row.channel == types[row.destination]:
                recipients[row.destination].told[row.about] = row
            else:
                snapshot.state.told.remove(row)
        for recipient in recipients.values():
            if issubclass(CHANNELS[recipient.type], AlertFeed):
                update_feed(snapshot, recipient)
            elif issubclass(CHANNELS[recipient.type], AlertMirror):
                update_mirror(snapshot, recipient)
            else:
                update_people(snapshot, recipient)
