"""A feature's values as a few bins, from which slices of the rows are made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftline_detectors.features.spec import rounded
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical, Feature
from driftline_detectors.summaries import commonest
from driftline_detectors.wording import MIN_ROWS_SHOWN, category

_QUANTILES = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])  # Where ranges end.
_CATEGORIES = 24  # So many of the commonest categories get a bin each.
_SHIFT, _SHIFT_ERRORS = 0.3, 3  # A feature has shifted if a share moved by this (Cohen's h) plus so many errors.


@dataclass(frozen=True)
class BinnedFeature:
    """One feature's bins, with the bin of every row. The last bin is for rows without a usable value."""

    name: str
    codes: Ints
    cuts: list[float] | None = None
    categories: list[str] | None = None
    """Before the last bin comes one for all other categories."""

    @cached_property
    def size(self) -> int:
        return len(self.cuts if self.cuts is not None else self.categories or []) + 2

    @cached_property
    def conditions(self) -> list[tuple[str, slice]]:
        """What can be said of a row, and the bins of which it is true."""
        said = [(f"{self.name} is missing", slice(self.size - 1, self.size))]
        for at, value in enumerate(self.categories or []):
            said.append((f"{self.name}={category(value)}", slice(at, at + 1)))
        for at, cut in enumerate(self.cuts or [], 1):
            said += [(f"{self.name}<={cut:.10g}", slice(at)), (f"{self.name}>{cut:.10g}", slice(at, self.size - 1))]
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


def bin_feature(name: str, feature: Feature, numeric: bool, before: Flags) -> BinnedFeature:
    """Ranges follow the rows from `before`, so that a tail which has filled up since gets a bin of its own."""
    if not numeric or feature.numbers is None or not len(usual := np.sort(feature[before].finite())):
        return bin_categories(name, feature.categories)
    quantiles = usual[np.ceil(len(usual) * _QUANTILES - 1).astype(int)].tolist()
    spread = quantiles[-3] - quantiles[2]
    cuts = sorted({rounded(value, min(spread, abs(value))) for value in quantiles})
    return BinnedFeature(name, _range_codes(feature.numbers, cuts), cuts=cuts)


def bin_categories(name: str, values: Categorical) -> BinnedFeature:
    common = int(np.count_nonzero(values.counts() >= MIN_ROWS_SHOWN))
    names = commonest(values, min(common, _CATEGORIES))
    return BinnedFeature(name, _category_codes(values, names), categories=names)


def _range_codes(numbers: Floats, cuts: list[float]) -> Ints:
    below = (numbers > np.array(cuts)[:, None]).sum(axis=0, dtype=np.uint8)  # Quicker than a binary search.
    return np.where(np.isfinite(numbers), below, len(cuts) + 1).astype(np.int64)


def _category_codes(values: Categorical, names: list[str]) -> Ints:
    places = {name: place for place, name in enumerate(names)}
    return np.array([*(places.get(name, len(names)) for name in values.names), len(names) + 1])[values.codes]
