"""One departure from the usual, from its first point until the series recovers or settles."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftline_detectors.finding import Finding
from driftline_detectors.seasonal.history import DAY, Episode, History
from driftline_detectors.seasonal.robust import median
from driftline_detectors.seasonal.tuning import T

POINTS_KEPT = 288
EVIDENCE = 3.0  # Log odds for "back to normal" over "still faulty".
MISFIT = 3.0  # In units of noise: past this, the old pattern does not describe the new level.


class Point(NamedTuple):
    time: float
    clock: float
    value: float
    expected: float
    noise: float


@dataclass
class Event:
    rising: bool
    since: float
    episode: Episode
    points: list[Point]
    count: int = 0
    age: float = 0.0
    """Time spent in the event, without the gaps in the data."""
    worst: float = 0.0
    finding: Finding | None = None
    """None while nobody has been told: the side is not watched, or the series is only being learned."""
    calm: int = 0
    calm_for: float = 0.0
    evidence: float = 0.0
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """Of the values and the expected values, over the points that were out of line."""

    def follow(self, point: Point, score: float, strained: bool, elapsed: float) -> None:
        self.points.append(point)
        del self.points[:-POINTS_KEPT]
        self.count += 1
        self.age += elapsed
        if strained:
            self.episode.end = point.clock
            self.calm, self.calm_for, self.evidence = 0, 0.0, 0.0
            self.sums = [self.sums[0] + point.value, self.sums[1] + point.expected]
            return
        self.calm += 1
        self.calm_for += elapsed
        got, due = self.sums
        if 0 <= got < due:
            # Half of a quiet night looks like a quiet night, so it is no evidence that a fall is over.
            fault = (got / due - 1) * point.expected / point.noise
            self.evidence = max(self.evidence + fault * (fault / 2 - score), 0.0)
        else:
            self.evidence = EVIDENCE

    def recovered(self, step: float) -> bool:
        enough = self.calm >= T.CALM or self.calm_for >= 2 * DAY
        return enough and self.calm_for >= T.CALMFOR and self.evidence >= EVIDENCE

    def settled(self) -> bool:
        """A day of dense data, three days of hourly data, or a week of daily data."""
        return (self.count >= T.SETTLE and self.age >= DAY) or (self.count >= 7 and self.age >= T.SETTLED * DAY)

    def move_level(self, history: History) -> None:
        """Make the event's level the usual one: scale or shift the past to it, or start afresh if neither fits."""
        _, _, values, expected, noise = np.array(self.points[len(self.points) // 2 :]).T
        moves = [(1.0, median(values - expected))]
        if expected.min() >= 0 and expected.sum() > 0 and 0.1 < values.sum() / expected.sum() < 10:
            moves.append((float(values.sum() / expected.sum()), 0.0))
        misfit = {
            move: float(np.mean(np.abs(values - move[0] * expected - move[1]) / noise)) / move[0] for move in moves
        }
        # A Laplace likelihood, in which scaling the level scales the noise too.
        best = min(moves, key=lambda move: misfit[move] + math.log(move[0]))
        if len(values) < 4:
            best = moves[-1]
        if misfit[best] > T.MISFIT or (len(values) < 4 and not values.any()):
            history.forget(self.episode.start)
        else:
            history.restate(self.episode.start, *best)
