"""Decides which incident an alert belongs to."""

from driftline.domain.alerts import Alert
from driftline.domain.times import DAY, FOREVER, HOUR, MINUTE
from driftline.store.state import State

# Each of these spans is a number of the source's windows, and the least time that it may come to.
_TOGETHER = (7, HOUR)  # Overlapping alerts of one source that start this close are one incident.
_RECURRING = (30, 2 * HOUR)  # An alert that fires again this soon joins its old incident.
_SAME_OUTAGE = (2, 15 * MINUTE)  # Sources whose data stops this close are one incident.
# A fall in quality shows in several metrics, and each may date it differently, by up to this much.
_OUTCOMES_TOGETHER = 7 * DAY
_TOP_CAUSES = 3  # Overlapping alerts that share one of their first few causes are one incident.


def incident_of(state: State, alert: Alert, window: int) -> str:
    """An incident that the alert has reason to join, or else a new one."""
    related = _blamed(state, alert) or _same_source(state, alert, window) or _same_outage(state, alert, window)
    return (related and related.incident) or "in_" + alert.id.removeprefix("al_")


def regrouped(state: State, alert: Alert) -> str | None:
    """A KPI often falls before the model behind it can be named. Its alert joins the model's incident then."""
    blamed = _blamed(state, alert)
    return blamed.incident if blamed else alert.incident


def _blamed(state: State, alert: Alert) -> Alert | None:
    named = next((cause.get("alert") for cause in alert.causes if cause["kind"] == "model"), None)
    return state.alerts.get(named) if named else None


def _same_source(state: State, alert: Alert, window: int) -> Alert | None:
    """One that began at about the same time, that has the same cause, or that this one is a return of."""
    together, recurring = _length(_TOGETHER, window), _length(_RECURRING, window)
    for other in reversed(state.alerts.open_since(alert.source, alert.started_at - recurring)):
        end = FOREVER if other.resolved_at is None else other.resolved_at
        if other.started_at > alert.fired_at or other.resolution == "superseded":
            continue
        outcomes = alert.definition.family == other.definition.family == "outcomes"
        reach = max(together, _OUTCOMES_TOGETHER) if outcomes else together
        overlapping = alert.started_at <= end
        if overlapping and (abs(alert.started_at - other.started_at) <= reach or _reasons(alert) & _reasons(other)):
            return other
        if _topic(alert) == _topic(other):
            return other
    return None


def _same_outage(state: State, alert: Alert, window: int) -> Alert | None:
    """Sources whose data stops together probably share a collector."""
    if not alert.definition.outage:
        return None
    reach = _length(_SAME_OUTAGE, window)
    nearby = state.alerts.begun_between(alert.started_at - reach, alert.started_at + reach)
    return next((other for other in nearby if other.definition.outage), None)


def _length(span: tuple[int, int], window: int) -> int:
    windows, least = span
    return max(windows * window, least)


def _topic(alert: Alert) -> tuple[str, str | None, dict[str, str]]:
    """With its labels, since a second limit on one series is a new fault, and must page as an incident of its own."""
    return ("traffic" if alert.definition.family == "traffic" else alert.check), alert.subject, alert.labels


def _reasons(alert: Alert) -> set[tuple[str, str]]:
    return {(cause["kind"], cause["name"]) for cause in alert.causes[:_TOP_CAUSES]}
