"""How signals move when nothing is wrong: with the hour, weekday and month, and from one day to the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.signals import distance, ratio

DAY = 86400.0
SCALES = np.array([0, 4 * 3600, DAY, 7 * DAY, 28 * DAY])
"""Wobble is measured over one window, and over stretches of these lengths."""

_HOURS = np.arange(168)
_WEEKEND = (_HOURS >= 120).astype(np.int64)
# Coarse patterns come first, so that finer ones need explain only what is left.
_WEEKLY = [_WEEKEND, _HOURS % 24, _HOURS // 24, 24 * _WEEKEND + _HOURS % 24]
_FOLDS = 4
_ENOUGH_BLOCKS = 6


@dataclass(frozen=True)
class Season:
    """Offsets from each signal's level."""

    weekly: list[Floats]
    monthly: Floats

    @cached_property
    def _by_hour(self) -> Floats:
        return sum((table[cells] for table, cells in zip(self.weekly, _WEEKLY, strict=True)), start=np.zeros((168, 1)))

    def at(self, hours: Ints, months: Ints) -> Floats:
        offsets: Floats = self._by_hour[hours]
        return offsets + self.monthly[months] if self.monthly.any() else offsets


@dataclass(frozen=True)
class History:
    """Each window's sums and counts, for each signal."""

    times: Floats
    sums: Floats
    counts: Floats

    @property
    def days(self) -> float:
        """How long the bulk of the rows lasts: a stray timestamp does not stretch it."""
        weights = self.counts.max(axis=1, initial=0)
        if not weights.any():
            return 0.0
        first, last = np.quantile(self.times, [0.001, 0.999], weights=weights, method="inverted_cdf")
        return float(last - first + (np.median(np.diff(self.times)) if len(self.times) > 1 else 0)) / DAY


