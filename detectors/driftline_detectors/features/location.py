"""Normal scores of a number's bins. Their mean shows a shift of the whole distribution on a third fewer rows than the
share below the median does, and no outlier can move it (van der Waerden's test).
"""

import numpy as np
from scipy.special import ndtri

from driftline_detectors.finding import Floats

_LARGEST_BIN = 0.5  # With more of the rows in one bin, as when most are zero, the share of that bin says it all.


def normal_scores(numbers: Floats, cuts: list[float]) -> list[float]:
    """For each bin, the mean of a standard normal variable over the same quantiles. Empty where they would not help.

    >>> [round(score, 2) for score in normal_scores(np.arange(100.0), [24, 74])]
    [-1.27, 0.0, 1.27]
    """
    shares = np.bincount(np.searchsorted(cuts, numbers), minlength=len(cuts) + 1) / max(len(numbers), 1)
    if not cuts or shares.max() > _LARGEST_BIN:
        return []
    edges = ndtri(np.clip(np.r_[0, shares.cumsum()], 1e-9, 1 - 1e-9))
    density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    return list(
        (np.where(shares > 0, -np.diff(density) / np.maximum(shares, 1e-12), edges[1:].clip(-3, 3)) + 0.0).tolist()
    )
