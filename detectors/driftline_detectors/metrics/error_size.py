"""By how much a regression model misses."""

import math
from collections.abc import Sequence

import numpy as np

from driftline_detectors.finding import Floats, Measure
from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, Metric, MetricData, MetricValue, Watch
from driftline_detectors.metrics.influence import Influence, WeightedRows, weighted_mean
from driftline_detectors.stats.signals import ratio


class _ErrorSize(Metric):
    family, output_kinds, range, direction = "quality", ("numbers",), NOT_NEGATIVE, -1


@METRICS.register
class MeanAbsoluteError(_ErrorSize):
    name, title, short_title, phrase = "mae", "Mean absolute error", "Mean error", "the mean absolute error"
    is_main, estimable = True, True
    watch = Watch(0.15)

    def measure(self, subject: str = "") -> Measure:
        return ("miss", "sum"), ("miss", "count")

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
