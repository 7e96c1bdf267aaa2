"""Works out a model's series, with the band that each point would have had to leave to alert on its own."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftline.config.watched import ESTIMATED_SERIES, SERIES
from driftline.monitor.disclosure import note_shared
from driftline.monitor.model.judging import Judge
from driftline.monitor.model.lane import Lane, label_problem_of, rows_of, slice_columns, whole
from driftline.monitor.model.memory import ModelMemory
from driftline.monitor.model.summarising import Summariser, books_of
from driftline.monitor.series import amend, counts_of, figures_of, part_of, series_key, times_of, without_counts
from driftline.store.events import Span
from driftline.store.state.timelines import Points
from driftline.times import SECOND
from driftline_detectors.baseline import Half
from driftline_detectors.book import Book, Groups
from driftline_detectors.figures import ROW_SERIES, Figures
from driftline_detectors.finding import Floats
from driftline_detectors.label_problems import LabelProblem
from driftline_detectors.quality import roc_auc
from driftline_detectors.signals import Signal
from driftline_detectors.summaries import Layout, summarise_labels
from driftline_detectors.words import SHARED_BY

_SERIES_OF_SUM = {
    "predicted": "predicted_share",
    "missing": "missing_share",
    "label": "label_share",
    "gap": "prediction_bias",
    "surplus": "prediction_bias",
    "error": "prediction_bias",
}
_WINDOWS_AT_ONCE = 256


@dataclass(frozen=True)
class Charter:
    summariser: Summariser
    judge: Judge
    latest: Points

    def rows(
        self,
        span: Span,
        lanes: list[Lane],
        books: list[Book],
        ready: dict[str, dict[int, Points]],
        outputs: dict[str, Floats],
    ) -> None:
        """Replaces a span's series. `books` are each lane's windows, and `outputs` the mean output's bands."""
        context, parts = self.summariser.context, dict(ready)
        for name, book, lane in _views(lanes, books):
            series = self._of_rows(book, lane)
            if name is None:
                series |= {key: np.vstack([series[key], bands]) for key, bands in outputs.items()}
            else:
                parts[part_of("pulse", name)] = figures_of(times_of(book), {"volume": book["rows"]})
            parts[part_of("rows", name)] = figures_of(times_of(book), series)
        with context.state.write() as state:
            state.points.clear(context.source, span)
            for part, points in parts.items():
                state.points.put(context.source, part, points)
        for points in filter(None, (*ready.values(), parts.get("rows"))):
            newest = without_counts(points[max(points)])
            self.latest.update({key: point for key, point in newest.items() if key != "label_coverage"})
        for part in ("estimates", "rows"):
            note_shared(self.latest, parts.get(part, {}), ready["pulse"])

    def amend(self, windows: Collection[int], lanes: list[Lane]) -> None:
        """Counts late rows into the series of windows that are not judged again."""
        context = self.summariser.context
        for span in self.summariser.grid.spans(windows):
            for name, book, lane in _views(lanes, books_of(self.summariser.from_rows([span], lanes), lanes)):
                with context.state.write() as state:
                    for part, series in (("pulse", {"volume": book["rows"]}), ("rows", self._of_rows(book, lane))):
                        amend(state, context.source, part_of(part, name), span, figures_of(times_of(book), series))

    def labels(self, windows: list[int], known_by: int, memory: ModelMemory) -> None:
        """From the labelled rows themselves, because a window's ROC AUC cannot be added up from parts."""
        context, reader, lanes = self.summariser.context, self.summariser.reader, memory.lanes
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            some = windows[first : first + _WINDOWS_AT_ONCE]
            spans = self.summariser.grid.spans(some)
            table = reader.events.labelled(reader.model, spans, known_by, reader.upto, also=slice_columns(lanes))
            with context.state.read() as state:
                totals = {
                    name: dict(state.points.between(context.source, part_of("pulse", name), (some[0], some[-1] + 1)))
                    for name in (None, *reader.settings.slices)
                }
            for lane in (lanes[0], *(lane for lane in lanes if lane.slice)):
                points = self._of_labels(
                    rows_of(table, lane, lanes) if lane.slice else table, totals[lane.slice_name], lane
                )
                points = _measurable(points, lane.label_problem or label_problem_of(lanes))
                with context.state.write() as state:
                    state.points.put(
                        context.source, part_of("labels", lane.slice_name), {t: points.get(t, {}) for t in some}
                    )
                if points and not lane.slice and max(points) >= memory.newest_labelled:
                    memory.newest_labelled = max(points)
                    self.latest.update(without_counts(points[max(points)]))
                if not lane.slice:
                    memory.newest_shared = note_shared(self.latest, points, totals[None], memory.newest_shared)

    def _of_rows(self, book: Book, lane: Lane) -> dict[str, Floats]:
        reader = self.summariser.reader
        figures = Figures(book, reader.target, lane.layout, lane.rows.sums if lane.rows else Book())
        known = [name for name in reader.features if name in lane.layout.shapes or not lane.layout.shapes]
        series = {series_key(*name): figures.get(*name).value for name in figures.of_rows(known)}
        for output in ("score", "prediction"):  # A busy window is shown to anyone, so its mean must not be one row's.
            series[f"mean_{output}"][(book[output, "count"] < SHARED_BY) & (book["rows"] >= SHARED_BY)] = np.nan
        # A feature that the reference lacks has a point only where it occurs, or each one-off name would have all.
        for name in set(book.named("present")).difference(known):
            share = figures.get("missing_share", name).value
            series[series_key("missing_share", name)] = np.where(share < 1, share, np.nan)
        return self._banded(series, book, lane, lane.rows) | {"label_coverage": np.zeros(len(book))} | counts_of(book)

    def _of_labels(self, table: pa.Table, volume: dict[int, Points], lane: Lane) -> dict[int, Points]:
        reader = self.summariser.reader
        times, groups = Groups.by(self.summariser.grid.starts(table["timestamp"].to_numpy()))
        if not len(times):
            return {}
        rows = reader.rows(table)
        sums = summarise_labels(rows, groups, reader.target, Layout(lane.layout.classes))
        made = np.array([volume.get(time, {}).get("volume", [0])[0] for time in times.tolist()], float)
        book = Book.of(times / SECOND, sums | {("rows",): made})
        figures = Figures(book, reader.target, lane.layout, Book())
        series = {series_key(*name): figures.get(*name).value for name in figures.of_labels()}
        series["roc_auc"] = roc_auc(rows, groups, reader.target)
        return figures_of(times, self._banded(series, book, lane, lane.labels) | counts_of(book))

    def _banded(self, series: dict[str, Floats], book: Book, lane: Lane, half: Half | None) -> dict[str, Floats]:
        if half is None or not half.norm.signals:
            return series
        norm, setting = half.norm, self.judge.setting(lane, half)
        expected = norm.expected(book, setting.calendar)
        error = np.sqrt(1 / np.maximum(norm.arrays.read(book)[1], 1) + norm.wobble_over(np.array(setting.window)))
        low, high = norm.band(expected, error, setting.bars)
        for at, signal in enumerate(norm.signals):
            if (key := _series_of(signal)) in series:
                band = np.array([low[:, at], high[:, at], expected[:, at], np.full(len(book), norm.level[at])])
                series[key] = np.vstack([series[key], band])
        return series


