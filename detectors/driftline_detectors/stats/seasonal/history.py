"""The last few weeks of a series, kept on its own wall clock so that a clock change moves no slot."""

from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np

from driftline_detectors.finding import Flags, Floats

DAY = 86400.0
FINEST_SLOT = 300.0
DAYS_KEPT = 42
POINTS_KEPT = 84  # A daily series needs more than six weeks to show its spread.
UNTHINNED = 4096  # Behind this many points, one point a slot is kept.
BATCH = 1024


def date_of(day: float) -> date:
    return date(1970, 1, 1) + timedelta(days=day)


@dataclass
class Episode:
    """A stretch that was out of the ordinary, and so must not become the ordinary."""

    start: float
    end: float
    bars: list[float]
    reach: list[float]
    """The bars as it began, and how far it went: one figure per span, for falls and then for rises."""


@dataclass
class History:
    points: Floats = field(default_factory=lambda: np.empty(0))
    """Wall-clock time, value and noise of each point in turn."""
    fresh: list[float] = field(default_factory=list)
    """The newest points, laid out alike. Growing an array by one point would copy it all."""
    episodes: list[Episode] = field(default_factory=list)

    def add(self, clock: float, value: float, noise: float) -> None:
        self.fresh += (clock, value, noise)
        if len(self.fresh) >= 3 * BATCH:
            self.table()

    def table(self) -> Floats:
        """One row a point, after dropping what is too old. Only days with data count, so a gap ages nothing."""
        table = np.concatenate([self.points, self.fresh]).reshape(-1, 3)
        new_days = np.flatnonzero(np.diff(table[:, 0] // DAY) > 0) + 1
        if len(new_days) >= DAYS_KEPT:
            table = table[max(0, min(new_days[-DAYS_KEPT], len(table) - POINTS_KEPT)) :]
        if len(table) > UNTHINNED:
            keep = np.diff(table[:, 0] // FINEST_SLOT, prepend=-np.inf) != 0
            keep[-UNTHINNED:] = True
            table = table[keep]
        self.points, self.fresh = table.ravel(), []
        self.episodes = [episode for episode in self.episodes if episode.end >= table[0, 0]]
        return table

    def unusual(self, clock: Floats) -> Flags:
        flags = np.zeros(len(clock), bool)
        for episode in self.episodes:
            flags |= (clock >= episode.start) & (clock <= episode.end)
        return flags

    def restate(self, before: float, factor: float, offset: float) -> None:
        """Bring earlier points to a new level, so that their pattern still serves."""
        table = self.table()
        old = table[:, 0] < before
        table[old, 1] = table[old, 1] * factor + offset
        self.points = table.ravel()

    def forget(self, before: float) -> None:
        table = self.table()
        self.points = table[table[:, 0] >= min(before, table[-1, 0])].ravel()
        self.episodes = []
