"""Measures of quality that need the rows themselves, and their intervals."""

from typing import Any

import numpy as np
import pandas as pd

from driftline_detectors.book import Book, Groups, commonest
from driftline_detectors.figures import Figure, Figures
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Rows, Words
from driftline_detectors.signals import ratio
from driftline_detectors.summaries import Layout, probabilities, summarise_labels
from driftline_detectors.target import Target


def roc_auc(rows: Rows, groups: Groups, target: Target) -> Floats:
    """For each group; with several classes, the plain mean of each against the rest. NaN if only one class occurs.

    >>> label = Words.of(["0", "0", "1", "1"])
    >>> rows = Rows(np.zeros(4), label, label, np.array([0.1, 0.4, 0.35, 0.8]))
    >>> roc_auc(rows, Groups.one(4), Target("binary", "1", "0")).tolist()
    [0.75]
    """
    total, defined = np.zeros(groups.size), np.zeros(groups.size)
    if isinstance(rows.label, Words):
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
    rows = rows[rows.labelled]
    whole = Groups.one(len(rows))
    book = Book.of(np.zeros(1), summarise_labels(rows, whole, target, Layout()))
    figures = Figures(book, target, Layout(), Book())
    if target.task == "regression":
        found = {name: figures.get(name) for name in ("mae", "rmse", "prediction_bias")}
    else:
        found = {name: figures.get(name) for name in ("accuracy", "f1", "log_loss")}
        smaller = min((book["label", name] for name in book.named("label")), key=sum, default=np.zeros(1))
        found["roc_auc"] = Figure(roc_auc(rows, whole, target), smaller)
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
        calibration = _calibration(rows, target)
        gaps = [part["rows"] * abs(part["predicted"] - part["observed"]) for part in calibration]
        metrics["calibration_error"] = sum(gaps) / sum(part["rows"] for part in calibration) if gaps else None
        quality |= {"confusion": _confusion(rows), "calibration": calibration}
    return quality


def _with_intervals(figures: dict[str, Figure]) -> dict[str, Any]:
    values = {name: None if np.isnan(figure.value[0]) else float(figure.value[0]) for name, figure in figures.items()}
    return values | {"intervals": {name: _interval(figure) for name, figure in figures.items()}}


def _interval(figure: Figure) -> list[float] | None:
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


def _confusion(rows: Rows) -> dict[str, dict[str, int]]:
    """Counts by label, and then by prediction, for the commonest classes."""
    assert isinstance(rows.label, Words)
    assert isinstance(rows.prediction, Words)
    labels, guesses = sorted(commonest(rows.label, 200)), sorted(commonest(rows.prediction, 200))
    table = Groups(rows.label.coded_as(labels) + 1, len(labels) + 1).table(
        rows.prediction.coded_as(guesses), len(guesses)
    )
    return {
        label: {guess: int(count) for guess, count in zip(guesses, counts, strict=True) if count}
        for label, counts in zip(labels, table.T[1:], strict=True)
    }


def _calibration(rows: Rows, target: Target) -> list[dict[str, float]]:
    """In ten bins of the positive class's probability or, with several classes, of the predicted one's."""
    assert isinstance(rows.label, Words)
    assert isinstance(rows.prediction, Words)
    chance, happened = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    for name, chances in probabilities(rows, target).items():
        which = rows.prediction.equals(name) | (name == target.positive)
        chance[which], happened[which] = chances[which], rows.label.equals(name)[which]
    known = ~np.isnan(chance)
    bins = Groups(np.minimum(chance[known] * 10, 9).astype(np.int64), 10)
    sums = zip(
        bins.count().tolist(), bins.sum(chance[known]).tolist(), bins.count(happened[known]).tolist(), strict=True
    )
    return [
        {"from": at / 10, "to": (at + 1) / 10, "rows": int(count), "predicted": due / count, "observed": seen / count}
        for at, (count, due, seen) in enumerate(sums)
        if count
    ]
