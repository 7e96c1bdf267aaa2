"""A limit that the owner has set is crossed.

A count or a KPI is exact, and crosses its limit at once. Any other metric is a sample, which must be past its limit
by more than chance explains. Blind to a metric that sits just past its limit on little traffic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np

from driftline_detectors.checks.base import CHECKS, Check
from driftline_detectors.checks.batch import Batch, TimeSeries
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding, Floats, Ints, Labels, labels_of
from driftline_detectors.metrics import METRICS, Metric, MetricData, MetricValue
from driftline_detectors.options import Limit
from driftline_detectors.stats.lookback import LOOKBACK, spans_of
from driftline_detectors.stats.recovery import FEWEST_WINDOWS, least_excess, recovered
from driftline_detectors.stats.signals import MIN_ROWS, distance
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import extent, moment, number, numbers

_SURE = 3.0  # Standard errors past its bound at which a sample is a breach.
_GROSS = 1.0  # However far past its bound a metric was, recovery takes as many rows as if it had been this far.
_CALM_POINTS = 3  # Of an exact value, so many in a row within its limit end a breach.
_NONE_SET = Finding("unknown", "no limits are set")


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
        return Finding("breach", f"{self.name} is {numbers(value, bound)[0]}, {limit} ({rows})", value, band, since)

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


@dataclass
class LimitState(CheckState):
    calm: dict[int, int] = field(default_factory=dict)
    """For each limit on an exact value that has been evaluated, its points in a row within the limit."""
    sampled: Finding | None = None
    """The least sure answer among the other limits."""


@CHECKS.register
class LimitCheck(Check[LimitState]):
    name, title, rank, critical = "limit", "Limits", 120, True
    subject_headline = "{what} crossed a limit"
    scopes, state_type, uses_reference, acceptable, configured = ("model", "kpi"), LimitState, False, False, True

    def evaluate(self, state: LimitState, batch: Batch) -> None:
        exact, sampled = _split(batch)
        if batch.series:
            every = list(dict.fromkeys(Bounds(batch.series.subject, limit.low, limit.high) for limit in exact))
            for place, bounds in enumerate(every):
                _exact(state, batch, batch.series, place, bounds, bounds.labels if len(every) > 1 else ())
        for step in range(len(batch.ends)) if sampled else ():
            answers = list(self._sampled(state, batch, step, sampled))
            state.sampled = max(answers, key=lambda found: found.status == "unknown")

    def _sampled(self, state: LimitState, batch: Batch, step: int, limits: Sequence[Limit]) -> Iterator[Finding]:
        recent, labelled, problem = batch.recent(step), batch.labelled(step), batch.label_problem(step)
        watched: dict[tuple[str, str | None], dict[Limit, WindowSummaries]] = {}
        for limit in limits:
            metric = METRICS[limit.metric]
            windows = labelled if metric.basis == "labels" else recent
            if metric.basis == "labels" and problem and not problem.allows(metric.name):
                yield Finding("unknown", f"{metric.name} cannot be measured: {problem.reason}")
                continue
            if metric.basis == "labels" and metric.is_count:
                windows = _due_for_labels(batch, step, recent)
            if not (subjects := _subjects(limit, metric, batch, windows)):
                yield Finding("unknown", f"{metric.name} has no rows yet")
            for subject in subjects:
                watched.setdefault((metric.name, subject), {})[limit._replace(subject=subject)] = windows
        for own in watched.values():
            yield from (_test(state, batch, step, limit, windows, len(own) > 1) for limit, windows in own.items())

    def status(self, state: LimitState, batch: Batch) -> Finding:
        assert batch.series
        assert batch.arrivals
        exact = _split(batch)[0]
        if exact and not state.calm:
            wanted = "point" if batch.arrivals.rows is None else "whole window"
            return Finding("unknown", f"{batch.series.subject} has had no {wanted} to judge")
        return state.sampled or (Finding("ok", "within its limits") if exact else _NONE_SET)


def _split(batch: Batch) -> tuple[list[Limit], list[Limit]]:
    """The limits on the source's own series, and the others."""
    limits = batch.options.limits
    exact = [limit for limit in limits if batch.scope == "kpi" or METRICS[limit.metric].family == "traffic"]
    return exact, [limit for limit in limits if limit not in exact]


