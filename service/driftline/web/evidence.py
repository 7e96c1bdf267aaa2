"""Chooses what to draw for an incident: for each alert the series that shows it best, and the feature to blame."""

from typing import Any

import numpy as np

from driftline.alerts import Alert
from driftline.core import Driftline
from driftline.incidents import Incident
from driftline.monitor.looking import Look
from driftline.monitor.series import Series
from driftline.store.events import Span
from driftline.times import FOREVER
from driftline.web.charts import Extent, drawn, series_to_draw
from driftline.web.distributions import distributions

_MOST_CHARTS = 20
_OF_SUBJECT = {
    "class_imbalance": ("predicted_share", "label_share"),
    "novel_class": ("predicted_share", "label_share"),
    "class_fusion": ("predicted_share",),
    "prediction_bias": ("prediction_bias",),
    "feature_drift": ("drift",),
    "data_quality": ("drift", "missing_share"),
    "fairness": ("disparate_impact",),
}
_OUTPUTS = ("mean_score", "mean_prediction", "predicted_share")


def charts_of(core: Driftline, incident: Incident, span: Span, most: int) -> dict[str, Any]:
    """By alert: the lead, and then the gravest. One that no series shows is left out."""
    lead = incident.lead
    alerts = sorted(incident.alerts, key=lambda a: (a.id != lead.id, a.severity != "critical"))[:_MOST_CHARTS]
    extents = {source: Extent.of(core, source) for source in {alert.source for alert in alerts}}
    charts = {}
    for alert in alerts:
        subject, slice_name = _without_slice(core, alert)
        names, subject = _candidates(alert, subject)
        found = series_to_draw(core, alert.source, span, names, subject, slice_name)
        otherwise = ["volume"] if alert.check == "data_quality" else _OUTPUTS
        if found := [each for each in found or series_to_draw(core, alert.source, span, otherwise) if each.points]:
            best, extent = max(found, key=lambda series: _shift(series, alert)), extents[alert.source]
            line = drawn(best, extent.window, most)
            charts[alert.id] = {
                "window": extent.window // 1000,
                "zone": extent.zone,
                "slice": slice_name,
                "series": line,
            }
    return charts


def suspect_of(look: Look | None, lead: Alert) -> dict[str, Any] | None:
    """The values of the likeliest feature while the lead alert fired, beside the reference's."""
    name = next((cause["name"] for cause in lead.causes if cause["kind"] == "feature"), None)
    if look is None or name is None:
        return None
    found = distributions(look, (lead.started_at, lead.resolved_at or FOREVER), [name])["features"]
    return {"model": lead.model, "feature": name} | found[name] if name in found else None


def _without_slice(core: Driftline, alert: Alert) -> tuple[str | None, str | None]:
    for name in core.settings(alert.model).slices if alert.model else ():
        if alert.subject and alert.subject.endswith(f" in {name}"):
            subject = alert.subject.removesuffix(f" in {name}")
            return None if subject == "predictions" else subject, name
    return alert.subject, None


def _candidates(alert: Alert, subject: str | None) -> tuple[tuple[str, ...], str | None]:
    if alert.model is None:
        return ("value",), None
    if alert.check in _OF_SUBJECT and (subject or alert.check == "prediction_bias"):
        return _OF_SUBJECT[alert.check], subject
    if subject is None:
        return _OUTPUTS, None
    name, _, own_subject = subject.partition("/")
    return (f"estimated_{name}" if alert.check == "estimated_performance" else name,), own_subject or None


def _shift(series: Series, alert: Alert) -> float:
    """How far it moved at the onset, in its own deviations. A share with no point before had been nothing."""
    before = [point.value for point in series.points if point.time < alert.started_at] or [0]
    during = [p.value for p in series.points if alert.started_at <= p.time < (alert.resolved_at or FOREVER)]
    return float(abs(np.mean(during) - np.mean(before)) / (np.std(before) + 0.01)) if during else 0
