"""How well a score ranks one class above the rest, as a mean that adds up across windows.

Labels are counted in bins of their score, so they may come in any order. Each window's rows are ranked only against
each other. One positive is then enough for a window to count, and a shift of all scores changes nothing.
"""

import numpy as np

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.summaries import Column, Groups, WindowSummaries

BINNED = "binned"
"""The kind of the sums that count labels by score."""
# In log odds: even, so that the small scores of a rare class are told apart, and closer near a score of one half.
_STEPS = np.r_[0.02, 0.05, 0.1, 0.2, np.arange(1, 12) * 0.4, np.arange(10, 24) * 0.5, 12:21]
_EDGES = 1 / (1 + np.exp(-np.r_[-_STEPS[::-1], 0, _STEPS]))
_SIDES = ("positives", "negatives")
_COLUMNS: list[Column] = [(BINNED, side, f"{place:02}") for side in _SIDES for place in range(len(_EDGES) + 1)]
_SCORE, _SQUARES = (BINNED, "sum"), (BINNED, "squares")
_HIDDEN = 0.7  # The doubt when all rows fall in one bin. It shrinks faster than the share of such pairs does.
_FLAT = 1e-10  # Scores whose variance is below this share of their mean square are all the same.


def count_by_score(scores: Floats, positive: Flags, groups: Groups) -> dict[Column, Floats]:
    """Only the bins that are used."""
    cells = np.where(np.isnan(scores), -1, np.searchsorted(_EDGES, scores) + (len(_EDGES) + 1) * ~positive)
    used = np.flatnonzero(np.bincount(cells + 1, minlength=len(_COLUMNS) + 1)[1:])
    counts = groups.table(np.where(cells < 0, -1, np.searchsorted(used, cells)), len(used))
    sums = {_COLUMNS[cell]: own for cell, own in zip(used.tolist(), counts, strict=True)}
    return sums | {_SCORE: groups.sum(scores), _SQUARES: groups.sum(scores**2)}


def ranking_sums(windows: WindowSummaries) -> dict[Column, Floats]:
    """Each window's ROC AUC, as the moments of a mean. It weighs about as much as the rows of its rarer side.

    The squares give the variance of DeLong, DeLong and Clarke-Pearson (1988). The doubt is what the bins may hide.

    >>> sums = count_by_score(np.array([0.1, 0.4, 0.3, 0.8]), np.array([False, False, True, True]), Groups.one(4))
    >>> found = ranking_sums(WindowSummaries.of(np.zeros(1), sums))
    >>> found["ranking", "sum"] / found["ranking", "count"]
    array([0.75])
    """
    if not (bins := sorted({place for side in _SIDES for place in windows.named(BINNED, side)})):
        return {}
    counts = np.array([windows.take([(BINNED, side, place) for place in bins]) for side in _SIDES])
    sizes = counts.sum(axis=2)
    rows, shares = np.maximum(sizes.sum(axis=0), 1), counts / np.maximum(sizes, 1)[..., None]
    (positives, negatives), below = shares, shares.cumsum(axis=2) - shares / 2
    area, ties = (positives * below[1]).sum(axis=1), (positives * negatives).sum(axis=1)
    squares = sizes[1] * (positives * below[1] ** 2).sum(axis=1) + sizes[0] * (negatives * (1 - below[0]) ** 2).sum(
        axis=1
    )
    flat = windows[_SQUARES] - windows[_SCORE] ** 2 / rows <= _FLAT * windows[_SQUARES]
    weight = sizes[0] * sizes[1] / rows
    parts = {"count": 1, "sum": area, "squares": squares / rows, "doubt": ~flat * _HIDDEN * ties**1.5}
    return {("ranking", name): weight * part for name, part in parts.items()}


def pooled_area(total: WindowSummaries) -> float:
    """Of one row of sums, with the rows of all its windows ranked against each other."""
    found = ranking_sums(total)
    return float(found["ranking", "sum"][0] / found["ranking", "count"][0])
