"""The messages for receivers that are notified of each alert: webhooks and Alertmanager."""

from dataclasses import replace

from driftline.alerting.receiver import Receiver, Snapshot, as_firing, resolved
from driftline.channels.base import AlertMirror
from driftline.channels.notification import Notification
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.store.state.notification_log import LogEntry

_SILENCED = "it still fires, but is silenced in Driftline"


def notify_feed(snapshot: Snapshot, to: Receiver) -> None:
    for time, alert in _changes(snapshot, to):
        data = alert.as_json(snapshot.base_url)
        if alert.state == "firing":
            to.send("alert.firing", to.add(alert.id, {}), data, time)
        else:
            to.resolve("alert.resolved", to.log[alert.id], data, time)
    for entry, alert in _still_firing(snapshot, to):
        if snapshot.silence(alert):
            to.hold(entry)
        elif entry.silenced and not to.release(entry) and to.matches(alert):
            to.send("alert.firing", entry, alert.as_json(snapshot.base_url))


def notify_mirror(snapshot: Snapshot, to: Receiver) -> None:
    """The receiver identifies an alert by its labels, so an alert is resolved with the labels that it was sent with."""
    for entry, alert in _still_firing(snapshot, to):
        sent = Notification(**entry.data)
        # The alert's own labels may change with a setting or an upgrade. That is no reason to notify anyone again.
        current = replace(_notification(snapshot, to, alert), labels=sent.labels)
        if snapshot.silence(alert):
            # The receiver would keep repeating it. It is sent as a new alert when the silence ends.
            to.resolve("alert.resolved", replace(entry, silenced=True), resolved(entry, "silenced", _SILENCED))
        elif (current.severity, current.owner, current.added_labels) != (sent.severity, sent.owner, sent.added_labels):
            to.resolve(
                "alert.resolved", entry, resolved(entry, "rerouted", "its severity, owner or labels have changed")
            )
        elif current != sent:  # New wording goes out with the next refresh.
            to.save(replace(entry, data=vars(current)))
    # Resolutions go first, because a new alert may have the labels of one that has resolved.
    for time, alert in sorted(_changes(snapshot, to), key=lambda change: change[1].id not in to.log):
        if alert.state == "firing":
            data = vars(_notification(snapshot, to, alert))
            to.send("alert.firing", to.add(alert.id, data), data, time)
        else:
            entry = to.log[alert.id]
            to.resolve("alert.resolved", entry, resolved(entry, alert.resolution, alert.resolution_summary), time)


def _changes(snapshot: Snapshot, to: Receiver) -> list[tuple[int, Alert]]:
    """The firings and resolutions that the receiver has not been sent, each with its time, in order."""
    alerts = snapshot.alerts.values()
    changes = [(alert.resolved_at, alert) for alert in alerts if alert.id in to.log and alert.resolved_at is not None]
    unsent = [a for a in alerts if a.id not in to.log and (a.state == "firing" or a.id in snapshot.new)]
    for alert in sorted(unsent, key=lambda alert: alert.fired_at):
        if to.matches(alert) and not snapshot.silence(alert):
            changes.append((alert.fired_at, as_firing(alert)))
            changes += [(alert.resolved_at, alert)] if alert.resolved_at is not None else []
    return sorted(changes, key=lambda change: change[0])


def _still_firing(snapshot: Snapshot, to: Receiver) -> list[tuple[LogEntry, Alert]]:
    """Empty for a destination that has left the config, which gets only resolutions."""
    alerts = snapshot.alerts.values() if to.channel else ()
    return [(to.log[alert.id], alert) for alert in alerts if alert.id in to.log and alert.state == "firing"]


def _notification(snapshot: Snapshot, to: Receiver, alert: Alert) -> Notification:
    made = snapshot.notification(alert.id, alert, Incident(alert.incident or alert.id, [alert]))
    return replace(made, added_labels=to.channel.labels) if isinstance(to.channel, AlertMirror) else made
