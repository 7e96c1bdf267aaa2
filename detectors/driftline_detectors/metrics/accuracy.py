"""The share of labelled rows that a classifier got right."""

from driftline_detectors.finding import Measure
from driftline_detectors.metrics.base import METRICS, Metric, Watch


@METRICS.register
class Accuracy(Metric):
    name, title, phrase = "accuracy", "Accuracy", "accuracy"
    family, output_kinds, unit, direction = "quality", ("classes",), "percent", 1
    is_main, estimable = True, True
    watch = Watch(0.04, headline=True)  # 83% becoming 81.5%

    def measure(self, subject: str = "") -> Measure:
        return ("right",), ("labelled",)
