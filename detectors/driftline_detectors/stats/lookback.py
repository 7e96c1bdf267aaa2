"""Sums over the newest 1 to 168 windows, for many evaluation steps at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.summaries import WindowSummaries

SPANS = np.array([1, 2, 4, 8, 16, 24, 48, 96, 168])
"""The numbers of windows that are pooled. A gross fault shows in the shortest span, and a subtle one in the longest."""
LOOKBACK = int(SPANS[-1])
_LABEL_SPANS = np.r_[SPANS, LOOKBACK * 1.5 ** np.arange(1, 10)].astype(np.int64)  # For labels that take weeks.


def spans_of(windows: int) -> Ints:
    return np.append(SPANS[: np.searchsorted(SPANS, windows)], min(windows, LOOKBACK))


@dataclass(frozen=True)
class Lookback:
    """For each step of an evaluation, the windows that were the newest at that step.

    >>> windows = WindowSummaries.of(np.arange(3.0), {("rows",): np.array([5, 7, 9])})
    >>> lookback = Lookback.sliding(windows, np.array([2, 3]), np.ones(2, bool))
    >>> lookback.at(0)["rows"].tolist(), lookback.pool(windows["rows"]).tolist()
    ([5.0, 7.0], [[7.0, 12.0, 12.0], [9.0, 16.0, 21.0]])
    """

    table: WindowSummaries
    """A window whose sums changed between steps, as they do when labels come late, has a row for each version."""
    visible: Ints
    """For each step, its rows of the table: newest first, and padded with -1."""
    changed: Flags
    """For each step, whether it brought anything to evaluate."""

    @staticmethod
    def of(windows: WindowSummaries) -> "Lookback":
        """One step, which sees all of these windows and brings nothing new."""
        return Lookback.sliding(windows, np.array([len(windows)]), np.zeros(1, bool), len(windows))

    @staticmethod
    def sliding(table: WindowSummaries, ends: Ints, changed: Flags, width: int = LOOKBACK) -> "Lookback":
        """Each step sees the rows of the table that come before its end."""
        rows = ends[:, None] - 1 - np.arange(max(min(width, ends.max(initial=0)), 1))
        return Lookback(table, np.maximum(rows, -1), changed)

    @staticmethod
    def listed(table: WindowSummaries, rows: list[Ints], changed: Flags) -> "Lookback":
        """From each step's rows of the table, oldest first."""
        visible = np.full((len(rows), max(1, *map(len, rows))), -1)
        for step, own in enumerate(rows):
            visible[step, : len(own)] = own[::-1]
        return Lookback(table, visible, changed)

    @cached_property
    def lengths(self) -> Ints:
        return np.asarray((self.visible >= 0).sum(axis=1))

    @cached_property
    def steps(self) -> list[int]:
        """Those that brought something new, and have a window to look at."""
        return list(np.flatnonzero(self.changed & (self.lengths > 0)).tolist())

    @cached_property
    def times(self) -> Floats:
        """The start of each visible window, and NaN as padding."""
        return np.append(self.table.times, np.nan)[self.visible]

    @cached_property
    def spans(self) -> Ints:
        """For each step, the windows in each span. Spans that are longer than its history repeat the last one."""
        return np.minimum(self._edges, self.lengths[:, None])

    @cached_property
    def starts(self) -> Floats:
        """For each step and span, the start of its oldest window."""
        return np.take_along_axis(self.times, np.maximum(self.spans - 1, 0), axis=1)

    def rows_at(self, step: int) -> Ints:
        """Newest first."""
        return self.visible[step, : self.lengths[step]]

    def at(self, step: int) -> WindowSummaries:
        rows = self.rows_at(step)[::-1]
        in_order = len(rows) and (rows == np.arange(rows[0], rows[0] + len(rows))).all()
        return self.table.select(slice(rows[0], rows[-1] + 1) if in_order else rows)  # A slice copies nothing.

    def where(self, kept: Flags) -> "Lookback":
        """With only the windows for which `kept`, which has the shape of `visible`, is true."""
        if (kept | (self.visible < 0)).all():
            return self
        order = np.argsort(~kept, axis=1, kind="stable")
        return replace(self, visible=np.take_along_axis(np.where(kept, self.visible, -1), order, axis=1))

    def pool(self, values: Floats) -> Floats:
        """From values for each row of the table, their sums for each step and span."""
        return np.reshape(self._adder @ values, (*self.spans.shape, *values.shape[1:])).cumsum(axis=1)

    def pool_visible(self, values: Floats) -> Floats:
        """The same, from values that have the shape of `visible`."""
        return np.where(self.visible >= 0, values, 0).cumsum(axis=1)[:, self._edges - 1]

    @cached_property
    def _edges(self) -> Ints:
        width = self.visible.shape[1]
        return np.append(_LABEL_SPANS[: np.searchsorted(_LABEL_SPANS, width)], width)

    @cached_property
    def _adder(self) -> Any:
        """Adds up what each span has besides the one before. Differences of running totals would lose small values."""
        rows = self.visible[self.visible >= 0]
        ends = np.append(0, np.diff(self.spans, axis=1, prepend=0).cumsum())
        return csr_array((np.ones(len(rows)), rows, ends), shape=(self.spans.size, len(self.table)))
