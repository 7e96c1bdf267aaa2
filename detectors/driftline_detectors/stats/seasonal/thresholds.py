"""How far a series may stray before it alerts.

A score is a point's distance from its expected value, in units of noise. Falls and rises each have a bar for the
score of one point, and for the mean score of several.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.seasonal.history import DAY, FINEST_SLOT, Episode
from driftline_detectors.stats.seasonal.noise import Noise
from driftline_detectors.stats.seasonal.robust import quantile, sigma

SPANS = (1, 4, 16)
TAME = 6.0  # In a mean, scores past this count for less and less, so that one spike is not a shift.
BUDGET_SHARE = 0.05  # For each of the six bars. The rest is kept for noise that is not normal.
MARGIN = 1.7  # Over the extreme that one day in twenty reaches.
CEILING = 8.0  # For an hourly point: past this, only frequent extremes raise the bar.
CENSORED = 0.9  # An alert counts among the extremes as this share of its bar, so that it causes no deafness.


def learn_bars(
    scores: Floats,
    usual: Flags,
    row: Ints,
    clock: Floats,
    episodes: list[Episode],
    step: float,
    budget: float,
    points: int,
) -> list[float]:
    """The bar of each span, for falls and then for rises. A span out of use has no finite bar.

    Each is the highest of three: what normal noise allows, a margin over the series' own daily extremes, and a
    margin over what it reaches as a habit, alert or not.
    """
    spans = [span for span in SPANS if span * step <= DAY or span <= 4]
    means = _means(np.where(usual, scores, 0), spans)
    ordinary, every = _daily_extremes(means, row, clock, episodes)
    last = ordinary.shape[2] - 1
    records, rares, commons = (ordinary[:, :, day].tolist() for day in (last, round(0.95 * last), int(0.85 * last)))
    habits = every[:, :, max(min(int(0.8 * last), last - 3), 0)].tolist()
    # The extreme of a day's few points varies more than that of many: 0 for five-minute data, 1 for hourly.
    # Finer data needs more margin too, because its history is thinned and so understates its extremes.
    sparse = min(abs(math.log(step / FINEST_SLOT, 12)), 2)

    bars = [math.inf] * (2 * len(SPANS))
    for k, span in enumerate(spans):
        # Points that share a slot share the error of its median, which a thinned history cannot show.
        sharing = min(max(FINEST_SLOT / step, 1), span)
        spread = max(sigma(np.abs(means[k][usual])), ((1 + 0.25 * (sharing - 1)) / span) ** 0.5)
        normal = spread * _normal_bar(90 * DAY / step / span, points / span, budget)
        over_record = 1.25 + 0.15 * sparse if span == 1 else 1.15 + (0.35 if step > FINEST_SLOT else 0.15) * sparse
        for side in (0, 1):
            seen = min(MARGIN * rares[side][k], over_record * records[side][k])
            if span == 1:
                seen = min(seen, max(1.2 * commons[side][k], CEILING * max(3600 / step, 1) ** 0.5))
            # A smaller budget reaches further into whatever tail there is beyond a normal one.
            seen += 1.2 * math.log(1 / budget) * max(rares[side][k] - 2.3 * spread, 0)
            bars[side * len(SPANS) + k] = max(normal, seen, 1.3 * habits[side][k])
    return bars


def _normal_bar(looks: float, points: float, budget: float) -> float:
    # Daily series get few looks, but their errors are the least well known.
    z = -NormalDist().inv_cdf(min(BUDGET_SHARE * budget / max(looks, 500), 0.01))
    # A spread judged from few points may be too small: widen as Student's t does, for half as many points.
    return z * (1 + (z * z + 1) / (2 * max(points, 2)))


def _means(scores: Floats, spans: list[int]) -> Floats:
    """For each span, the trailing mean at each point."""
    longest = SPANS[-1]
    total = np.concatenate([np.zeros(longest), np.cumsum(TAME * np.arcsinh(scores / TAME))])
    return np.array([scores, *((total[longest:] - total[longest - span : -span]) / span for span in spans[1:])])


def _daily_extremes(means: Floats, row: Ints, clock: Floats, episodes: list[Episode]) -> tuple[Floats, Floats]:
    """By side and span, in rising order: first with alerts censored, then with them at full size."""
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    ordinary = np.array([-np.minimum.reduceat(means, starts, axis=1), np.maximum.reduceat(means, starts, axis=1)])
    every = ordinary.copy()
    if episodes:
        days = row[np.minimum(clock.searchsorted([episode.start for episode in episodes]), len(row) - 1)]
        figures = np.array([[episode.reach for episode in episodes], [episode.bars for episode in episodes]])
        reach, bars = figures.reshape(2, -1, 2, len(SPANS))[..., : len(means)]
        np.maximum.at(every.transpose(2, 0, 1), days, reach)
        np.maximum.at(ordinary.transpose(2, 0, 1), days, np.minimum(reach, CENSORED * bars))
    return np.sort(ordinary), np.sort(every)


@dataclass(frozen=True)
class Collapse:
    """A fall to this share of the expected value is far past any seen, where at least `above` is expected."""

    share: float
    above: float


def learn_collapse(values: Floats, fitted: Floats, row: Ints, noise: Noise, budget: float) -> Collapse:
    """The margin over daily extremes again, on a log scale: there even a noisy series is far from zero."""
    above = max(30 * noise.floor, 0.2 * float(fitted.mean()))
    large = fitted >= above
    if large.sum() < 48 or values.min() < 0:
        return Collapse(0.0, math.inf)
    lows = np.minimum.reduceat(values[large] / fitted[large], np.flatnonzero(np.diff(row[large], prepend=-1)))
    share = 0.25 * min(budget, 1) ** 0.5 * min(quantile(lows, 0.1), 1) ** MARGIN
    return Collapse(share, above if share > 0.002 else math.inf)
