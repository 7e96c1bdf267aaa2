"""How many predictions and labels there are, what the model answers on average, and its mix of classes."""

from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, UNBOUNDED, Metric, MetricData, MetricValue


@METRICS.register
class Volume(Metric):
    name, title, phrase = "volume", "Predictions", "volume"
    family, basis, range, is_count = "traffic", "rows", NOT_NEGATIVE, True

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        return MetricValue(data.sums["rows"], data.sums["rows"])


@METRICS.register
class LabelCoverage(Metric):
    name, title, phrase = "label_coverage", "Label coverage", "label coverage"
    columns = ("labelled",), ("rows",)
    family, unit, is_count = "coverage", "percent", True


@METRICS.register
class MeanScore(Metric):
    name, title, phrase = "mean_score", "Mean score", "the mean score"
    columns = ("score", "sum"), ("score", "count")
    family, basis = "output", "rows"


@METRICS.register
class MeanPrediction(Metric):
    name, title, phrase = "mean_prediction", "Mean prediction", "the mean prediction"
    columns = ("prediction", "sum"), ("prediction", "count")
    family, basis, output_kinds, range = "output", "rows", ("numbers",), UNBOUNDED


class _ClassShare(Metric):
    family, subject, output_kinds, unit, zero_when_absent = "class_mix", "class", ("classes",), "percent", True


@METRICS.register
class PredictedShare(_ClassShare):
    name, title, phrase, basis = "predicted_share", "Share of predictions", "the share predicted as {}", "rows"
    columns = ("predicted", "{}"), ("classified",)


@METRICS.register
class LabelShare(_ClassShare):
    name, title, phrase = "label_share", "Share of labels", "the share labelled {}"
    columns = ("label", "{}"), ("labelled",)
