"""The differences between two versions' metrics, with intervals that may be looked at again after every row.

An ordinary 95% interval, looked at every minute, sooner or later parts from zero by chance. These are confidence
sequences (Robbins' normal mixture, with the variance estimated), which hold at all sample sizes at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summarise import probabilities
from driftline_detectors.tasks.target import Target
from driftline_detectors.versions import estimates as metrics
from driftline_detectors.versions.estimates import Estimate
from driftline_detectors.wording import number

FEWEST_OF_A_CLASS = 10
"""A class is compared once each version has this many labelled rows of it."""
_MAIN_CHANCE = 0.025  # Of a false verdict by the main metric.
_VETO_CHANCE = 0.01  # The same for a veto. Three can err on one side and ROC AUC on both, which adds up to 0.025.
_MIXTURE_ROWS = 100  # Makes the bound tightest at about a thousand labels.
_MOST_CLASSES = 200  # The commonest so many are compared, which bounds the time taken.
_MOST_SCORED_CLASSES = 20  # The same for ROC AUC, which sorts the rows once for each class.
_SCORED = 0.9  # The share of each version's rows that must have a score, for scores to be compared.
_HUGE = 1e100  # Larger errors would overflow when squared.
_NAMES = {"f1": "F1", "roc_auc": "ROC AUC", "balanced_accuracy": "balanced accuracy"}


@dataclass(frozen=True)
class Difference:
    metric: str
    baseline: float
    candidate: float
    difference: float
    """The candidate's figure less the baseline's."""
    interval: tuple[float, float]
    margin: float
    """A difference smaller than this does not matter."""
    standard_error: float
    classes: tuple[str, ...] = ()
    """The classes that it is about, if not all."""

    @property
    def gains(self) -> tuple[float, float, float]:
        """The least, the likeliest and the most by which the candidate is better."""
        low, high = self.interval
        return (-high, -self.difference, -low) if self.metric == "mae" else (low, self.difference, high)

    def __str__(self) -> str:
        if self.metric == "mae":
            low, high = map(number, self.interval)
            figures = f"{number(self.candidate)} against {number(self.baseline)}"
            return f"the mean absolute error is {figures} (a difference of {low} to {high})"
        name = _NAMES.get(self.metric, self.metric)
        if len(self.classes) == 1:
            name = f"the {name} of class {self.classes[0][:80]}"
        elif self.classes:
            name = f"the mean {name} of the {len(self.classes)} rarer classes"
        low, high = (f"{100 * min(max(edge, -1), 1):+.1f}" for edge in self.interval)
        return f"{name} is {self.candidate:.1%} against {self.baseline:.1%} (a difference of {low} to {high} points)"


@dataclass(frozen=True)
class Arm:
    """One version's labelled rows."""

    rows: Rows
    units: Ints
    """Equal for rows with the same id, in either version."""
    weights: Floats

    @cached_property
    def errors(self) -> Floats:
        """1 for a wrong class or, for a regression model, by how much the prediction missed."""
        prediction, label = self.rows.prediction, self.rows.label
        if isinstance(prediction, Categorical) and isinstance(label, Categorical):
            return np.asarray(prediction.coded_as(label.names) != label.codes, float)
        guess, truth = (np.clip(np.asarray(side), -_HUGE, _HUGE) for side in (prediction, label))
        return np.asarray(np.abs(guess - truth), float)

    @property
    def label(self) -> Categorical:
        assert isinstance(self.rows.label, Categorical)
        return self.rows.label

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of the labels."""
        return dict(zip(self.label.names, self.label[self.weights > 0].counts().tolist(), strict=True))

    def recall(self, name: str) -> Estimate:
        return metrics.mean(1 - self.errors, self.weights * self.label.equals(name))

    def f1(self, name: str) -> Estimate:
        assert isinstance(self.rows.prediction, Categorical)
        return metrics.f1(self.label.equals(name), self.rows.prediction.equals(name), self.weights)


@dataclass(frozen=True)
class Contrast:
    """Each method is one test of the candidate against the baseline."""

    baseline: Arm
    candidate: Arm
    ids: int
    """Labelled, of the version that has fewer."""

    @cached_property
    def classes(self) -> dict[str, int]:
        """Those that can be compared, commonest first, with the labelled rows of the version that has fewer."""
        counts = {name: min(rows, self.candidate.counts.get(name, 0)) for name, rows in self.baseline.counts.items()}
        names = sorted((n for n in counts if counts[n] >= FEWEST_OF_A_CLASS), key=lambda n: (-counts[n], n))
        return {name: counts[name] for name in names[:_MOST_CLASSES]}

    def mae(self) -> Difference:
        usual = float(np.r_[self.baseline.errors, self.candidate.errors].mean())
        return self._test("mae", lambda arm: metrics.mean(arm.errors, arm.weights, usual), lambda old: 0.05 * old)

    def accuracy(self, as_veto: bool = False) -> Difference:
        return self._test(
            "accuracy",
            lambda arm: metrics.mean(1 - arm.errors, arm.weights),
            lambda old: max(0.01, 0.1 * (1 - old)),
            _VETO_CHANCE if as_veto else _MAIN_CHANCE,
        )

    def mean_f1(self, names: list[str]) -> Difference:
        return self._test(
            "f1",
            lambda arm: metrics.average(map(arm.f1, names)),
            lambda old: max(0.02, 0.1 * min(old, 1 - old)),
            rows=sum(self.classes[name] for name in names),
            classes=tuple(names),
        )

    def balanced_accuracy(self) -> Difference:
        return self._test(
            "balanced_accuracy",
            lambda arm: metrics.average(map(arm.recall, self.classes)),
            lambda _: 0.05,
            _VETO_CHANCE,
        )

    def class_f1(self, name: str) -> Difference:
        chance = _VETO_CHANCE / len(self.classes)
        return self._test(
            "f1", lambda arm: arm.f1(name), lambda old: max(0.02, 0.25 * old), chance, self.classes[name], (name,)
        )

    def roc_auc(self, target: Target) -> Difference | None:
        """None without scores. Only their order counts, so a version that is calibrated differently is not worse."""
        old, new = (_scores(arm, target) for arm in (self.baseline, self.candidate))
        names = [name for name in self.classes if name in old and name in new][:_MOST_SCORED_CLASSES]
        if not names:
            return None

        def area(arm: Arm) -> Estimate:
            scores = old if arm is self.baseline else new
            return metrics.average(
                metrics.roc_auc(arm.label.equals(name), scores[name], arm.weights * ~np.isnan(scores[name]))
                for name in names
            )

        rows = min(self.ids, sum(self.classes[name] for name in names))
        return self._test("roc_auc", area, lambda old: max(0.02, 0.1 * (1 - old)), _VETO_CHANCE, rows)

    @cached_property
    def _units(self) -> Ints:
        return np.asarray(pd.factorize(np.r_[self.baseline.units, self.candidate.units])[0], np.int64)

    def _test(
        self,
        metric: str,
        estimate: Callable[[Arm], Estimate],
        margin: Callable[[float], float],
        chance: float = _MAIN_CHANCE,
        rows: int | None = None,
        classes: tuple[str, ...] = (),
    ) -> Difference:
        """`margin` is given the baseline's figure. `rows` are those that decide the metric, if not all do."""
        old, new = estimate(self.baseline), estimate(self.candidate)
        # Summed by id before squaring: shadow pairs cancel, and a customer who comes often counts once.
        by_id = np.bincount(self._units, np.r_[-old.influence, new.influence])
        error = math.sqrt(np.square(by_id).sum() + 2 * max(old.step, new.step) ** 2)
        share = min(rows or self.ids, self.ids) / _MIXTURE_ROWS
        width = error * math.sqrt((1 + 1 / share) * (math.log1p(share) - 2 * math.log(chance)))
        gap = new.value - old.value
        interval = (gap - width, gap + width)
        return Difference(metric, old.value, new.value, gap, interval, margin(old.value), error, classes)


def _scores(arm: Arm, target: Target) -> dict[str, Floats]:
    """For each class, if nearly all rows with that label and nearly all without it have one."""
    usable = {}
    for name, scores in probabilities(arm.rows, target).items():
        actual, scored = arm.label.equals(name), ~np.isnan(scores)
        if all(arm.weights @ (side & scored) > _SCORED * (arm.weights @ side) for side in (actual, ~actual)):
            usable[name] = scores
    return usable
