"""Makes a run of a model's window summaries into one batch for each of its segments."""

from dataclasses import dataclass, replace

import numpy as np

from driftline.domain.times import DAY, SECOND
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.labels import LabelTracker
from driftline.engine.model.references import FEWEST_ROWS, FULL_DAYS
from driftline.engine.model.segment import Segment, label_problem_of
from driftline.engine.model.state import ModelState
from driftline.engine.model.summaries import Summaries
from driftline_detectors.auxiliary.estimates import estimate
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.checks.batch import Batch, Training
from driftline_detectors.finding import Floats
from driftline_detectors.labels.arrival import LabelFlow
from driftline_detectors.labels.history import LabelHistory
from driftline_detectors.options import Options
from driftline_detectors.stats.lookback import LOOKBACK, Lookback
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import duration


@dataclass(frozen=True)
class SegmentBatches:
    options: Options
    auxiliary: AuxiliaryModels
    labels: LabelTracker

    def next(
        self, model: ModelState, place: int, steps: Summaries, new: WindowSummaries, flow: LabelFlow, ends: Floats
    ) -> Batch:
        """The segment takes in its `new` windows of rows, and each step's labels."""
        segment = model.segments[place]
        new = new if (busy := new["rows"] > 0).all() else new.lines(busy)
        table, changed = WindowSummaries.total([segment.recent, new]), np.isin(flow.starts, new.times)
        rows = Lookback.sliding(table, len(segment.recent) + changed.cumsum(), changed)
        labels = self.labels.history(model, place, steps, table, flow)
        segment.recent = table.lines(slice(-LOOKBACK, None)).compacted()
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
        return replace(batch, starts=flow.starts, ends=ends, estimates=estimates, outliers=outliers)

    def snapshot(self, model: ModelState, segment: Segment, position: int) -> Batch:
        labels, learning = LabelHistory.of(segment.labelled.sums), segment.learning
        labels = replace(labels, problems=[label_problem_of(model.segments)], mature_at_once=model.mature_after == 0)
        wait = (
            f"in {duration(max(learning.due - position, SECOND) / SECOND)}"
            if learning.due
            else "after the first windows"
        )
        waiting = f"learning: no reference was uploaded, so the first {FULL_DAYS} days become one"
        left = max((learning.origin or 0) + 7 * DAY - position, DAY) / SECOND
        training = Training(learning.reference, f"{waiting}; checks start {wait}, given {FEWEST_ROWS} rows", left)
        empty = [
            name
            for other in model.segments
            if (name := other.slice_name) and len(segment.recent) and not len(other.recent)
        ]
        batch = self._of(segment, Lookback.of(segment.recent), labels)
        return replace(batch, training=training, trust=segment.trust, empty_slices=empty)

    def _of(self, segment: Segment, rows: Lookback, labels: LabelHistory) -> Batch:
        models = self.auxiliary.of(segment)
        return Batch(
            "segment",
            self.options,
            slice=segment.slice_name,
            rows=rows,
            labels=labels,
            schema=segment.schema,
            baselines=segment.baselines,
            auxiliary=models,
            auxiliary_keys={kind: segment.auxiliary[kind.__name__].key for kind in models},
            training=Training(segment.learning.reference),
        )
