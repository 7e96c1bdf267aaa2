"""How good a classifier's probabilities are. They can turn to noise behind unchanged decisions."""

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, Metric, MetricData, MetricValue, Watch
from driftline_detectors.rows import Rows
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, Groups, WindowSummaries, moments
from driftline_detectors.tasks import Target

_BINS = 10  # Of the calibration curve, all of one width.
_PARTS = ("rows", "predicted", "observed")
_COLUMNS: list[Column] = [("calibration", part, str(at)) for part in _PARTS for at in range(_BINS)]


@METRICS.register
class LogLoss(Metric):
    name, title, phrase = "log_loss", "Log loss", "log loss"
    columns = ("loss", "sum"), ("loss", "count")
    family, output_kinds, range, direction = "quality", ("classes",), NOT_NEGATIVE, -1
    needs_probabilities = True
    watch = Watch(0.15, follows_mix=True)

    def sums(self, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
        """Probabilities are clipped as scikit-learn clips them."""
        of_truth = np.full(len(rows), np.nan)
        for name, chance in target.kind.probabilities(rows, target).items():
            otherwise = 1 - chance if name == target.positive else np.where(np.isnan(of_truth), 0 * chance, of_truth)
            of_truth = np.where(rows.classes[1].equals(name), chance, otherwise)
        return moments("loss", -np.log(np.clip(of_truth, np.finfo(float).eps, 1)), groups)


@METRICS.register
class CalibrationError(Metric):
    """It goes by the positive class's probability or, with several classes, by the predicted one's."""

    name, title, phrase = "calibration_error", "Calibration error", "the calibration error"
    family, output_kinds, unit, direction = "quality", ("classes",), "percent", -1
    is_series, has_interval, needs_probabilities, sums_on_demand = False, False, True, True

    def sums(self, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
        (predicted, label), chance, happened = rows.classes, np.full(len(rows), np.nan), np.zeros(len(rows), bool)
        for name, chances in target.kind.probabilities(rows, target).items():
            which = predicted.equals(name) | (name == target.positive)
            chance[which], happened[which] = chances[which], label.equals(name)[which]
        known = ~np.isnan(chance)
        bins = np.minimum(chance[known] * _BINS, _BINS - 1).astype(np.int64)
        cells = Groups(bins * groups.size + groups.codes[known], _BINS * groups.size)
        totals = np.reshape([cells.count(), cells.sum(chance[known]), cells.count(happened[known])], (-1, groups.size))
        return dict(zip(_COLUMNS, totals, strict=True))

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        rows, predicted, observed = _bins(data.sums)
        return MetricValue(ratio(np.abs(predicted - observed).sum(axis=1), rows.sum(axis=1)), rows.sum(axis=1))


def calibration_curve(total: WindowSummaries) -> list[dict[str, float]]:
    """The bins that have rows."""
    return [
        {"from": at / _BINS, "to": (at + 1) / _BINS, "rows": int(n), "predicted": due / n, "observed": seen / n}
        for at, (n, due, seen) in enumerate(_bins(total)[:, 0].T.tolist())
        if n
    ]


def _bins(sums: WindowSummaries) -> Floats:
    """By part, window and bin."""
    return sums.take(_COLUMNS).reshape(len(sums), len(_PARTS), _BINS).swapaxes(0, 1)
