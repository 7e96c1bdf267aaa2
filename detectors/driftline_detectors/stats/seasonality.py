"""How signals move when nothing is wrong: with the hour, weekday and month, and from one day to the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.calendar import DAY, SATURDAY, Calendar
from driftline_detectors.stats.signals import distance, ratio

SCALES = np.array([0, 4 * 3600, DAY, 7 * DAY, 28 * DAY])
"""Excess variance is measured over one window, and over stretches of these lengths."""

_FOLDS = 4  # Of the cross-validation that measures it.
_WEEKLY_FOLDS = 13  # From this many days of history, folds are whole weeks instead of days.
_MONTHLY = 300  # From this many days, months have offsets of their own.
_LEVELLED = 4  # From this many days, slow moves are taken out of a history that is not trusted.
_LEVELLED_AWAY = 3.5  # That shrinks its excess variance over days by about this factor.
_RANGE_KNOWN = 120  # From this many days, the excess deviation is capped,
_RANGE_SHARE = 3  # at one part in this many of the widest gap that the history had,
_LEAST_CAP = 0.05  # but not below this.
_CARRIED = 0.5  # A scale longer than a day that cannot be measured takes this share of the scale before it.
_ENOUGH_BLOCKS = 6  # A scale is measured on at least this many stretches,
_BLOCK_ROWS = 10  # each with this many rows.
_FEW_BLOCKS = 12  # The estimate grows by this over the number of stretches, since one from few is often too low.
_BENEFIT = 1.5  # Within a day, sampling noise gets this many standard errors' benefit of the doubt.
_LUCK = 3  # Of the worst gap in the history, this many standard errors are put down to sampling.
_WORST = 3.5  # The rest of it counts as this many excess deviations, so that it does not alert when it comes again.
_NEARLY_ALL = 0.995  # The worst gap is this quantile, by rows.
_EDGE = 0.02  # An expected share keeps at least this part of its level's distance from 0 and from 1.

_HOURS = np.arange(168)
_WEEKEND = (_HOURS >= SATURDAY).astype(np.int64)
# Coarse patterns come first, so that finer ones need explain only what is left.
_WEEKLY = [_WEEKEND, _HOURS % 24, _HOURS // 24, 24 * _WEEKEND + _HOURS % 24]


@dataclass(frozen=True)
class Seasonality:
    """Offsets from each signal's level."""

    tables: list[Floats]
    """By month, and then for each weekly pattern."""

    @cached_property
    def _by_hour(self) -> Floats:
        return np.asarray(sum(table[cells] for table, cells in zip(self.tables[1:], _WEEKLY, strict=True)))

    def at(self, hours: Ints, months: Ints) -> Floats:
        return self._by_hour[hours] + self.tables[0][months] if self.tables[0].any() else self._by_hour[hours]


def days_of(times: Floats, counts: Floats) -> float:
    """How long the bulk of the rows lasts: a stray timestamp does not stretch it."""
    if not (weights := counts.max(axis=1, initial=0)).any():
        return 0.0
    first, last = np.quantile(times, [0.001, 0.999], weights=weights, method="inverted_cdf")
    return float(last - first + (np.median(np.diff(times)) if len(times) > 1 else 0)) / DAY