def _exact(state: LimitState, batch: Batch, series: TimeSeries, place: int, bounds: Bounds, labels: Labels) -> None:
    """A value counts only if it is on the same side with and without the part of its window that went unwatched.

    While data is overdue, a zero can cross a limit, but is no evidence that a breach is over.
    """
    columns, topic = (series.times, series.known, series.values, series.whole, series.overdue), (str(place),)
    for time, now, value, whole, overdue in zip(*(each[series.complete].tolist() for each in columns), strict=True):
        crossed, old = bounds.crossed(value), state.breaches.get(topic)
        if crossed != bounds.crossed(whole) or (overdue and not crossed):
            continue
        state.calm[place] = 0 if crossed else state.calm.get(place, 0) + 1
        if crossed:
            since = old.earliest_onset if old else time
            found = bounds.breach(value, since, f"since {moment(since, batch.options.calendar.zone)}")
            state.observe(now, topic, found, series.subject, labels)
        elif old and state.calm[place] >= _CALM_POINTS:
            state.resolve(now, topic, bounds.within(value))


def _due_for_labels(batch: Batch, step: int, recent: WindowSummaries) -> WindowSummaries:
    """The rows and the labels of the windows that should have their labels by now."""
    assert batch.label_flow
    labels = (segment.labels.known.at(step).only(["labelled"]) for segment in batch.segments)
    windows = WindowSummaries.total([recent.only(["rows"]), *labels])
    return windows.select((windows.times <= batch.label_flow.settled_until[step]) & (windows["rows"] > 0))


def _subjects(limit: Limit, metric: Metric, batch: Batch, windows: WindowSummaries) -> Sequence[str | None]:
    """A limit that names no subject holds for the positive class, or else for every class, feature or group."""
    target = batch.options.target
    if limit.subject is None and metric.subject == "feature":
        return sorted(batch.segments[0].schema.specs.keys() & set(batch.features) or batch.features)
    if limit.subject is None and metric.subject == "group":
        return metric.subjects(MetricData(windows, target))
    if limit.subject is None and metric.subject == "class" and target.kind.has_classes and target.positive is None:
        return windows.named("predicted")
    return [limit.subject]


def _test(state: LimitState, batch: Batch, step: int, limit: Limit, windows: WindowSummaries, shared: bool) -> Finding:
    """`shared` says that its metric and subject have other limits too."""
    metric, subject, tolerance = METRICS[limit.metric], limit.subject, batch.options.check(LimitCheck.name).tolerance
    bounds = Bounds(metric.name + f" of {subject}" * bool(subject), limit.low, limit.high, tolerance)
    labels = labels_of({metric.subject or "class": subject} | dict(bounds.labels if shared else ()))
    topic, schema = (metric.name, *(part for label in labels for part in label)), batch.segments[0].schema
    if not len(windows := windows.select(windows.times >= state.floor(topic))):
        wanted = "mature labels" if metric.basis == "labels" else "rows"
        return Finding("unknown", f"{bounds.name} needs {wanted}, and has none")
    if metric.subject == "feature" and subject not in batch.features and subject not in schema.specs:
        return Finding("unknown", f"a limit names the feature {subject}, which this model has never had")
    spans, old, now = spans_of(len(windows)), state.breaches.get(topic), float(batch.ends[step])
    pooled = windows.pooled(spans)
    value = MetricData(pooled, batch.options.target, schema, batch.reference).get(metric.name, subject)
    so_far = (old.earliest_onset, old.size) if old else None
    found, size = bounds.test(value, pooled.times, spans, batch.options.calendar.zone, so_far)
    if found.status == "breach":
        seen, size = (old.seen, max(size, old.size)) if old else (float(windows.times[-1]), size)
        state.report(now, topic, ActiveBreach(found, metric.name, labels, size=size, seen=seen))
    elif found.status == "ok" and old and found.since is not None and found.since > old.seen:
        state.resolve(now, topic, found, found.since)
    return found
