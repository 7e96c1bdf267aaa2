"""Works out a model's series, with the band that each point would have had to leave to alert on its own."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftline.config.watched import ESTIMATED_SERIES, SERIES
from driftline.domain.times import SECOND
from driftline.engine.disclosure import note_shared
from driftline.engine.model.segment import Segment, label_problem_of, rows_of, slice_columns, whole
from driftline.engine.model.state import ModelState
from driftline.engine.model.summaries import Summariser, books_of
from driftline.engine.series import amend, counts_of, figures_of, part_of, series_key, times_of, without_counts
from driftline.store.events import Span
from driftline.store.state.timelines import Points
from driftline_detectors.finding import Floats
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.metrics.quality import roc_auc
from driftline_detectors.metrics.values import ROW_SERIES, Figures
from driftline_detectors.stats.baseline import Baseline
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.signals import Signal
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import Schema, summarise_labels
from driftline_detectors.wording import MIN_ROWS_SHOWN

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
    calendar: Calendar
    latest: Points

    def rows(
        self,
        span: Span,
        segments: list[Segment],
        books: list[WindowSummaries],
        ready: dict[str, dict[int, Points]],
        outputs: dict[str, Floats],
    ) -> None:
        """Replaces a span's series. `books` are each lane's windows, and `outputs` the mean output's bands."""
        context, parts = self.summariser.context, dict(ready)
        for name, book, segment in _views(segments, books):
            series = self._of_rows(book, segment)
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

    def amend(self, windows: Collection[int], segments: list[Segment]) -> None:
        """Counts late rows into the series of windows that are not judged again."""
        context = self.summariser.context
        for span in self.summariser.grid.spans(windows):
            for name, book, segment in _views(
                segments, books_of(self.summariser.from_rows([span], segments), segments)
            ):
                with context.state.write() as state:
                    for part, series in (("pulse", {"volume": book["rows"]}), ("rows", self._of_rows(book, segment))):
                        amend(state, context.source, part_of(part, name), span, figures_of(times_of(book), series))

    def labels(self, windows: list[int], known_by: int, checkpoint: ModelState) -> None:
        """From the labelled rows themselves, because a window's ROC AUC cannot be added up from parts."""
        context, reader, segments = self.summariser.context, self.summariser.reader, checkpoint.segments
        for first in range(0, len(windows), _WINDOWS_AT_ONCE):
            some = windows[first : first + _WINDOWS_AT_ONCE]
            spans = self.summariser.grid.spans(some)
            table = reader.events.labelled(reader.model, spans, known_by, reader.upto, also=slice_columns(segments))
            with context.state.read() as state:
                totals = {
                    name: dict(state.points.between(context.source, part_of("pulse", name), (some[0], some[-1] + 1)))
                    for name in (None, *reader.settings.slices)
                }
            for segment in (segments[0], *(segment for segment in segments if segment.slice)):
                points = self._of_labels(
                    rows_of(table, segment, segments) if segment.slice else table, totals[segment.slice_name], segment
                )
                points = _measurable(points, segment.label_problem or label_problem_of(segments))
                with context.state.write() as state:
                    state.points.put(
                        context.source, part_of("labels", segment.slice_name), {t: points.get(t, {}) for t in some}
                    )
                if points and not segment.slice and max(points) >= checkpoint.newest_labelled:
                    checkpoint.newest_labelled = max(points)
                    self.latest.update(without_counts(points[max(points)]))
                if not segment.slice:
                    checkpoint.newest_shared = note_shared(self.latest, points, totals[None], checkpoint.newest_shared)

    def _of_rows(self, book: WindowSummaries, segment: Segment) -> dict[str, Floats]:
        reader = self.summariser.reader
        figures = Figures(book, reader.target, segment.schema, segment.rows.sums if segment.rows else WindowSummaries())
        known = [name for name in reader.features if name in segment.schema.specs or not segment.schema.specs]
        series = {series_key(*name): figures.get(*name).value for name in figures.of_rows(known)}
        for output in ("score", "prediction"):  # A busy window is shown to anyone, so its mean must not be one row's.
            series[f"mean_{output}"][(book[output, "count"] < MIN_ROWS_SHOWN) & (book["rows"] >= MIN_ROWS_SHOWN)] = (
                np.nan
            )
        # A feature that the reference lacks has a point only where it occurs, or each one-off name would have all.
        for name in set(book.named("present")).difference(known):
            share = figures.get("missing_share", name).value
            series[series_key("missing_share", name)] = np.where(share < 1, share, np.nan)
        return (
            self._banded(series, book, segment, segment.rows)
            | {"label_coverage": np.zeros(len(book))}
            | counts_of(book)
        )

    def _of_labels(self, table: pa.Table, volume: dict[int, Points], segment: Segment) -> dict[int, Points]:
        reader = self.summariser.reader
        times, groups = Groups.by(self.summariser.grid.starts(table["timestamp"].to_numpy()))
        if not len(times):
            return {}
        rows = reader.rows(table)
        sums = summarise_labels(rows, groups, reader.target, Schema(segment.schema.classes))
        made = np.array([volume.get(time, {}).get("volume", [0])[0] for time in times.tolist()], float)
        book = WindowSummaries.of(times / SECOND, sums | {("rows",): made})
        figures = Figures(book, reader.target, segment.schema, WindowSummaries())
        series = {series_key(*name): figures.get(*name).value for name in figures.of_labels()}
        series["roc_auc"] = roc_auc(rows, groups, reader.target)
        return figures_of(times, self._banded(series, book, segment, segment.labels) | counts_of(book))

    def _banded(
        self, series: dict[str, Floats], book: WindowSummaries, segment: Segment, half: Baseline | None
    ) -> dict[str, Floats]:
        if half is None or not half.stats.signals:
            return series
        stats = half.stats
        expected = stats.expected(book, self.calendar)
        error = np.sqrt(
            1 / np.maximum(stats.arrays.read(book)[1], 1) + stats.excess_variance_over(np.array(stats.window))
        )
        low, high = stats.band(expected, error)
        for at, signal in enumerate(stats.signals):
            if (key := _series_of(signal)) in series:
                band = np.array([low[:, at], high[:, at], expected[:, at], np.full(len(book), stats.level[at])])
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


def _views(
    segments: list[Segment], books: list[WindowSummaries]
) -> Iterator[tuple[str | None, WindowSummaries, Segment]]:
    """The whole model, with the bands of its busiest lane, and then each slice. Empty ones are left out."""
    shared = list(zip(books, whole(segments), strict=False))
    busiest = max(shared, key=lambda pair: pair[0]["rows"].sum())[1]
    slices = [
        (segment.slice_name, book, segment) for book, segment in zip(books, segments, strict=True) if segment.slice
    ]
    return (
        view for view in [(None, WindowSummaries.total(book for book, _ in shared), busiest), *slices] if len(view[1])
    )


def _series_of(signal: Signal) -> str | None:
    if signal.check == "performance":
        return series_key(signal.subject or "", signal.sum[1] if signal.sum[0] == "hit" else None)
    name = None if signal.check == "class_fusion" else _SERIES_OF_SUM.get(signal.sum[0])  # The class mix has its band.
    return name and series_key(name, signal.subject)
