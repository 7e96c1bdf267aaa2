"""Reduces each window's rows, and the labels that became known in it, to a summary that is stored."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from driftline.domain.series import times_of
from driftline.domain.times import SECOND
from driftline.engine import packing
from driftline.engine.context import Context
from driftline.engine.grid import Grid
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.looks import LookReader
from driftline.engine.model.reader import RowReader
from driftline.engine.model.refusals import refusal_sums
from driftline.engine.model.segment import Segment, rows_of, slice_columns
from driftline.engine.model.shadows import answers_of, count_shadows
from driftline.store.events import LabelView, Span
from driftline_detectors.auxiliary.embedding_index import Outliers
from driftline_detectors.auxiliary.estimator import count_cells, outcomes
from driftline_detectors.finding import Ints
from driftline_detectors.stats.group_rates import count_groups
from driftline_detectors.stats.pauses import Steps
from driftline_detectors.stats.runs import Run
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels, summarise_windows

_MOST_LATE_CHANGES = 100_000  # Up to so many late labels are held in memory and added. With more, rows are read again.
_HEADER = struct.Struct(">q?")
"""Before each stored summary: the row number up to which it is complete, and whether later labels belong in it."""


@dataclass
class Summary:
    """One window, in one segment."""

    rows: WindowSummaries = field(default_factory=WindowSummaries)
    labels: WindowSummaries = field(default_factory=WindowSummaries)
    """What the labels that became known in this window changed, by the window of their prediction."""
    outliers: Outliers = field(default_factory=Outliers)
    runs: list[Run] = field(default_factory=list)


Summaries = dict[int, list[Summary]]


def by_segment(summaries: Summaries, segments: list[Segment]) -> list[WindowSummaries]:
    """Each segment's rows, window by window."""
    return [WindowSummaries.total(step[place].rows for step in summaries.values()) for place in range(len(segments))]


