"""Log loss, which notices scores that turn to noise behind unchanged decisions."""

import numpy as np

from driftline_detectors.finding import Floats, Measure
from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, Metric, Watch
from driftline_detectors.moments import moments
from driftline_detectors.rows import Rows
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.tasks import Target


@METRICS.register
class LogLoss(Metric):
    name, title, phrase = "log_loss", "Log loss", "log loss"
    family, output_kinds, range, direction = "quality", ("classes",), NOT_NEGATIVE, -1
    needs_probabilities = True
    watch = Watch(0.15)

    def sums(self, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
        """Probabilities are clipped as scikit-learn clips them."""
        of_truth = np.full(len(rows), np.nan)
        for name, chance in target.kind.probabilities(rows, target).items():
            otherwise = 1 - chance if name == target.positive else np.where(np.isnan(of_truth), 0 * chance, of_truth)
            of_truth = np.where(rows.classes[1].equals(name), chance, otherwise)
        return moments("loss", -np.log(np.clip(of_truth, np.finfo(float).eps, 1)), groups)

    def measure(self, subject: str = "") -> Measure:
        return ("loss", "sum"), ("loss", "count")
