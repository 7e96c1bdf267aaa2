"""Keeps each window's labels added up, so that a late label changes sums and no row of the window is read again.

The totals depend only on the stored rows, and not on any checkpoint. They are stored with a mark that says which
labels they hold, so going back to a checkpoint, or repeating an evaluation after a crash, counts no label twice.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from driftline.domain.rows import PROBA
from driftline.domain.times import FOREVER, SECOND
from driftline.engine import packing
from driftline.engine.context import Context
from driftline.engine.grid import Grid
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Segment, rows_of, slice_columns
from driftline.store.events import LabelView
from driftline.store.state import State
from driftline_detectors.finding import Floats
from driftline_detectors.metrics import METRICS
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.ranking import BINNED
from driftline_detectors.stats.score_counts import ScoreCounts
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels

_WINDOWS_AT_ONCE = 256
_MARK = FOREVER  # The time under which the mark is stored.
_MOST_CANCELLATION = 1e6  # A sum that a correction shrinks by more than this has lost too many digits.
_LARGEST_COUNT = 1e9  # A whole number up to this is taken out without loss.


@dataclass(frozen=True)
class LabelTotal:
    """One window's labels, or a change to them, for the whole model or for one slice."""

    sums: dict[Column, float] = field(default_factory=dict)
    """Those that are not zero. `given` counts the labels, whether or not they are usable."""
    scores: ScoreCounts = field(default_factory=ScoreCounts)
    removed: dict[Column, float] = field(default_factory=dict)
    """In a change, the part of its sums that corrections took out."""
    reliable: bool = True
    """False once there were too many classes to count, or a huge value was corrected. The rows are then read."""

    def plus(self, change: "LabelTotal") -> "LabelTotal":
        sums = self.sums | {column: self.sums.get(column, 0) + value for column, value in change.sums.items()}
        cancelled = any(
            abs(value) > _MOST_CANCELLATION * abs(sums.get(column, 0)) and (value % 1 or abs(value) > _LARGEST_COUNT)
            for column, value in change.removed.items()
        )
        if cancelled or not (self.reliable and change.reliable and self.scores.fits(change.scores)):
            return _UNRELIABLE
        kept = {column: value for column, value in sums.items() if value}
        return LabelTotal(kept, self.scores.plus(change.scores).bounded())


_UNRELIABLE = LabelTotal(reliable=False)
Totals = dict[int, list[LabelTotal]]
"""By window, one for each of `LabelTotals.views`."""
Views = list[tuple[WindowSummaries, list[ScoreCounts]]]
WriteSeries = Callable[[State, Views], None]
"""Is given each view's sums and scores for some windows, in the transaction that stores their totals."""