@dataclass
class Summariser:
    context: Context
    reader: RowReader
    grid: Grid
    auxiliary: AuxiliaryModels
    looks: LookReader
    with_late_rows: set[int] = field(default_factory=set)
    """The windows that got late predictions in this evaluation."""
    _with_late_labels: set[int] = field(default_factory=set)
    """The windows whose stored summaries lack only the labels after the row number `_noted`."""
    _noted: int = 0
    _late_labels: list[pa.Table] | None = None

    def mark_outdated(self, rows: list[tuple[int, int]], labels: list[tuple[int, int]]) -> None:
        """Takes the times and numbers of the new predictions, and of the new labels by when they became known."""
        context, progress = self.context, self.context.progress
        until = max(progress.position, progress.summarised_until)
        late = [[(time, count) for time, count in each if time < until] for each in (rows, labels)]
        if not any(late):
            return
        stale, labelled = (set(self.grid.starts(np.array([t for t, _ in each], np.int64)).tolist()) for each in late)
        self.with_late_rows, self._noted, marked = stale, progress.cursor, {}
        with context.state.write(synced=False) as state:
            for time, data in state.summaries.at(context.source, labelled - stale).items():
                if data is not None:
                    upto, lacking = _HEADER.unpack_from(data)
                    upto = upto if lacking else max(upto, progress.cursor)
                    marked[time] = _HEADER.pack(upto, True) + data[_HEADER.size :]
                    self._with_late_labels.update([time] if upto == progress.cursor else [])
            state.summaries.put(context.source, dict.fromkeys(stale | labelled) | marked)
        if sum(count for each in late for _, count in each) > _MOST_LATE_CHANGES:
            self._with_late_labels.clear()

    def between(self, span: Span, segments: list[Segment]) -> Summaries:
        """The windows in which anything happened, oldest first. Rows are read only where no stored summary holds."""
        context, (start, end) = self.context, span
        held, stored = max(start, min(end, context.progress.summarised_until)), {}
        if start < held:
            with context.state.read() as state:
                stored = dict(state.summaries.between(context.source, (start, held)))
        outdated = {time for time, data in stored.items() if data is None or _HEADER.unpack_from(data)[1]}
        found = _unpacked(stored)
        fresh = self._add_late_labels({t: found[t] for t in outdated & self._with_late_labels}, segments)
        stale = outdated - set(fresh)
        read = self.from_rows(self.grid.spans(stale) + ([(held, end)] if held < end else []), segments)
        for place, windows in enumerate(by_segment(read, segments)):
            for time, run in self.looks.runs(windows, segments[place], segments):
                read[time][place].runs.append(run)
        fresh |= read
        header = _HEADER.pack(context.upto, False)
        packed = {time: header + packing.pack(summary) for time, summary in fresh.items()}
        if packed or stale or held < end:
            with context.state.write(synced=False) as state:
                state.summaries.remove(context.source, stale)
                state.summaries.clear(context.source, (held, end))
                state.summaries.put(context.source, packed)
        return dict(sorted(({time: own for time, own in found.items() if time not in stale} | fresh).items()))

    def at(self, times: Collection[int], segments: list[Segment]) -> Summaries:
        """For the rows of these windows. Their labels may be out of date."""
        with self.context.state.read() as state:
            found = _unpacked(state.summaries.at(self.context.source, times))
        return found | self.from_rows(self.grid.spans(set(times) - set(found)), segments)

    def from_rows(self, spans: list[Span], segments: list[Segment]) -> Summaries:
        if not spans:
            return {}
        summaries: Summaries = defaultdict(lambda: [Summary() for _ in segments])
        parts: list[list[WindowSummaries]] = [[] for _ in segments]
        for place, sums, outliers in self._rows(spans, segments):
            parts[place].append(sums)
            for time in np.unique(outliers.times).tolist() if outliers else ():
                summary = summaries[round(time * SECOND)][place]
                summary.outliers = summary.outliers.joined(outliers[np.flatnonzero(outliers.times == time)])
        for place, sums in enumerate(map(WindowSummaries.total, parts)):
            for at, time in enumerate(times_of(sums).tolist()):
                summaries[time][place].rows = sums.select(slice(at, at + 1))
        context = self.context
        changes = context.events.label_changes(context.source.name, spans, context.upto, self._label_columns(segments))
        self._add_labels(summaries, changes, segments)
        return dict(summaries)

    def _rows(self, spans: list[Span], segments: list[Segment]) -> Iterator[tuple[int, WindowSummaries, Outliers]]:
        events, model, upto = self.context.events, self.context.source.name, self.context.upto
        answers, several_versions = [], events.has_several_versions(model)
        for batch in events.predictions(model, spans, upto):
            if several_versions:
                answers.append(answers_of(batch, self.grid.starts(batch["timestamp"].to_numpy())))
            for place, segment in enumerate(segments):
                table = rows_of(batch, segment, segments)
                starts = self.grid.starts(table["timestamp"].to_numpy())
                if (np.diff(starts) < 0).any():
                    order = np.argsort(starts, kind="stable")
                    table, starts = table.take(order), starts[order]
                if table.num_rows:
                    times, groups = Groups.by(starts)
                    rows = self.reader.rows(table)
                    own = summarise_windows(rows, groups, segment.schema, self.auxiliary.options)
                    own |= self.auxiliary.summarise(segment, rows, groups)
                    yield place, WindowSummaries.of(times / SECOND, own), Outliers()
                    for sums, outliers in self.auxiliary.survey(segment, table, rows, groups, times / SECOND):
                        yield place, sums, outliers
        if answers:
            yield 0, count_shadows(pa.concat_tables(answers)), Outliers()

    def _label_columns(self, segments: list[Segment]) -> list[str]:
        return slice_columns(segments) + self.reader.protected_columns

    def _add_late_labels(self, summaries: Summaries, segments: list[Segment]) -> Summaries:
        """Gives those that are now up to date. Where a label that was counted has moved, the rows must be read."""
        if not summaries:
            return {}
        context, until = self.context, self.grid.end(max(self._with_late_labels))
        if self._late_labels is None:
            old, new = (LabelView(upto, until, until) for upto in (self._noted, context.upto))
            also = self._label_columns(segments)
            self._late_labels = list(context.events.label_differences(context.source.name, old, new, also))
        known = [self.grid.starts(table["known"].to_numpy()) for table in self._late_labels]
        tables = list(zip(self._late_labels, known, strict=True))
        moved = {time for table, steps in tables for time in steps[table["sign"].to_numpy() < 0].tolist()}
        kept = {time: own for time, own in summaries.items() if time not in moved}
        self._add_labels(kept, (table.filter(np.isin(steps, list(kept))) for table, steps in tables), segments)
        return kept

    def _add_labels(self, summaries: Summaries, changes: Iterable[pa.Table], segments: list[Segment]) -> None:
        for batch in changes:
            for place, segment in enumerate(segments):
                given = rows_of(batch, segment, segments)
                # A correction takes the label that it replaces out of the sums again.
                for column, sign in (("label", 1), ("previous", -1)):
                    if given[column].null_count < given.num_rows:
                        table = given.filter(given[column].is_valid()) if given[column].null_count else given
                        for known, sums in self._labels(table, column, sign, segment):
                            summary = summaries[known][place]
                            summary.labels = WindowSummaries.total([summary.labels, sums]).trimmed()

    def _labels(
        self, table: pa.Table, column: str, sign: int, segment: Segment
    ) -> Iterator[tuple[int, WindowSummaries]]:
        """For each window in which some became known, their sums by the window of their prediction."""
        reader, rows = self.reader, self.reader.rows(table, column)
        (steps, step), (windows, window) = (self._windows(table, name) for name in ("known", "timestamp"))
        cells, groups = Groups.by(step.codes * window.size + window.codes)
        demanded = [limit.series for limit in reader.settings.limits]
        sums = summarise_labels(rows, groups, reader.target, segment.schema, demanded)
        sums |= count_groups(rows, groups, reader.settings.protected, reader.favourable)
        sums |= {} if segment.slice else count_cells("found", outcomes(rows), rows, groups, reader.target)
        found = WindowSummaries.of(windows[cells % window.size] / SECOND, {c: sign * v for c, v in sums.items()})
        edges = np.searchsorted(cells // window.size, np.arange(step.size + 1)).tolist()
        for known, first, last in zip(steps.tolist(), edges, edges[1:], strict=False):
            yield known, found.select(slice(first, last))

    def _windows(self, table: pa.Table, column: str) -> tuple[Ints, Groups]:
        return Groups.by(self.grid.starts(table[column].to_numpy()))

    def add_refusals(self, summaries: Summaries, span: Span, steps: Steps, segments: list[Segment]) -> None:
        refusals = self.context.events.refusals(self.context.source.name, span)
        if not refusals.num_rows:
            return
        added = refusal_sums(refusals, self.grid.starts, by_segment(summaries, segments[:1])[0])
        for at, time in enumerate(times_of(added).tolist()):
            for summary in summaries.get(time, [])[:1]:
                summary.rows = WindowSummaries.total([summary.rows, added.select(slice(at, at + 1))])
        for time, run in self.looks.refusal_runs(refusals, steps, segments[0]):
            for summary in summaries.get(time, [])[:1]:
                summary.runs.append(run)

    def add_reviews(self, summaries: Summaries, span: Span) -> None:
        """The classes given in review, in the window in which they were given. They are no fair sample of anything."""
        if not self.reader.target.kind.has_classes:
            return
        with self.context.state.read() as state:
            given = state.reviews.given(self.context.source, span)
        for review in given:
            start = self.grid.start(review.given_at)
            sums = dict.fromkeys([("reviews",), ("reviewed", self.reader.mapped(review.label))], np.ones(1))
            added = WindowSummaries.of(np.array([start / SECOND]), sums)
            for summary in [s for s in summaries.get(start, []) if s.rows["rows"].any()][:1]:
                summary.rows = WindowSummaries.total([summary.rows, added])


def _unpacked(stored: dict[int, bytes | None]) -> Summaries:
    return {t: packing.unpack(data[_HEADER.size :], list[Summary]) for t, data in stored.items() if data is not None}
