"""The three sums from which a mean and its standard deviation follow."""

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.summaries import Column, Groups

_HUGE = 1e100  # Larger values would overflow when squared.


def bounded(values: Floats) -> Floats:
    return np.minimum(np.maximum(values, -_HUGE), _HUGE)


def moments(name: str, values: Floats, groups: Groups, *subject: str) -> dict[Column, Floats]:
    """NaN is left out.

    >>> moments("age", np.array([1, 3, np.nan]), Groups.one(3))
    {('age', 'count'): array([2.]), ('age', 'sum'): array([4.]), ('age', 'squares'): array([10.])}
    """
    known = ~np.isnan(values)
    if not known.any():
        return {}
    values = bounded(values)
    return {
        (name, "count", *subject): groups.count(known),
        (name, "sum", *subject): groups.sum(values),
        (name, "squares", *subject): groups.sum(values**2),
    }
