"""Works out a model's series, with the band that each point would have had to leave to alert on its own."""

from dataclasses import dataclass

import numpy as np

from driftline.monitor.grid import Grid
from driftline.monitor.model.judging import Judge
from driftline.monitor.model.lane import Lane
from driftline.monitor.model.reading import Reader
from driftline.monitor.series import series_key
from driftline.store.events import Span
from driftline.times import SECOND
from driftline_detectors.baseline import Half
from driftline_detectors.book import Book, Groups
from driftline_detectors.figures import Figures
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.quality import roc_auc
from driftline_detectors.signals import Signal
from driftline_detectors.summaries import Layout, summarise_labels

_SERIES_OF_SUM = {
    "predicted": "predicted_share",
    "missing": "missing_share",
    "label": "label_share",
    "gap": "prediction_bias",
    "surplus": "prediction_bias",
    "error": "prediction_bias",
}


@dataclass(frozen=True)
class Charter:
    reader: Reader
    judge: Judge
    grid: Grid

    def rows(self, book: Book, lane: Lane) -> dict[str, Floats]:
        figures = Figures(book, self.reader.target, lane.layout, lane.rows.sums if lane.rows else Book())
        series = {series_key(*name): figures.get(*name).value for name in figures.of_rows(self.reader.features)}
        return self._banded(series, book, lane, lane.rows) | {"label_coverage": np.zeros(len(book))}

    def labels(self, spans: list[Span], known_by: int, lane: Lane) -> tuple[Ints, dict[str, Floats]]:
        """From the labelled rows themselves, because a window's ROC AUC cannot be added up from parts."""
        reader, context = self.reader, self.judge.context
        table = reader.events.labelled(reader.model, spans, known_by, reader.upto)
        times, codes = np.unique(self.grid.starts(table["timestamp"].to_numpy()), return_inverse=True)
        if not len(times):
            return times, {}
        rows, groups = reader.rows(table), Groups(codes, len(times))
        sums = summarise_labels(rows, groups, reader.target, Layout(lane.layout.classes))
        activity = reader.events.activity(context.source, (spans[0][0], spans[-1][1]), reader.upto, self.grid.grain)
        starts = self.grid.starts(activity["first"].to_numpy())
        wanted = np.isin(starts, times)
        made = Groups(np.searchsorted(times, starts[wanted]), len(times)).sum(activity["rows"].to_numpy()[wanted] * 1.0)
        book = Book.of(times / SECOND, sums | {("rows",): made})
        figures = Figures(book, reader.target, lane.layout, Book())
        series = {series_key(*name): figures.get(*name).value for name in figures.of_labels()}
        series["roc_auc"] = roc_auc(rows, groups, reader.target)
        return times, self._banded(series, book, lane, lane.labels)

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


def _series_of(signal: Signal) -> str | None:
    if signal.check == "performance":
        return series_key(signal.subject or "", signal.sum[1] if signal.sum[0] == "hit" else None)
    name = _SERIES_OF_SUM.get(signal.sum[0])
    return name and series_key(name, signal.subject)
