"""Chooses what to draw for an incident: for each alert the series that shows it best, and the feature to blame."""

from typing import Any

import numpy as np

from driftline.analysis.query import ModelQuery
from driftline.config.sources import Limit
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.domain.series import Series
from driftline.domain.times import FOREVER
from driftline.engine.series import Selection
from driftline.store.events import Span
from driftline.web.charts import Extent, drawn
from driftline.web.distributions import distributions
from driftline.web.pooling import series_to_draw
from driftline_detectors.metrics import METRICS, family
from driftline_detectors.tasks import TASKS

_MOST_CHARTS = 20


def charts_of(core: Driftline, incident: Incident, span: Span, most: int) -> dict[str, Any]:
    """By alert: the most severe, the lead, and then the critical ones. One that no series shows is left out."""
    first = (incident.most_severe.id, incident.lead.id)
    alerts = sorted(incident.alerts, key=lambda a: (a.id not in first, a.severity != "critical"))[:_MOST_CHARTS]
    extents = {source: Extent.of(core, source) for source in {alert.source for alert in alerts}}
    charts = {}
    for alert in alerts:
        (names, subject), slice_name = _candidates(core, alert), alert.labels.get("slice")
        found = list(series_to_draw(core, alert.source, span, Selection(names, subject, slice_name))) if names else []
        otherwise = [metric.name for metric in family("traffic")] if alert.definition.breakage else _outputs()
        found = found or list(series_to_draw(core, alert.source, span, Selection(otherwise)))
        if found := [each for each in found if each.points]:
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


def _candidates(core: Driftline, alert: Alert) -> tuple[list[str], str | None]:
    """The names of the series that might show it, and their subject."""
    if alert.model is None:
        return ["value"], None
    check, subject = alert.definition, alert.about().subject
    part = next((alert.labels[key] for key in ("class", "feature", "group") if key in alert.labels), None)
    charted = family(*check.charts)
    if subject and subject in METRICS and not check.subject_label:
        return [next((m.name for m in charted if m.estimates is METRICS[subject]), subject)], part
    if subject is not None and check.subject_label:
        return [metric.name for metric in charted], part or subject
    if "output" in check.charts:
        return _outputs(), None
    # The alert is about the whole model. A metric by class is one series only if the model has no classes.
    task = TASKS.get(core.status(alert.source).task or "")
    whole = (None,) if task and task.has_classes else (None, "class")
    return [metric.name for metric in charted if metric.subject in whole], None


def _outputs() -> list[str]:
    return [metric.name for metric in family("output", "class_mix") if metric.basis == "rows"]


def _shift(series: Series, alert: Alert) -> float:
    """How far it moved at the onset, in its own deviations. A share with no point before had been nothing."""
    before = [point.value for point in series.points if point.time < alert.started_at] or [0]
    during = [p.value for p in series.points if alert.started_at <= p.time < (alert.resolved_at or FOREVER)]
    return float(abs(np.mean(during) - np.mean(before)) / (np.std(before) + 0.01)) if during else 0