def fit_seasonality(
    history: History, calendar: Calendar, shares: Flags, spread: Floats, *, trusted: bool
) -> tuple[Season, Floats, int]:
    """The season; each scale's variance beyond sampling noise; and over how many days that was measured.

    Wobble is what is left when each week is predicted from the others, so it includes the season's own error.
    A history that is not `trusted` may hide a fault. Its slow moves are taken out first, lest they pass for wobble.
    """
    hours, months, days, _ = calendar.places(history.times)
    sums, counts, span = history.sums, history.counts, history.days
    if not trusted and span >= 4:
        sums = _levelled(sums, counts, days)
    months = months if span >= 300 else np.zeros_like(months)
    level = ratio(sums.sum(axis=0), counts.sum(axis=0), 0)
    folds = ((days - 1) // 7 if span >= 13 else days) % _FOLDS
    predicted = np.zeros_like(sums)
    for fold in np.unique(folds):
        out = folds == fold
        rest = ratio(sums[~out].sum(axis=0), counts[~out].sum(axis=0), level)
        season = _fit_season(sums[~out], counts[~out], rest, hours[~out], months[~out])
        predicted[out] = bounded(rest + season.at(hours[out], months[out]), level, shares)
    excess_variance, reach = np.zeros((len(SCALES), len(level))), np.zeros(len(level))
    for place, scale in enumerate(SCALES):
        blocks = history.times if not scale else history.times // scale if scale < DAY else (days - 1) // (scale / DAY)
        carried = excess_variance[place - 1] * (0.5 if scale > DAY else 1)
        if len(blocks) and (trusted or scale <= DAY):
            starts = np.flatnonzero(np.r_[True, np.diff(blocks) != 0])
            n, seen, due = (np.add.reduceat(values, starts) for values in (counts, sums, predicted * counts))
            gaps = distance(ratio(seen, n, level), ratio(due, n, level), shares, spread, cautious=True)
            carried = _excess(gaps, n, carried, 1.5 * (scale < DAY))
            reach = np.maximum(reach, _nearly_most(np.abs(gaps), n))
        excess_variance[place] = carried
    if not trusted and span >= 4:  # Levelling took most of the slow wobble out, along with any fault.
        excess_variance[SCALES >= DAY] *= 3.5
    # Whatever lasts for days is there within each of them, even if single windows are too small to show it.
    excess_variance = np.maximum.accumulate(excess_variance[::-1])[::-1]
    if span >= 120:
        # Five deviations of a reference that wandered widely can be more than is possible. Months of it have shown
        # its range well enough that going far beyond that is news.
        excess_variance = np.minimum(excess_variance, np.maximum(reach / 3, 0.05) ** 2)
    return _fit_season(sums, counts, level, hours, months), excess_variance, len(np.unique(days))


def bounded(expected: Floats, level: Floats, shares: Flags) -> Floats:
    """Offsets that add up to an impossible share are held back from the edge."""
    low, high = np.where(shares, 0.02 * level, -np.inf), np.where(shares, 1 - 0.02 * (1 - level), np.inf)
    return np.clip(expected, low, high)


def _levelled(sums: Floats, counts: Floats, days: Ints) -> Floats:
    """Less the median of the surrounding week, which follows a step or a ramp but not a weekend."""
    starts = np.flatnonzero(np.r_[True, np.diff(days) != 0])
    daily = pd.DataFrame(ratio(np.add.reduceat(sums, starts), np.add.reduceat(counts, starts)))
    level = ratio(sums.sum(axis=0), counts.sum(axis=0), 0)
    trend = daily.rolling(7, center=True, min_periods=min(7, len(daily))).median().ffill().bfill().to_numpy()
    drift = np.nan_to_num(trend - level)[np.searchsorted(starts, np.arange(len(days)), "right") - 1]
    levelled: Floats = sums - counts * drift
    return levelled


def _fit_season(sums: Floats, counts: Floats, level: Floats, hours: Ints, months: Ints) -> Season:
    left = sums - counts * level
    tables = []
    for cells, size in [(months, 12), *((cells[hours], cells.max() + 1) for cells in _WEEKLY)]:
        tables.append(_shrunken_means(left, counts, cells, size))
        left = left - counts * tables[-1][cells]
    return Season(tables[1:], tables[0])


def _shrunken_means(left: Floats, counts: Floats, cells: Ints, size: int) -> Floats:
    """Each cell's mean, pulled towards zero by as much as chance could explain (one-way random effects)."""
    members = (cells == np.arange(size)[:, None]).astype(float)
    rows = members @ counts
    means = ratio(members @ left, rows, 0)
    used, windows = (rows > 0).sum(axis=0), (counts > 0).sum(axis=0)
    between = (rows * means**2).sum(axis=0)
    within = ratio(np.maximum(ratio(left**2, counts, 0).sum(axis=0) - between, 0), windows - used, np.inf)
    real = np.maximum(ratio(between, used - 1, 0) - within, 0) * ratio(used * 1.0, rows.sum(axis=0), 0)
    shrunk: Floats = means * ratio(rows * real, rows * real + within, 0)
    return shrunk


def _nearly_most(values: Floats, rows: Floats) -> Floats:
    """Each signal's largest value, leaving out what only a sliver of its rows did."""
    most: Floats = np.quantile(values, 0.995, axis=0, weights=rows + 1e-9, method="inverted_cdf")
    return most


def _excess(gaps: Floats, rows: Floats, otherwise: Floats, benefit: float) -> Floats:
    """The variance that sampling does not explain, giving sampling so many standard errors' `benefit` of the doubt."""
    usable = rows >= 10
    noise = 1 / np.maximum(rows, 1)
    blocks = usable.sum(axis=0)
    weights = usable * rows / (rows + ratio(rows.sum(axis=0), blocks * 1.0, 1))
    sampled = noise * (1 + benefit * np.sqrt(2 / np.maximum(blocks, 1)))
    variance = np.maximum(ratio((weights * (gaps**2 - sampled)).sum(axis=0), weights.sum(axis=0), 0), 0)
    # An estimate from few blocks is too low often enough to matter, five deviations out.
    variance *= 1 + 12 / np.maximum(blocks, 1)
    # Weather and the like have heavy tails. What the reference did once must not alarm when it comes again.
    worst = _nearly_most(usable * np.maximum(np.abs(gaps) - 3 * np.sqrt(noise), 0), rows) / 3.5
    measured = np.maximum(variance, worst**2)
    excess: Floats = np.where(blocks >= _ENOUGH_BLOCKS, measured, np.maximum(otherwise, worst**2))
    return excess
