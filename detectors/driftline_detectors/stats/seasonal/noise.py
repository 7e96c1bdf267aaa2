"""How large a series' ordinary errors are."""

import math
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.stats.seasonal.robust import quantile, sigma

RECENT = 1008  # Points. Dense series change their noise within days, and have enough points to show it.


@dataclass(frozen=True)
class Noise:
    """The size of an error is `size * (|expected| + pad) ** power`, and never less than `floor`."""

    size: float
    power: float
    pad: float
    floor: float
    points: int
    """How many errors this was learned from."""

    def at(self, expected: Floats) -> Floats:
        return np.maximum(self.size * (np.abs(expected) + self.pad) ** self.power, self.floor)


def learn_noise(values: Floats, fitted: Floats) -> Noise:
    """Errors are the same at every level (power 0), grow as counts do (a half), or in proportion (1)."""
    floor = _resolution(values)
    # Closed hours, at zero as expected, say nothing about the noise of open ones.
    if 2 <= np.count_nonzero(fitted) < len(fitted):
        values, fitted = values[fitted != 0], fitted[fitted != 0]
    error, height = np.abs(values - fitted), np.abs(fitted)
    # An expected value may be low by chance, and must not promise a precision that it lacks.
    pad = max(0.1 * float(height.mean()), float(error.mean())) + floor
    upper, power = height > height.mean(), 0.0
    if 0.1 < upper.mean() < 0.9:
        rise = (height[upper].mean() + pad) / (height[~upper].mean() + pad)
        if rise > 1.2:
            growth = (quantile(error[upper], 0.75) + floor) / (quantile(error[~upper], 0.75) + floor)
            power = min(max(math.log(growth) / math.log(rise), 0), 1)
    even = error / (height + pad) ** power
    # A series that is exact but for its bursts is measured by its bursts.
    size = max(sigma(even[-RECENT:]), 0.03 * quantile(even, 0.98))
    return Noise(size, power, pad, floor, len(even))


def _resolution(values: Floats) -> float:
    """The smallest move the series can make. Without it, any wobble of a flat line would alert."""
    ordered = np.sort(values)
    moves = np.diff(ordered)
    moves = moves[moves > 1e-9 * np.abs(ordered[1:])]
    size = abs(float(ordered[len(ordered) // 2]))
    finest = float(moves.min()) if len(moves) else math.inf
    if len(moves) < 3:
        finest = min(finest, 1.0 if size.is_integer() else 0.01 * size)
    return max(finest, 1e-9 * size, 1e-100)
