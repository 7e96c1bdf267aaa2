"""The messages for destinations that reach people, who hear of an incident as a whole."""

from dataclasses import replace
from typing import Any

from driftline.alerting.actions import acknowledgements, incident_url
from driftline.alerting.recipient import Recipient, Snapshot, as_firing, ending
from driftline.channels.base import IncidentChannel
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.store.state.notification_log import Notification


def update_people(snapshot: Snapshot, to: Recipient) -> None:
    for row in list(to.told.values()):
        incident, alert = snapshot.incidents.get(row.about), snapshot.alerts.get(row.data["alert"])
        if incident is None or (incident.state == "resolved" and alert and alert.incident != incident.id):
            _follow(snapshot, to, row, alert)
    for incident in snapshot.incidents.values():
        if any(alert.id in snapshot.new and alert.state == "resolved" for alert in incident.alerts):
            as_it_was = [as_firing(alert) if alert.id in snapshot.new else alert for alert in incident.alerts]
            _update(snapshot, to, replace(incident, alerts=as_it_was))
        _update(snapshot, to, incident)


def _follow(snapshot: Snapshot, to: Recipient, row: Notification, alert: Alert | None) -> None:
    """Its alerts have joined another incident, which must not page a second time, or else they are gone."""
    if alert is None or alert.incident is None:
        to.end("incident.resolved", row, row.data | ending("archived", "its alerts were deleted"))
    elif alert.incident in to.told:
        merged = ending("merged", "it is part of another incident, which you were told of")
        to.end("incident.resolved", row, row.data | merged | {"url": incident_url(snapshot.base_url, alert.incident)})
    else:
        to.forget(row)
        to.update(replace(row, about=alert.incident))


def _update(snapshot: Snapshot, to: Recipient, incident: Incident) -> None:
    routed = [alert for alert in incident.alerts if to.channel is None or to.wants(alert)]
    firing = [alert for alert in routed if alert.state == "firing"]
    row = to.told.get(incident.id)
    if row and not firing:
        to.end("incident.resolved", row, _farewell(snapshot, row, incident))
    if not firing or not isinstance(to.channel, IncidentChannel):
        return
    audible = [alert for alert in firing if not snapshot.silence(alert)]
    reason = Incident("", audible).gravest if audible else None
    # People who were told of a critical alert are reminded of it, though a warning was audible all along.
    paged = row and row.data["severity"] == Incident("", firing).severity == "critical"
    muted = reason is None or bool(paged and reason.severity != "critical")
    if reason and not muted and (news := _news(to, row, reason)):
        _announce(snapshot, to, to.channel, news, reason, incident)
    row = to.told.get(incident.id)
    if row and to.channel.acknowledges and not row.acknowledged:
        given = acknowledgements(replace(incident, alerts=routed))
        if given and given[-1].at >= row.at:
            row = to.update(replace(row, acknowledged=True))
            to.send("incident.acknowledged", row, row.data)
    if row and muted:
        to.hold(row)


def _news(to: Recipient, row: Notification | None, reason: Alert) -> str | None:
    if row is None:
        return "incident.opened"
    owed_reminder = row.silenced and not to.release(row)
    if (row.data["severity"], reason.severity) == ("warning", "critical"):
        return "incident.worsened"
    return "incident.unsilenced" if owed_reminder else None


def _announce(
    snapshot: Snapshot, to: Recipient, channel: IncidentChannel, news: str, reason: Alert, incident: Incident
) -> None:
    """A service that deduplicates wakes people only for a new key. The old one is closed once the new one is open."""
    old = to.told.get(incident.id)
    key, repeat = (old.data["key"], old.data.get("repeat", 0)) if old else (incident.id, -1)
    if old is None or channel.deduplicates:
        repeat = max(repeat + 1, snapshot.state.outbox.count_about(to.name, key))
    data = vars(replace(snapshot.notice(key, reason, incident), repeat=repeat))
    to.send(news, to.remember(incident.id, data), data)
    if old and channel.deduplicates:
        to.send("incident.resolved", old, old.data | ending("replaced", "it was raised again as a new alert"))


def _farewell(snapshot: Snapshot, row: Notification, incident: Incident) -> dict[str, Any]:
    alert, gravest = snapshot.alerts.get(row.data["alert"]), incident.gravest
    if alert and alert.state == "firing" and alert.incident == incident.id:
        return row.data | ending("rerouted", "it still fires, but is no longer routed here")
    if incident.state == "firing":
        return row.data | ending("eased", f"this part is over, but {gravest.source.name} still has: {gravest.summary}")
    alert = alert if alert and alert.resolution else gravest
    # If any of it has only settled at a new level, the incident must not read as a recovery.
    settled = (a for a in incident.alerts if a.resolution == "new_level" and (a.resolved_at or 0) >= alert.fired_at)
    notice = snapshot.notice(row.data["key"], next(settled, alert), incident)
    return vars(replace(notice, repeat=row.data.get("repeat", 0)))
