"""Ordinary 95% confidence intervals."""

import math

from scipy.special import ndtri, stdtrit

_UPPER = 0.975


def interval(value: float, rows: float, spread: float | None = None) -> list[float] | None:
    """Wilson's for a share and, with one row's standard deviation, Student's for a mean. None for too few rows.

    >>> [round(edge, 4) for edge in interval(0.8, 100)], interval(5.0, 1, 0.0)
    ([0.7112, 0.8666], None)
    """
    if math.isnan(value) or rows < (1 if spread is None else 2):
        return None
    if spread is not None:
        margin = float(stdtrit(rows - 1, _UPPER)) * spread / math.sqrt(rows - 1)
        return [value - margin, value + margin]
    prior = float(ndtri(_UPPER)) ** 2 / rows
    centre, margin = value + prior / 2, math.sqrt(prior * (value * (1 - value) + prior / 4))
    return [max((centre - margin) / (1 + prior), 0.0), min((centre + margin) / (1 + prior), 1.0)]
