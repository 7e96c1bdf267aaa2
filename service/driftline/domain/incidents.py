"""An incident is a group of alerts that have one cause. All of its properties are derived from its alerts."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from driftline.domain.alerts import Action, Alert, Severity
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, micros, rfc3339


def _cause_first(alert: Alert) -> tuple[bool, int]:
    return alert.model is None, alert.definition.rank


def _nearest_to_cause(alerts: list[Alert]) -> Alert:
    """The furthest upstream of the alerts that had started when the first one fired."""
    first = min(alerts, key=lambda alert: (alert.model is None, alert.started_at))
    return min((alert for alert in alerts if alert.started_at <= first.fired_at), key=_cause_first)


@dataclass(frozen=True)
class Incident:
    id: str
    alerts: list[Alert]
    """Oldest first."""

    @property
    def current(self) -> list[Alert]:
        """The alerts that still fire, or all of them if none does."""
        return [alert for alert in self.alerts if alert.resolved_at is None] or self.alerts

    @property
    def most_severe(self) -> Alert:
        """The alert that gives the incident its title. Among equally severe ones, the nearest to the cause."""
        return _nearest_to_cause([alert for alert in self.current if alert.severity == "critical"] or self.current)

    @property
    def lead(self) -> Alert:
        """The alert nearest to the cause."""
        return self.lead_for(self.most_severe)

    def lead_for(self, alert: Alert) -> Alert:
        """Never an alert that is downstream of this one: a drift does not cause an outage."""
        return min(_nearest_to_cause(self.current), alert, key=_cause_first)

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return self.current[0].state

    @property
    def severity(self) -> Severity:
        return self.most_severe.severity

    @property
    def started_at(self) -> int:
        return min(alert.started_at for alert in self.alerts)

    @property
    def fired_at(self) -> int:
        return self.alerts[0].fired_at

    @property
    def resolved_at(self) -> int | None:
        return None if self.state == "firing" else max(alert.resolved_at or 0 for alert in self.alerts)

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(alert.source for alert in self.alerts))

    @property
    def actions(self) -> dict[Action, list[Alert]]:
        """Each action and the alerts that it was taken on, oldest first."""
        actions: dict[Action, list[Alert]] = {}
        for alert in self.alerts:
            for action in alert.actions:
                actions.setdefault(action, []).append(alert)
        return dict(sorted(actions.items(), key=lambda item: item[0].at))

    @property
    def acknowledgements(self) -> list[Action]:
        """Those that are still valid, oldest first."""
        given = {action: alerts for action, alerts in self.actions.items() if action.kind == "acknowledged"}
        return [action for action, alerts in given.items() if self._is_valid(action, alerts)]

    def _is_valid(self, acknowledgement: Action, covered: list[Alert]) -> bool:
        """It also covers later alerts. It expires if the incident turns critical, or fires again after resolving."""
        was_critical = "critical" in {each.severity for a in covered for each in a.actions if each == acknowledgement}
        end = max(alert.resolved_at or FOREVER for alert in covered)
        for alert in self.alerts:
            if alert.fired_at > end or (alert.severity == "critical" and alert.state == "firing" and not was_critical):
                return False
            end = max(end, alert.resolved_at or FOREVER)
        return True

    def as_json(self, base_url: str | None, owner: str | None) -> dict[str, Any]:
        return {
            "id": self.id,
            "state": self.state,
            "severity": self.severity,
            "owner": owner,
            "summary": self.most_severe.summary,
            "gravest": self.most_severe.id,
            "lead": self.lead.id,
            "started_at": rfc3339(self.started_at),
            "fired_at": rfc3339(self.fired_at),
            "resolved_at": None if self.resolved_at is None else rfc3339(self.resolved_at),
            "models": [source.name for source in self.sources if source.kind == "model"],
            "kpis": [source.name for source in self.sources if source.kind == "kpi"],
            "causes": self.lead.causes,
            "alerts": [alert.as_json(base_url) for alert in self.alerts],
            "timeline": self._timeline(),
        }

    def _timeline(self) -> list[dict[str, Any]]:
        causes = [cause for alert in self.alerts for cause in alert.causes if cause["kind"] == "event"]
        events = {(micros(datetime.fromisoformat(cause["time"])), cause["name"]) for cause in causes}
        entries: list[tuple[int, str, str | None, str]] = [(time, "event", None, text) for time, text in sorted(events)]
        for alert in sorted(self.alerts, key=_cause_first):
            entries.append((alert.fired_at, "firing", alert.id, alert.summary))
            if alert.resolved_at is not None:
                entries.append((alert.resolved_at, "resolved", alert.id, alert.resolution_summary or ""))
        return [
            {"time": rfc3339(time), "kind": kind, "alert": alert, "text": text}
            for time, kind, alert, text in sorted(entries, key=lambda entry: entry[0])
        ]


def incidents_of(alerts: Iterable[Alert]) -> list[Incident]:
    """Oldest first."""
    groups: dict[str, list[Alert]] = {}
    for alert in sorted(alerts, key=lambda alert: (alert.fired_at, _cause_first(alert), alert.id)):
        groups.setdefault(alert.incident or alert.id, []).append(alert)
    return [Incident(name, members) for name, members in groups.items()]


def incident_url(base_url: str | None, id_: str) -> str | None:
    return base_url and f"{base_url.rstrip('/')}/incidents/{id_}"
