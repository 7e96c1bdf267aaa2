"""Everything needed to judge one day's points, worked out once from the days before."""

import math
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.seasonal.bars import learn_bars, learn_noise
from driftline_detectors.seasonal.history import DAY, Episode, History
from driftline_detectors.seasonal.robust import median, quantile
from driftline_detectors.seasonal.season import learn_season
from driftline_detectors.seasonal.settings import SeasonalSettings
from driftline_detectors.seasonal.tuning import T

DAYS_NEEDED, POINTS_NEEDED = 3, 48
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

    def at(self, clock: float) -> tuple[float, float, float, float]:
        count = len(self.slots)
        return self.slots[math.floor(clock * (count / DAY) - self.phase + 0.5) % count]


def days_to_learn(clock: Floats, today: int) -> int:
    """How many more days of data are needed, at the pace so far."""
    days = np.unique(clock // DAY)
    whole = int((days < today).sum())
    pace = max(len(clock) / max(len(days), 1), 1)
    dense = max(DAYS_NEEDED - whole, math.ceil((POINTS_NEEDED - len(clock)) / pace))
    return max(min(dense, SPARSE_DAYS_NEEDED - whole), 0)


def look_ahead(history: History, ongoing: Episode | None, today: int, settings: SeasonalSettings) -> Outlook | None:
    """The outlook for a day, or None while there is too little to go on."""
    clock, values, errors = history.table().T.copy()
    if len(clock) < POINTS_NEEDED or clock[-POINTS_NEEDED] - clock[1] < DAYS_NEEDED * DAY:
        # A line that has never moved has no pattern to wait for, unless it is a closed shop's zero.
        constant = len(values) >= CONSTANT_POINTS_NEEDED and values.min() == quantile(values, 0.99) != 0
        if not constant and (len(clock) < 2 or days_to_learn(clock, today)):
            return None
    unusual = history.unusual(clock)
    if ongoing:
        unusual |= clock >= ongoing.start
    season = learn_season(clock, values, unusual, today, settings.holidays)
    usual = ~(unusual | season.holiday)
    if usual.sum() < 2:
        usual[:] = True
    # A level taken from the days before trails a trend by a steady amount.
    lag = median((values - season.fitted)[usual]) * T.LAG
    fitted = season.fitted + lag
    noise = learn_noise(values[usual], fitted[usual])
    scores = np.clip((values - fitted) / np.maximum(noise.at(fitted), errors), -WILDEST, WILDEST)
    bars = learn_bars(scores, usual, season.row, clock, history.episodes, season.step, settings.budget)
    expected, least, most = season.expected + lag, season.least + lag, season.most + lag
    slots = list(zip(expected.tolist(), least.tolist(), most.tolist(), noise.at(expected).tolist(), strict=True))
    return Outlook(season.step, season.phase, season.pattern, season.level + lag, bool(values.min() < 0), slots, bars)
