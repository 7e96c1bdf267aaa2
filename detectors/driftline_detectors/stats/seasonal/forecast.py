"""Everything needed to evaluate one day's points, worked out from the days before: pattern, noise and thresholds."""

import math
from dataclasses import dataclass
from datetime import datetime
from statistics import NormalDist
from zoneinfo import ZoneInfo

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.history import AnomalySpan, SeriesHistory
from driftline_detectors.stats.seasonal.pattern import Pattern, fit_pattern, median, quantile, sigma
from driftline_detectors.stats.seasonal.tuning import DAY, FINEST_SLOT, HOUR, SOFT_CLIP, SPANS, SeasonalSettings

_ROUNDING = 1e-9  # Values that differ by less than this share are the same.

# Nearly all places that change their clocks do so on the same day as one of these.
_PLACES = [ZoneInfo(name) for name in ("Europe/Berlin", "America/New_York", "Australia/Sydney")]


@dataclass(frozen=True)
class Forecast:
    step: float
    phase: float
    seasonal: bool
    """Whether the series has a daily or weekly pattern."""
    level: float
    signed: bool
    """Whether the series goes below zero."""
    slots: list[tuple[float, float, float, float]]
    """The expected value, the least and most that count as expected, and the size of the noise."""
    thresholds: list[float]
    collapse: tuple[float, float]

    def thresholds_at(self, expected: float, spread: float, error: float) -> list[float]:
        """For one point. However noisy a series is, its collapse is past the threshold."""
        share, above = self.collapse
        fall = expected * (1 - share)
        if expected >= above and tuning.COLLAPSE_ERRORS * error < fall < self.thresholds[0] * spread:
            return [fall / spread, *self.thresholds[1:]]
        return self.thresholds

    def at(self, clock: float) -> tuple[float, float, float, float]:
        count = len(self.slots)
        return self.slots[math.floor(clock * (count / DAY) - self.phase + 0.5) % count]


def days_to_learn(clock: Floats) -> int:
    """How many more days of data are needed, at the pace so far."""
    days = float(np.minimum(np.abs(np.diff(clock)), DAY).sum()) / DAY
    pace = len(clock) / days if days else math.inf
    dense = max(tuning.DAYS_NEEDED - days, (tuning.POINTS_NEEDED - len(clock)) / pace)
    return max(math.ceil(min(dense, tuning.SPARSE_DAYS_NEEDED - days)), 0)


def forecast_day(
    history: SeriesHistory, ongoing: AnomalySpan | None, today: int, settings: SeasonalSettings
) -> Forecast | None:
    """None while there is too little history."""
    clock, values, errors = np.ascontiguousarray(history.table())
    if days_to_learn(clock):
        # A constant series has no pattern to wait for, unless it is at zero, as a closed shop is.
        constant = values.min() == quantile(values, tuning.CONSTANT_SHARE) != 0
        if not constant or len(values) < tuning.CONSTANT_POINTS_NEEDED:
            return None
    anomalous = clock >= (ongoing.start if ongoing else math.inf)
    for span in history.anomalies:
        anomalous |= (clock >= span.start) & (clock <= span.end)
    pattern = fit_pattern(clock, values, anomalous, today, settings.holidays)
    usual = ~(anomalous | pattern.holiday)
    if usual.sum() < 2:
        usual[:] = True
    # A level taken from the days before trails a trend by a steady amount.
    lag = median((values - pattern.fitted)[usual])
    fitted = pattern.fitted + lag
    noise = _fit_noise(values[usual], fitted[usual])
    scores = (values - fitted) / np.maximum(noise.at(fitted), errors)
    thresholds = _fit_thresholds(scores, usual, clock, pattern, history.anomalies, settings.budget, noise.points)
    collapse = _fit_collapse(values[usual], fitted[usual], pattern.row[usual], noise, settings.budget)
    expected, least, most = pattern.expected + lag, pattern.least + lag, pattern.most + lag
    slots = list(zip(expected.tolist(), least.tolist(), most.tolist(), noise.at(expected).tolist(), strict=True))
    level, signed = pattern.level + lag, bool(values.min() < 0)
    return Forecast(pattern.step, pattern.phase, pattern.seasonal, level, signed, slots, thresholds, collapse)


@dataclass(frozen=True)
class NoiseModel:
    """The size of an error is `size * (|expected| + pad) ** power`, and never less than `floor`."""

    size: float
    power: float
    pad: float
    floor: float
    points: int
    """How many errors this was learned from."""

    def at(self, expected: Floats) -> Floats:
        return np.maximum(self.size * (np.abs(expected) + self.pad) ** self.power, self.floor)


