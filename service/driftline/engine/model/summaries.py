"""Reduces each window's rows, and the labels that became known in it, to a summary that is stored."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import SECOND
from driftline.engine import packing
from driftline.engine.context import Context
from driftline.engine.grid import Grid
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Segment, rows_of, slice_columns
from driftline.engine.model.shadows import ShadowCounter
from driftline.store.events import Span
from driftline_detectors.auxiliary.cells import count_cells, outcomes
from driftline_detectors.auxiliary.clusters import Outliers
from driftline_detectors.checks.data_quality import ROW_FIELDS
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Rows
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels, summarise_rows


@dataclass
class Summary:
    """One window, in one lane."""

    rows: WindowSummaries = field(default_factory=WindowSummaries)
    labels: WindowSummaries = field(default_factory=WindowSummaries)
    """What the labels that became known in this window changed, by the window of their prediction."""
    outliers: Outliers = field(default_factory=Outliers)


Summaries = dict[int, list[Summary]]


def books_of(summaries: Summaries, segments: list[Segment]) -> list[WindowSummaries]:
    """Each lane's rows, window by window."""
    return [WindowSummaries.total(step[place].rows for step in summaries.values()) for place in range(len(segments))]


@dataclass(frozen=True)
class Summariser:
    context: Context
    reader: RowReader
    grid: Grid
    auxiliary: AuxiliaryModels

    def between(self, span: Span, segments: list[Segment]) -> Summaries:
        """The windows in which anything happened, oldest first. Rows are read only where no stored summary holds."""
        context, (start, end) = self.context, span
        held = max(start, min(end, context.progress.summarised_until))
        with context.state.read() as state:
            stored = dict(state.summaries.between(context.source, (start, held)))
        stale = [time for time, data in stored.items() if data is None]
        fresh = self.from_rows(self.grid.spans(stale) + ([(held, end)] if held < end else []), segments)
        with context.state.write() as state:
            state.summaries.remove(context.source, stale)
            state.summaries.clear(context.source, (held, end))
            state.summaries.put(context.source, {time: packing.pack(summary) for time, summary in fresh.items()})
        return dict(sorted((_unpacked(stored) | fresh).items()))

    def at(self, times: Collection[int], segments: list[Segment]) -> Summaries:
        with self.context.state.read() as state:
            found = _unpacked(state.summaries.at(self.context.source, times))
        return found | self.from_rows(self.grid.spans(set(times) - set(found)), segments)

    def from_rows(self, spans: list[Span], segments: list[Segment]) -> Summaries:
        summaries: Summaries = defaultdict(lambda: [Summary() for _ in segments])
        for place, book, outliers in self._rows(spans, segments) if spans else ():
            for line, time in enumerate(book.times.tolist()):
                summary = summaries[round(time * SECOND)][place]
                if outliers:
                    summary.outliers = summary.outliers.joined(outliers[np.flatnonzero(outliers.times == time)])
                summary.rows = WindowSummaries.total([summary.rows, book.lines(slice(line, line + 1))])
        for place, known, book in self._labels(spans, segments) if spans else ():
            summary = summaries[known][place]
            summary.labels = WindowSummaries.total([summary.labels, book]).trimmed()
        return dict(summaries)

    def _rows(
        self, spans: list[Span], segments: list[Segment]
    ) -> Iterator[tuple[int, WindowSummaries, Outliers | None]]:
        context = self.context
        versions = context.events.versions(context.source.name, (spans[0][0], spans[-1][1]), context.upto)
        shadows = ShadowCounter()
        for batch in context.events.predictions(context.source.name, spans, context.upto):
            if len(versions) > 1:
                shadows.add(batch, self.grid.starts(batch["timestamp"].to_numpy()))
            for place, segment in enumerate(segments):
                table = rows_of(batch, segment, segments)
                starts = self.grid.starts(table["timestamp"].to_numpy())
                if (np.diff(starts) < 0).any():
                    order = np.argsort(starts, kind="stable")
                    table, starts = table.take(order), starts[order]
                if table.num_rows:
                    times, groups = Groups.by(starts)
                    rows = self.reader.rows(table)
                    yield place, WindowSummaries.of(times / SECOND, self.sums_of(segment, rows, groups)), None
                    for book, outliers in self.auxiliary.survey(segment, table, rows, groups, times / SECOND):
                        yield place, book, outliers
        yield 0, shadows.counts(), None

    def sums_of(self, segment: Segment, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums = summarise_rows(rows, groups, segment.schema, self.grid.zone) | self.reader.count_groups(rows, groups)
        return sums | self.auxiliary.summarise(segment, rows, groups) | {("offered",): sums["rows",]}

    def _labels(self, spans: list[Span], segments: list[Segment]) -> Iterator[tuple[int, int, WindowSummaries]]:
        context = self.context
        also = slice_columns(segments) + self.reader.protected_columns
        ranks = any(limit.series == "roc_auc" for limit in self.reader.settings.limits)
        for batch in context.events.label_changes(context.source.name, spans, context.upto, also):
            for place, segment in enumerate(segments):
                given = rows_of(batch, segment, segments)
                # A correction takes the label that it replaces out of the sums again.
                for column, sign in (("label", 1), ("previous", -1)):
                    table = given.filter(pc.is_valid(given[column]))
                    if not table.num_rows:
                        continue
                    (steps, step), (windows, window) = (self._windows(table, name) for name in ("known", "timestamp"))
                    cells, groups = Groups.by(step.codes * window.size + window.codes)
                    rows = self.reader.rows(table, column)
                    sums = summarise_labels(rows, groups, self.reader.target, segment.schema, ranks)
                    sums |= self.reader.count_groups(rows, groups)
                    sums |= (
                        {} if segment.slice else count_cells("found", outcomes(rows), rows, groups, self.reader.target)
                    )
                    book = WindowSummaries.of(
                        windows[cells % window.size] / SECOND, {c: sign * v for c, v in sums.items()}
                    )
                    edges = np.searchsorted(cells // window.size, np.arange(step.size + 1))
                    for known, first, last in zip(steps.tolist(), edges[:-1], edges[1:], strict=True):
                        yield place, known, book.lines(slice(first, last))

    def _windows(self, table: pa.Table, column: str) -> tuple[Ints, Groups]:
        return Groups.by(self.grid.starts(table[column].to_numpy()))

    def add_refusals(self, summaries: Summaries, span: Span) -> None:
        """Refused rows have no timestamp to trust, so they count in the window of their arrival."""
        refusals = self.context.events.refusals(self.context.source.name, span)
        if not refusals.num_rows:
            return
        times, groups = self._windows(refusals, "arrived")
        fields, rows = np.array([_field(name) for name in refusals["field"].to_pylist()]), refusals["rows"].to_numpy()
        sums: dict[Column, Floats] = {("refused", name): groups.sum(rows * (fields == name)) for name in ROW_FIELDS}
        refused, offered = groups.sum(rows * (fields != "")), groups.sum(rows * (fields == ""))
        for line, time in enumerate(times.tolist()):
            for summary in summaries.get(time, [])[:1]:
                # An upload of history is weighed against itself, not against this one window's traffic.
                more = max(refused[line], offered[line] - summary.rows["rows"].sum())
                book = WindowSummaries.of(times / SECOND, sums | {("offered",): np.full(groups.size, more)})
                summary.rows = WindowSummaries.total([summary.rows, book.lines(slice(line, line + 1))])

    def add_reviews(self, summaries: Summaries, span: Span) -> None:
        """The classes given in review, in the window in which they were given. They are no fair sample of anything."""
        with self.context.state.read() as state:
            given = state.reviews.given(self.context.source, span) if self.reader.target.task != "regression" else []
        for review in given:
            start = self.grid.start(review.given_at)
            sums = dict.fromkeys([("reviews",), ("reviewed", self.reader.mapped(review.label))], np.ones(1))
            for summary in [s for s in summaries.get(start, []) if s.rows["rows"].any()][:1]:
                summary.rows = WindowSummaries.total(
                    [summary.rows, WindowSummaries.of(np.array([start / SECOND]), sums)]
                )


def _field(name: str | None) -> str:
    return "" if name is None else next((field for field in ROW_FIELDS if name.split(".")[0] == field), "features")


def _unpacked(stored: dict[int, bytes | None]) -> Summaries:
    return {time: packing.unpack(data, list[Summary]) for time, data in stored.items() if data is not None}
