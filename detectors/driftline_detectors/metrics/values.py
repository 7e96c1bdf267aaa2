"""The named series, worked out from sums. Each line of the book may be one window or many."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftline_detectors.features.distances import drifts
from driftline_detectors.finding import Floats
from driftline_detectors.metrics.base import MetricValue
from driftline_detectors.stats.group_rates import compare
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, WindowSummaries
from driftline_detectors.summarise import Schema
from driftline_detectors.tasks.target import Target
from driftline_detectors.wording import MIN_ROWS_SHOWN

__all__ = ["ROW_SERIES", "Figures", "MetricValue"]


@dataclass(frozen=True)
class Figures:
    book: WindowSummaries
    target: Target
    schema: Schema
    reference: WindowSummaries

    def get(self, name: str, subject: str | None = None) -> MetricValue:
        return _FORMULAS[name](self, self.target.positive or "" if subject is None else subject)

    @cached_property
    def drifts(self) -> dict[str, Floats]:
        return drifts(self.book, self.reference, self.schema.specs)

    def share(self, part: Column, whole: Column) -> MetricValue:
        return MetricValue(ratio(self.book[part], self.book[whole]), self.book[whole], None, (part, whole))

    def mean(self, kind: str, *subject: str, count: Column | None = None) -> MetricValue:
        measure = ((kind, "sum", *subject), count or (kind, "count", *subject))
        rows = self.book[measure[1]]
        value = ratio(self.book[measure[0]], rows)
        return MetricValue(
            value, rows, np.sqrt(np.maximum(ratio(self.book[kind, "squares", *subject], rows) - value**2, 0)), measure
        )

    def of_rows(self, features: list[str]) -> list[tuple[str, str | None]]:
        return [
            *((name, None) for name in ("mean_score", "mean_prediction")),
            *(("predicted_share", name) for name in self.book.named("predicted")),
            *(("missing_share", name) for name in features),
            *(("disparate_impact", f"{column[1]}={column[2]}") for column in self.book.columns if column[0] == "group"),
            *(("drift", name) for name, shape in self.schema.specs.items() if shape.cuts or shape.categories),
        ]

    def of_labels(self) -> list[tuple[str, str | None]]:
        if self.target.task == "regression":
            return [(name, None) for name in ("label_coverage", "prediction_bias", "mae", "rmse")]
        classes = self.book.named("label")
        return [
            *((name, None) for name in ("label_coverage", "accuracy", "f1", "log_loss")),
            *((name, subject) for name in ("label_share", "precision", "recall") for subject in classes),
            *(("prediction_bias", name) for name in ([self.target.positive] if self.target.positive else classes)),
        ]


def _bias(figures: Figures, name: str) -> MetricValue:
    if figures.target.task == "regression":
        return figures.mean("error")
    hard = figures.mean("surplus", name, count=("labelled",))
    opposite = name == figures.target.negative
    soft = figures.mean("gap", figures.target.positive or "" if opposite else name)
    scored = soft.rows > 0
    value = np.where(scored, -soft.value if opposite else soft.value, hard.value)
    return MetricValue(
        value,
        np.where(scored, soft.rows, hard.rows),
        np.where(scored, np.asarray(soft.spread), np.asarray(hard.spread)),
        (soft if scored.any() else hard).measure,
    )


def _f1(figures: Figures, _: str) -> MetricValue:
    """Of the positive class, or else the plain mean over the classes that occur."""
    book = figures.book
    classes = [figures.target.positive] if figures.target.positive else book.named("label")
    hits, actual, guessed = (book.take([(kind, name) for name in classes]) for kind in ("hit", "label", "guess"))
    scores, occurring = ratio(2 * hits, actual + guessed, 0), (actual + guessed > 0).sum(axis=1)
    return MetricValue(ratio(scores.sum(axis=1), occurring * 1.0), (actual + guessed - hits).sum(axis=1))


def _rmse(figures: Figures, _: str) -> MetricValue:
    miss = figures.mean("miss")
    value = np.sqrt(ratio(figures.book["miss", "squares"], miss.rows))
    return MetricValue(value, miss.rows, value)  # Exact for errors with a kurtosis of 5, a little heavier than normal.


def _roc_auc(figures: Figures, _: str) -> MetricValue:
    book = figures.book
    bins = sorted({*book.named("rank", "positives"), *book.named("rank", "negatives")})
    positives, negatives = (book.take([("rank", side, at) for at in bins]) for side in ("positives", "negatives"))
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    sizes = positives.sum(axis=1), negatives.sum(axis=1)
    return MetricValue(ratio(wins, sizes[0] * sizes[1]), np.minimum(*sizes))


def _drift(figures: Figures, name: str) -> MetricValue:
    """The Jensen-Shannon distance from the reference, over the feature's bins."""
    shape, rows = figures.schema.specs.get(name), figures.book["valid", name]
    if shape is None:
        return MetricValue(np.full(len(rows), np.nan), rows)
    # Even with no drift, a sample's distance is about the root of its number of bins over 5.5 times its rows.
    bins = len(shape.categories or shape.cuts) + 1
    return MetricValue(figures.drifts[name], rows, np.full(len(rows), bins**0.5 / 4))


def _disparate_impact(figures: Figures, group: str) -> MetricValue:
    """A group's rate of the favourable class, over that of the group with the highest."""
    column, name = next((c[1:] for c in figures.book.columns if c[0] == "group" and "=".join(c[1:]) == group), ("", ""))
    found = compare(figures.book, column, fewest=MIN_ROWS_SHOWN)
    value, rows, error = (values[:, found.names.index(name)] for values in (found.standing, found.rows, found.error))
    return MetricValue(value, rows, np.maximum(value, 0.1) * error * np.sqrt(rows))


def _missing(figures: Figures, name: str) -> MetricValue:
    present = figures.share(("present", name), ("rows",))
    return MetricValue(1 - present.value, present.rows, None, (("missing", name), ("rows",)))


_FORMULAS: dict[str, Callable[[Figures, str], MetricValue]] = {
    "mean_score": lambda f, _: f.mean("score"),
    "mean_prediction": lambda f, _: f.mean("prediction"),
    "predicted_share": lambda f, name: f.share(("predicted", name), ("classified",)),
    "missing_share": _missing,
    "drift": _drift,
    "disparate_impact": _disparate_impact,
    "label_coverage": lambda f, _: f.share(("labelled",), ("rows",)),
    "label_share": lambda f, name: f.share(("label", name), ("labelled",)),
    "prediction_bias": _bias,
    "accuracy": lambda f, _: f.share(("right",), ("labelled",) if f.target.task != "regression" else ()),
    "precision": lambda f, name: f.share(("hit", name), ("guess", name)),
    "recall": lambda f, name: f.share(("hit", name), ("label", name)),
    "f1": _f1,
    "roc_auc": _roc_auc,
    "log_loss": lambda f, _: f.mean("loss"),
    "mae": lambda f, _: f.mean("miss"),
    "rmse": _rmse,
    **dict.fromkeys(("estimated_accuracy", "estimated_mae"), lambda f, _: f.mean("expected")),
    "estimated_f1": lambda f, _: replace(f.share(("estimated", "f1"), ("estimable", "f1")), measure=None),
    "estimated_roc_auc": lambda f, _: replace(
        f.share(("estimated", "roc_auc"), ("estimable", "roc_auc")), measure=None
    ),
}
ROW_SERIES = ("mean_score", "mean_prediction", "predicted_share", "missing_share", "drift", "disparate_impact")
