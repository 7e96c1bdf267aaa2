"""Measures of quality that need the rows themselves, and their intervals."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics.ranking import RocAuc
from driftline_detectors.metrics.values import Figures, MetricValue
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import MAX_CLASSES, Schema, probabilities, summarise_labels
from driftline_detectors.tasks.target import Target

OF_PROBABILITIES = ("log_loss", "roc_auc", "calibration_error", "prediction_bias")
"""The metrics that rest only on the rows that came with a probability, where any did."""
_BINS = 10  # Of the calibration curve.
_CONFUSED_CLASSES = 200  # The most on each side of a confusion matrix.


def roc_auc(rows: Rows, groups: Groups, target: Target) -> Floats:
    """For each group; with several classes, the plain mean of each against the rest. NaN if only one class occurs.

    >>> label = Categorical.of(["0", "0", "1", "1"])
    >>> rows = Rows(np.zeros(4), label, label, np.array([0.1, 0.4, 0.35, 0.8]))
    >>> roc_auc(rows, Groups.one(4), Target("binary", "1", "0")).tolist()
    [0.75]
    """
    total, defined = np.zeros(groups.size), np.zeros(groups.size)
    if isinstance(rows.label, Categorical):
        for name, chance in probabilities(rows, target).items():
            usable = ~np.isnan(chance) & (rows.label.codes >= 0)
            area = _area(chance[usable], rows.label.equals(name)[usable], Groups(groups.codes[usable], groups.size))
            total, defined = total + np.nan_to_num(area), defined + ~np.isnan(area)
    return ratio(total, defined)


def _area(scores: Floats, positive: Flags, groups: Groups) -> Floats:
    ranks = pd.Series(scores).groupby(groups.codes).rank().to_numpy()
    positives, negatives = groups.count(positive), groups.count(~positive)
    return ratio(groups.sum(ranks * positive) - positives * (positives + 1) / 2, positives * negatives)


def measure_quality(rows: Rows, target: Target) -> dict[str, Any]:
    """Every figure of quality over these rows, with its 95% interval. What is undefined is None."""
    sums = QualitySums(target)
    sums.add(rows)
    return sums.figures(lambda: [rows])


class QualitySums:
    """What `measure_quality` needs, added up batch by batch, so that its memory does not grow with the rows."""

    def __init__(self, target: Target) -> None:
        self._target, self._area = target, RocAuc(target)
        self.book = WindowSummaries.of(np.zeros(1), {("labelled",): np.zeros(1)})
        self._confusion = np.zeros((0, 0), np.int64)
        """By label and then by prediction, in the order of the book's classes."""
        self._calibration = np.zeros((3, _BINS))

    def add(self, rows: Rows) -> None:
        rows, target = rows[rows.labelled], self._target
        # Once there are very many classes, as when they have turned into ids, a batch may add only a few more.
        known = self.book.named("label")
        schema = Schema(known if len(known) > MAX_CLASSES else [])
        sums = summarise_labels(rows, Groups.one(len(rows)), target, schema)
        self.book = WindowSummaries.total([self.book, WindowSummaries.of(np.zeros(1), sums)])
        if target.task != "regression":
            self._area.add(rows)
            self._calibration += _calibration_sums(rows, target)
            self._add_confusion(rows)

    def figures(self, read_again: Callable[[], Iterable[Rows]]) -> dict[str, Any]:
        """`read_again` gives all that was added. ROC AUC calls it if there were too many probabilities to keep."""
        book, target = self.book, self._target
        figures = Figures(book, target, Schema(), WindowSummaries())
        if target.task == "regression":
            found = {name: figures.get(name) for name in ("mae", "rmse", "prediction_bias")}
        else:
            found = {name: figures.get(name) for name in ("accuracy", "f1", "log_loss")}
            smaller = min((book["label", name] for name in book.named("label")), key=sum, default=np.zeros(1))
            found["roc_auc"] = MetricValue(np.array([self._area.value(read_again)]), smaller)
            if target.positive:
                found |= {name: figures.get(name) for name in ("precision", "recall", "prediction_bias")}
        classes = {
            name: {"labelled": int(book["label", name][0])}
            | _with_intervals({m: figures.get(m, name) for m in ("precision", "recall")})
            for name in book.named("label")
        }
        metrics = _with_intervals(found)
        quality = {"classes": classes, "intervals": metrics.pop("intervals"), "metrics": metrics}
        if target.task != "regression":
            calibration = _calibration(self._calibration)
            gaps = [part["rows"] * abs(part["predicted"] - part["observed"]) for part in calibration]
            metrics["calibration_error"] = sum(gaps) / sum(part["rows"] for part in calibration) if gaps else None
            quality |= {"confusion": self._commonest_confusion(), "calibration": calibration}
        return quality

    def _add_confusion(self, rows: Rows) -> None:
        assert isinstance(rows.label, Categorical)
        assert isinstance(rows.prediction, Categorical)
        classes = self.book.named("label")[: 2 * MAX_CLASSES]
        if more := len(classes) - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, more))
        label, guess = rows.label.coded_as(classes), rows.prediction.coded_as(classes)
        both = (label >= 0) & (guess >= 0)
        np.add.at(self._confusion, (label[both], guess[both]), 1)

    def _commonest_confusion(self) -> dict[str, dict[str, int]]:
        """Counts by label, and then by prediction, for the commonest classes."""
        classes = self.book.named("label")[: len(self._confusion)]

        def commonest(kind: str) -> list[int]:
            counts = self.book.take([(kind, name) for name in classes])[0]
            places = np.argsort(-counts, kind="stable")[:_CONFUSED_CLASSES].tolist()
            return sorted((at for at in places if counts[at]), key=lambda at: classes[at])

        guesses = commonest("guess")
        return {
            classes[label]: {classes[at]: count for at in guesses if (count := int(self._confusion[label, at]))}
            for label in commonest("label")
        }


