"""What a series usually does: its level, and its pattern over the day and the week.

Points are laid on a grid with a row for each day that had data, and a last, empty row for the day to come. Each
cell is predicted from other days only, so the errors on past days are the errors to expect on the next.
"""

from collections.abc import Container
from dataclasses import dataclass
from datetime import date

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.seasonal.history import DAY, FINEST_SLOT, date_of
from driftline_detectors.stats.seasonal.robust import median, medians_of_others, quantile, row_medians

SLOT_COUNTS = np.array([1, 2, 3, 4, 6, 8, 12, 24, 48, 72, 96, 144, int(DAY / FINEST_SLOT)])
LEVEL_DAYS = 7
POOL_DAYS = 14
FLAT_POINTS = 288
QUIRK = 10  # In mean errors: one weekday's slot that differs by this much has a habit of its own.
GAIN = 0.9  # A richer pattern must bring the error down to this share.
HABIT = 3  # What has been unusual this often in one slot is learned.
HOLIDAY_SHARE = 1 / 3


@dataclass(frozen=True)
class Season:
    step: float
    phase: float
    """Where in its slot a point usually comes, as a share of the slot."""
    pattern: str
    """Which days count as alike: "day" (all), "workweek" (working days, or weekends), "week", or "none"."""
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
    """On a holiday, or a kind of day hardly seen yet, anything between these is as good as expected.

    An infinite `most` means that the slot cannot be judged.
    """


