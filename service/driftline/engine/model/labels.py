"""Follows a model's labels through the walk: their flow, their maturity and the windows that they belong to."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from driftline.domain.episodes import Key
from driftline.domain.times import DAY, FOREVER, SECOND
from driftline.engine.model.segment import Segment
from driftline.engine.model.state import ModelMemory
from driftline.engine.model.summaries import Summariser, Summary
from driftline.engine.series import times_of
from driftline_detectors.labels.arrival import judge_label_flow, maturity, note_labels, shares_of
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.stats.change_test import POOL, ActiveBreach
from driftline_detectors.summaries import WindowSummaries

_FLOW = "data_quality/labels"
_ROW_COUNTS = ("rows", "classified", "predicted", "foreseen")
_MOST_PATIENCE = 45 * DAY


@dataclass(frozen=True)
class Labelling:
    summariser: Summariser
    changed: set[int] = field(default_factory=set)
    """The windows whose label series are out of date."""
    _row_counts: dict[int, list[WindowSummaries]] = field(default_factory=dict)

    def note_arrivals(self) -> list[tuple[int, int]]:
        """Gives the times from which new rows changed what was known, with how many labels each changed."""
        context, grid = self.summariser.context, self.summariser.grid
        progress, now = context.progress, context.now
        labels = context.events.label_arrivals(context.source.name, progress.cursor, context.upto, grid.grain)
        made, known = labels["timestamp"].to_numpy(), labels["known"].to_numpy()
        self.changed.update(grid.starts(made).tolist())
        progress.newest_label = int(known.max(initial=progress.newest_label))
        if len(known) and known.min() >= (progress.arrivals.first_report or FOREVER):
            lateness = progress.label_lateness
            lateness[now // DAY] = max(lateness.get(now // DAY, 0), now - int(known.min()))
            progress.label_lateness = dict(sorted(lateness.items())[-5:])
        return list(zip(known.tolist(), labels["rows"].to_pylist(), strict=True))

    def step(self, checkpoint: ModelMemory, start: int, summaries: list[Summary]) -> None:
        settings, progress = self.summariser.reader.settings, self.summariser.context.progress
        own = [summary for segment, summary in zip(checkpoint.segments, summaries, strict=True) if not segment.slice]
        arrived, rows = WindowSummaries.total(s.labels for s in own), sum(float(s.rows["rows"].sum()) for s in own)
        self._row_counts[start] = [summary.rows.only(_ROW_COUNTS) for summary in summaries]
        self.changed.update(times_of(arrived).tolist())
        if len(arrived):
            note_labels(checkpoint.labels, start / SECOND, arrived)
        patience = 1.5 * min(max(progress.label_lateness.values(), default=0), _MOST_PATIENCE) / SECOND
        window = (start / SECOND, self.summariser.grid.end(start) / SECOND)
        found = judge_label_flow(checkpoint.labels, *window, rows, len(arrived), patience, settings.zone)
        if found and found.status == "breach" and settings.check("data_quality").enabled:
            checkpoint.watch.troubles[_FLOW] = ActiveBreach("data_quality", "label", found)
        elif found and _FLOW in checkpoint.watch.troubles:
            checkpoint.watch.end(_FLOW, 0, found)
        if settings.labels_mature_after is not None:
            checkpoint.mature_after = settings.labels_mature_after.total_seconds()
        elif len(arrived) or checkpoint.mature_after is None:
            usual = shares_of(half.sums) if (half := checkpoint.segments[0].labels) else {}
            checkpoint.mature_after = maturity(checkpoint.labels, start / SECOND, usual)

    def with_row_counts(
        self, checkpoint: ModelMemory, place: int, labels: WindowSummaries, frontier: float
    ) -> WindowSummaries:
        """A window's first labels bring along how many predictions it had, for coverage."""
        known = checkpoint.segments[place].labelled
        if (
            len(labels)
            and len(known) >= POOL
            and labels.times[0] < known.times[0]
            and len(checkpoint.segments[place].mature_labels(frontier)) >= POOL
        ):
            labels = labels.lines(labels.times >= known.times[0])  # No check looks back further.
        first = np.setdiff1d(times_of(labels), times_of(known)).tolist()
        unread = [time for time in first if time not in self._row_counts]
        for start in range(0, len(unread), 16):  # Whole summaries are large.
            for time, summaries in self.summariser.at(unread[start : start + 16], checkpoint.segments).items():
                self._row_counts[time] = [summary.rows.only(_ROW_COUNTS) for summary in summaries]
        return WindowSummaries.total(
            [labels, *(self._row_counts[time][place] for time in first if time in self._row_counts)]
        )

    def note_problem(self, segment: Segment, before: LabelProblem | None) -> None:
        """Outdates the series of recent windows when their labels turn out to measure more, or less, than thought."""
        after = segment.label_problem
        if (before and before.comparable) != (after and after.comparable):
            self.changed.update(times_of(segment.labelled).tolist())

    def accept(self, checkpoint: ModelMemory, others: Collection[Key]) -> None:
        """Labels that have stopped are no longer expected, unless their alert is among the `others` that go on."""
        if Key("data_quality", "label") not in others and _FLOW in checkpoint.watch.troubles:
            del checkpoint.watch.troubles[_FLOW]
            checkpoint.labels.occasions = 0