def fit_seasonality(
    times: Floats, sums: Floats, counts: Floats, calendar: Calendar, shares: Flags, spread: Floats, *, trusted: bool
) -> tuple[Seasonality, Floats, int]:
    """The seasonality; each scale's excess variance; and on how many dates that was measured.

    Excess variance is what sampling noise does not explain when each week is predicted from the others, so it includes
    the seasonality's own error. A history that is not `trusted` may hide a fault, so its slow moves are left out.
    """
    hours, months, days, _ = calendar.places(times)
    span = days_of(times, counts)
    levelled = not trusted and span >= _LEVELLED
    sums = _levelled(sums, counts, days) if levelled else sums
    months = months if span >= _MONTHLY else np.zeros_like(months)
    level = ratio(sums.sum(axis=0), counts.sum(axis=0), 0)
    folds = ((days - 1) // 7 if span >= _WEEKLY_FOLDS else days) % _FOLDS
    predicted = np.zeros_like(sums)
    for fold in np.unique(folds):
        out = folds == fold
        rest = ratio(sums[~out].sum(axis=0), counts[~out].sum(axis=0), level)
        season = _fit_season(sums[~out], counts[~out], rest, hours[~out], months[~out])
        predicted[out] = bounded(rest + season.at(hours[out], months[out]), level, shares)
    excess, reach = np.zeros((len(SCALES), len(level))), np.zeros(len(level))
    for place, scale in enumerate(SCALES):
        blocks = times if not scale else times // scale if scale < DAY else (days - 1) // (scale / DAY)
        carried = excess[place - 1] * (_CARRIED if scale > DAY else 1)
        if len(blocks) and (trusted or scale <= DAY):
            starts = np.flatnonzero(np.r_[True, np.diff(blocks) != 0])
            n, seen, due = (np.add.reduceat(values, starts) for values in (counts, sums, predicted * counts))
            gaps = distance(ratio(seen, n, level), ratio(due, n, level), shares, spread, cautious=True)
            carried = _excess(gaps, n, carried, _BENEFIT * (scale < DAY))
            reach = np.maximum(reach, _nearly_most(np.abs(gaps), n))
        excess[place] = carried
    excess[SCALES >= DAY] *= _LEVELLED_AWAY if levelled else 1
    # Whatever lasts for days is there within each of them, even if single windows are too small to show it.
    excess = np.maximum.accumulate(excess[::-1])[::-1]
    if span >= _RANGE_KNOWN:
        # Five deviations of a reference that wandered widely can be more than is possible. Months of it have shown
        # its range well enough that going far beyond that is news.
        excess = np.minimum(excess, np.maximum(reach / _RANGE_SHARE, _LEAST_CAP) ** 2)
    return _fit_season(sums, counts, level, hours, months), excess, len(np.unique(days))


def bounded(expected: Floats, level: Floats, shares: Flags) -> Floats:
    """Offsets that add up to an impossible share are held back from the edge."""
    low, high = np.where(shares, _EDGE * level, -np.inf), np.where(shares, 1 - _EDGE * (1 - level), np.inf)
    return np.clip(expected, low, high)


def _levelled(sums: Floats, counts: Floats, days: Ints) -> Floats:
    """Less the median of the surrounding week, which follows a step or a ramp but not a weekend."""
    starts = np.flatnonzero(np.r_[True, np.diff(days) != 0])
    daily = pd.DataFrame(ratio(np.add.reduceat(sums, starts), np.add.reduceat(counts, starts)))
    level = ratio(sums.sum(axis=0), counts.sum(axis=0), 0)
    trend = daily.rolling(7, center=True, min_periods=min(7, len(daily))).median().ffill().bfill().to_numpy()
    drift = np.nan_to_num(trend - level)[np.searchsorted(starts, np.arange(len(days)), "right") - 1]
    return np.asarray(sums - counts * drift)


def _fit_season(sums: Floats, counts: Floats, level: Floats, hours: Ints, months: Ints) -> Seasonality:
    left = sums - counts * level
    tables = []
    for cells, size in [(months, 12), *((cells[hours], cells.max() + 1) for cells in _WEEKLY)]:
        tables.append(_shrunken_means(left, counts, cells, size))
        left = left - counts * tables[-1][cells]
    return Seasonality(tables)


def _shrunken_means(left: Floats, counts: Floats, cells: Ints, size: int) -> Floats:
    """Each cell's mean, pulled towards zero by as much as chance could explain (one-way random effects)."""
    members = (cells == np.arange(size)[:, None]).astype(float)
    rows = members @ counts
    means = ratio(members @ left, rows, 0)
    used, windows = (rows > 0).sum(axis=0), (counts > 0).sum(axis=0)
    between = (rows * means**2).sum(axis=0)
    within = ratio(np.maximum(ratio(left**2, counts, 0).sum(axis=0) - between, 0), windows - used, np.inf)
    real = np.maximum(ratio(between, used - 1, 0) - within, 0) * ratio(used * 1.0, rows.sum(axis=0), 0)
    return means * ratio(rows * real, rows * real + within, 0)


def _nearly_most(values: Floats, rows: Floats) -> Floats:
    """Each signal's largest value, leaving out what only a few of its rows did."""
    return np.asarray(np.quantile(values, _NEARLY_ALL, axis=0, weights=rows + 1e-9, method="inverted_cdf"))


def _excess(gaps: Floats, rows: Floats, otherwise: Floats, benefit: float) -> Floats:
    """The variance that sampling does not explain, giving sampling so many standard errors' `benefit` of the doubt."""
    usable = rows >= _BLOCK_ROWS
    noise = 1 / np.maximum(rows, 1)
    blocks = usable.sum(axis=0)
    weights = usable * rows / (rows + ratio(rows.sum(axis=0), blocks * 1.0, 1))
    sampled = noise * (1 + benefit * np.sqrt(2 / np.maximum(blocks, 1)))
    variance = np.maximum(ratio((weights * (gaps**2 - sampled)).sum(axis=0), weights.sum(axis=0), 0), 0)
    variance *= 1 + _FEW_BLOCKS / np.maximum(blocks, 1)
    # Weather and the like have heavy tails. What the reference did once must not alarm when it comes again.
    worst = _nearly_most(usable * np.maximum(np.abs(gaps) - _LUCK * np.sqrt(noise), 0), rows) / _WORST
    return np.asarray(np.maximum(np.where(blocks >= _ENOUGH_BLOCKS, variance, otherwise), worst**2))