def learn_season(clock: Floats, values: Floats, unusual: Flags, today: int, holidays: Container[date]) -> Season:
    step = max(median(np.abs(np.diff(clock[-200:]))), 1e-3)
    slots = int(SLOT_COUNTS[np.abs(np.log(SLOT_COUNTS * step / DAY)).argmin()])
    # Slots are centred on when points come, so that jitter cannot tip a point into the next one.
    phase = float(np.angle(np.exp(2j * np.pi * slots / DAY * clock[-48:]).sum()) / (2 * np.pi))
    slot = np.floor(clock * (slots / DAY) - phase + 0.5).astype(np.int64) % slots
    day = np.maximum.accumulate(clock // DAY).astype(np.int64)
    begins = np.concatenate([[True], day[1:] != day[:-1]])
    row, days = np.cumsum(begins) - 1, np.append(day[begins], today)
    holiday = np.array([date_of(each) in holidays for each in days.tolist()])
    weekday = (days + 3) % 7
    weekend = weekday > 4

    grid, odd = np.full((len(days), slots), np.nan), np.zeros((len(days), slots), bool)
    grid[row, slot], odd[row, slot] = values, unusual
    if not (holiday[row] | unusual).all():
        grid[holiday] = np.nan
    usual = grid if odd[grid == grid].all() else np.where(odd, np.nan, grid)

    flat = _recent_median(usual)
    factor, offset = _trend(usual, weekday)
    steady = (grid - offset) / factor
    age = np.arange(len(days))[::-1]
    fortnight = np.minimum(age // POOL_DAYS, max(len(days) // POOL_DAYS - 1, 0))
    pools = {"day": fortnight, "workweek": 2 * fortnight + weekend, "week": weekday}
    alike = {name: _typical(steady, odd, pool) * factor + offset for name, pool in pools.items()}

    pattern, best = "none", flat
    guess, least_error = flat, _error(usual, flat)
    for name, own in alike.items():
        guess = np.where(own == own, own, guess)
        if (error := _error(usual, guess)) < GAIN * least_error:
            pattern, best, least_error = name, guess, error

    # A weekly job is too brief to win the week its own pattern, but must not alert every week.
    quirk = np.abs(alike["week"] - best) > QUIRK * least_error / np.count_nonzero(usual == usual)
    quirk &= len(days) > 3 * 7
    quirk[-1] |= len(days) <= 3 * 7
    other = np.where(quirk, alike["week"], best)
    lower, upper = np.fmin(best, other), np.fmax(best, other)
    fitted = np.minimum(np.maximum(values, lower[row, slot]), upper[row, slot])
    expected, least, most = best[-1], lower[-1], upper[-1]
    if len(days) <= 2 * 7 + 1:
        least, most = np.fmin(least, alike["workweek"][-1]), np.fmax(most, alike["workweek"][-1])
        unseen = np.isnan(alike["week" if weekend[-1] and len(days) <= 8 else "workweek"][-1])
        if weekend[-1]:
            # A first weekend may be anything from closed to twice as busy.
            busiest = expected.max() * (1 if pattern == "none" else 2) if values.min() >= 0 else np.inf
            least, most = np.where(unseen, np.minimum(least, 0), least), np.where(unseen, np.fmax(most, busiest), most)
        elif len(days) <= 8 and (pattern != "none" or expected[0] == 0 or weekend[:-1].all()):
            # A weekend says nothing about a working day.
            most = np.where(unseen, np.inf, most)
    if holiday[-1]:
        rest = row_medians(steady[weekend].T) * factor[-1] + offset[-1] if weekend.any() else 0 * expected
        least, most = np.fmin(least, rest), np.fmax(most, rest)
        least = np.minimum(least, HOLIDAY_SHARE * least)
    level = flat[-1, 0] if pattern == "none" else best[-LEVEL_DAYS:].mean()
    return Season(step, phase, pattern, row, holiday[row], fitted, float(level), expected, least, most)


def _recent_median(grid: Floats) -> Floats:
    """No pattern at all: the median of the day before, or of several where a day has few points."""
    daily = row_medians(grid)
    known = daily == daily
    width = min(-(-FLAT_POINTS // grid.shape[1]), LEVEL_DAYS, int(known.sum()))
    before = np.maximum(np.cumsum(known) - known, width)
    medians = row_medians(daily[known][before[:, None] - 1 - np.arange(width)])
    return np.repeat(medians[:, None], grid.shape[1], axis=1)


def _trend(grid: Floats, weekday: Ints) -> tuple[Floats, Floats]:
    """How the week before each day stood against the whole history: as a factor, or else as an offset."""
    known = grid == grid
    seen = grid[known]
    tamed = np.where(known, np.minimum(np.maximum(grid, quantile(seen, 0.02)), quantile(seen, 0.98)), 0)
    same = (weekday == np.arange(7)[:, None]).astype(float)
    typical = (same @ tamed / np.maximum(same @ known, 1))[weekday] * known
    sums = np.array([tamed.sum(axis=1), typical.sum(axis=1), known.sum(axis=1)])
    used = sums[2] > 0
    width = min(LEVEL_DAYS, int(used.sum()))
    before = np.maximum(np.cumsum(used) - used, width)
    got, due, count = sums[:, used][:, before[:, None] - 1 - np.arange(width)].sum(axis=2)[:, :, None]
    if tamed.min() >= 0 and due.min() > 0:
        return np.minimum(np.maximum(got / due, 0.25), 4), np.zeros_like(got)
    return np.ones_like(got), (got - due) / count


def _typical(grid: Floats, odd: Flags, pool: Ints) -> Floats:
    """For each cell, the median of its slot over the other days of its pool."""
    member = pool == np.arange(pool.max() + 1)[:, None]
    place = np.cumsum(member, axis=1)[pool, np.arange(len(pool))] - 1
    if odd.any():
        grid = np.where(odd & ((member.astype(float) @ odd)[pool] < HABIT), np.nan, grid)
    cube = np.full((len(member), grid.shape[1], place.max() + 1), np.nan)
    cube[pool, :, place] = grid
    return medians_of_others(cube.reshape(-1, cube.shape[2])).reshape(cube.shape)[pool, :, place]


def _error(grid: Floats, guess: Floats) -> float:
    return float(np.fmax(np.abs(grid - guess), 0).sum())
