"""A limit that the owner has set is crossed.

A count or a KPI is exact, and crosses its limit at once. Any other metric is a sample, which `stats.bounds` tests.
Blind to a metric that sits just past its limit on little traffic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from driftline_detectors.checks.base import CHECKS, About, Check
from driftline_detectors.checks.batch import Batch, TimeSeries
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding, Labels, labels_of
from driftline_detectors.metrics import METRICS, Metric, MetricData
from driftline_detectors.options import Limit
from driftline_detectors.stats.bounds import Bounds
from driftline_detectors.stats.lookback import spans_of
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import moment

_CALM_POINTS = 3  # Of an exact value, so many in a row within its limit end a breach.


@dataclass
class LimitState(CheckState):
    calm: dict[int, int] = field(default_factory=dict)
    """For each limit on an exact value that has been evaluated, its points in a row within the limit."""
    sampled: Finding | None = None
    """The least sure answer among the other limits."""


@CHECKS.register
class LimitCheck(Check[LimitState]):
    name, title, rank, critical = "limit", "Limits", 120, True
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
        watched: dict[tuple[str, str | None], dict[Bounds, WindowSummaries]] = {}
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
                name, tolerance = (
                    metric.name + f" of {subject}" * bool(subject),
                    batch.options.check(self.name).tolerance,
                )
                watched.setdefault((metric.name, subject), {})[Bounds(name, limit.low, limit.high, tolerance)] = windows
        for (name, subject), own in watched.items():
            for bounds, windows in own.items():
                part = {METRICS[name].subject or "class": subject} | dict(bounds.labels if len(own) > 1 else ())
                yield _test(state, batch, step, METRICS[name], subject, bounds, labels_of(part), windows)

    def status(self, state: LimitState, batch: Batch) -> Finding:
        assert batch.series
        assert batch.arrivals
        exact = _split(batch)[0]
        if exact and not state.calm:
            wanted = "point" if batch.arrivals.rows is None else "whole window"
            return Finding("unknown", f"{batch.series.subject} has had no {wanted} to judge")
        return state.sampled or (
            Finding("ok", "within its limits") if exact else Finding("unknown", "no limits are set")
        )

    def headline(self, alert: About) -> str:
        return self.title if alert.subject is None else f"{alert.what} crossed a limit"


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
    return windows.lines((windows.times <= batch.label_flow.settled_until[step]) & (windows["rows"] > 0))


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


def _test(
    state: LimitState,
    batch: Batch,
    step: int,
    metric: Metric,
    subject: str | None,
    bounds: Bounds,
    labels: Labels,
    windows: WindowSummaries,
) -> Finding:
    topic, schema = (metric.name, *(part for label in labels for part in label)), batch.segments[0].schema
    if not len(windows := windows.lines(windows.times >= state.floor(topic))):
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
