"""How large a series' ordinary errors are."""

import math
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.medians import quantile, sigma

_ROUNDING = 1e-9  # Values that differ by less than this share are the same.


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


def fit_noise(values: Floats, fitted: Floats) -> NoiseModel:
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
