"""How much of a change comes from who arrives, feature by feature, and how much from what happens to them.

The rows from before are reweighted to today's mix of one feature (Kitagawa, 1955). Features that go together each get
credit for the same change, so shares may add up to more than the whole.
"""

from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Flags
from driftline_detectors.root_cause.change import Change, Division
from driftline_detectors.stats.signals import ratio

_FEWEST_BEFORE = 10
_SURE = 4.0


@dataclass(frozen=True)
class Contribution:
    feature: str
    share: float
    condition: str
    """The part of the feature's range that did most of it."""
    before: float
    after: float


def new_bins(change: Change, division: Division) -> Flags:
    """Those that had too few rows before the change to have a figure of their own."""
    return np.bincount(division.codes[~change.after], minlength=division.size) < _FEWEST_BEFORE


def contribution(change: Change, division: Division) -> Contribution | None:
    """
    >>> from driftline_detectors.root_cause.change import divide_words
    >>> from driftline_detectors.rows import Categorical
    >>> plan = Categorical.of(["free", "paid", "paid", "paid"] * 100 + ["free"] * 200)
    >>> change = Change(np.arange(600) >= 400, 1.0 * plan.equals("free"), "share")
    >>> found = contribution(change, divide_words("plan", plan))
    >>> found.share, found.condition, found.before, found.after
    (1.0, 'plan=free', 0.25, 1.0)
    """
    (usual, now), sides = change.figures, (~change.after, change.after)
    rows = [np.bincount(division.codes[side], minlength=division.size).astype(float) for side in sides]
    sums = [np.bincount(division.codes[side], change.values[side], division.size).astype(float) for side in sides]
    # A kind of row that is new brings all of its own figure with it.
    worth = np.where(new_bins(change, division), ratio(sums[1], rows[1], usual), ratio(sums[0], rows[0])) - usual
    before, after = (counts / counts.sum() for counts in rows)
    parts = (after - before) * worth
    # Chance moves the mix, and errors in each bin's own figure ride on whatever the mix did.
    variance = (after + before) / 2 @ worth**2 * sum(1 / counts.sum() for counts in rows)
    variance += change.values[sides[0]].var() * ((after - before) ** 2 / np.maximum(rows[0], _FEWEST_BEFORE)).sum()
    if now == usual or change.direction * parts.sum() < _SURE * np.sqrt(variance):
        return None

    def moved(bins: slice) -> float:
        gap = 2 * (np.arcsin(min(after[bins].sum(), 1) ** 0.5) - np.arcsin(min(before[bins].sum(), 1) ** 0.5))
        return float(abs(gap) * (1 + 0.05 * (gap > 0)))

    text, bins = max(division.conditions(), key=lambda condition: moved(condition[1]))
    share = min(1.0, float(parts.sum() / (now - usual)))
    return Contribution(division.name, share, text, float(before[bins].sum()), float(after[bins].sum()))
