"""Everything needed to evaluate one day's points, worked out once from the days before."""

import math
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.history import AnomalySpan, SeriesHistory
from driftline_detectors.stats.seasonal.medians import median, quantile
from driftline_detectors.stats.seasonal.pattern import fit_pattern
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.stats.seasonal.thresholds import fit_collapse, fit_noise, fit_thresholds
from driftline_detectors.stats.seasonal.tuning import DAY

LARGEST_SCORE = 1e6  # Scores stop here, so that one absurd value cannot swamp a running sum.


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
    anomalous = history.anomalous(clock) | (clock >= (ongoing.start if ongoing else math.inf))
    pattern = fit_pattern(clock, values, anomalous, today, settings.holidays)
    usual = ~(anomalous | pattern.holiday)
    if usual.sum() < 2:
        usual[:] = True
    # A level taken from the days before trails a trend by a steady amount.
    lag = median((values - pattern.fitted)[usual])
    fitted = pattern.fitted + lag
    noise = fit_noise(values[usual], fitted[usual])
    scores = np.clip((values - fitted) / np.maximum(noise.at(fitted), errors), -LARGEST_SCORE, LARGEST_SCORE)
    thresholds = fit_thresholds(scores, usual, clock, pattern, history.anomalies, settings.budget, noise.points)
    collapse = fit_collapse(values[usual], fitted[usual], pattern.row[usual], noise, settings.budget)
    expected, least, most = pattern.expected + lag, pattern.least + lag, pattern.most + lag
    slots = list(zip(expected.tolist(), least.tolist(), most.tolist(), noise.at(expected).tolist(), strict=True))
    seasonal, signed = pattern.kind != "none", bool(values.min() < 0)
    return Forecast(pattern.step, pattern.phase, seasonal, pattern.level + lag, signed, slots, thresholds, collapse)
