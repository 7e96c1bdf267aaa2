"""Order statistics for small arrays, where `np.median` and `np.quantile` spend most of their time on overhead."""

import numpy as np

from driftline_detectors.finding import Floats


def median(values: Floats) -> float:
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])


def sigma(errors: Floats) -> float:
    """A standard deviation from absolute errors. Their upper quartile is steadier than the MAD, and less often 0."""
    return quantile(errors, 0.75) / 1.1503  # That quartile of a standard normal distribution.


def row_medians(table: Floats) -> Floats:
    """The median of each row, skipping NaN.

    >>> row_medians(np.array([[3, np.nan, 1], [np.nan] * 3])).tolist()
    [2.0, nan]
    """
    ordered, rows = np.sort(table, axis=1), np.arange(len(table))
    count = (ordered == ordered).sum(axis=1)
    middle: Floats = (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2
    return middle


def medians_of_others(table: Floats) -> Floats:
    """For each cell, the median of the rest of its row, skipping NaN.

    >>> medians_of_others(np.array([[1, 2, 9, np.nan]])).tolist()
    [[5.5, 5.0, 1.5, 2.0]]
    """
    ordered, rows = np.sort(table, axis=1), np.arange(len(table))
    count = (ordered == ordered).sum(axis=1)
    below, middle, above, upper = (
        ordered[rows, np.minimum(np.maximum(rank // 2, 0), table.shape[1] - 1)][:, None]
        for rank in (count - 2, count - 1, count, count + 1)
    )
    # Taking a cell out moves each middle rank up by one, unless the cell lay above it.
    others = (np.where(table > below, below, above) + np.where(table > middle, middle, upper)) / 2
    others[count < 2] = np.nan
    medians: Floats = np.where(table == table, others, (middle + above) / 2)
    return medians
