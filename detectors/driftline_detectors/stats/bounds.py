"""An owner's action limit is crossed, by more than a handful of rows could manage by chance.

Blind to a figure that sits just past its limit on little traffic.
"""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from driftline_detectors.finding import Finding, Floats, Ints, Labels
from driftline_detectors.metrics.values import MetricValue
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.stats.change_test import POOL, ActiveBreach
from driftline_detectors.stats.recovery import least_excess, recovered
from driftline_detectors.stats.signals import distance
from driftline_detectors.wording import extent, figures, moment, number

_SURE = 3.0  # Standard errors past its limit at which a sample is a breach.
_GROSS = 1.0  # However far past its limit a figure was, recovery takes as many rows as if it had been this far.
_CALM_POINTS = 3  # Of an exact figure, so many in a row within its limit end a breach.


@dataclass(frozen=True)
class Bounds:
    name: str
    low: float | None
    high: float | None
    tolerance: float = 1
    """Multiplies how sure a sample must be that it is past a bound."""

    @property
    def labels(self) -> Labels:
        """What tells its alert from that of another limit on the same figure."""
        sides = (f"{side} {bound:.15g}" for side, bound in (("min", self.low), ("max", self.high)) if bound is not None)
        return (("limit", ", ".join(sides)),)

    def crossed(self, value: float) -> bool:
        return (self.low is not None and value < self.low) or (self.high is not None and value > self.high)

    def breach(self, value: float, since: float, rows: str) -> Finding:
        under = self.low is not None and value < self.low
        bound = (self.low if under else self.high) or 0
        limit = f"{'below' if under else 'above'} its limit of {bound:,.15g}"
        band = (self.low, self.high) if self.low is not None and self.high is not None else None
        return Finding("breach", f"{self.name} is {figures(value, bound)[0]}, {limit} ({rows})", value, band, since)


def judge_pooled_limit(
    figure: MetricValue, starts: Floats, spans: Ints, bounds: Bounds, zone: tzinfo, old: ActiveBreach | None = None
) -> tuple[Finding, float]:
    """From a figure pooled over ever longer `spans`, which begin at `starts`, and the breach so far, if there is one.

    The shortest span that is sure of its side decides. Also gives how far past its limit the figure surely is.

    >>> from datetime import UTC
    >>> accuracy, bounds = MetricValue(np.array([0.5, 0.7]), np.array([4.0, 400.0])), Bounds("accuracy", 0.8, None)
    >>> judge_pooled_limit(accuracy, np.array([3600.0, 0]), np.array([1, 2]), bounds, UTC)[0].summary
    'accuracy is 0.7, below its limit of 0.8 (400 rows since 1 Jan 00:00 UTC)'
    """
    shares = np.array(figure.spread is None)
    spread = np.maximum(1.0 if figure.spread is None else figure.spread, 1e-12)
    excess, error = np.full(len(starts), -np.inf), 1 / np.sqrt(np.maximum(figure.rows, 1))
    for limit, side in ((bounds.low, -1), (bounds.high, 1)):
        if limit is not None:
            gap = distance(figure.value, np.full(len(starts), limit), shares, spread, cautious=True)
            excess = np.maximum(excess, side * gap)
    enough = (figure.rows >= MIN_ROWS) & ~np.isnan(excess)
    if not enough.any():
        return Finding("unknown", f"{bounds.name} has too few rows"), 0
    past = enough & (excess >= bounds.tolerance * _SURE * error)
    # With no breach to end, a span that is surely within the limit only keeps older windows from raising one.
    within = recovered(excess, error, spans, POOL, old.size) if old else (spans >= 3) & (excess <= -_SURE * error)
    line = next(iter(np.flatnonzero(past | (enough & within))), len(spans) - 1)
    value, start = float(figure.value[line]), float(starts[line])
    if past[line]:
        onset = (old and old.finding.since) or float(starts[np.argmax(np.where(past, excess / error, 0))])
        found = bounds.breach(value, onset, extent(figure.rows[line], "row", start, onset, zone))
        return replace(found, measure=figure.measure), min(least_excess(excess[enough], error[enough]), _GROSS)
    if enough[line] and (within[line] or (not old and excess[line] <= 0)):
        return Finding("ok", f"{bounds.name} is {number(value)}, within its limit", value, since=start), 0
    return Finding("unknown", f"{bounds.name} is {number(value)}, too close to its limit to tell"), 0


@dataclass
class LimitState:
    since: float | None = None
    calm: int = 0


def judge_exact_limit(state: LimitState, time: float, value: float, bounds: Bounds, zone: tzinfo) -> Finding | None:
    """For a count or a KPI, which is no sample. Gives a finding only when there is news."""
    if bounds.crossed(value):
        state.since, state.calm = time if state.since is None else state.since, 0
        return bounds.breach(value, state.since, f"since {moment(state.since, zone)}")
    state.calm += 1
    if state.since is None or state.calm < _CALM_POINTS:
        return None
    state.since = None
    return Finding("ok", f"{bounds.name} is {number(value)}, within its limit", value)
