"""Chooses what to draw for an incident: for each alert the series that shows it best, and the feature to blame."""

from typing import Any

import numpy as np

from driftline.analysis.query import ModelQuery
from driftline.config.watched import Limit
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.domain.series import Series
from driftline.domain.times import FOREVER
from driftline.store.events import Span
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
    """By alert: the gravest, the lead, and then the critical ones. One that no series shows is left out."""
    first = (incident.most_severe.id, incident.lead.id)
    alerts = sorted(incident.alerts, key=lambda a: (a.id not in first, a.severity != "critical"))[:_MOST_CHARTS]
    extents = {source: Extent.of(core, source) for source in {alert.source for alert in alerts}}
    charts = {}
    for alert in alerts:
        (names, subject), slice_name = _candidates(alert), alert.labels.get("slice")
        found = list(series_to_draw(core, alert.source, span, names, subject, slice_name))
        otherwise = ["volume"] if alert.check == "data_quality" else _OUTPUTS
        if found := [each for each in found or series_to_draw(core, alert.source, span, otherwise) if each.points]:
            best, extent = max(found, key=lambda series: _shift(series, alert)), extents[alert.source]
            line = drawn(best, extent.window, most)
            charts[alert.id] = {
                "window": extent.window // 1000,
                "zone": extent.zone,
                "slice": slice_name,
                "series": line,
                "limits": [] if slice_name else _limits_on(best, core.settings_of(alert.source).limits),
            }
    return charts


def suspect_of(query: ModelQuery | None, lead: Alert, fewest: int) -> dict[str, Any] | None:
    """The values of the likeliest feature while the lead alert fired, beside the reference's."""
    name = next((cause["name"] for cause in lead.causes if cause["kind"] == "feature"), None)
    if query is None or name is None:
        return None
    found = distributions(query, (lead.started_at, lead.resolved_at or FOREVER), [name], fewest)["features"]
    return {"model": lead.model, "feature": name} | found[name] if name in found else None


def _limits_on(series: Series, limits: list[Limit]) -> list[Limit]:
    return [limit for limit in limits if limit.series == series.name and limit.subject in (None, series.subject)]


def _candidates(alert: Alert) -> tuple[tuple[str, ...], str | None]:
    """The names of the series that might show it, and their subject."""
    if alert.model is None:
        return ("value",), None
    part = next((alert.labels[key] for key in ("class", "feature", "group") if key in alert.labels), None)
    subject = alert.subject
    if subject and "slice" in alert.labels:
        subject = subject.removesuffix(f" in {alert.labels['slice']}")
        subject = None if subject == "predictions" else subject
    if alert.check in _OF_SUBJECT and (subject or alert.check == "prediction_bias"):
        return _OF_SUBJECT[alert.check], part or subject
    if subject is None:
        return _OUTPUTS, None
    return (f"estimated_{subject}" if alert.check == "estimated_performance" else subject,), part


def _shift(series: Series, alert: Alert) -> float:
    """How far it moved at the onset, in its own deviations. A share with no point before had been nothing."""
    before = [point.value for point in series.points if point.time < alert.started_at] or [0]
    during = [p.value for p in series.points if alert.started_at <= p.time < (alert.resolved_at or FOREVER)]
    return float(abs(np.mean(during) - np.mean(before)) / (np.std(before) + 0.01)) if during else 0
