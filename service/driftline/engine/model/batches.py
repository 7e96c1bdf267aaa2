"""Makes a run of a model's window summaries into batches: one for the whole model, and one for each segment."""

from dataclasses import dataclass, replace

import numpy as np

from driftline.domain.series import times_of, values_at
from driftline.domain.times import DAY, SECOND
from driftline.engine.feed import Batches
from driftline.engine.model.auxiliary import KINDS, AuxiliaryModels
from driftline.engine.model.labels import LabelTracker
from driftline.engine.model.looks import LookReader
from driftline.engine.model.references import FEWEST_ROWS, FULL_DAYS
from driftline.engine.model.segment import Learning, Segment, label_problem_of, whole
from driftline.engine.model.shadows import without_shadows
from driftline.engine.model.summaries import Summaries
from driftline.engine.model.traffic import mean_output
from driftline.engine.series_feed import SeriesFeed
from driftline.engine.state import Checkpoint, ModelState
from driftline.store.events import Span
from driftline_detectors.auxiliary.estimates import estimate
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.checks.batch import Batch, TrafficLooks, Training
from driftline_detectors.finding import Floats
from driftline_detectors.labels.arrival import LabelFlow
from driftline_detectors.labels.history import LabelHistory
from driftline_detectors.stats.lookback import LOOKBACK, Lookback
from driftline_detectors.stats.runs import BRIEF_RUNS_KEPT, Run
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import duration


@dataclass(frozen=True)
class BatchMaker:
    series: SeriesFeed
    auxiliary: AuxiliaryModels
    labels: LabelTracker
    looks: LookReader

    def next(
        self,
        checkpoint: Checkpoint,
        span: Span,
        steps: Summaries,
        windows: list[WindowSummaries],
        inside: TrafficLooks | None,
    ) -> tuple[Batch, list[Batch]]:
        """The model's batch and, if any window is new, each segment's. `windows` are each segment's new ones."""
        model, series, options = checkpoint.model, self.series, self.auxiliary.options
        traffic, shared, batches = traffic_of(model.segments, windows), len(whole(model.segments)), []
        starts = np.array(list(steps), np.int64)
        source = Batch("model", options, starts / SECOND, series.grid.ends(starts) / SECOND)
        if steps:
            flow = self.labels.flow(model, steps, values_at(times_of(traffic), traffic["rows"], starts))
            batches = [self._of_segment(model, at, steps, own, flow, source.ends) for at, own in enumerate(windows)]
            source = replace(source, features=self.auxiliary.reader.features, label_flow=flow)
        # Where rows have expired, the series and the alerts on them stand as they were.
        if span[0] >= series.context.progress.gaps.sealed:
            requests = without_shadows(traffic)["rows"]
            arrivals, totals = series.of_span(checkpoint.activity, span, times_of(traffic), requests, requests)
            source = replace(source, arrivals=replace(arrivals, looks=inside), series=totals)
            for at, batch in enumerate(batches[:shared]):
                batches[at] = replace(batch, series=mean_output(model.segments[at], windows[at], options, series.grid))
        return replace(source, segments=batches[:shared]), batches

    def _of_segment(
        self, model: ModelState, place: int, steps: Summaries, new: WindowSummaries, flow: LabelFlow, ends: Floats
    ) -> Batch:
        """The segment takes in its `new` windows of rows, and each step's labels."""
        segment = model.segments[place]
        new = new if (busy := new["rows"] > 0).all() else new.select(busy)
        table, changed = WindowSummaries.total([segment.recent, new]), np.isin(flow.starts, new.times)
        rows = Lookback.sliding(table, len(segment.recent) + changed.cumsum(), changed)
        labels = self.labels.history(model, place, steps, table, flow)
        segment.recent = table.select(slice(-LOOKBACK, None)).compacted()
        oldest = min((each.times.min() for each in (table, labels.known.table) if len(each)), default=-np.inf)
        for _, state in segment.states():
            state.forget_before(oldest)
        if segment.retired:
            labels = replace(labels, problems=[None] * len(ends))
        batch, estimates = self._of(segment, rows, labels), None
        with self.auxiliary.guard(Estimator):
            if rows.steps and (estimator := self.auxiliary.fit_of(segment, Estimator)):
                estimates = estimate(rows, labels.usable, estimator)
                segment.calibration, segment.trust = estimates.calibration.at(rows.steps[-1]), estimates.trust
        outliers = [step[place].outliers for step in steps.values()]
        looks = self.looks.looks([run for step in steps.values() for run in step[place].runs], segment, model.segments)
        segment.brief_runs = list(looks.brief[-BRIEF_RUNS_KEPT:]) if looks else segment.brief_runs
        return replace(batch, starts=flow.starts, ends=ends, estimates=estimates, outliers=outliers, looks=looks)

    def of_open_window(self, checkpoint: Checkpoint, inside: TrafficLooks, runs: list[list[Run]]) -> Batches:
        """The model's batch, and one for each segment that has `runs`. They have no new window."""
        segments, (arrivals, series) = checkpoint.model.segments, self.series.of_nothing(round(inside.until * SECOND))
        source = Batch("model", self.auxiliary.options, arrivals=replace(arrivals, looks=inside), series=series)
        batches: Batches = [(checkpoint.source, source)]
        for segment, own in zip(segments, runs, strict=False):
            if looks := self.looks.looks(own, segment, segments):
                batch = self._of(segment, Lookback.of(segment.recent), LabelHistory.of(WindowSummaries()))
                batches.append((segment, replace(batch, looks=looks)))
        return batches

    def snapshot(self, checkpoint: Checkpoint, position: int) -> Batches:
        model, segment = checkpoint.model, checkpoint.model.serving
        labels = LabelHistory.of(segment.labelled.sums)
        labels = replace(labels, problems=[label_problem_of(model.segments)], mature_at_once=model.mature_after == 0)
        empty = [other.slice[0] for other in model.segments if other.slice and len(segment.recent) and not other.recent]
        batch = self._of(segment, Lookback.of(segment.recent), labels)
        batch = replace(batch, training=_training(segment.learning, position), trust=segment.trust, empty_slices=empty)
        arrivals, series = self.series.of_nothing(position)
        source = Batch("model", batch.options, arrivals=arrivals, series=series, segments=[batch])
        return [(checkpoint.source, source), (segment, batch)]

    def _of(self, segment: Segment, rows: Lookback, labels: LabelHistory) -> Batch:
        models: dict[type, object] = {kind: fit for kind in KINDS if (fit := self.auxiliary.fit_of(segment, kind))}
        return Batch(
            "segment",
            self.auxiliary.options,
            slice=segment.slice_name,
            rows=rows,
            labels=labels,
            schema=segment.schema,
            baselines=segment.baselines,
            auxiliary=models,
            auxiliary_keys={kind: segment.auxiliary[kind.__name__].key for kind in models},
            training=Training(segment.learning.reference),
        )


def traffic_of(segments: list[Segment], windows: list[WindowSummaries]) -> WindowSummaries:
    """The whole model's rows, from each segment's windows."""
    return WindowSummaries.total(own.only(["rows", "shadowed"]) for own in windows[: len(whole(segments))])


def _training(learning: Learning, now: int) -> Training:
    wait = f"in {duration(max(learning.due - now, SECOND) / SECOND)}" if learning.due else "after the first windows"
    waiting = f"learning: no reference was uploaded, so the first {FULL_DAYS} days become one"
    left = max((learning.origin or 0) + 7 * DAY - now, DAY) / SECOND
    return Training(learning.reference, f"{waiting}; checks start {wait}, given {FEWEST_ROWS} rows", left)
