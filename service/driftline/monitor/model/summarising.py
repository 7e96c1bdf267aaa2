"""Reduces each window's rows, and the labels that became known in it, to a summary that is stored."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.monitor import packing
from driftline.monitor.grid import Grid
from driftline.monitor.model.lane import Lane, rows_of, slice_columns
from driftline.monitor.model.reading import Reader
from driftline.monitor.model.shadows import ShadowCounter
from driftline.monitor.model.studying import Studying
from driftline.monitor.walk import Context
from driftline.store.events import Span
from driftline.times import SECOND
from driftline_detectors.book import Book, Column, Groups
from driftline_detectors.checks.data_quality import ROW_FIELDS
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.learned.cells import count_cells, outcomes
from driftline_detectors.learned.clusters import Strangers
from driftline_detectors.rows import Rows
from driftline_detectors.summaries import summarise_labels, summarise_rows


@dataclass
class Summary:
    """One window, in one lane."""

    rows: Book = field(default_factory=Book)
    labels: Book = field(default_factory=Book)
    """What the labels that became known in this window changed, by the window of their prediction."""
    strangers: Strangers = field(default_factory=Strangers)


Summaries = dict[int, list[Summary]]


def books_of(summaries: Summaries, lanes: list[Lane]) -> list[Book]:
    """Each lane's rows, window by window."""
    return [Book.total(step[place].rows for step in summaries.values()) for place in range(len(lanes))]


@dataclass(frozen=True)
class Summariser:
    context: Context
    reader: Reader
    grid: Grid
    studying: Studying

    def between(self, span: Span, lanes: list[Lane]) -> Summaries:
        """The windows in which anything happened, oldest first. Rows are read only where no stored summary holds."""
        context, (start, end) = self.context, span
        held = max(start, min(end, context.progress.summarised_until))
        with context.state.read() as state:
            stored = dict(state.summaries.between(context.source, (start, held)))
        stale = [time for time, data in stored.items() if data is None]
        fresh = self.from_rows(self.grid.spans(stale) + ([(held, end)] if held < end else []), lanes)
        with context.state.write() as state:
            state.summaries.remove(context.source, stale)
            state.summaries.clear(context.source, (held, end))
            state.summaries.put(context.source, {time: packing.pack(summary) for time, summary in fresh.items()})
        return dict(sorted((_unpacked(stored) | fresh).items()))

    def at(self, times: Collection[int], lanes: list[Lane]) -> Summaries:
        with self.context.state.read() as state:
            found = _unpacked(state.summaries.at(self.context.source, times))
        return found | self.from_rows(self.grid.spans(set(times) - set(found)), lanes)

    def from_rows(self, spans: list[Span], lanes: list[Lane]) -> Summaries:
        summaries: Summaries = defaultdict(lambda: [Summary() for _ in lanes])
        for place, book, strangers in self._rows(spans, lanes) if spans else ():
            for line, time in enumerate(book.times.tolist()):
                summary = summaries[round(time * SECOND)][place]
                if strangers:
                    summary.strangers = summary.strangers.joined(strangers[np.flatnonzero(strangers.times == time)])
                summary.rows = Book.total([summary.rows, book.lines(slice(line, line + 1))])
        for place, known, book in self._labels(spans, lanes) if spans else ():
            summary = summaries[known][place]
            summary.labels = Book.total([summary.labels, book]).trimmed()
        return dict(summaries)

    def _rows(self, spans: list[Span], lanes: list[Lane]) -> Iterator[tuple[int, Book, Strangers | None]]:
        context = self.context
        versions = context.events.versions(context.source.name, (spans[0][0], spans[-1][1]), context.upto)
        shadows = ShadowCounter()
        for batch in context.events.predictions(context.source.name, spans, context.upto):
            if len(versions) > 1:
                shadows.add(batch, self.grid.starts(batch["timestamp"].to_numpy()))
            for place, lane in enumerate(lanes):
                table = rows_of(batch, lane, lanes)
                starts = self.grid.starts(table["timestamp"].to_numpy())
                if (np.diff(starts) < 0).any():
                    order = np.argsort(starts, kind="stable")
                    table, starts = table.take(order), starts[order]
                if table.num_rows:
                    times, groups = Groups.by(starts)
                    rows = self.reader.rows(table)
                    yield place, Book.of(times / SECOND, self.sums_of(lane, rows, groups)), None
                    for book, strangers in self.studying.survey(lane, table, rows, groups, times / SECOND):
                        yield place, book, strangers
        yield 0, shadows.counts(), None

    def sums_of(self, lane: Lane, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums = summarise_rows(rows, groups, lane.layout, self.grid.zone) | self.reader.count_groups(rows, groups)
        return sums | self.studying.summarise(lane, rows, groups) | {("offered",): sums["rows",]}

    def _labels(self, spans: list[Span], lanes: list[Lane]) -> Iterator[tuple[int, int, Book]]:
        context = self.context
        also = slice_columns(lanes) + self.reader.protected_columns
        ranks = any(limit.series == "roc_auc" for limit in self.reader.settings.limits)
        for batch in context.events.label_changes(context.source.name, spans, context.upto, also):
            for place, lane in enumerate(lanes):
                given = rows_of(batch, lane, lanes)
                # A correction takes the label that it replaces out of the sums again.
                for column, sign in (("label", 1), ("previous", -1)):
                    table = given.filter(pc.is_valid(given[column]))
                    if not table.num_rows:
                        continue
                    (steps, step), (windows, window) = (self._windows(table, name) for name in ("known", "timestamp"))
                    cells, groups = Groups.by(step.codes * window.size + window.codes)
                    rows = self.reader.rows(table, column)
                    sums = summarise_labels(rows, groups, self.reader.target, lane.layout, ranks)
                    sums |= self.reader.count_groups(rows, groups)
                    sums |= {} if lane.slice else count_cells("found", outcomes(rows), rows, groups, self.reader.target)
                    book = Book.of(windows[cells % window.size] / SECOND, {c: sign * v for c, v in sums.items()})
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
                book = Book.of(times / SECOND, sums | {("offered",): np.full(groups.size, more)})
                summary.rows = Book.total([summary.rows, book.lines(slice(line, line + 1))])

    def add_reviews(self, summaries: Summaries, span: Span) -> None:
        """The classes given in review, in the window in which they were given. They are no fair sample of anything."""
        with self.context.state.read() as state:
            given = state.reviews.given(self.context.source, span) if self.reader.target.task != "regression" else []
        for review in given:
            start = self.grid.start(review.given_at)
            sums = dict.fromkeys([("reviews",), ("reviewed", self.reader.mapped(review.label))], np.ones(1))
            for summary in [s for s in summaries.get(start, []) if s.rows["rows"].any()][:1]:
                summary.rows = Book.total([summary.rows, Book.of(np.array([start / SECOND]), sums)])


def _field(name: str | None) -> str:
    return "" if name is None else next((field for field in ROW_FIELDS if name.split(".")[0] == field), "features")


def _unpacked(stored: dict[int, bytes | None]) -> Summaries:
    return {time: packing.unpack(data, list[Summary]) for time, data in stored.items() if data is not None}
