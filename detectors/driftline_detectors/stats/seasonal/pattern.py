"""What a series usually does: its level, and its pattern over the day and the week.

Points are laid on a grid with a row for each day that had data, and a last, empty row for the day to come. Each
cell is predicted from other days only, so the errors on past days are the errors to expect on the next.
"""

from collections.abc import Container
from dataclasses import dataclass
from datetime import date

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.tuning import DAY, LEVEL_DAYS, POOL_DAYS

_SLOTS_A_DAY = np.array([1, 2, 3, 4, 6, 8, 12, 24, 48, 72, 96, 144, int(DAY / tuning.FINEST_SLOT)])
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Pattern:
    step: float
    phase: float
    """Where in its slot a point usually comes, as a share of the slot."""
    seasonal: bool
    row: Ints
    """For each past point, its day's row."""
    holiday: Flags
    fitted: Floats
    """For each past point, what other days predict."""
    level: float
    expected: Floats
    """For each slot of the day to come, as are the two below."""
    least: Floats
    most: Floats
    """A range on a holiday, or a kind of day hardly seen yet. `most` is infinite if the slot cannot be evaluated."""


def fit_pattern(clock: Floats, values: Floats, anomalous: Flags, today: int, holidays: Container[date]) -> Pattern:
    step = max(median(np.abs(np.diff(clock[-tuning.STEP_POINTS :]))), 1e-3)
    slots = int(_SLOTS_A_DAY[np.abs(np.log(_SLOTS_A_DAY * step / DAY)).argmin()])
    # Slots are centred on when points come, so that jitter cannot tip a point into the next one.
    phase = float(np.angle(np.exp(2j * np.pi * slots / DAY * clock[-tuning.PHASE_POINTS :]).sum()) / (2 * np.pi))
    slot = np.floor(clock * (slots / DAY) - phase + 0.5).astype(np.int64) % slots
    day = np.maximum.accumulate(clock // DAY).astype(np.int64)
    begins = np.concatenate([[True], day[1:] != day[:-1]])
    row, days = begins.cumsum() - 1, np.append(day[begins], today)
    holiday = np.array([date.fromordinal(each) in holidays for each in (days + _EPOCH.toordinal()).tolist()])
    weekday = (days + _EPOCH.weekday()) % 7
    weekend, first_week = weekday > 4, len(days) <= 7 + 1

    grid, odd = np.full((len(days), slots), np.nan), np.zeros((len(days), slots), bool)
    grid[row, slot], odd[row, slot] = values, anomalous
    if not (holiday[row] | anomalous).all():
        grid[holiday] = np.nan
    usual = grid if odd[grid == grid].all() else np.where(odd, np.nan, grid)

    flat = _recent_median(usual)
    factor, offset = _trend(usual, weekday)
    detrended = (grid - offset) / factor
    block = np.minimum(np.arange(len(days))[::-1] // POOL_DAYS, max(len(days) // POOL_DAYS - 1, 0))
    # Which days count as alike: all, working days or weekends, or the same weekday.
    pools = {"day": block, "workweek": 2 * block + weekend, "week": weekday}
    alike = {name: _pool_medians(detrended, odd, pool) * factor + offset for name, pool in pools.items()}

    best, guess, least_error = flat, flat, np.fmax(np.abs(usual - flat), 0).sum()
    for own in alike.values():
        guess = np.where(own == own, own, guess)
        if (error := np.fmax(np.abs(usual - guess), 0).sum()) < tuning.PATTERN_GAIN * least_error:
            best, least_error = guess, error
    seasonal = best is not flat

    # A weekly job is too brief to make the weekly pattern win, but must not alert every week.
    weekly = np.abs(alike["week"] - best) > tuning.WEEKLY_JOB_ERRORS * least_error / np.count_nonzero(usual == usual)
    if len(days) <= tuning.WEEKLY_DAYS:
        weekly[:-1], weekly[-1] = False, True
    other = np.where(weekly, alike["week"], best)
    lower, upper = np.fmin(best, other), np.fmax(best, other)
    fitted = np.minimum(np.maximum(values, lower[row, slot]), upper[row, slot])
    expected, least, most = best[-1], lower[-1], upper[-1]
    if len(days) <= tuning.WORKWEEK_DAYS:
        least, most = np.fmin(least, alike["workweek"][-1]), np.fmax(most, alike["workweek"][-1])
        unseen = np.isnan(alike["week" if weekend[-1] and first_week else "workweek"][-1])
        if weekend[-1]:
            busiest = expected.max() * (tuning.FIRST_WEEKEND_FACTOR if seasonal else 1) if values.min() >= 0 else np.inf
            least, most = np.where(unseen, np.minimum(least, 0), least), np.where(unseen, np.fmax(most, busiest), most)
        elif first_week and (seasonal or expected[0] == 0 or weekend[:-1].all()):
            most = np.where(unseen, np.inf, most)  # A weekend says nothing about a working day.
    if holiday[-1]:
        rest = row_medians(detrended[weekend].T) * factor[-1] + offset[-1] if weekend.any() else 0 * expected
        least, most = np.fmin(least, rest), np.fmax(most, rest)
        least = np.minimum(least, tuning.HOLIDAY_SHARE * least)
    level = best[-LEVEL_DAYS:].mean() if seasonal else flat[-1, 0]
    return Pattern(step, phase, seasonal, row, holiday[row], fitted, float(level), expected, least, most)


def _days_before(used: Flags, most: int) -> Ints:
    """For each day, the places among the `used` days of the last so many before it. The first days use later ones."""
    width = min(most, int(used.sum()))
    return np.asarray(np.maximum(used.cumsum() - used, width)[:, None] - 1 - np.arange(width))


def _recent_median(grid: Floats) -> Floats:
    """The forecast without a pattern: the median of the day before, or of several where a day has few points."""
    daily = row_medians(grid)
    known, days = daily == daily, min(-(-tuning.FLAT_POINTS // grid.shape[1]), LEVEL_DAYS)
    return row_medians(daily[known][_days_before(known, days)])[:, None].repeat(grid.shape[1], axis=1)


def _trend(grid: Floats, weekday: Ints) -> tuple[Floats, Floats]:
    """How the week before each day compares with the whole history: as a factor, or else as an offset."""
    known = grid == grid
    low, high = (quantile(grid[known], share) for share in (tuning.TREND_TAIL, 1 - tuning.TREND_TAIL))
    clipped = np.where(known, np.minimum(np.maximum(grid, low), high), 0)
    same = (weekday == np.arange(7)[:, None]).astype(float)
    typical = (same @ clipped / np.maximum(same @ known, 1))[weekday] * known
    sums = np.array([clipped.sum(axis=1), typical.sum(axis=1), known.sum(axis=1)])
    used = sums[2] > 0
    observed, expected, count = sums[:, used][:, _days_before(used, LEVEL_DAYS)].sum(axis=2)[:, :, None]
    if clipped.min() >= 0 and expected.min() > 0:
        return (observed / expected).clip(1 / tuning.TREND_LIMIT, tuning.TREND_LIMIT), np.zeros_like(count)
    return np.ones_like(count), (observed - expected) / count


def _pool_medians(grid: Floats, anomalous: Flags, pool: Ints) -> Floats:
    """For each cell, the median of its slot over the other days of its pool."""
    member = pool == np.arange(pool.max() + 1)[:, None]
    place = member.cumsum(axis=1)[pool, np.arange(len(pool))] - 1
    if anomalous.any():
        grid = np.where(anomalous & ((member.astype(float) @ anomalous)[pool] < tuning.REPEATS_LEARNED), np.nan, grid)
    cube = np.full((len(member), grid.shape[1], place.max() + 1), np.nan)
    cube[pool, :, place] = grid
    return medians_of_others(cube.reshape(-1, cube.shape[2])).reshape(cube.shape)[pool, :, place]


def median(values: Floats) -> float:
    """On small arrays, `np.median` and `np.quantile` spend most of their time on overhead."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])


def sigma(errors: Floats) -> float:
    """A standard deviation from absolute errors. Their upper quartile is steadier than the MAD, and less often 0."""
    return quantile(errors, 0.75) / 1.1503  # That quartile of a standard normal distribution.


def row_medians(table: Floats) -> Floats:
    """The median of each row, skipping NaN.

    >>> row_medians(np.array([[3, np.nan, 1], [np.nan] * 3])).tolist()
    [2.0, nan]
    """
    ordered, rows = np.sort(table, axis=1), np.arange(len(table))
    count = (ordered == ordered).sum(axis=1)
    return np.asarray((ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2)


def medians_of_others(table: Floats) -> Floats:
    """For each cell, the median of the rest of its row, skipping NaN.

    >>> medians_of_others(np.array([[1, 2, 9, np.nan]])).tolist()
    [[5.5, 5.0, 1.5, 2.0]]
    """
    ordered, rows = np.sort(table, axis=1), np.arange(len(table))
    count = (ordered == ordered).sum(axis=1)
    below, middle, above, upper = (
        ordered[rows, np.minimum(np.maximum(rank // 2, 0), table.shape[1] - 1)][:, None]
        for rank in (count - 2, count - 1, count, count + 1)
    )
    # Taking a cell out moves each middle rank up by one, unless the cell lay above it.
    others = (np.where(table > below, below, above) + np.where(table > middle, middle, upper)) / 2
    others[count < 2] = np.nan
    return np.asarray(np.where(table == table, others, (middle + above) / 2))
