"""The messages for destinations that hear of each alert."""

from dataclasses import replace

from driftline.alerting.recipient import Recipient, Snapshot, as_firing, ending
from driftline.channels.base import AlertMirror
from driftline.channels.notice import Notice
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.store.state.notification_log import Notification

_SILENCED = "it still fires, but is silenced in Driftline"


def update_feed(snapshot: Snapshot, to: Recipient) -> None:
    for time, alert in _changes(snapshot, to):
        data = alert.as_json(snapshot.base_url)
        if alert.state == "firing":
            to.send("alert.firing", to.remember(alert.id, {}), data, time)
        else:
            to.end("alert.resolved", to.told[alert.id], data, time)
    for row, alert in _still_firing(snapshot, to):
        if snapshot.silence(alert):
            to.hold(row)
        elif row.silenced and not to.release(row) and to.wants(alert):
            to.send("alert.firing", row, alert.as_json(snapshot.base_url))


def update_mirror(snapshot: Snapshot, to: Recipient) -> None:
    """An alert is always ended under the labels that it was sent with, since to the receiver they are its identity."""
    for row, alert in _still_firing(snapshot, to):
        told = Notice(**row.data)
        # Its own labels may change with a setting or an upgrade, which is no reason to notify anyone again.
        current = replace(_notice(snapshot, to, alert), labels=told.labels)
        if snapshot.silence(alert):
            # The receiver would go on repeating it. It is sent as news when the silence ends.
            to.end("alert.resolved", replace(row, silenced=True), row.data | ending("silenced", _SILENCED))
        elif (current.severity, current.owner, current.added_labels) != (told.severity, told.owner, told.added_labels):
            to.end("alert.resolved", row, row.data | ending("rerouted", "its severity, owner or labels have changed"))
        elif current != told:  # New wording goes with the next refresh.
            to.update(replace(row, data=vars(current)))
    # Endings first, since a new alert may have the labels of one that has ended.
    for time, alert in sorted(_changes(snapshot, to), key=lambda change: change[1].id not in to.told):
        if alert.state == "firing":
            data = vars(_notice(snapshot, to, alert))
            to.send("alert.firing", to.remember(alert.id, data), data, time)
        else:
            row = to.told[alert.id]
            to.end("alert.resolved", row, row.data | ending(alert.resolution, alert.resolution_summary), time)


def _changes(snapshot: Snapshot, to: Recipient) -> list[tuple[int, Alert]]:
    """The firings and endings that the destination has not heard of, each with its time, in order."""
    alerts = snapshot.alerts.values()
    changes = [(alert.resolved_at, alert) for alert in alerts if alert.id in to.told and alert.resolved_at is not None]
    news = [a for a in alerts if a.id not in to.told and (a.state == "firing" or a.id in snapshot.new)]
    for alert in sorted(news, key=lambda alert: alert.fired_at):
        if to.wants(alert) and not snapshot.silence(alert):
            changes.append((alert.fired_at, as_firing(alert)))
            changes += [(alert.resolved_at, alert)] if alert.resolved_at is not None else []
    return sorted(changes, key=lambda change: change[0])


def _still_firing(snapshot: Snapshot, to: Recipient) -> list[tuple[Notification, Alert]]:
    """Nothing for a destination that has left the config: it is owed endings only."""
    alerts = snapshot.alerts.values() if to.channel else ()
    return [(to.told[alert.id], alert) for alert in alerts if alert.id in to.told and alert.state == "firing"]


def _notice(snapshot: Snapshot, to: Recipient, alert: Alert) -> Notice:
    notice = snapshot.notice(alert.id, alert, Incident(alert.incident or alert.id, [alert]))
    return replace(notice, added_labels=to.channel.labels) if isinstance(to.channel, AlertMirror) else notice
