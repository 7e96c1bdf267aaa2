"""One anomaly, from its first point until the series recovers or settles at a new level, and its findings."""

import math
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.forecast import Forecast
from driftline_detectors.stats.seasonal.history import AnomalySpan, SeriesHistory
from driftline_detectors.stats.seasonal.medians import median
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.wording import duration, figures, moment

Band = tuple[float, float]


class Observation(NamedTuple):
    time: float
    clock: float
    """The time on the series' local clock."""
    value: float
    expected: float
    noise: float


@dataclass
class Anomaly:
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
        best = min(misfit, key=lambda move: misfit[move] + math.log(move[0]))
        if seasonal and misfit[best] > tuning.MISFIT:
            history.forget(self.span.start)
        else:
            history.rescale(self.span.start, *best)

    def breach(self, points: list[Observation], band: Band, forecast: Forecast, settings: SeasonalSettings) -> Finding:
        observed = fmean(point.value for point in points)
        value, low, high = figures(observed, *band)
        if len(points) > 1:
            value = f"an average of {value} over {duration(len(points) * forecast.step)}"
        verb = "rose" if observed > band[1] else "fell"
        summary = f"{settings.name} {verb} to {value}, where {low} to {high} is usual"
        local = datetime.fromtimestamp(points[0].time, settings.zone)
        holiday = local.date() in settings.holidays
        if len(points) == 1 and (holiday or forecast.seasonal):
            summary += " for a holiday" if holiday else f" for a {local:%A}"
            summary += f" at {local:%H:%M}" if forecast.step < tuning.DAY / 1.5 else ""
        if self.since < points[-1].time:
            summary += f" (since {moment(self.since, settings.zone)})"
        return Finding("breach", summary, observed, band, self.since)

    def new_level(self, settings: SeasonalSettings) -> Finding:
        observed, usual, _ = self.later_half().mean(axis=1).tolist()
        (now, before), since = figures(observed, usual), moment(self.since, settings.zone)
        summary = f"{settings.name} settled at a new level: about {now} where {before} was usual, since {since}"
        return Finding("ok", summary, observed, resolution="new_level")