def _with_intervals(figures: dict[str, MetricValue]) -> dict[str, Any]:
    values = {name: None if np.isnan(figure.value[0]) else float(figure.value[0]) for name, figure in figures.items()}
    return values | {"intervals": {name: _interval(figure) for name, figure in figures.items()}}


def _interval(figure: MetricValue) -> list[float] | None:
    """Wilson's for a share, and Student's for a mean. F1 and ROC AUC count as shares of the rows that decide them."""
    from scipy.stats import t  # These are slow to import, and no evaluation needs them.
    from statsmodels.stats.proportion import proportion_confint

    value, rows = float(figure.value[0]), float(figure.rows[0])
    if np.isnan(value) or rows < (1 if figure.spread is None else 2):
        return None
    if figure.spread is None:
        return [float(edge) for edge in proportion_confint(value * rows, rows, method="wilson")]
    margin = float(t.ppf(0.975, rows - 1) * figure.spread[0] / np.sqrt(rows - 1))
    return [value - margin, value + margin]


def _calibration_sums(rows: Rows, target: Target) -> Floats:
    """In bins of the positive class's probability or, with several classes, of the predicted one's.

    For each bin: its rows, the sum of their probabilities, and how often the class came true.
    """
    assert isinstance(rows.label, Categorical)
    assert isinstance(rows.prediction, Categorical)
    chance, happened = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for name, chances in probabilities(rows, target).items():
        which = rows.prediction.equals(name) | (name == target.positive)
        chance[which], happened[which] = chances[which], rows.label.equals(name)[which]
    known = ~np.isnan(chance)
    bins = Groups(np.minimum(chance[known] * _BINS, _BINS - 1).astype(np.int64), _BINS)
    return np.array([bins.count(), bins.sum(chance[known]), bins.count(happened[known])])


def _calibration(sums: Floats) -> list[dict[str, float]]:
    return [
        {
            "from": at / _BINS,
            "to": (at + 1) / _BINS,
            "rows": int(rows),
            "predicted": due / rows,
            "observed": seen / rows,
        }
        for at, (rows, due, seen) in enumerate(sums.T.tolist())
        if rows
    ]