@dataclass(frozen=True)
class LabelTotals:
    context: Context
    reader: RowReader
    grid: Grid
    segments: list[Segment]
    known_by: int

    @property
    def views(self) -> list[Segment]:
        """The first segment, which here stands for the whole model, and then the slices."""
        return [self.segments[0], *(segment for segment in self.segments if segment.slice)]

    def update(self, windows: list[int], position: int, write_series: WriteSeries) -> None:
        """Brings the totals up to `position`. Has the series written of the windows that changed, and of these."""
        stores = self.context.replay_end is None  # No label comes after a replay.
        if stores:
            counted = self._counted()
            changed = self._count_changes(counted, position, write_series)
            # Of the windows that were never counted, those with labels were among the changes.
            windows = [time for time in windows if time < counted.made_before and time not in changed]
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            some = windows[first : first + _WINDOWS_AT_ONCE]
            views = self._stacked(some, self._stored(some) if stores else {time: [_UNRELIABLE] for time in some})
            with self.context.state.write(synced=False) as state:
                write_series(state, views)

    def _counted(self) -> LabelView:
        """The labels that the stored totals hold."""
        with self.context.state.read() as state:
            mark = state.label_totals.at(self.context.source, [_MARK]).get(_MARK)
        basis, counted = packing.unpack(mark, tuple[str, LabelView]) if mark else ("", LabelView())
        return counted if basis == self._basis else LabelView()

    def _count_changes(self, old: LabelView, position: int, write_series: WriteSeries) -> set[int]:
        """Counts in the labels that came or became known since the last time. Gives the windows that they changed."""
        context, source, basis = self.context, self.context.source, self._basis
        new = LabelView(max(old.upto, context.upto), max(old.known_by, self.known_by), max(old.made_before, position))
        if old == LabelView():
            with context.state.write(synced=False) as state:
                state.label_totals.clear(source)
        steps, changed = self._changes(old, new), set[int]()
        for changes, following in pairwise(chain([next(steps, {})], steps, [{}])):
            before = self._stored(list(changes))
            totals = {time: list(map(LabelTotal.plus, before[time], own)) for time, own in changes.items()}
            packed = {time: packing.pack(own) for time, own in totals.items()}
            some = sorted(time for time in totals if time < position)
            views = self._stacked(some, totals) if some else []
            with context.state.write(synced=False) as state:
                # Until the last step there is no mark, so after a crash between two steps everything is counted anew.
                state.label_totals.put(source, packed | {_MARK: b"" if following else packing.pack((basis, new))})
                write_series(state, views)
            changed.update(totals)
        return changed

    def _stacked(self, windows: list[int], totals: Totals) -> Views:
        names = _classes({column for time in windows for column in totals[time][0].sums})
        # Classes may have turned into ids. A summary of the rows then keeps only the commonest.
        few = set(names) <= set(self.segments[0].schema.classes_with(Categorical(np.arange(len(names)), names)))
        if unread := [time for time in windows if not (few and all(total.reliable for total in totals[time]))]:
            reader, spans, also = self.reader, self.grid.spans(unread), slice_columns(self.segments)
            table = reader.events.labelled(reader.model, spans, self.known_by, reader.upto, also=also)
            totals = totals | self._empty(unread) | self._summed(table, np.ones(table.num_rows))
        by_view = zip(*(totals[time] for time in windows), strict=True)
        return [
            (_table(windows, own, view.schema), [total.scores for total in own])
            for view, own in zip(self.views, by_view, strict=True)
        ]

    @cached_property
    def _basis(self) -> str:
        """Everything besides the rows that the totals depend on."""
        reader, parts = self.reader, [(segment.version, segment.slice) for segment in self.segments]
        probabilities = sorted(name for name in reader.events.columns(reader.model) if name.startswith(PROBA))
        windows = self.grid.length, self.grid.zone.key
        return packing.digest([reader.target, reader.settings.class_map, parts, probabilities, windows, list(METRICS)])

    def _empty(self, windows: list[int]) -> Totals:
        nothing = [LabelTotal()] * len(self.views)
        return dict.fromkeys(windows, nothing)

    def _stored(self, windows: list[int]) -> Totals:
        with self.context.state.read() as state:
            stored = state.label_totals.at(self.context.source, windows)
        return self._empty(windows) | {time: packing.unpack(data, list[LabelTotal]) for time, data in stored.items()}

    def _changes(self, old: LabelView, new: LabelView) -> Iterator[Totals]:
        reader, sealed = self.reader, self.context.progress.gaps.sealed
        for steps in reader.events.label_differences(reader.model, old, new, slice_columns(self.segments)):
            signs = steps["sign"].to_numpy()
            # A correction takes the label that it replaces out again.
            if (corrects := steps["previous"].is_valid().to_numpy()).any():
                replaced = steps.filter(corrects)
                replaced = replaced.set_column(steps.column_names.index("label"), "label", replaced["previous"])
                steps, signs = pa.concat_tables([steps, replaced]), np.append(signs, -signs[corrects])
            starts = self.grid.starts(steps["timestamp"].to_numpy())
            windows = np.unique(starts[starts >= sealed])
            for first in range(0, len(windows), _WINDOWS_AT_ONCE):
                some = (starts >= windows[first]) & (starts <= windows[first : first + _WINDOWS_AT_ONCE][-1])
                yield self._summed(steps if some.all() else steps.filter(some), signs[some])

    def _summed(self, table: pa.Table, signs: Floats) -> Totals:
        times, windows = Groups.by(self.grid.starts(table["timestamp"].to_numpy()))
        table, totals = table.append_column("place", pa.array(np.arange(table.num_rows))), defaultdict(list)
        for view in self.views if table.num_rows else ():
            own = rows_of(table, view, self.segments) if view.slice else table
            at, rows = own["place"].to_numpy(), self.reader.rows(own)
            if rows.proba:  # A class that these few rows do not mention has no chance in them, as among many rows.
                names = (self.reader.mapped(c.removeprefix(PROBA)) for c in own.column_names if c.startswith(PROBA))
                rows = replace(rows, proba={name: rows.proba.get(name, np.full(len(rows), np.nan)) for name in names})
            found = self._totals_of(rows, signs[at], Groups(windows.codes[at], windows.size), view.schema)
            for time, total in zip(times.tolist(), found, strict=True):
                totals[time].append(total)
        return totals

    def _totals_of(self, rows: Rows, signs: Floats, windows: Groups, schema: Schema) -> list[LabelTotal]:
        target, size = self.reader.target, windows.size
        groups = Groups(windows.codes + size * (signs < 0), 2 * size)
        sums = summarise_labels(rows, groups, target, schema) | {("given",): groups.count()}
        sums = {column: values for column, values in sums.items() if column[0] != BINNED}  # `scores` are exact.
        table = WindowSummaries.of(np.zeros(groups.size), sums)
        added, removed = table.values[:size], table.values[size:]
        uncounted, scores = np.zeros(groups.size), [ScoreCounts()] * size
        if isinstance(rows.label, Categorical):
            counted = table.take([(kind, name) for kind in ("label", "guess") for name in _classes(sums)]).sum(axis=1)
            uncounted, known = 2 * table["labelled"] - counted, rows.label.codes >= 0
            chances = {name: chance[known] for name, chance in target.kind.probabilities(rows, target).items()}
            scores = ScoreCounts.by_group(chances, rows.label[known], signs[known], Groups(windows.codes[known], size))
        reliable = (uncounted.reshape(-1, size).max(axis=0) <= 0).tolist()
        net, taken_out = (_sparse(table.columns, values) for values in (added - removed, removed))
        return list(map(LabelTotal, net, scores, taken_out, reliable))


def _sparse(columns: list[Column], values: Floats) -> list[dict[Column, float]]:
    return [{column: value for column, value in zip(columns, row, strict=True) if value} for row in values.tolist()]


def _classes(columns: Iterable[Column]) -> list[str]:
    return sorted({column[1] for column in columns if column[0] in ("label", "guess")})


def _table(windows: list[int], totals: Sequence[LabelTotal], schema: Schema) -> WindowSummaries:
    """Every class gets a column of labels, even if it has none, since its series go by that."""
    used = dict.fromkeys(chain.from_iterable(total.sums for total in totals))
    columns = list(dict.fromkeys(("label", name) for name in schema.classes + _classes(used)) | used)
    values = np.array([[total.sums.get(column, 0) for column in columns] for total in totals], float)
    return WindowSummaries(np.array(windows) / SECOND, columns, values)
