"""Follows a model's labels through the walk: their flow, their maturity and the windows that they belong to."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from driftline.episodes import Key
from driftline.monitor.model.lane import Lane
from driftline.monitor.model.memory import ModelMemory
from driftline.monitor.model.summarising import Summariser, Summary
from driftline.monitor.series import times_of
from driftline.times import DAY, FOREVER, SECOND
from driftline_detectors.book import Book
from driftline_detectors.label_problems import LabelProblem
from driftline_detectors.labels import judge_label_flow, maturity, note_labels, shares_of
from driftline_detectors.pooling import POOL, Trouble

_FLOW = "data_quality/labels"
_ROW_COUNTS = ("rows", "classified", "predicted", "foreseen")
_MOST_PATIENCE = 45 * DAY


@dataclass(frozen=True)
class Labelling:
    summariser: Summariser
    changed: set[int] = field(default_factory=set)
    """The windows whose label series are out of date."""
    _row_counts: dict[int, list[Book]] = field(default_factory=dict)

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

    def step(self, memory: ModelMemory, start: int, summaries: list[Summary]) -> None:
        settings, progress = self.summariser.reader.settings, self.summariser.context.progress
        own = [summary for lane, summary in zip(memory.lanes, summaries, strict=True) if not lane.slice]
        arrived, rows = Book.total(s.labels for s in own), sum(float(s.rows["rows"].sum()) for s in own)
        self._row_counts[start] = [summary.rows.only(_ROW_COUNTS) for summary in summaries]
        self.changed.update(times_of(arrived).tolist())
        if len(arrived):
            note_labels(memory.labels, start / SECOND, arrived)
        patience = 1.5 * min(max(progress.label_lateness.values(), default=0), _MOST_PATIENCE) / SECOND
        window = (start / SECOND, self.summariser.grid.end(start) / SECOND)
        found = judge_label_flow(memory.labels, *window, rows, len(arrived), patience, settings.zone)
        if found and found.status == "breach" and settings.check("data_quality").enabled:
            memory.watch.troubles[_FLOW] = Trouble("data_quality", "label", found)
        elif found and _FLOW in memory.watch.troubles:
            memory.watch.end(_FLOW, 0, found)
        if settings.labels_mature_after is not None:
            memory.mature_after = settings.labels_mature_after.total_seconds()
        elif len(arrived) or memory.mature_after is None:
            usual = shares_of(half.sums) if (half := memory.lanes[0].labels) else {}
            memory.mature_after = maturity(memory.labels, start / SECOND, usual)

    def with_row_counts(self, memory: ModelMemory, place: int, labels: Book, frontier: float) -> Book:
        """A window's first labels bring along how many predictions it had, for coverage."""
        known = memory.lanes[place].labelled
        if (
            len(labels)
            and len(known) >= POOL
            and labels.times[0] < known.times[0]
            and len(memory.lanes[place].mature_labels(frontier)) >= POOL
        ):
            labels = labels.lines(labels.times >= known.times[0])  # No check looks back further.
        first = np.setdiff1d(times_of(labels), times_of(known)).tolist()
        unread = [time for time in first if time not in self._row_counts]
        for start in range(0, len(unread), 16):  # Whole summaries are large.
            for time, summaries in self.summariser.at(unread[start : start + 16], memory.lanes).items():
                self._row_counts[time] = [summary.rows.only(_ROW_COUNTS) for summary in summaries]
        return Book.total([labels, *(self._row_counts[time][place] for time in first if time in self._row_counts)])

    def note_problem(self, lane: Lane, before: LabelProblem | None) -> None:
        """Outdates the series of recent windows when their labels turn out to measure more, or less, than thought."""
        after = lane.label_problem
        if (before and before.comparable) != (after and after.comparable):
            self.changed.update(times_of(lane.labelled).tolist())

    def accept(self, memory: ModelMemory, others: Collection[Key]) -> None:
        """Labels that have stopped are no longer expected, unless their alert is among the `others` that go on."""
        if Key("data_quality", "label") not in others and _FLOW in memory.watch.troubles:
            del memory.watch.troubles[_FLOW]
            memory.labels.occasions = 0
