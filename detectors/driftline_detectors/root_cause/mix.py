"""How much of a change comes from a new mix of rows, feature by feature, and how much from what happens to them.

The rows from before are reweighted to today's mix of one feature (Kitagawa, 1955). Features that go together each get
credit for the same change, so shares may add up to more than the whole.
"""

import numpy as np

from driftline_detectors.root_cause.bins import BinnedFeature
from driftline_detectors.root_cause.change import FEWEST_BEFORE, MetricChange
from driftline_detectors.stats.signals import ratio
from driftline_detectors.wording import percent

_SURE = 4.0  # Standard errors by which the mix must explain something.
_GROWTH_BONUS = 0.05  # Of a range that grew and its opposite that shrank, this makes the first one be named.
_NEARLY_ALL = 0.9  # Below this share, the description also says what the rest is.


def mix_effect(change: MetricChange, feature: BinnedFeature) -> tuple[float, str]:
    """The share of the change that it explains, or zero, and a description.

    >>> from driftline_detectors.root_cause.bins import bin_categories
    >>> from driftline_detectors.rows import Categorical
    >>> plan = Categorical.of(["free", "paid", "paid", "paid"] * 100 + ["free"] * 200)
    >>> change = MetricChange(np.arange(600) >= 400, 1.0 * plan.equals("free"), "share")
    >>> mix_effect(change, bin_categories("plan", plan))
    (1.0, 'who arrives has changed: plan=free went from 25% to 100% of rows, which accounts for about 100% of it')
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
        return 0, ""

    def moved(bins: slice) -> float:
        gap = 2 * (np.arcsin(min(after[bins].sum(), 1) ** 0.5) - np.arcsin(min(before[bins].sum(), 1) ** 0.5))
        return float(abs(gap) * (1 + _GROWTH_BONUS * (gap > 0)))

    text, bins = max(feature.conditions, key=lambda condition: moved(condition[1]))
    share = min(1.0, float(explained / (now - usual)))
    mix = f"{text} went from {percent(before[bins].sum())} to {percent(after[bins].sum())} of rows"
    detail = f"who arrives has changed: {mix}, which accounts for about {percent(round(share, 2))} of it"
    if share < _NEARLY_ALL:
        detail += f"; the rest is a change in what happens to rows of the same {feature.name}"
    return share, detail