def _fit_noise(values: Floats, fitted: Floats) -> NoiseModel:
    """Errors are the same at every level (power 0), grow as counts do (a half), or in proportion (1)."""
    floor = _resolution(values)
    # Closed hours, at zero as expected, say nothing about the noise of open ones.
    if 2 <= np.count_nonzero(fitted) < len(fitted):
        values, fitted = values[fitted != 0], fitted[fitted != 0]
    error, height = np.abs(values - fitted), np.abs(fitted)
    mean = float(height.mean())
    pad, upper, power = max(tuning.NOISE_PAD * mean, float(error.mean())) + floor, height > mean, 0.0
    if tuning.GROWTH_SHARE < upper.mean() < 1 - tuning.GROWTH_SHARE:
        rise = (height[upper].mean() + pad) / (height[~upper].mean() + pad)
        if rise > tuning.GROWTH_RATIO:
            growth = (quantile(error[upper], 0.75) + floor) / (quantile(error[~upper], 0.75) + floor)
            power = min(max(math.log(growth) / math.log(rise), 0), 1)
    scaled = error / (height + pad) ** power
    # A series that is exact except for its bursts is measured by its bursts.
    size = max(sigma(scaled[-tuning.NOISE_POINTS :]), tuning.BURST_SHARE * quantile(scaled, tuning.BURST_QUANTILE))
    return NoiseModel(size, power, pad, floor, len(scaled))


