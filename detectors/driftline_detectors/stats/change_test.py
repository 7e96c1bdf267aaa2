"""Tests signals against their baseline, over every span of the newest windows.

A signal is past its threshold when, over some span, it is further from normal than sampling noise and excess variance
allow, after correcting for every test made, and by enough to matter. The test misses changes that leave every share
and mean as it was.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.options import Options
from driftline_detectors.stats.baseline import MARGIN, TWO_WEEKS_SEEN, Baseline, BaselineStats
from driftline_detectors.stats.calendar import HOUR, SATURDAY
from driftline_detectors.stats.lookback import Lookback
from driftline_detectors.stats.signals import MIN_ROWS, distance, ratio
from driftline_detectors.summaries import WindowSummaries

_RARE_FACTOR = 2  # The share of something rare matters once its odds are this many times larger or smaller.
_LEEWAY = 3  # How far a value could be off for a harmless reason counts as this many standard errors.
_ONSET_DOUBT = 10  # An onset is plausible if twice its log-likelihood is within this of the best one's: about 99%.
_UNMET_EXCESS = 0.15  # More excess deviation on a kind of day that the reference has not met.
# A long span is seldom new, and no single odd day moves it. So once two weeks have been seen, the threshold of a
# sensitive signal falls, between spans of these many windows, by up to this share. That is meant for small shifts, and
# so counts for only this much of a large error.
_LONG_SPANS, _LONG_RELIEF, _RELIEVED_ERROR = (24, 150), 0.38, 0.1
_WIDEST_MARGIN = 0.18  # A sensitive signal never has to clear its least effect by more than this.
_CELLS_AT_ONCE = 200_000  # Steps times spans times signals. It bounds the memory that a wide model takes.

Places = list[int] | slice


@dataclass(frozen=True)
class Measures:
    """The last axis is the signal, and the one before it the span."""

    rows: Floats
    observed: Floats
    expected: Floats
    gap: Floats
    error: Floats
    variance: Floats
    """Of one row, as a multiple of the reference's."""
    z: Floats
    material: Flags
    """Whether the gap is large enough to matter, and on the side that does harm."""
    heights: Floats
    """A material gap's z, as a multiple of its threshold."""

    def at(self, step: int) -> "Measures":
        return Measures(*(values[step] for values in vars(self).values()))


