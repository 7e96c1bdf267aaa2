"""How many predictions there are, and how many of them have a label."""

from driftline_detectors.finding import Measure
from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, Metric, MetricData, MetricValue


@METRICS.register
class Volume(Metric):
    name, title, phrase = "volume", "Predictions", "volume"
    family, basis, range, is_count = "traffic", "rows", NOT_NEGATIVE, True

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        return MetricValue(data.sums["rows"], data.sums["rows"])


@METRICS.register
class LabelCoverage(Metric):
    name, title, phrase = "label_coverage", "Label coverage", "label coverage"
    family, unit, is_count = "coverage", "percent", True

    def measure(self, subject: str = "") -> Measure:
        return ("labelled",), ("rows",)
