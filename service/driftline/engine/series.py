"""Reads a source's stored series."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from driftline.domain.series import Series, SeriesKey
from driftline.domain.sources import Source
from driftline.domain.times import SECOND
from driftline.store.events import Span
from driftline.store.state import State
from driftline.store.state.series_codec import Part
from driftline_detectors.metrics import METRICS, family
from driftline_detectors.summaries import WindowSummaries

_PART_OF_BASIS: dict[str, Part] = {"rows": "rows", "estimate": "estimates", "labels": "labels"}


class Selection(NamedTuple):
    """Which of a source's series to read. By default, all those of the whole source."""

    names: Collection[str] = ()
    subject: str | None = None
    slice_name: str | None = None
    most_points: float = math.inf


def read_series(state: State, source: Source, span: Span, selection: Selection) -> list[Series]:
    names, subject, slice_name, most_points = selection

    def wanted(key: SeriesKey) -> bool:
        return (not names or key.metric in names) and subject in (None, key.subject or "")

    needed = {part for name in names for part in _parts_of(name)}
    parts: list[Part] = ["pulse", *_PART_OF_BASIS.values()]
    parts = [part for part in parts if part in needed or not names]
    return state.points.read(source, parts, span, wanted, slice_name, most_points)


def _parts_of(name: str) -> list[Part]:
    metric = METRICS.get(name)
    if metric is None or metric.family == "traffic":
        return ["pulse"]
    # A count of labels is stored as zero with the window's rows, and again when labels come.
    return ["rows", "labels"] if metric.is_count else [_PART_OF_BASIS[metric.basis]]


def read_sizes(state: State, source: Source, span: Span, slice_name: str | None, labels: bool) -> WindowSummaries:
    """Each window's `rows` and, if `labels` are wanted, how many of them are `labelled`."""
    traffic, coverage = (family(name)[0].name for name in ("traffic", "coverage"))
    parts: list[Part] = ["pulse", "labels"] if labels else ["pulse"]
    stored = state.points.read(source, parts, span, lambda key: key.metric in (traffic, coverage), slice_name)
    if (rows := next((series for series in stored if series.name == traffic), None)) is None:
        return WindowSummaries()
    share = sum(series.at(rows.times) for series in stored if series.name == coverage)
    made = rows.values[:, 0]
    return WindowSummaries.of(rows.times / SECOND, {("rows",): made, ("labelled",): np.round(made * share)})


def read_counts(
    state: State, source: Source, span: Span, names: Collection[str], slice_name: str | None
) -> WindowSummaries:
    """Each window's sizes and, as far as the series with these names rest on them, its classes and its groups."""
    metrics = [METRICS[name] for name in names if name in METRICS]
    needed: dict[Part, bool] = {
        "rows": any(metric.subject == "group" for metric in metrics),
        "labels": any(metric.basis == "labels" for metric in metrics),
    }
    counts = state.points.counts(source, filter(needed.get, needed), span, slice_name)
    return WindowSummaries.total([read_sizes(state, source, span, slice_name, needed["labels"]), counts])
