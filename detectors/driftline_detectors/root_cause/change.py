"""A change in a metric as two samples of rows, their features as a few bins each, and what a new mix explains."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from driftline_detectors.features.rounding import rounded
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical, Feature
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import commonest
from driftline_detectors.wording import MIN_ROWS_SHOWN, category, number, percent

_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])  # Where ranges end.
_CATEGORIES = 24  # So many of the commonest categories get a bin each.
_SHIFT, _SHIFT_ERRORS = 0.3, 3  # A feature has shifted if a share moved by this (Cohen's h) plus so many errors.

MOST_EXAMPLES = 20
FEWEST_BEFORE = 10  # Rows from before that a bin or a slice needs, to be compared with its own past.

_SURE = 4.0  # Standard errors by which the mix must explain something.
_GROWTH_BONUS = 0.05  # Of a range that grew and its opposite that shrank, this makes the first one be named.
_NEARLY_ALL = 0.9  # Below this share, the description also says what the rest is.


@dataclass(frozen=True)
class BinnedFeature:
    """One feature's bins, with the bin of every row. The last bin is for rows without a usable value."""

    name: str
    codes: Ints
    cuts: list[float] | None = None
    categories: list[str] | None = None
    """Before the last bin comes one for all other categories."""

    @classmethod
    def of(cls, name: str, feature: Feature, numeric: bool, before: Flags) -> Self:
        """Ranges follow the rows from `before`, so that a tail which has filled up since gets a bin of its own."""
        if not numeric or feature.numbers is None or not len(usual := np.sort(feature[before].finite())):
            return cls.of_categories(name, feature.categories)
        quantiles = usual[np.ceil(len(usual) * _QUANTILES - 1).astype(int)].tolist()
        spread = quantiles[-3] - quantiles[2]
        cuts = sorted({rounded(value, min(spread, abs(value))) for value in quantiles})
        return cls(name, _range_codes(feature.numbers, cuts), cuts=cuts)

    @classmethod
    def of_categories(cls, name: str, values: Categorical) -> Self:
        common = int(np.count_nonzero(values.counts() >= MIN_ROWS_SHOWN))
        names = commonest(values, min(common, _CATEGORIES))
        return cls(name, _category_codes(values, names), categories=names)

    @cached_property
    def size(self) -> int:
        return len(self.cuts if self.cuts is not None else self.categories or []) + 2

    @cached_property
    def conditions(self) -> list[tuple[str, slice]]:
        """What can be said of a row, and the bins of which it is true."""
        said = [(f"{self.name} is missing", slice(self.size - 1, self.size))]
        said += [(f"{self.name}={category(name)}", slice(at, at + 1)) for at, name in enumerate(self.categories or [])]
        for at, cut in enumerate(self.cuts or [], 1):
            said += [(f"{self.name}<={cut:.10g}", slice(0, at)), (f"{self.name}>{cut:.10g}", slice(at, self.size - 1))]
        return said

    def has_shifted(self, after: Flags) -> bool:
        """Whether a number's own values have plainly moved, in their middle or in a tail."""
        if self.cuts is None:
            return False
        below = np.array([np.bincount(self.codes[side], minlength=self.size).cumsum() for side in (~after, after)])
        angles = 2 * np.arcsin(np.sqrt(below / below[:, -1:]))
        return bool(np.abs(angles[1] - angles[0]).max() > _SHIFT + _SHIFT_ERRORS / np.sqrt(below[1, -1]))

    def bins_of(self, feature: Feature | None, rows: int) -> Ints:
        """For other rows than those that it was made from, which may lack the feature."""
        if feature and self.cuts is None:
            return _category_codes(feature.categories, self.categories or [])
        if feature and self.cuts is not None and feature.numbers is not None:
            return _range_codes(feature.numbers, self.cuts)
        return np.full(rows, self.size - 1)


