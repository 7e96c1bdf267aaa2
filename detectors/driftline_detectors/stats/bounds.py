"""Whether a metric is past a fixed bound, by more than a handful of rows could manage by chance."""

from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from driftline_detectors.finding import Finding, Floats, Ints, Labels
from driftline_detectors.metrics import MetricValue
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.stats.lookback import LOOKBACK
from driftline_detectors.stats.recovery import FEWEST_WINDOWS, least_excess, recovered
from driftline_detectors.stats.signals import distance
from driftline_detectors.wording import extent, figures, number

_SURE = 3.0  # Standard errors past its bound at which a sample is a breach.
_GROSS = 1.0  # However far past its bound a metric was, recovery takes as many rows as if it had been this far.


@dataclass(frozen=True)
class Bounds:
    name: str
    low: float | None
    high: float | None
    tolerance: float = 1
    """Multiplies how sure a sample must be that it is past a bound."""

    @property
    def labels(self) -> Labels:
        """What tells its alert from that of other bounds on the same metric."""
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

    def within(self, value: float, since: float | None = None) -> Finding:
        return Finding("ok", f"{self.name} is {number(value)}, within its limit", value, since=since)

    def test(
        self, metric: MetricValue, starts: Floats, spans: Ints, zone: tzinfo, old: tuple[float, float] | None = None
    ) -> tuple[Finding, float]:
        """From a metric pooled over ever longer `spans`, which begin at `starts`. The shortest sure span decides.

        `old` is the onset and the size of the breach so far. Also gives how far past its bound the metric surely is.

        >>> from datetime import UTC
        >>> share, bounds = MetricValue(np.array([0.5, 0.7]), np.array([4.0, 400.0])), Bounds("the share", 0.8, None)
        >>> bounds.test(share, np.array([3600.0, 0]), np.array([1, 2]), UTC)[0].summary
        'the share is 0.7, below its limit of 0.8 (400 rows since 1 Jan 00:00 UTC)'
        """
        shares = np.array(metric.spread is None)
        spread = np.maximum(1.0 if metric.spread is None else metric.spread, 1e-12)
        excess, error = np.full(len(starts), -np.inf), 1 / np.sqrt(np.maximum(metric.rows, 1))
        for bound, side in ((self.low, -1), (self.high, 1)):
            if bound is not None:
                gap = distance(metric.value, np.full(len(starts), bound), shares, spread, cautious=True)
                excess = np.maximum(excess, side * gap)
        enough = (metric.rows >= MIN_ROWS) & ~np.isnan(excess)
        if not enough.any():
            return Finding("unknown", f"{self.name} has too few rows"), 0
        past = enough & (excess >= self.tolerance * _SURE * error)
        # With no breach to end, a span that is surely within the bounds only keeps older windows from raising one.
        surely_within = (spans >= FEWEST_WINDOWS) & (excess <= -_SURE * error)
        within = recovered(excess, error, spans, LOOKBACK, old[1]) if old else surely_within
        at = next(iter(np.flatnonzero(past | (enough & within))), len(spans) - 1)
        value, start = float(metric.value[at]), float(starts[at])
        if past[at]:
            onset = (old and old[0]) or float(starts[np.argmax(np.where(past, excess / error, 0))])
            found = self.breach(value, onset, extent(metric.rows[at], "row", start, onset, zone))
            return replace(found, measure=metric.measure), min(least_excess(excess[enough], error[enough]), _GROSS)
        if enough[at] and (within[at] or (not old and excess[at] <= 0)):
            return self.within(value, start), 0
        return Finding("unknown", f"{self.name} is {number(value)}, too close to its limit to tell"), 0