def _resolution(values: Floats) -> float:
    """The smallest move that the series can make. Without it, any move of a constant series would alert."""
    ordered = np.sort(values)
    moves = np.diff(ordered)
    moves = moves[moves > _ROUNDING * np.abs(ordered[1:])]
    size = abs(float(ordered[len(ordered) // 2]))
    finest = float(moves.min(initial=math.inf))
    if len(moves) < tuning.FEWEST_MOVES:
        finest = min(finest, 1.0 if size.is_integer() else tuning.FLAT_NOISE * size)
    return max(finest, _ROUNDING * size, 1e-100)


def _fit_thresholds(
    scores: Floats, usual: Flags, clock: Floats, pattern: Pattern, past: list[AnomalySpan], budget: float, points: int
) -> list[float]:
    """The threshold of each span, for falls and then for rises. It is infinite for a span that is not used.

    Each is the highest of three: what normal noise allows, a margin over the series' own daily extremes, and a
    margin over what it reaches on many days, whether that alerted or not.
    """
    step = pattern.step
    spans = [span for span in SPANS if span * step <= DAY or span <= SPANS[1]]
    scores, longest = np.where(usual, scores, 0).clip(-tuning.LARGEST_SCORE, tuning.LARGEST_SCORE), SPANS[-1]
    total = np.concatenate([np.zeros(longest), np.cumsum(SOFT_CLIP * np.arcsinh(scores / SOFT_CLIP))])
    means = np.array([scores, *((total[longest:] - total[longest - span : -span]) / span for span in spans[1:])])
    censored, uncensored = _daily_extremes(means, pattern.row, clock, past)
    last = censored.shape[2] - 1
    ranks = (last, round(tuning.RARE_DAY * last), int(tuning.COMMON_DAY * last))
    record, rare, common = (censored[:, :, rank].tolist() for rank in ranks)
    repeated = uncensored[:, :, max(min(int(tuning.REPEATED_DAY * last), last - tuning.REPEATS_LEARNED), 0)].tolist()
    # The extreme of a day's few points varies more than that of many: 0 for five-minute data, 1 for hourly.
    # Finer data needs more margin too, because its history is thinned and so understates its extremes.
    sparse = min(abs(math.log(step / FINEST_SLOT, HOUR / FINEST_SLOT)), 2)
    ceiling = tuning.POINT_CEILING * max(HOUR / step, 1) ** 0.5

    thresholds = [math.inf] * (2 * len(SPANS))
    for k, span in enumerate(spans):
        # Points that share a slot share the error of its median, which a thinned history cannot show.
        shared = tuning.SLOT_CORRELATION * (min(max(FINEST_SLOT / step, 1), span) - 1)
        spread = max(sigma(np.abs(means[k][usual])), ((1 + shared) / span) ** 0.5)
        normal = spread * _normal_threshold(90 * DAY / step / span, points / span, budget)
        margin = tuning.MEAN_RECORD_MARGIN if k else tuning.POINT_RECORD_MARGIN
        margin += (tuning.SPARSE_MEAN_MARGIN if k and step > FINEST_SLOT else tuning.STEP_MARGIN) * sparse
        for side in (0, 1):
            seen = min(tuning.RARE_MARGIN * rare[side][k], margin * record[side][k])
            if span == 1:
                seen = min(seen, max(tuning.COMMON_MARGIN * common[side][k], ceiling))
            seen += tuning.TAIL_GROWTH * math.log(1 / budget) * max(rare[side][k] - tuning.NORMAL_RARE * spread, 0)
            thresholds[side * len(SPANS) + k] = max(normal, seen, tuning.REPEATED_MARGIN * repeated[side][k])
    return thresholds


def _normal_threshold(tests: float, points: float, budget: float) -> float:
    chance = min(tuning.BUDGET_SHARE * budget / max(tests, tuning.FEWEST_TESTS), tuning.LARGEST_CHANCE)
    z = -NormalDist().inv_cdf(chance)
    # A spread measured on few points may be too small: widen as Student's t does, for half as many points.
    return z * (1 + (z * z + 1) / (2 * max(points, 2)))


def _daily_extremes(means: Floats, row: Ints, clock: Floats, past: list[AnomalySpan]) -> tuple[Floats, Floats]:
    """By side and span, in rising order: first with anomalies censored, then with them at full size."""
    starts = row.searchsorted(np.arange(row[-1] + 1))
    censored = np.array([-np.minimum.reduceat(means, starts, axis=1), np.maximum.reduceat(means, starts, axis=1)])
    uncensored = censored.copy()
    if past:
        days = row[np.minimum(clock.searchsorted([span.start for span in past]), len(row) - 1)]
        both = np.array([[span.peaks for span in past], [span.thresholds for span in past]])
        peaks, thresholds = both.reshape(2, -1, 2, len(SPANS))[..., : len(means)]
        np.maximum.at(uncensored.transpose(2, 0, 1), days, peaks)
        np.maximum.at(censored.transpose(2, 0, 1), days, np.minimum(peaks, tuning.CENSORED * thresholds))
    return np.sort(censored), np.sort(uncensored)


def _fit_collapse(values: Floats, fitted: Floats, row: Ints, noise: NoiseModel, budget: float) -> tuple[float, float]:
    """The share of the expected value to which a fall is far past any seen, and the least expected value for that.

    This is the margin over daily extremes again, on a log scale: there even a noisy series is far from zero.
    """
    above = max(tuning.COLLAPSE_FLOORS * noise.floor, tuning.COLLAPSE_MEAN * float(fitted.mean()))
    large = fitted >= above
    if large.sum() < tuning.POINTS_NEEDED or values.min() < 0:
        return 0.0, math.inf
    lows = np.minimum.reduceat(values[large] / fitted[large], np.flatnonzero(np.diff(row[large], prepend=-1)))
    low = min(quantile(lows, tuning.COLLAPSE_DAY), 1)
    share = tuning.COLLAPSE_SHARE * min(budget, 1) ** 0.5 * low**tuning.RARE_MARGIN
    return share, above if share > tuning.SMALLEST_COLLAPSE else math.inf


@dataclass
class DaylightSaving:
    """Follows a series in UTC whose users change their clocks: both are tried for a few days, and the better stays."""

    shift: float = 0.0
    """Seconds to add to UTC."""
    change: float = 0.0
    until: float = 0.0
    errors: tuple[float, float] = (0.0, 0.0)
    """Without the change, and with it."""

    def begin_day(self, time: float) -> None:
        if self.change and time >= self.until:
            self.shift, self.change, self.errors = self.best(), 0.0, (0.0, 0.0)
        for place in () if self.change else _PLACES:
            before, after = (datetime.fromtimestamp(at, place).utcoffset() for at in (time - 2 * DAY, time + DAY))
            if before is not None and after is not None and before != after and time >= self.until:
                self.change, self.until = (after - before).total_seconds(), time + tuning.CLOCK_TRIAL

    def best(self) -> float:
        return self.shift + self.change * (self.errors[1] < tuning.CLOCK_GAIN * self.errors[0])

    def try_both(self, time: float, value: float, forecast: Forecast) -> tuple[float, float]:
        """Notes how each clock fits a point, and gives the least and the most that is expected by either."""
        kept, moved = forecast.at(time + self.shift), forecast.at(time + self.shift + self.change)
        moved = kept if math.isinf(moved[2]) else moved  # That slot cannot be evaluated yet.
        self.errors = (self.errors[0] + abs(value - kept[0]), self.errors[1] + abs(value - moved[0]))
        return min(kept[1], moved[1]), max(kept[2], moved[2])