@dataclass(frozen=True)
class ChangeTest:
    name: str
    baseline: Baseline
    lookback: Lookback
    options: Options
    unmeasured: Mapping[str, Flags] = field(default_factory=dict)
    """By kind of count, the steps at which shares of it cannot be measured."""
    correct: Callable[[BaselineStats, WindowSummaries], list[Floats]] | None = None
    """Reads the windows in its own way. For each window and signal, it gives the rows, the sum, the sum of squares, and
    how far below and how far above what is expected the sum could be for a harmless reason."""

    @cached_property
    def overview(self) -> tuple[list[float], list[float]]:
        """For each signal, a bound on its height at any step, and its rows at the last. Most need no closer look."""
        size, steps = max(_CELLS_AT_ONCE // self.lookback.spans.size, 1), self.lookback.steps
        peaks, rows = [], []
        for first in range(0, len(self.baseline.stats.signals), size):
            found = self.measure(slice(first, first + size), cautious=False)
            peaks += found.heights[steps].max(axis=(0, 1)).tolist()
            rows += found.rows[steps[-1], -1].tolist()
        return peaks, rows

    def measure(self, places: Places, floor: float = -np.inf, cautious: bool = True) -> Measures:
        """For every step and span, without the windows before `floor`. Unless `cautious`, z may be overstated."""
        lookback, own = self.lookback, [values[:, places] for values in self._sums]
        if floor > -np.inf:
            own = [values * (lookback.table.times >= floor)[:, None] for values in own]
        sums = [lookback.pool(values) for values in own]
        age = lookback.times[:, :1] - np.maximum(lookback.starts, floor)
        windows = np.minimum(lookback.spans, (lookback.times >= floor).sum(axis=1, keepdims=True))
        unmet = lookback.pool(self._unmet) > 0 if self._unmet.any() else np.zeros((1, 1), bool)
        return self._measures(sums, age, windows, unmet, slice(None), places, cautious)

    def measure_at(self, step: int, spans: Ints, places: Places, floor: float) -> Measures:
        """For one step, and spans of any length."""
        rows = self.lookback.rows_at(step)[: spans[-1]]
        times = self.lookback.table.times[rows]
        kept = (times >= floor)[:, None]
        sums = [(values[rows[:, None], places] * kept).cumsum(axis=0)[spans - 1] for values in self._sums]
        unmet = self._unmet[rows].cumsum()[spans - 1] > 0
        age, windows = times[0] - np.maximum(times[spans - 1], floor), np.minimum(spans, kept.sum())
        return self._measures(sums, age, windows, unmet, step, places, cautious=True)

    def onset(self, step: int, place: int, floor: float) -> tuple[int, int]:
        """How many windows ago a signal's change most likely began, and how many at most.

        Excess variance is left out, because it would favour the shortest span.
        """
        found = self.measure_at(step, np.arange(max((self.lookback.times[step] >= floor).sum(), 1)) + 1, [place], floor)
        fit = (found.gap**2 * found.rows)[:, 0]
        best = int(np.argmax((found.heights[:, 0] >= 1) * fit))
        return best + 1, int(np.flatnonzero(fit >= fit[best] - _ONSET_DOUBT)[-1]) + 1

    @cached_property
    def _sums(self) -> list[Floats]:
        """For each window and signal: its rows, its sum, the sum expected, the sum of squares, and any leeway."""
        stats, table = self.baseline.stats, self.lookback.table
        if self.correct:
            counts, sums, *rest = self.correct(stats, table)
        else:
            (sums, counts), rest = stats.arrays.read(table), [stats.arrays.squares(table)]
        return [counts, sums, stats.expected(table, self.options.calendar) * counts, *rest]

    @cached_property
    def _unmet(self) -> Floats:
        """1 for each window on a kind of day that the reference has not met."""
        times, unmet = self.lookback.table.times, self.baseline.stats.unmet
        if not unmet:
            return np.zeros(len(times))
        hours, _, _, holidays = self.options.calendar.places(times)
        return np.where(((hours >= SATURDAY) | (holidays > 0)) == (unmet == "weekend"), 1.0, 0.0)

    def _measures(
        self,
        sums: list[Floats],
        age: Floats,
        windows: Ints,
        unmet: Flags,
        step: int | slice,
        places: Places,
        cautious: bool,
    ) -> Measures:
        stats, arrays = self.baseline.stats, self.baseline.stats.arrays
        shares, level, spread = arrays.shares[places], stats.level[places], stats.spread[places]
        rows, total, due, squares, *leeway = sums
        for kind, steps in self.unmeasured.items():
            rows = rows * ~(steps[step, None, None] & (arrays.counted[places] == kind))
        observed, expected = ratio(total, rows, level), ratio(due, rows, level)
        variance = np.ones_like(rows)
        if not shares.all():  # Outliers widen their own margin, so that one wild row is not a change.
            variance = np.where(shares, 1, np.maximum((ratio(squares, rows, 0) - observed**2) / spread**2, 1))
        excess = stats.excess_variance_over(age + self.options.window, places)
        if (clustered := stats.clustered[places]).any():
            excess = np.maximum(excess, clustered / np.maximum(windows * self.options.window / HOUR, 1)[..., None])
        doubt = _UNMET_EXCESS**2 * (unmet[..., None] & ~arrays.breakage[places])
        gap = distance(observed, expected, shares, spread)
        if leeway:
            harmless = np.sign(gap) * np.maximum(ratio(np.where(gap < 0, *leeway), rows, 0), 0)
            doubt = doubt + (distance(expected + harmless, expected, shares, spread) / _LEEWAY) ** 2
        error = np.sqrt(variance / np.maximum(rows, 1e-9) + excess + doubt)
        z = (distance(observed, expected, shares, spread, cautious=True) if cautious else gap) / error
        least, side, beyond = (rule[places] for rule in arrays.rules)
        large = (
            np.abs(gap) - np.minimum(MARGIN * error, np.where(arrays.sensitive[places], _WIDEST_MARGIN, np.inf))
            >= least
        )
        if (rare := arrays.rare[places]).any():
            odds, usual = observed * (1 - expected), expected * (1 - observed)
            large |= rare & ((odds >= _RARE_FACTOR * usual) | (usual >= _RARE_FACTOR * odds))
        material = large & (side * gap >= 0) & ~(side * (observed - beyond) < 0) & (rows >= MIN_ROWS)
        heights = material * np.abs(z) / stats.thresholds[places]
        if stats.days >= TWO_WEEKS_SEEN and (sensitive := np.flatnonzero(arrays.sensitive[places])).size:
            relief = np.interp(np.log(np.fmax(age / self.options.window, 1)), np.log(_LONG_SPANS), (0, _LONG_RELIEF))
            heights[..., sensitive] /= 1 - relief[..., None] * np.minimum(_RELIEVED_ERROR / error[..., sensitive], 1)
        return Measures(rows, observed, expected, gap, error, variance, z, material, heights)
