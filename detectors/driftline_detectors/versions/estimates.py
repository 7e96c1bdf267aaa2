"""One version's metrics, each with the part that every row has in its error (the delta method)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Flags, Floats


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats
    """How far each row moves the value. Their squares add up to its variance."""
    step: float
    """How far one more error could move it. This keeps an interval open while no error has been seen."""


def mean(values: Floats, weights: Floats, error_size: float = 1) -> Estimate:
    shares = weights / weights.sum()
    value = float(shares @ values)
    return Estimate(value, shares * (values - value), error_size * float(shares.max()))


def f1(actual: Flags, predicted: Flags, weights: Floats) -> Estimate:
    """
    >>> f1(np.array([True, True, False]), np.array([True, False, False]), np.ones(3)).value
    0.666...
    """
    hits, cases = 2.0 * (actual & predicted), 1.0 * actual + predicted
    shares = weights / (weights @ cases)
    value = float(shares @ hits)
    return Estimate(value, shares * (hits - value * cases), 2 * float(shares.max()))


def roc_auc(actual: Flags, scores: Floats, weights: Floats) -> Estimate:
    """With the variance of DeLong, DeLong and Clarke-Pearson (1988).

    >>> roc_auc(np.array([False, False, True, True]), np.array([0.1, 0.4, 0.35, 0.8]), np.ones(4)).value
    0.75
    """
    ranks = np.unique(scores, return_inverse=True)[1]

    def share_below(among: Floats) -> Floats:
        tied = np.bincount(ranks, among) / among.sum()
        return np.asarray((tied.cumsum() - tied / 2)[ranks], float)

    positives, negatives = weights * actual, weights * ~actual
    above, below = mean(share_below(negatives), positives), mean(1 - share_below(positives), negatives)
    return Estimate(above.value, above.influence + below.influence, max(above.step, below.step) / 2)


def average(estimates: Iterable[Estimate]) -> Estimate:
    """Over classes. They are taken one at a time, since each holds a number for every row."""
    count, total = 0, Estimate(0, np.zeros(1), 0)
    for each in estimates:
        count += 1
        total = Estimate(total.value + each.value, total.influence + each.influence, max(total.step, each.step))
    return Estimate(total.value / count, total.influence / count, total.step / count)