def _range_codes(numbers: Floats, cuts: list[float]) -> Ints:
    below = (numbers > np.array(cuts)[:, None]).sum(axis=0, dtype=np.uint8)  # Quicker than a binary search.
    return np.where(np.isfinite(numbers), below, len(cuts) + 1).astype(np.int64)


def _category_codes(values: Categorical, names: list[str]) -> Ints:
    places = {name: place for place, name in enumerate(names)}
    return np.array([*(places.get(name, len(names)) for name in values.names), len(names) + 1])[values.codes]


@dataclass(frozen=True)
class MetricChange:
    """Rows from before a change and since, each with its part in the metric that changed."""

    after: Flags
    values: Floats
    """1 or 0 for a share; the row's own value for a mean; unused for a count."""
    kind: Literal["share", "mean", "count"]
    scale: float = 1
    """For a count: how many rows one row since stands for, in rows from before."""

    @staticmethod
    def of(after: Flags, values: Floats, usable: Flags) -> "MetricChange":
        return MetricChange(after[usable], values[usable], "share" if ((values == 0) | (values == 1)).all() else "mean")

    @cached_property
    def overall(self) -> tuple[float, float]:
        """The metric's value before, and since."""
        if self.kind == "count":
            return float((~self.after).sum()), float(self.after.sum() * self.scale)
        return float(self.values[~self.after].mean()), float(self.values[self.after].mean())

    @cached_property
    def variances(self) -> tuple[float, float]:
        """Of one row's part: before, and since."""
        return float(self.values[~self.after].var()), float(self.values[self.after].var())

    @property
    def direction(self) -> int:
        return 1 if self.overall[1] >= self.overall[0] else -1

    def sums(self, codes: Ints | Flags, size: int, rows: Ints | slice = slice(None)) -> Floats:
        """Four values for each of `size` bins: the rows and the sum of their parts from before, and the same since."""
        cells = codes[rows] + size * self.after[rows]
        counts, sums = (np.bincount(cells, weights, 2 * size).reshape(2, -1) for weights in (None, self.values[rows]))
        return np.array([counts[0], sums[0], counts[1], sums[1]], float)

    def new_bins(self, feature: BinnedFeature) -> Flags:
        """Those that had too few rows before the change to have a value of their own."""
        return np.bincount(feature.codes[~self.after], minlength=feature.size) < FEWEST_BEFORE

    def examples(self, features: list[BinnedFeature], among: Flags) -> Ints:
        """Rows since the change that pull the metric in its direction, those most like each other first."""
        showing = among & self.after
        if self.kind != "count":
            showing &= self.direction * (self.values - self.overall[self.kind == "mean"]) > 0
        elif self.direction < 0:
            return np.zeros(0, np.int64)  # The rows that would show it never came.
        rows = np.flatnonzero(showing)
        typical = np.zeros(len(rows))
        for codes in (feature.codes[rows] for feature in features):
            typical += np.log(np.maximum(np.bincount(codes), 1))[codes]
        return rows[np.argsort(-typical, kind="stable")[:MOST_EXAMPLES]]

    def describe(self, before: float, after: float) -> str:
        if self.kind == "count":
            return f"is {percent(after / max(before, 1))} of what it was"
        old, new = map(percent if self.kind == "share" else number, (before, after))
        return f"stayed at {old}" if old == new else f"went from {old} to {new}"


def mix_effect(change: MetricChange, feature: BinnedFeature) -> tuple[float, str]:
    """The share of the change that a new mix of this feature's values explains, or zero, and a description.

    The rows from before are reweighted to today's mix (Kitagawa, 1955). Features that go together each get credit for
    the same change, so shares may add up to more than the whole.

    >>> plan = Categorical.of(["free", "paid", "paid", "paid"] * 100 + ["free"] * 200)
    >>> change = MetricChange(np.arange(600) >= 400, 1.0 * plan.equals("free"), "share")
    >>> mix_effect(change, BinnedFeature.of_categories("plan", plan))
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
