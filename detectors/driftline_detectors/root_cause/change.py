"""A change in a metric, as two samples of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.root_cause.bins import BinnedFeature
from driftline_detectors.wording import number, percent

MOST_EXAMPLES = 20
FEWEST_BEFORE = 10  # Rows from before that a bin or a slice needs, to be compared with its own past.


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
