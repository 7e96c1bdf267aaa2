"""For each metric that can be estimated without labels, its estimate."""

from dataclasses import replace

from driftline_detectors.metrics.base import METRICS, Metric, MetricData, MetricValue


class Estimated(Metric):
    family, basis = "estimate", "estimate"
    estimates: Metric

    def __init__(self, metric: Metric) -> None:
        self.estimates, self.name, self.phrase = metric, f"estimated_{metric.name}", "the estimate"
        self.title = f"Estimated {metric.phrase.removeprefix('the ')}"
        self.short_title = metric.short_title and f"Estimated {metric.short_title.split()[-1]}"
        self.output_kinds, self.unit = metric.output_kinds, metric.unit
        self.range, self.direction = metric.range, metric.direction
        self.columns = (("expected", "sum"), ("expected", "count")) if metric.is_main else None

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        if self.estimates.is_main:
            return super().compute(data, subject)
        name = self.estimates.name  # Each window's estimate, weighted by its rows. No row has a part of its own in it.
        return replace(data.quotient((("estimated", name), ("estimable", name))), measure=None)


for _metric in [metric for metric in METRICS.values() if metric.estimable]:
    METRICS.add(Estimated(_metric))
