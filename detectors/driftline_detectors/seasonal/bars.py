"""How far a series may stray: its noise, and the bar for a point and for the mean of several."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.seasonal.history import DAY, Episode
from driftline_detectors.seasonal.robust import quantile
from driftline_detectors.seasonal.tuning import T

SPANS = (1, 4, 16, 64)


@dataclass(frozen=True)
class Noise:
    """The usual size of an error, which may grow with the expected value."""

    size: float
    power: float
    pad: float
    floor: float

    def at(self, expected: Floats) -> Floats:
        return np.maximum(self.size * (np.abs(expected) + self.pad) ** self.power, self.floor)


def learn_noise(values: Floats, fitted: Floats) -> Noise:
    floor = _resolution(values) * T.RES
    # Closed hours, at zero as expected, say nothing about the noise of open ones.
    if 24 <= np.count_nonzero(fitted) < len(fitted):
        values, fitted = values[fitted != 0], fitted[fitted != 0]
    error, height = np.abs(values - fitted), np.abs(fitted)
    pad = 0.1 * float(height.mean()) + floor
    upper, power = height > height.mean(), 0.0
    if 0.1 < upper.mean() < 0.9:
        rise = (height[upper].mean() + pad) / (height[~upper].mean() + pad)
        if rise > 1.2:
            growth = (quantile(error[upper], 0.75) + floor) / (quantile(error[~upper], 0.75) + floor)
            power = min(max(math.log(growth) / math.log(rise), 0), 1)
    return Noise(_sigma((error / (height + pad) ** power)[-T.RECENT :]), power, pad, floor)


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


def _sigma(errors: Floats) -> float:
    return quantile(errors, T.Q) / NormalDist().inv_cdf((1 + T.Q) / 2)


def learn_bars(
    scores: Floats, usual: Flags, row: Ints, clock: Floats, episodes: list[Episode], step: float, budget: float
) -> list[float]:
    """For falls and then for rises, the mean score that each span must pass. A span out of use has no finite bar."""
    spans = [span for span in SPANS if span * step <= DAY or span <= 4]
    scores = np.where(usual, scores, 0)
    total = np.concatenate([np.zeros(SPANS[-1]), np.cumsum(scores)])
    means = np.array([(total[SPANS[-1] :] - total[SPANS[-1] - span : -span]) / span for span in spans])
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    peaks = np.array([-np.minimum.reduceat(means, starts, axis=1), np.maximum.reduceat(means, starts, axis=1)])
    for episode in episodes:
        day = row[min(int(clock.searchsorted(episode.start)), len(row) - 1)]
        peaks[:, :, day] = np.maximum(peaks[:, :, day], np.reshape(episode.reach, (2, -1))[:, : len(spans)])
    peaks.sort(axis=2)
    rare, common = (peaks[:, :, round(share * (len(starts) - 1))].tolist() for share in (T.RARE, T.COMMON))

    thrift = math.log(1 / budget)
    margin = max(T.MARGIN + T.THRIFT * thrift, 1.1)
    bars = [math.inf] * (2 * len(SPANS))
    for k, span in enumerate(spans):
        sample = means[k][usual]
        looks = 90 * DAY / step / span
        z = -NormalDist().inv_cdf(min(T.ALPHA * budget / looks, 0.01))
        # A spread judged from few points may be too small: widen as Student's t does.
        z *= 1 + T.WIDEN * (z * z + 1) / (4 * max(len(sample) / span, 2))
        normal = z * max(_sigma(np.abs(sample[-T.RECENT * T.RM :])), span**-0.5)
        for side in (0, 1):
            seen = margin * rare[side][k]
            if span == 1:
                cap = max(T.CAPM * common[side][k], T.CAP * max(3600 / step, 1) ** T.CAPP)
                seen = min(seen, cap * max(1 + T.CAPT * thrift, 1))
            bars[side * len(SPANS) + k] = max(normal, seen)
    return bars
