"""Decides which incident an alert belongs to."""

from driftline.domain.alerts import Alert
from driftline.domain.times import DAY, FOREVER, HOUR, MINUTE
from driftline.store.state import State

_TOGETHER_WINDOWS = 7
_RECURRING_WINDOWS = 30
_OUTCOME_REACH = 7 * DAY
_OUTCOMES = {"class_imbalance", "class_fusion", "prediction_bias", "performance"}
_TRAFFIC = ("no_data", "seasonal_anomaly")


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
    together, recurring = max(_TOGETHER_WINDOWS * window, HOUR), max(_RECURRING_WINDOWS * window, 2 * HOUR)
    for other in reversed(state.alerts.open_since(alert.source, alert.started_at - recurring)):
        end = FOREVER if other.resolved_at is None else other.resolved_at
        if other.started_at > alert.fired_at:
            continue
        # A fall in quality shows in several metrics, each of which may date it differently.
        reach = max(together, _OUTCOME_REACH) if {alert.check, other.check} <= _OUTCOMES else together
        overlapping = alert.started_at <= end
        if overlapping and (abs(alert.started_at - other.started_at) <= reach or _reasons(alert) & _reasons(other)):
            return other
        if _topic(alert) == _topic(other):
            return other
    return None


def _same_outage(state: State, alert: Alert, window: int) -> Alert | None:
    """Sources whose data stops together probably share a collector."""
    reach = max(2 * window, 15 * MINUTE)
    nearby = (
        state.alerts.begun_between(alert.started_at - reach, alert.started_at + reach)
        if alert.check == "no_data"
        else []
    )
    return next((other for other in nearby if other.check == "no_data"), None)


def _topic(alert: Alert) -> tuple[str, str | None, dict[str, str]]:
    """With its labels, since a second limit on one series is a new fault, and must page as an incident of its own."""
    return ("traffic" if alert.check in _TRAFFIC else alert.check), alert.subject, alert.labels


def _reasons(alert: Alert) -> set[tuple[str, str]]:
    return {(cause["kind"], cause["name"]) for cause in alert.causes[:3]}
