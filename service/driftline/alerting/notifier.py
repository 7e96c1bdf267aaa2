"""Decides which receiver gets which message, by comparing the notification log with the alerts as they are now.

Programs are notified of every alert. People are notified when an incident opens, turns critical and resolves.
A silence holds back firings only: a receiver that was sent a firing is always sent its resolution.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from driftline.alerting.receiver import Installation, Receiver, Snapshot, as_firing, resolved
from driftline.channels import CHANNELS
from driftline.channels.base import AlertFeed, AlertMirror, IncidentChannel
from driftline.channels.notification import Notification
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident, incident_url
from driftline.store.state import State
from driftline.store.state.notification_log import LogEntry

_SILENCED = "it still fires, but is silenced in Driftline"
_REROUTED = "its severity, owner or labels have changed"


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
                _notify_feed(snapshot, receiver)
            elif issubclass(CHANNELS[receiver.type], AlertMirror):
                _notify_mirror(snapshot, receiver)
            else:
                _notify_people(snapshot, receiver)


def _notify_feed(snapshot: Snapshot, to: Receiver) -> None:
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


def _notify_mirror(snapshot: Snapshot, to: Receiver) -> None:
    """The receiver identifies an alert by its labels, so an alert is resolved with the labels that it was sent with."""
    for entry, alert in _still_firing(snapshot, to):
        sent = Notification(**entry.data)
        # The alert's own labels may change with a setting or an upgrade. That is no reason to notify anyone again.
        current = replace(_notification(snapshot, to, alert), labels=sent.labels)
        if snapshot.silence(alert):
            # The receiver would keep repeating it. It is sent as a new alert when the silence ends.
            to.resolve("alert.resolved", replace(entry, silenced=True), resolved(entry, "silenced", _SILENCED))
        elif (current.severity, current.owner, current.added_labels) != (sent.severity, sent.owner, sent.added_labels):
            to.resolve("alert.resolved", entry, resolved(entry, "rerouted", _REROUTED))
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


def _notify_people(snapshot: Snapshot, to: Receiver) -> None:
    incidents = snapshot.incidents()
    for entry in list(to.log.values()):
        incident, alert = incidents.get(entry.about), snapshot.alerts.get(entry.data["alert"])
        if incident is None or (incident.state == "resolved" and alert and alert.incident != incident.id):
            _follow_merge(snapshot, to, entry, alert)
    for incident in incidents.values():
        if any(alert.id in snapshot.new and alert.state == "resolved" for alert in incident.alerts):
            as_it_was = [as_firing(alert) if alert.id in snapshot.new else alert for alert in incident.alerts]
            _notify_incident(snapshot, to, replace(incident, alerts=as_it_was))
        _notify_incident(snapshot, to, incident)


def _follow_merge(snapshot: Snapshot, to: Receiver, entry: LogEntry, alert: Alert | None) -> None:
    """The incident's alerts were deleted, or have joined another incident, which must not page a second time."""
    if alert is None or alert.incident is None:
        to.resolve("incident.resolved", entry, resolved(entry, "archived", "its alerts were deleted"))
    elif alert.incident in to.log:
        merged = resolved(entry, "merged", "it is part of another incident, which you were told of")
        to.resolve("incident.resolved", entry, merged | {"url": incident_url(snapshot.base_url, alert.incident)})
    else:
        to.remove(entry)
        to.save(replace(entry, about=alert.incident))


def _notify_incident(snapshot: Snapshot, to: Receiver, incident: Incident) -> None:
    routed = [alert for alert in incident.alerts if to.channel is None or to.matches(alert)]
    firing = [alert for alert in routed if alert.state == "firing"]
    entry = to.log.get(incident.id)
    if entry and not firing:
        to.resolve("incident.resolved", entry, _resolution(snapshot, entry, incident))
    if not firing or not isinstance(to.channel, IncidentChannel):
        return
    unsilenced = [alert for alert in firing if not snapshot.silence(alert)]
    reason = Incident("", unsilenced).most_severe if unsilenced else None
    # People who were paged for a critical alert get a reminder when its silence ends, even if a warning was not muted.
    paged = entry and entry.data["severity"] == Incident("", firing).severity == "critical"
    muted = reason is None or bool(paged and reason.severity != "critical")
    if reason and not muted:
        needs_reminder = entry and entry.silenced and not to.release(entry)
        if entry is None:
            _trigger(snapshot, to, "incident.opened", reason, incident)
        elif (entry.data["severity"], reason.severity) == ("warning", "critical"):
            _trigger(snapshot, to, "incident.worsened", reason, incident)
        elif needs_reminder:
            _trigger(snapshot, to, "incident.unsilenced", reason, incident)
    entry = to.log.get(incident.id)
    if entry and to.channel.acknowledges and not entry.acknowledged:
        given = replace(incident, alerts=routed).acknowledgements
        if given and given[-1].at >= entry.at:
            entry = to.save(replace(entry, acknowledged=True))
            to.send("incident.acknowledged", entry, entry.data)
    if entry and muted:
        to.hold(entry)


def _trigger(snapshot: Snapshot, to: Receiver, type_: str, reason: Alert, incident: Incident) -> None:
    """A service that deduplicates pages only for a new key. The old key is resolved after the new one is triggered."""
    old = to.log.get(incident.id)
    deduplicates = isinstance(to.channel, IncidentChannel) and to.channel.deduplicates
    key, repeat = (old.data["key"], old.data.get("repeat", 0)) if old else (incident.id, -1)
    if old is None or deduplicates:
        repeat = max(repeat + 1, snapshot.state.outbox.count_about(to.name, key))
    data = vars(replace(snapshot.notification(key, reason, incident), repeat=repeat))
    to.send(type_, to.add(incident.id, data), data)
    if old and deduplicates:
        to.send("incident.resolved", old, resolved(old, "replaced", "it was raised again as a new alert"))


def _resolution(snapshot: Snapshot, entry: LogEntry, incident: Incident) -> dict[str, Any]:
    """The last message, once none of the incident's alerts that are routed to this receiver is firing."""
    alert, worst = snapshot.alerts.get(entry.data["alert"]), incident.most_severe
    if alert and alert.state == "firing" and alert.incident == incident.id:
        return resolved(entry, "rerouted", "it still fires, but is no longer routed here")
    if incident.state == "firing":
        return resolved(entry, "eased", f"this part is over, but {worst.source.name} still has: {worst.summary}")
    alert = alert if alert and alert.resolution else worst
    # If any alert has only settled at a new level, the incident must not read as a recovery.
    settled = (a for a in incident.alerts if a.resolution == "new_level" and (a.resolved_at or 0) >= alert.fired_at)
    notification = snapshot.notification(entry.data["key"], next(settled, alert), incident)
    return vars(replace(notification, repeat=entry.data.get("repeat", 0)))
