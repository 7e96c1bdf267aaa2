"""Decides who is told what, by comparing what each destination has been told with what is so.

Programs hear of every alert. People hear of an incident when it opens, worsens and ends. A silence holds back bad
news only: whoever was told of a firing is told of its end.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

from driftline.alerting.actions import acknowledgement, incident_url
from driftline.alerting.notice import notice_of
from driftline.alerts import Action, Alert, Silence
from driftline.config import Config, SourceConfig
from driftline.incidents import Incident, incidents_of
from driftline.sources import Source
from driftline.store.state import State
from driftline.store.state.told import Told
from driftline.times import rfc3339

PROGRAMS = ("webhook", "alertmanager")


class Installation(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def base_url(self) -> str | None: ...

    def settings_of(self, source: Source) -> SourceConfig: ...


@dataclass(frozen=True)
class Notifier:
    _installation: Installation

    def tell(self, state: State, changed: Collection[Alert], now: int, new: Collection[Alert] = ()) -> None:
        """Tells of these alerts' incidents. Those that are `new` are told of even if they are over already."""
        if ids := {alert.incident or alert.id for alert in (*changed, *new)}:
            alerts = state.alerts.of_incidents(ids, None)
            told = state.told.about(ids | {alert.id for alert in alerts})
            _Round(self._installation, state, now, alerts, told).run({alert.id for alert in new})

    def catch_up(self, state: State, now: int) -> None:
        ids = {alert.incident or alert.id for alert in state.alerts.find(firing=True)}
        told = state.told.all()
        if ids or told:
            alerts = state.alerts.of_incidents(ids | {row.about for row in told}, None)
            _Round(self._installation, state, now, alerts, told).run(set())


