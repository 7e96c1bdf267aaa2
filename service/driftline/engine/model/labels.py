"""Follows a model's labels: when they arrive, when they are a fair sample, and which windows they change."""

from dataclasses import dataclass, field, replace

import numpy as np

from driftline.domain.series import as_micros, times_of
from driftline.domain.times import DAY, FOREVER, SECOND
from driftline.engine.model.segment import whole
from driftline.engine.model.summaries import Summaries, Summariser
from driftline.engine.state import ModelState
from driftline_detectors.finding import Floats
from driftline_detectors.labels.arrival import LabelFlow, follow_arrivals, shares_of
from driftline_detectors.labels.history import ROW_COUNTS, LabelHistory
from driftline_detectors.summaries import WindowSummaries

_DAYS_KEPT = 5  # The lateness of uploads of labels is remembered for this many days on which some came.
_PATIENCE = 1.5  # Labels have not stopped until they are this many times as late as that,
_MOST_LATENESS = 45 * DAY  # which counts up to this.
_READ_AT_ONCE = 16  # Stored summaries, which are large.


@dataclass(frozen=True)
class LabelTracker:
    summariser: Summariser
    outdated: set[int] = field(default_factory=set)
    """The windows whose label series must be written again, even if their labels have not changed."""

    def take_in(self) -> list[tuple[int, int]]:
        """Notes the new labels. Gives the times from which they changed what was known, and how many did."""
        context, grid = self.summariser.context, self.summariser.grid
        progress, now = context.progress, context.now
        labels = context.events.label_arrivals(context.source.name, progress.cursor, context.upto, grid.grain)
        known = labels["known"].to_numpy()
        progress.newest_label = int(known.max(initial=progress.newest_label))
        if len(known) and known.min() >= (progress.arrivals.first_report or FOREVER):
            lateness = progress.label_lateness
            lateness[now // DAY] = max(lateness.get(now // DAY, 0), now - int(known.min()))
            progress.label_lateness = dict(sorted(lateness.items())[-_DAYS_KEPT:])
        return list(zip(known.tolist(), labels["rows"].to_pylist(), strict=True))

    def flow(self, model: ModelState, steps: Summaries, rows: Floats) -> LabelFlow:
        """Adds a batch to the model's record of delays. `rows` are each step's predictions."""
        shared, first = len(whole(model.segments)), model.segments[0]
        labels = [WindowSummaries.total(summary.labels for summary in step[:shared]) for step in steps.values()]
        self.outdated.update(steps)  # Evaluating a window clears its series.
        usual = shares_of(first.labels.sums) if first.labels else {}
        flow = follow_arrivals(model.label_delays, np.array(list(steps)) / SECOND, rows, labels, usual)
        model.mature_after = model.label_delays.mature_after
        if (configured := self.summariser.reader.settings.labels_mature_after) is not None:
            model.mature_after = wait = configured.total_seconds()
            flow = replace(
                flow, mature_after=np.full(len(steps), wait), mature_until=flow.starts - wait, configured=True
            )
        lateness = max(self.summariser.context.progress.label_lateness.values(), default=0)
        patience = _PATIENCE * min(lateness, _MOST_LATENESS) / SECOND
        interrupted, model.labels_interrupted = model.labels_interrupted, False
        return replace(flow, patience=patience, interrupted=interrupted)

    def history(
        self, model: ModelState, place: int, steps: Summaries, recent: WindowSummaries, flow: LabelFlow
    ) -> LabelHistory:
        """Adds a batch's labels to one segment. `recent` are the summaries of rows that are at hand."""
        segment, labels = model.segments[place], [step[place].labels for step in steps.values()]
        kept, before = segment.labelled, segment.labelled.problem
        labels = [own.select(own.times >= kept.oldest) if (own.times < kept.oldest).any() else own for own in labels]
        # A window's first labels bring along how many predictions it had, for coverage.
        new = np.setdiff1d(np.concatenate([each.times for each in labels]), kept.sums.times)
        counts = [recent.select(np.isin(recent.times, new)).only(ROW_COUNTS)] if len(new) else []
        unread = as_micros(new[~np.isin(new, recent.times)]).tolist()
        for first in range(0, len(unread), _READ_AT_ONCE):
            stored = self.summariser.at(unread[first : first + _READ_AT_ONCE], model.segments)
            counts += [step[place].rows.only(ROW_COUNTS) for step in stored.values()]
        if segment.labels:
            kept.usual = replace(kept.usual, shares=shares_of(segment.labels.sums))
        history = kept.add(labels, WindowSummaries.total(counts), flow)
        for step, problem in enumerate(history.problems):
            if (before and before.comparable) != (problem and problem.comparable):  # They measure more, or less.
                self.outdated.update(times_of(history.known.at(step)).tolist())
            before = problem
        return history
