"""By how much a model's predictions miss, and to which side."""

import math
from collections.abc import Sequence

import numpy as np

from driftline_detectors.finding import Floats, Measure
from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, UNBOUNDED, Metric, MetricData, MetricValue, Watch
from driftline_detectors.metrics.influence import Influence, WeightedRows, weighted_mean
from driftline_detectors.rows import Rows
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, Groups, bounded, moments
from driftline_detectors.tasks import Target

_RELATIVE = "relative_miss"


class _ErrorSize(Metric):
    family, output_kinds, range, direction = "quality", ("numbers",), NOT_NEGATIVE, -1


@METRICS.register
class MeanAbsoluteError(_ErrorSize):
    name, title, short_title, phrase = "mae", "Mean absolute error", "Mean error", "the mean absolute error"
    columns = ("miss", "sum"), ("miss", "count")
    is_main, estimable = True, True
    watch = Watch(0.15, sign=_RELATIVE)

    def sums(self, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
        """Each miss as a share of prediction and outcome together. It is at most 1, so no wild row blurs its mean."""
        size = bounded(np.abs(np.array([rows.prediction, rows.label]))).sum(axis=0)
        return moments(_RELATIVE, np.minimum(ratio(target.kind.errors(rows), size, 0), 1), groups)

    def influence(self, sample: WeightedRows, classes: Sequence[str]) -> Influence:
        return weighted_mean(sample.errors, sample.weights, sample.error_size)

    def margin(self, baseline: float) -> float:
        """A twentieth of it."""
        return 0.05 * baseline


@METRICS.register
class RootMeanSquaredError(_ErrorSize):
    name, title, phrase = "rmse", "RMSE", "RMSE"

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        rows = data.sums["miss", "count"]
        value = np.sqrt(ratio(data.sums["miss", "squares"], rows))
        return MetricValue(value, rows, value)  # Exact for errors with a kurtosis of 5, a little heavier than normal.

    def pooled(self, values: Floats, weights: Floats, counts: MetricData) -> float:
        return math.sqrt(super().pooled(values**2, weights, counts))


@METRICS.register
class PredictionBias(Metric):
    """Predicted less observed. For a class, it goes by the mean probability if there is one, or by the decisions."""

    name, title, phrase = "prediction_bias", "Prediction bias", "the gap between predicted and observed"
    family, subject, output_kinds, unit, range = "bias", "class", ("classes", "numbers"), "difference", UNBOUNDED
    prefers_probabilities = True

    def has_measure(self, measure: Measure) -> bool:
        return measure[0][0] in ("gap", "surplus", "error")

    def subject_of(self, measure: Measure) -> str | None:
        return None if measure[0][0] == "error" else measure[0][-1]

    def subjects(self, data: MetricData) -> Sequence[str | None]:
        target = data.target
        return [target.positive] if target.positive or not target.kind.has_classes else super().subjects(data)

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        if not data.target.kind.has_classes:
            return data.quotient((("error", "sum"), ("error", "count")), ("error", "squares"))
        hard = data.quotient((("surplus", "sum", subject), ("labelled",)), ("surplus", "squares", subject))
        sign, name = (-1, data.target.positive or "") if subject == data.target.negative else (1, subject)
        soft = data.quotient((("gap", "sum", name), ("gap", "count", name)), ("gap", "squares", name))
        scored = soft.rows > 0
        return MetricValue(
            np.where(scored, sign * soft.value, hard.value),
            np.where(scored, soft.rows, hard.rows),
            np.where(scored, np.asarray(soft.spread), np.asarray(hard.spread)),
            (soft if scored.any() else hard).measure,
        )
