"""The messages for receivers that reach people. People are notified of an incident as a whole."""

from dataclasses import replace
from typing import Any

from driftline.alerting.receiver import Receiver, Snapshot, as_firing, resolved
from driftline.channels.base import IncidentChannel
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident, incident_url
from driftline.store.state.notification_log import LogEntry


def notify_people(snapshot: Snapshot, to: Receiver) -> None:
    incidents = snapshot.incidents()
    for entry in list(to.log.values()):
        incident, alert = incidents.get(entry.about), snapshot.alerts.get(entry.data["alert"])
        if incident is None or (incident.state == "resolved" and alert and alert.incident != incident.id):
            _follow_merge(snapshot, to, entry, alert)
    for incident in incidents.values():
        if any(alert.id in snapshot.new and alert.state == "resolved" for alert in incident.alerts):
            as_it_was = [as_firing(alert) if alert.id in snapshot.new else alert for alert in incident.alerts]
            _notify(snapshot, to, replace(incident, alerts=as_it_was))
        _notify(snapshot, to, incident)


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


def _notify(snapshot: Snapshot, to: Receiver, incident: Incident) -> None:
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
            _trigger(snapshot, to, to.channel, "incident.opened", reason, incident)
        elif (entry.data["severity"], reason.severity) == ("warning", "critical"):
            _trigger(snapshot, to, to.channel, "incident.worsened", reason, incident)
        elif needs_reminder:
            _trigger(snapshot, to, to.channel, "incident.unsilenced", reason, incident)
    entry = to.log.get(incident.id)
    if entry and to.channel.acknowledges and not entry.acknowledged:
        given = replace(incident, alerts=routed).acknowledgements
        if given and given[-1].at >= entry.at:
            entry = to.save(replace(entry, acknowledged=True))
            to.send("incident.acknowledged", entry, entry.data)
    if entry and muted:
        to.hold(entry)


def _trigger(
    snapshot: Snapshot, to: Receiver, channel: IncidentChannel, type_: str, reason: Alert, incident: Incident
) -> None:
    """A service that deduplicates pages only for a new key. The old key is resolved after the new one is triggered."""
    old = to.log.get(incident.id)
    key, repeat = (old.data["key"], old.data.get("repeat", 0)) if old else (incident.id, -1)
    if old is None or channel.deduplicates:
        repeat = max(repeat + 1, snapshot.state.outbox.count_about(to.name, key))
    data = vars(replace(snapshot.notification(key, reason, incident), repeat=repeat))
    to.send(type_, to.add(incident.id, data), data)
    if old and channel.deduplicates:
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
