"""How often a classifier's decisions are right, over all classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics.base import METRICS, Metric, MetricData, MetricValue, Watch
from driftline_detectors.metrics.influence import Influence, WeightedRows, mean_over_classes, weighted_mean
from driftline_detectors.rows import Rows
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Groups
from driftline_detectors.tasks import Target


@METRICS.register
class Accuracy(Metric):
    name, title, phrase = "accuracy", "Accuracy", "accuracy"
    columns = ("right",), ("labelled",)
    family, output_kinds, unit, direction = "quality", ("classes",), "percent", 1
    is_main, estimable = True, True
    watch = Watch(0.04, headline=True, follows_mix=True)  # 83% becoming 81.5%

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


@METRICS.register
class F1(Metric):
    """Of the positive class, or else the plain mean over the classes that occur."""

    name, title, phrase = "f1", "F1", "F1"
    family, output_kinds, direction, estimable = "quality", ("classes",), 1, True
    verdict_role = "rare_classes"

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        classes = [data.target.positive] if data.target.positive else data.sums.named("label")
        hits, actual, guessed = (data.sums.take([(kind, c) for c in classes]) for kind in ("hit", "label", "guess"))
        scores, occurring = ratio(2 * hits, actual + guessed, 0), (actual + guessed > 0).sum(axis=1)
        return MetricValue(ratio(scores.sum(axis=1), occurring * 1.0), (actual + guessed - hits).sum(axis=1))

    def influence(self, sample: WeightedRows, classes: Sequence[str]) -> Influence:
        def of_class(name: str) -> Influence:
            predicted, actual = (values.equals(name) for values in sample.rows.classes)
            hits, cases = 2.0 * (actual & predicted), 1.0 * actual + predicted
            shares = sample.weights / (sample.weights @ cases)
            value = float(shares @ hits)
            return Influence(value, shares * (hits - value * cases), 2 * float(shares.max()))

        return mean_over_classes(map(of_class, classes))

    def margin(self, baseline: float) -> float:
        """A tenth of its distance from the nearer end, and at least two points."""
        return max(0.02, 0.1 * min(baseline, 1 - baseline))

    def deciding_rows(self, counts: MetricData, subject: str) -> Floats:
        return counts.by_class_or_labelled(self.compute(counts, subject).rows)

    def pooled(self, values: Floats, weights: Floats, counts: MetricData) -> float:
        if not counts.labels_by_class.any(axis=1).all():
            return super().pooled(values, weights, counts)
        return float(self.compute(replace(counts, sums=counts.sums.pooled(np.array([len(counts.sums)]))), "").value[0])

    def expected(self, rows: Rows, truths: Mapping[str, Floats], groups: Groups, target: Target) -> Floats:
        total, classes = np.zeros((2, groups.size))
        for name, truth in truths.items():
            guessed = rows.classes[0].equals(name)
            cases = groups.sum(truth) + groups.count(guessed)
            total += np.minimum(cases, 1) * ratio(2 * groups.sum(truth * guessed), cases, 0)
            classes += np.minimum(cases, 1)
        return ratio(total, classes)

    def expected_in_cells(self, rows: Floats, positives: Floats, predicted: Flags) -> tuple[Floats, Floats]:
        cases = np.maximum(positives.sum(axis=1), 1e-9) + rows @ predicted
        value = 2 * (positives @ predicted) / cases
        return value, (2 * predicted - value[:, None]) / cases[:, None]
