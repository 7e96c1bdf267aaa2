"""Everything needed to judge one day's points, worked out once from the days before."""

import math
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.stats.seasonal.history import DAY, Episode, History
from driftline_detectors.stats.seasonal.noise import learn_noise
from driftline_detectors.stats.seasonal.robust import median, quantile
from driftline_detectors.stats.seasonal.season import learn_season
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.stats.seasonal.thresholds import Collapse, learn_bars, learn_collapse

DAYS_NEEDED, POINTS_NEEDED = 2, 48
SPARSE_DAYS_NEEDED = 14
CONSTANT_POINTS_NEEDED = 100
WILDEST = 1e6  # Scores stop here, so that one absurd value cannot swamp a running sum.


@dataclass(frozen=True)
class Outlook:
    step: float
    phase: float
    pattern: str
    level: float
    signed: bool
    """Whether the series goes below zero."""
    slots: list[tuple[float, float, float, float]]
    """The expected value, the least and most that are as good as expected, and the size of the noise."""
    bars: list[float]
    collapse: Collapse

    def bars_at(self, expected: float, spread: float, error: float) -> list[float]:
        """The bars for one point. However noisy a series is, its collapse is past the bar."""
        room = expected * (1 - self.collapse.share)
        if expected < self.collapse.above or not 4 * error < room < self.bars[0] * spread:
            return self.bars
        return [room / spread, *self.bars[1:]]

    def at(self, clock: float) -> tuple[float, float, float, float]:
        count = len(self.slots)
        return self.slots[math.floor(clock * (count / DAY) - self.phase + 0.5) % count]


def days_to_learn(clock: Floats) -> int:
    """How many more days of data are needed, at the pace so far."""
    days = float(np.minimum(np.abs(np.diff(clock)), DAY).sum()) / DAY
    pace = len(clock) / days if days else math.inf
    dense = max(DAYS_NEEDED - days, (POINTS_NEEDED - len(clock)) / pace)
    return max(math.ceil(min(dense, SPARSE_DAYS_NEEDED - days)), 0)


def look_ahead(history: History, ongoing: Episode | None, today: int, settings: SeasonalSettings) -> Outlook | None:
    """The outlook for a day, or None while there is too little to go on."""
    clock, values, errors = history.table().T.copy()
    if days_to_learn(clock):
        # A line that has never moved has no pattern to wait for, unless it is a closed shop's zero.
        constant = len(values) >= CONSTANT_POINTS_NEEDED and values.min() == quantile(values, 0.99) != 0
        if not constant:
            return None
    unusual = history.unusual(clock)
    if ongoing:
        unusual |= clock >= ongoing.start
    season = learn_season(clock, values, unusual, today, settings.holidays)
    usual = ~(unusual | season.holiday)
    if usual.sum() < 2:
        usual[:] = True
    # A level taken from the days before trails a trend by a steady amount.
    lag = median((values - season.fitted)[usual])
    fitted = season.fitted + lag
    noise = learn_noise(values[usual], fitted[usual])
    scores = np.clip((values - fitted) / np.maximum(noise.at(fitted), errors), -WILDEST, WILDEST)
    bars = learn_bars(scores, usual, season.row, clock, history.episodes, season.step, settings.budget, noise.points)
    collapse = learn_collapse(values[usual], fitted[usual], season.row[usual], noise, settings.budget)
    expected, least, most = season.expected + lag, season.least + lag, season.most + lag
    slots = list(zip(expected.tolist(), least.tolist(), most.tolist(), noise.at(expected).tolist(), strict=True))
    return Outlook(
        season.step, season.phase, season.pattern, season.level + lag, bool(values.min() < 0), slots, bars, collapse
    )
