"""How much of a change comes from a new mix of rows, feature by feature, and how much from what happens to them.

The rows from before are reweighted to today's mix of one feature (Kitagawa, 1955). Features that go together each get
credit for the same change, so shares may add up to more than the whole.
"""

from dataclasses import dataclass

import numpy as np

from driftline_detectors.root_cause.bins import BinnedFeature
from driftline_detectors.root_cause.change import FEWEST_BEFORE, MetricChange
from driftline_detectors.stats.signals import ratio

_SURE = 4.0  # Standard errors by which the mix must explain something.
_GROWTH_BONUS = 0.05  # Of a range that grew and its opposite that shrank, this makes the first one be named.


@dataclass(frozen=True)
class MixEffect:
    feature: str
    share: float
    condition: str
    """The part of the feature's range that did most of it."""
    before: float
    after: float


def mix_effect(change: MetricChange, feature: BinnedFeature) -> MixEffect | None:
    """
    >>> from driftline_detectors.root_cause.bins import bin_categories
    >>> from driftline_detectors.rows import Categorical
    >>> plan = Categorical.of(["free", "paid", "paid", "paid"] * 100 + ["free"] * 200)
    >>> change = MetricChange(np.arange(600) >= 400, 1.0 * plan.equals("free"), "share")
    >>> found = mix_effect(change, bin_categories("plan", plan))
    >>> found.share, found.condition, found.before, found.after
    (1.0, 'plan=free', 0.25, 1.0)
    """
    usual, now = change.overall
    old_rows, old_sums, new_rows, new_sums = change.sums(feature.codes, feature.size)
    # A bin that is new has no value from before, so its present value is all put down to the mix.
    effects = np.where(old_rows < FEWEST_BEFORE, ratio(new_sums, new_rows, usual), ratio(old_sums, old_rows)) - usual
    before, after = old_rows / old_rows.sum(), new_rows / new_rows.sum()
    explained = ((after - before) * effects).sum()
    # Two things are uncertain: the mix, and each bin's own value, which counts as far as the bin's share moved.
    variance = (after + before) / 2 @ effects**2 * (1 / old_rows.sum() + 1 / new_rows.sum())
    variance += change.variances[0] * ((after - before) ** 2 / np.maximum(old_rows, FEWEST_BEFORE)).sum()
    if now == usual or change.direction * explained < _SURE * np.sqrt(variance):
        return None

    def moved(bins: slice) -> float:
        gap = 2 * (np.arcsin(min(after[bins].sum(), 1) ** 0.5) - np.arcsin(min(before[bins].sum(), 1) ** 0.5))
        return float(abs(gap) * (1 + _GROWTH_BONUS * (gap > 0)))

    text, bins = max(feature.conditions, key=lambda condition: moved(condition[1]))
    share = min(1.0, float(explained / (now - usual)))
    return MixEffect(feature.name, share, text, float(before[bins].sum()), float(after[bins].sum()))
