"""What versions predict, which can be compared before any label has come. Intervals are the ordinary 95% ones."""

from typing import Any

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.metrics import MetricData, MetricValue, metrics_of
from driftline_detectors.metrics.quality import interval_of
from driftline_detectors.moments import bounded
from driftline_detectors.rows import Rows, present
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.tasks import Target

_MOST_CLASSES = 100  # Only the commonest so many are shown.


def measure_outputs(total: WindowSummaries, target: Target) -> dict[str, Any]:
    """The mean output and, for a classifier, the share of each class."""
    data, found = MetricData(total, target), dict[str, Any]()
    for metric in metrics_of(target.kind, "rows"):
        if metric.family == "class_mix":
            names = sorted(total.named("predicted")[:_MOST_CLASSES])
            found[metric.name] = {name: _shown(data.get(metric.name, name)) for name in names}
        elif metric.squares() == (target.kind.output_name, "squares"):
            found[metric.name] = _shown(data.get(metric.name))
    return found


def measure_agreement(baseline: Rows, candidate: Rows, target: Target) -> dict[str, Any]:
    """Over the same requests in the same order. A gap is the mean absolute difference."""
    if not target.kind.has_classes:
        gaps = np.asarray(candidate.prediction) - np.asarray(baseline.prediction)
        return {"pairs": len(baseline), "prediction_gap": _mean_size(gaps)}
    old, new = baseline.classes[0], candidate.classes[0]
    same = (new.coded_as(old.names) == old.codes)[present(old) & present(new)]
    share = _shown(MetricValue(np.array([same.mean()]), np.array([len(same)]))) if len(same) else None
    return {"pairs": len(baseline), "same_prediction": share, "score_gap": _mean_size(candidate.score - baseline.score)}


def _mean_size(values: Floats) -> dict[str, Any] | None:
    if not len(sizes := bounded(np.abs(values[np.isfinite(values)]))):
        return None
    return _shown(MetricValue(sizes.mean(keepdims=True), np.array([len(sizes)]), sizes.std(keepdims=True)))


def _shown(found: MetricValue) -> dict[str, Any] | None:
    edges = interval_of(found)
    return {"value": float(found.value[0]), "interval": edges} if edges else None
