"""The last few weeks of a series, and its anomalies. Times are on its local clock: a clock change moves no slot."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.pattern import median
from driftline_detectors.stats.seasonal.tuning import DAY, DAYS_KEPT, POINTS_KEPT, SeasonalSettings
from driftline_detectors.wording import moment, numbers

_BUFFERED = 1024  # Points that are added to the array at once. Adding each by itself would copy the whole array.


@dataclass
class AnomalySpan:
    """When an anomaly lasted. Its points are left out of what is learned."""

    start: float
    end: float
    thresholds: list[float]
    peaks: list[float]
    """The thresholds as it began, and its highest scores: one for each span, for falls and then for rises."""


@dataclass
class SeriesHistory:
    points: list[Floats] = field(default_factory=lambda: [np.empty(0), np.empty(0)])
    """The older part of `table`. Standard errors are left out if all are zero: a third of most KPIs' memory."""
    buffer: list[float] = field(default_factory=list)
    """The local time, value and standard error of each newer point in turn."""
    anomalies: list[AnomalySpan] = field(default_factory=list)

    def add(self, clock: float, value: float, error: float) -> None:
        self.buffer += (clock, value, error)
        if len(self.buffer) >= 3 * _BUFFERED:
            self.compact()

    def table(self) -> Floats:
        """Three rows: local times, values and standard errors."""
        older = [*self.points, np.zeros(len(self.points[0]))][:3]
        return np.concatenate([older, np.reshape(self.buffer, (-1, 3)).T], axis=1)

    def compact(self) -> None:
        """Drops and thins old points. Only days with data count, so a gap ages nothing."""
        table = self.table()
        new_days = np.flatnonzero(np.diff(table[0] // DAY) > 0) + 1
        if len(new_days) >= DAYS_KEPT:
            table = table[:, max(0, min(new_days[-DAYS_KEPT], table.shape[1] - POINTS_KEPT)) :]
        if table.shape[1] > tuning.UNTHINNED:
            keep = np.diff(table[0] // tuning.FINEST_SLOT, prepend=-np.inf) != 0
            keep[-tuning.UNTHINNED :] = True
            table = table[:, keep]
        self.points, self.buffer = [row.copy() for row in table[: 3 if table[2].any() else 2]], []
        self.anomalies = [span for span in self.anomalies if span.end >= table[0, 0]]


class Observation(NamedTuple):
    time: float
    clock: float
    """The time on the series' local clock."""
    value: float
    expected: float
    noise: float


@dataclass
class Anomaly:
    """From its first point until the series recovers, or settles at a new level."""

    rising: bool
    since: float
    span: AnomalySpan
    points: list[Observation]
    calm_needed: int
    """The calm points that it takes to close."""
    count: int = 0
    age: float = 0.0
    """How long it has lasted, without the gaps in the data."""
    worst: float = 0.0
    finding: Finding | None = None
    """None while it has not alerted: its direction is not watched, or the series is only being learned."""
    calm: int = 0
    calm_for: float = 0.0
    recovery_odds: float = 0.0
    looks_over: bool = False
    """Whether the latest point is itself evidence that the fault is over."""
    height: float = 0.0
    """The recent score of the anomalous points."""
    sums: tuple[float, float] = (0.0, 0.0)
    """Of their values, and of their expected values."""

    def add(self, point: Observation, elapsed: float) -> None:
        self.points.append(point)
        del self.points[: -tuning.DENSE_POINTS]
        self.count += 1
        self.age += elapsed

    def follow(self, point: Observation, likeliest: float, score: float, calm: bool, elapsed: float) -> None:
        """`likeliest` differs from the point's expected value on a day for which a whole range is expected."""
        self.add(point, elapsed)
        fault = self._fault_at(point)
        # After a large fault the longer spans stay high for a while, though the points are plainly back.
        if not calm and not (abs(fault) > tuning.PLAIN and abs(score) < tuning.PLAIN / 2):
            self.span.end = point.clock
            self.calm, self.calm_for, self.recovery_odds, self.looks_over = 0, 0.0, 0.0, False
            self.sums = (self.sums[0] + point.value, self.sums[1] + point.expected)
            self.height += (score - self.height) / min(self.count, tuning.HEIGHT_POINTS)
            return
        self.calm += 1
        self.calm_for += elapsed
        # A holiday or a first weekend accepts so much that the fault itself may pass for normal.
        if fault * (point.expected - likeliest) / point.noise > fault**2 / 2:
            fault = 0.0
        self.recovery_odds = max(self.recovery_odds + fault * (fault / 2 - score), 0.0)
        would_show = abs(fault) >= min(tuning.FAINT * abs(self.height), 1)
        self.looks_over = would_show and fault * score < tuning.STILL_THERE * fault**2

    def _fault_at(self, point: Observation) -> float:
        """The score that the fault would give this point. Traffic that has halved or doubled is still zero at night."""
        observed, expected = self.sums
        if observed < 0 or expected <= 0:
            return self.height
        change = observed / expected - 1
        scaled = change * point.expected / point.noise
        if observed < expected:
            return scaled
        # A spike where almost nothing was expected is an offset, not a factor.
        return min(max(scaled, 0), self.height) if self.height > tuning.CLEAR * change else self.height

    def recovered(self) -> bool:
        enough = self.calm >= self.calm_needed or self.calm_for >= tuning.LONG_CALM_TIME
        return enough and self.calm_for >= tuning.CALM_TIME and self.recovery_odds >= tuning.RECOVERY_ODDS

    def settled(self) -> bool:
        """After a day of dense data, three days of hourly data, or a week of daily data."""
        dense = self.count >= tuning.DENSE_POINTS and self.age >= tuning.DENSE_AGE
        return dense or (self.count >= tuning.SPARSE_POINTS and self.age >= tuning.SPARSE_AGE)

    def later_half(self) -> Floats:
        """Values, expected values and noise. Hours in which nothing is expected do not count towards half."""
        table = np.array(self.points).T[2:]
        weight = np.cumsum(np.abs(table[1]) + 1e-100)
        return table[:, weight > weight[-1] / 2]

    def faded(self) -> bool:
        """Whether the later half is, on the whole, back at the old level."""
        values, expected, noise = self.later_half()
        weight = np.abs(expected) + 1e-100
        return bool(abs(weight @ (values - expected)) < tuning.FADED * (weight @ noise))

    def moves(self) -> list[tuple[float, float]]:
        """The ways, as factor and offset, to get from the old level to this one."""
        values, expected, _ = self.later_half()
        moves = [(1.0, median(values - expected))]
        if expected.min() >= 0 and 0 <= values.sum() < tuning.LARGEST_FACTOR * expected.sum():
            moves.append((float(values.sum() / expected.sum()), 0.0))
        return moves

    def move_level(self, history: SeriesHistory, seasonal: bool) -> None:
        """Makes this level the usual one: scales or shifts the past to it, or forgets it if its pattern is gone."""
        values, expected, noise = self.later_half()
        misfit = {
            (factor, offset): float(np.mean(np.abs(values - factor * expected - offset) / noise)) / factor
            for factor, offset in self.moves()
            if factor > 1 / tuning.LARGEST_FACTOR
        }
        # A Laplace likelihood, in which scaling the level scales the noise too.
        factor, offset = min(misfit, key=lambda move: misfit[move] + math.log(move[0]))
        history.compact()
        clock, past = history.points[:2]
        if seasonal and misfit[factor, offset] > tuning.MISFIT:
            kept = clock >= min(self.span.start, clock[-1])
            history.points, history.anomalies = [row[kept] for row in history.points], []
        else:
            history.points[1] = np.where(clock < self.span.start, past * factor + offset, past)

    def new_level(self, settings: SeasonalSettings) -> Finding:
        observed, usual, _ = self.later_half().mean(axis=1).tolist()
        (now, before), since = numbers(observed, usual), moment(self.since, settings.zone)
        summary = f"{settings.name} settled at a new level: about {now} where {before} was usual, since {since}"
        return Finding("ok", summary, observed, resolution="new_level")
