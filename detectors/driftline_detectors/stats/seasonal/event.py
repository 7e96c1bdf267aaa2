"""One departure from the usual, from its first point until the series recovers or settles."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.seasonal.history import DAY, Episode, History
from driftline_detectors.stats.seasonal.robust import median

POINTS_KEPT = 288
EVIDENCE = 5.0  # Log odds for "back to normal" over "still faulty".
PLAIN = 5.0  # In units of noise: a fault whose absence shows in a single point.
FAINT = 0.1  # A point in which the fault would have less than this share of its size cannot end the event.
STILL_THERE = 0.75  # Nor can a point that still has this share of the fault.
CLEAR = 2.0  # In units of noise: an expected value above this is clearly not zero.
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
    hold: int
    """The calm points that it takes to close."""
    count: int = 0
    age: float = 0.0
    """Time spent in the event, without the gaps in the data."""
    worst: float = 0.0
    finding: Finding | None = None
    """None while nobody has been told: the side is not watched, or the series is only being learned."""
    calm: int = 0
    calm_for: float = 0.0
    evidence: float = 0.0
    shown: bool = False
    """Whether the latest point is itself evidence that the fault is over."""
    height: float = 0.0
    """The recent score of the points that were out of line."""
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """Of the values and the expected values, over the points that were out of line."""

    def add(self, point: Point, elapsed: float) -> None:
        self.points.append(point)
        del self.points[:-POINTS_KEPT]
        self.count += 1
        self.age += elapsed

    def follow(self, point: Point, likeliest: float, score: float, strained: bool, elapsed: float) -> None:
        """`likeliest` differs from the point's expected value on a day for which a whole range is expected."""
        self.add(point, elapsed)
        got, due = self.sums
        fault = self._fault_at(point)
        # After a gross fault the longer spans stay high for a while, though the points are plainly back.
        if strained and not (abs(fault) > PLAIN and abs(score) < PLAIN / 2):
            self.episode.end = point.clock
            self.calm, self.calm_for, self.evidence, self.shown = 0, 0.0, 0.0, False
            self.sums = [got + point.value, due + point.expected]
            self.height += (score - self.height) / min(self.count, 4)
            return
        self.calm += 1
        self.calm_for += elapsed
        # A holiday or a first weekend accepts so much that the fault itself may pass for normal.
        if fault * (point.expected - likeliest) / point.noise > fault**2 / 2:
            fault = 0.0
        self.evidence = max(self.evidence + fault * (fault / 2 - score), 0.0)
        self.shown = fault * score < STILL_THERE * fault**2 and abs(fault) >= min(FAINT * abs(self.height), 1)

    def _fault_at(self, point: Point) -> float:
        """The score that the fault would give this point. Traffic that has halved or doubled is still zero at night."""
        got, due = self.sums
        if got < 0 or due <= 0:
            return self.height
        scaled = (got / due - 1) * point.expected / point.noise
        if got < due:
            return scaled
        # A spike where next to nothing was expected is no multiple of anything.
        return min(max(scaled, 0), self.height) if self.height > CLEAR * (got / due - 1) else self.height

    def recovered(self) -> bool:
        enough = self.calm >= self.hold or self.calm_for >= 2 * DAY
        return enough and self.calm_for >= 3 * 3600 and self.evidence >= EVIDENCE

    def settled(self) -> bool:
        """A day of dense data, three days of hourly data, or a week of daily data."""
        return (self.count >= POINTS_KEPT and self.age >= DAY) or (self.count >= 7 and self.age >= 3 * DAY)

    def latest(self) -> Floats:
        """Value, expected value and noise over the later half of the event. Closed hours do not count towards half."""
        table = np.array(self.points).T[2:]
        weight = np.cumsum(np.abs(table[1]) + 1e-100)
        return table[:, weight > weight[-1] / 2]

    def faded(self) -> bool:
        """Whether the later half is, on the whole, back at the old level."""
        values, expected, noise = self.latest()
        weight = np.abs(expected) + 1e-100
        return bool(abs(weight @ (values - expected)) < 0.5 * (weight @ noise))

    def moves(self) -> list[tuple[float, float]]:
        """The ways, as factor and offset, to get from the old level to this one."""
        values, expected, _ = self.latest()
        moves = [(1.0, median(values - expected))]
        if expected.min() >= 0 and 0 <= values.sum() < 100 * expected.sum():
            moves.append((float(values.sum() / expected.sum()), 0.0))
        return moves

    def move_level(self, history: History, patterned: bool) -> None:
        """Make this level the usual one: scale or shift the past to it, or start afresh if its pattern is gone."""
        values, expected, noise = self.latest()
        misfit = {
            (factor, offset): float(np.mean(np.abs(values - factor * expected - offset) / noise)) / factor
            for factor, offset in self.moves()
            if factor > 0.01
        }
        # A Laplace likelihood, in which scaling the level scales the noise too.
        best = min(misfit, key=lambda move: misfit[move] + math.log(move[0]))
        if patterned and misfit[best] > MISFIT:
            history.forget(self.episode.start)
        else:
            history.restate(self.episode.start, *best)
