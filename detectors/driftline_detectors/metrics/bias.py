"""What is predicted less what is observed, on the same labelled rows."""

from collections.abc import Sequence

import numpy as np

from driftline_detectors.finding import Measure
from driftline_detectors.metrics.base import METRICS, UNBOUNDED, Metric, MetricData, MetricValue


@METRICS.register
class PredictionBias(Metric):
    """For a class, it goes by the mean probability where there is one, and else by the decisions."""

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