def _measurable(points: dict[int, Points], problem: LabelProblem | None) -> dict[int, Points]:
    return {
        time: own if problem is None or time < problem.since * SECOND else measurable(own, problem)
        for time, own in points.items()
    }


def measurable(figures: Points, problem: LabelProblem) -> Points:
    """Without the series that labels with this problem cannot measure."""
    hidden = {
        name for name in SERIES if name not in ("volume", *ROW_SERIES, *ESTIMATED_SERIES) and not problem.allows(name)
    }
    # A key is the series' name, perhaps with a prefix before a colon and a subject after a slash.
    return {key: point for key, point in figures.items() if key.partition("/")[0].rpartition(":")[2] not in hidden}


def _views(lanes: list[Lane], books: list[Book]) -> Iterator[tuple[str | None, Book, Lane]]:
    """The whole model, with the bands of its busiest lane, and then each slice. Empty ones are left out."""
    shared = list(zip(books, whole(lanes), strict=False))
    busiest = max(shared, key=lambda pair: pair[0]["rows"].sum())[1]
    slices = [(lane.slice_name, book, lane) for book, lane in zip(books, lanes, strict=True) if lane.slice]
    return (view for view in [(None, Book.total(book for book, _ in shared), busiest), *slices] if len(view[1]))


def _series_of(signal: Signal) -> str | None:
    if signal.check == "performance":
        return series_key(signal.subject or "", signal.sum[1] if signal.sum[0] == "hit" else None)
    name = None if signal.check == "class_fusion" else _SERIES_OF_SUM.get(signal.sum[0])  # The class mix has its band.
    return name and series_key(name, signal.subject)
