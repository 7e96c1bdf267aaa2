"""Precision and recall, which notice a rare class that is no longer found."""

from driftline_detectors.finding import Floats
from driftline_detectors.metrics.base import METRICS, Metric, MetricData, Watch

_MIN_EFFECT = 0.2  # 70% becoming 60%


class _HitRate(Metric):
    family, subject, output_kinds, unit, direction = "quality", "class", ("classes",), "percent", 1

    def deciding_rows(self, counts: MetricData, subject: str) -> Floats:
        return counts.by_class_or_labelled(self.compute(counts, subject).rows)


@METRICS.register
class Precision(_HitRate):
    name, title, phrase = "precision", "Precision", "the precision of class {}"
    columns = ("hit", "{}"), ("guess", "{}")
    why_undefined = "No labelled row was predicted as {}."
    survives_uneven_labels = True  # It is measured within one decision.
    watch = Watch(_MIN_EFFECT, rank=1, rare_headline=True)


@METRICS.register
class Recall(_HitRate):
    name, title, phrase = "recall", "Recall", "the recall of class {}"
    columns = ("hit", "{}"), ("label", "{}")
    watch = Watch(_MIN_EFFECT, rare_headline=True)
