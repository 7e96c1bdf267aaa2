"""A change as two samples of rows, and the ways in which their features can divide them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from driftline_detectors.features.spec import rounded
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical, Feature
from driftline_detectors.summaries import commonest
from driftline_detectors.wording import MIN_ROWS_SHOWN, category, number, percent

_QUANTILES = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
_CATEGORIES = 24


@dataclass(frozen=True)
class Division:
    """One feature's bins, with the bin of every row. The last bin is for rows without a usable value."""

    name: str
    codes: Ints
    cuts: list[float] | None = None
    categories: list[str] | None = None
    """Before the last bin comes one for all other categories."""

    @property
    def size(self) -> int:
        return len(self.cuts if self.cuts is not None else self.categories or []) + 2

    def conditions(self) -> list[tuple[str, slice]]:
        """What can be said of a row, and the bins of which it is true."""
        said = [(f"{self.name} is missing", slice(self.size - 1, self.size))]
        for at, value in enumerate(self.categories or []):
            said.append((f"{self.name}={category(value)}", slice(at, at + 1)))
        for at, cut in enumerate(self.cuts or [], 1):
            said += [(f"{self.name}<={cut:.10g}", slice(at)), (f"{self.name}>{cut:.10g}", slice(at, self.size - 1))]
        return said

    def has_shifted(self, after: Flags) -> bool:
        """Whether the feature's own values have plainly moved, in their middle or in a tail."""
        below = [np.bincount(self.codes[side], minlength=self.size).cumsum() / side.sum() for side in (~after, after)]
        angles = 2 * np.arcsin(np.sqrt(np.minimum(below, 1)))
        return self.cuts is not None and bool(np.abs(angles[1] - angles[0]).max() > 0.3 + 3 / np.sqrt(after.sum()))

    def bins_of(self, feature: Feature | None, rows: int) -> Ints:
        """For other rows than those that it was made from, which may lack the feature."""
        if feature and self.cuts is None:
            return _by_category(self.name, feature.categories, self.categories or []).codes
        if feature and self.cuts is not None and feature.numbers is not None:
            return _by_range(self.name, feature.numbers, self.cuts).codes
        return np.full(rows, self.size - 1)

    def holds(self, bins: slice) -> Flags:
        chosen = np.zeros(self.size, bool)
        chosen[bins] = True
        flags: Flags = chosen[self.codes]
        return flags


def divide(name: str, feature: Feature, numeric: bool, before: Flags) -> Division:
    """Ranges follow the rows from `before`, so that a tail which has filled up since gets a bin of its own."""
    usual = feature[before].finite()
    if numeric and feature.numbers is not None and len(usual):
        quantiles = np.quantile(usual, _QUANTILES, method="inverted_cdf").tolist()
        spread = quantiles[-3] - quantiles[2]
        cuts = sorted({rounded(value, min(spread, abs(value))) for value in quantiles})
        return _by_range(name, feature.numbers, cuts)
    return divide_words(name, feature.categories)


def divide_words(name: str, words: Categorical) -> Division:
    counts = dict(zip(words.names, words.counts().tolist(), strict=True))
    names = [value for value in commonest(words, _CATEGORIES) if counts[value] >= MIN_ROWS_SHOWN]
    return _by_category(name, words, names)


def _by_range(name: str, numbers: Floats, cuts: list[float]) -> Division:
    return Division(name, np.where(np.isfinite(numbers), np.searchsorted(cuts, numbers), len(cuts) + 1), cuts=cuts)


def _by_category(name: str, words: Categorical, names: list[str]) -> Division:
    codes = words.coded_as(names)
    return Division(name, np.where(codes >= 0, codes, len(names) + (words.codes < 0)), categories=names)


@dataclass(frozen=True)
class Change:
    """Rows from before a change and since, each with its part in the figure that changed."""

    after: Flags
    values: Floats
    """1 or 0 for a share; the row's own value for a mean; unused for a count."""
    kind: Literal["share", "mean", "count"]
    scale: float = 1
    """For a count: how many rows one row since stands for, in rows from before."""

    @staticmethod
    def of(after: Flags, values: Floats, usable: Flags) -> "Change":
        return Change(after[usable], values[usable], "share" if np.isin(values, (0, 1)).all() else "mean")

    @cached_property
    def figures(self) -> tuple[float, float]:
        """Before, and since."""
        if self.kind == "count":
            return float((~self.after).sum()), float(self.after.sum() * self.scale)
        return float(self.values[~self.after].mean()), float(self.values[self.after].mean())

    @property
    def direction(self) -> int:
        return 1 if self.figures[1] >= self.figures[0] else -1

    def went(self, before: float, after: float) -> str:
        if self.kind == "count":
            return f"is {percent(after / max(before, 1))} of what it was"
        spell = percent if self.kind == "share" else number
        said = spell(before), spell(after)
        return f"stayed at {said[0]}" if said[0] == said[1] else f"went from {said[0]} to {said[1]}"
