"""An owner's action limit is crossed, by more than a handful of rows could manage by chance.

Blind to a figure that sits just past its limit on little traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from driftline_detectors.figures import Figure
from driftline_detectors.finding import Finding, Floats, Labels
from driftline_detectors.norm import MIN_ROWS
from driftline_detectors.signals import distance
from driftline_detectors.words import counted, figures, moment, number

_SURE = 3.0
_CALM_POINTS = 3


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

    def breach(self, value: float, since: float, extent: str) -> Finding:
        under = self.low is not None and value < self.low
        bound = (self.low if under else self.high) or 0
        limit = f"{'below' if under else 'above'} its limit of {bound:,.15g}"
        band = (self.low, self.high) if self.low is not None and self.high is not None else None
        return Finding("breach", f"{self.name} is {figures(value, bound)[0]}, {limit} ({extent})", value, band, since)


def judge_pooled_limit(figure: Figure, starts: Floats, windows: Sequence[int], bounds: Bounds, zone: tzinfo) -> Finding:
    """From a figure pooled over ever more `windows`, which begin at `starts`.

    The shortest span that is sure of its side decides, so `unknown` means too close to call.

    >>> from datetime import UTC
    >>> accuracy = Figure(np.array([0.5, 0.7]), np.array([4.0, 400.0]))
    >>> judge_pooled_limit(accuracy, np.array([3600.0, 0]), [1, 2], Bounds("accuracy", 0.8, None), UTC).summary
    'accuracy is 0.7, below its limit of 0.8 (400 rows since 1 Jan 00:00 UTC)'
    """
    shares = np.array(figure.spread is None)
    spread = np.maximum(1.0 if figure.spread is None else figure.spread, 1e-12)
    past = np.full(len(starts), -np.inf)
    for limit, side in ((bounds.low, -1), (bounds.high, 1)):
        if limit is not None:
            gap = distance(figure.value, np.full(len(starts), limit), shares, spread, cautious=True)
            past = np.maximum(past, side * gap * np.sqrt(figure.rows))
    for value, rows, start, count, z in zip(figure.value.tolist(), figure.rows, starts, windows, past, strict=True):
        if rows >= MIN_ROWS and z >= bounds.tolerance * _SURE:
            found = bounds.breach(value, float(start), f"{counted(rows, 'row')} since {moment(start, zone)}")
            return replace(found, measure=figure.measure)
        sure = z <= -_SURE or (z <= 0 and count == windows[-1])
        if rows >= MIN_ROWS and sure and count >= min(_CALM_POINTS, windows[-1]):
            return Finding("ok", f"{bounds.name} is {number(value)}, within its limit", value, since=float(start))
    enough = figure.rows[-1] >= MIN_ROWS
    return Finding(
        "unknown", f"{bounds.name} " + ("is too close to its limit to tell" if enough else "has too few rows")
    )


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