class _Round:
    def __init__(self, installation: Installation, state: State, now: int, alerts: list[Alert], told: list[Told]):
        self._state, self._now, self._base_url = state, now, installation.base_url
        self._settings = cache(installation.settings_of)
        self._channels = {channel.destination: channel for channel in installation.config.notify}
        self._silences = state.silences.active(now)
        self._alerts = {alert.id: self._with_silence(alert) for alert in alerts}
        self._incidents = {incident.id: incident for incident in incidents_of(self._alerts.values())}
        # A destination that left the config is still owed its endings, in case it comes back.
        self._types = {row.destination: row.channel for row in told} | {d: c.type for d, c in self._channels.items()}
        self._told: dict[str, dict[str, Told]] = {destination: {} for destination in self._types}
        for row in told:
            if row.channel == self._types[row.destination]:
                self._told[row.destination][row.about] = row
            else:
                state.told.remove(row)

    def run(self, new: set[str]) -> None:
        for to, type_ in self._types.items():
            if type_ in PROGRAMS:
                self._tell_program(to, new)
            else:
                self._tell_people(to, new)

    def _tell_program(self, to: str, new: set[str]) -> None:
        told = self._told[to]
        news = [a for a in self._alerts.values() if a.id not in told and (a.state == "firing" or a.id in new)]
        news = [alert for alert in news if self._wanted(to, alert) and not self._silence(alert)]
        known = [alert for alert in self._alerts.values() if alert.id in told]
        steps = [(alert.resolved_at, alert) for alert in known if alert.resolved_at is not None]
        for alert in sorted(news, key=lambda alert: alert.fired_at):
            steps.append((alert.fired_at, _as_firing(alert)))
            steps += [(alert.resolved_at, alert)] if alert.resolved_at is not None else []
        for time, alert in sorted(steps, key=lambda step: step[0]):
            data = self._alert_data(to, alert)
            row = told.get(alert.id) or Told(to, alert.id, self._types[to], self._now, data)
            if row.channel == "alertmanager":
                data |= {label: row.data[label] for label in ("severity", "owner")}
            self._send(row, f"alert.{alert.state}", data, time)
        if self._types[to] == "alertmanager":
            for alert in (alert for alert in known if alert.state == "firing"):
                self._relabel(told[alert.id], self._alert_data(to, alert))

    def _relabel(self, row: Told, data: dict[str, Any]) -> None:
        """To Alertmanager, an alert with other labels is another alert. New wording goes with the next re-sending."""
        if any(data[label] != row.data[label] for label in ("severity", "owner")):
            if self._silence(alert := self._alerts[row.about]):
                return
            self._send(row, "alert.resolved", row.data | _ending("rerouted", "its severity or owner has changed"))
            if self._wanted(row.destination, alert):
                self._send(row, "alert.firing", data)
        elif data != row.data:
            self._remember(replace(row, data=data))

    def _tell_people(self, to: str, new: set[str]) -> None:
        for row in list(self._told[to].values()):
            incident, alert = self._incidents.get(row.about), self._alerts.get(row.data["alert"])
            if incident is None or (incident.state == "resolved" and alert and alert.incident != incident.id):
                self._follow(row, alert)
        for incident in self._incidents.values():
            if any(alert.id in new and alert.state == "resolved" for alert in incident.alerts):
                as_it_was = [_as_firing(alert) if alert.id in new else alert for alert in incident.alerts]
                self._tell_of(to, replace(incident, alerts=as_it_was))
            self._tell_of(to, incident)

    def _follow(self, row: Told, alert: Alert | None) -> None:
        """Its alerts have joined another incident, which must not page a second time, or else they are gone."""
        if alert is None or alert.incident is None:
            self._send(row, "incident.resolved", row.data | _ending("archived", "its alerts were deleted"))
        elif alert.incident in self._told[row.destination]:
            merged = _ending("merged", "it is part of another incident, which you were told of")
            self._send(
                row, "incident.resolved", row.data | merged | {"url": incident_url(self._base_url, alert.incident)}
            )
        else:
            self._forget(row)
            self._remember(replace(row, about=alert.incident))

    def _tell_of(self, to: str, incident: Incident) -> None:
        row = self._told[to].get(incident.id)
        ours = [alert for alert in incident.alerts if self._wanted(to, alert)]
        firing = [alert for alert in ours if alert.state == "firing"]
        audible = [alert for alert in firing if not self._silence(alert)]
        if row and not firing:
            self._send(row, "incident.resolved", self._farewell(row, incident))
        elif row and not audible:
            if not row.silenced:
                self._remember(replace(row, silenced=True))
        elif audible:
            reason = _gravest(audible)
            worse = row and (row.data["severity"], reason.severity) == ("warning", "critical")
            if news := "opened" if not row else "worsened" if worse else "unsilenced" if row.silenced else None:
                key = row.data["key"] if row else incident.id
                if row and worse and row.channel == "pagerduty":
                    # PagerDuty only logs a trigger for an alert that is open. To wake anyone, it must open anew.
                    self._send(row, "incident.resolved", row.data | _ending("rerouted", "it is being raised again"))
                data = self._notice(key, reason, incident)
                self._send(Told(to, incident.id, self._types[to], self._now, data), f"incident.{news}", data)
        row = self._told[to].get(incident.id)
        if row and row.channel == "pagerduty" and not row.acknowledged:
            given = acknowledgement(replace(incident, alerts=ours))
            if given and given.at >= row.at:
                self._send(replace(row, acknowledged=True), "incident.acknowledged", row.data)

    def _farewell(self, row: Told, incident: Incident) -> dict[str, Any]:
        alert = self._alerts.get(row.data["alert"])
        if alert and alert.state == "firing" and alert.incident == incident.id:
            return row.data | _ending("rerouted", "it still fires, but is no longer routed here")
        if incident.state == "firing":
            lead = incident.lead
            return row.data | _ending("eased", f"this part is over, but {lead.source.name} still has: {lead.summary}")
        alert = alert if alert and alert.resolution else incident.lead
        # If any of it has only settled at a new level, the incident must not read as a recovery.
        settled = (a for a in incident.alerts if a.resolution == "new_level" and (a.resolved_at or 0) >= alert.fired_at)
        return self._notice(row.data["key"], next(settled, alert), incident)

    def _send(self, row: Told, type_: str, data: dict[str, Any], time: int | None = None) -> None:
        message = {"type": type_, "timestamp": rfc3339(self._now if time is None else time), "data": data}
        alert, incident = (row.about, None) if row.channel in PROGRAMS else (data["alert"], data["key"])
        self._state.outbox.add([row.destination], alert, message, self._now, incident)
        if type_.endswith(".resolved"):
            self._forget(row)
        else:
            self._remember(replace(row, data={} if row.channel == "webhook" else data))

    def _remember(self, row: Told) -> None:
        self._state.told.put(row)
        self._told[row.destination][row.about] = row

    def _forget(self, row: Told) -> None:
        self._state.told.remove(row)
        del self._told[row.destination][row.about]

    def _wanted(self, to: str, alert: Alert) -> bool:
        if channel := self._channels.get(to):
            return channel.wants(alert, self._settings(alert.source).owner)
        return alert.incident in self._told[to]

    def _alert_data(self, to: str, alert: Alert) -> dict[str, Any]:
        if self._types[to] == "webhook":
            return alert.as_json(self._base_url)
        return self._notice(alert.id, alert, Incident(alert.incident or alert.id, [alert]))

    def _notice(self, key: str, alert: Alert, incident: Incident) -> dict[str, Any]:
        settings = self._settings(alert.source)
        return notice_of(key, alert, incident, settings.owner, settings.zone, self._base_url)

    def _silence(self, alert: Alert) -> Silence | None:
        return next((silence for silence in self._silences if silence.matcher.matches(alert)), None)

    def _with_silence(self, alert: Alert) -> Alert:
        """Records on the alert that a silence has begun to cover it, or has run out."""
        silence = self._silence(alert) if alert.state == "firing" else None
        if bool(silence) == alert.silenced:
            return alert
        action = (
            Action("silenced", self._now, silence.by, silence.comment) if silence else Action("unsilenced", self._now)
        )
        self._state.actions.add(alert.source, alert, action)
        return replace(alert, actions=(*alert.actions, action))


def _as_firing(alert: Alert) -> Alert:
    return replace(alert, resolved_at=None, resolution=None, resolution_summary=None)


def _gravest(alerts: list[Alert]) -> Alert:
    return Incident("", [alert for alert in alerts if alert.severity == "critical"] or alerts).lead


def _ending(resolution: str, summary: str) -> dict[str, Any]:
    return {"resolution": resolution, "resolution_summary": summary}
