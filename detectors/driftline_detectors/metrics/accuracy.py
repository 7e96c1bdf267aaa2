"""The share of labelled rows that a classifier got right."""

from collections.abc import Sequence

from driftline_detectors.finding import Measure
from driftline_detectors.metrics.base import METRICS, Metric, MetricData, MetricValue, Watch
from driftline_detectors.metrics.influence import Influence, WeightedRows, mean_over_classes, weighted_mean
from driftline_detectors.stats.signals import ratio


@METRICS.register
class Accuracy(Metric):
    name, title, phrase = "accuracy", "Accuracy", "accuracy"
    family, output_kinds, unit, direction = "quality", ("classes",), "percent", 1
    is_main, estimable = True, True
    watch = Watch(0.04, headline=True)  # 83% becoming 81.5%

    def measure(self, subject: str = "") -> Measure:
        return ("right",), ("labelled",)

    def influence(self, sample: WeightedRows, classes: Sequence[str]) -> Influence:
        return weighted_mean(1 - sample.errors, sample.weights)

    def margin(self, baseline: float) -> float:
        """A tenth of the errors, and at least one point."""
        return max(0.01, 0.1 * (1 - baseline))


@METRICS.register
class BalancedAccuracy(Metric):
    """Every class counts alike, however rare it is."""

    name, title, phrase = "balanced_accuracy", "Balanced accuracy", "balanced accuracy"
    family, output_kinds, unit, direction = "verdict", ("classes",), "percent", 1
    is_series, verdict_role = False, "all_classes"

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        hits, rows = data.sums.take([("hit", name) for name in data.sums.named("label")]), data.labels_by_class
        return MetricValue(ratio(ratio(hits, rows, 0).sum(axis=1), (rows > 0).sum(axis=1)), rows.sum(axis=1))

    def influence(self, sample: WeightedRows, classes: Sequence[str]) -> Influence:
        right = 1 - sample.errors
        return mean_over_classes(weighted_mean(right, sample.weights * sample.labelled_as(name)) for name in classes)

    def margin(self, baseline: float) -> float:
        """Five points."""
        return 0.05
