"""Joins neighbouring windows of a share or a mean until each point rests on enough rows to mean something.

A window with one label has an accuracy of 0% or 100%. Drawn as it is, that looks like an outage.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from driftline.config.watched import ESTIMATED_SERIES, SERIES
from driftline.domain.sources import Source
from driftline.engine.series import Point, Series, each_series, read_counts, times_of
from driftline.store.events import Span
from driftline.store.state import State
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics.values import ROW_SERIES, Figures
from driftline_detectors.stats import group_rates
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.summarise import Schema
from driftline_detectors.tasks.target import Target
from driftline_detectors.wording import MIN_ROWS_SHOWN

ENOUGH_ROWS = 30
"""A point is complete at so many rows: one more or less then moves a share by about three points."""
FEWEST_ROWS = MIN_ROWS_SHOWN
"""The windows that are left over at the end make a point from so many rows, and wait for more until then."""
_FEWEST_FOR_A_BAND = 10
"""The band of a window with fewer rows takes in nearly any value, and would call a collapse expected."""
_ENOUGH_IN_GROUP = 100
"""A ratio of two shares is several times as noisy as one share."""

_NOT_MEANS = ("volume", "value")
_OF_ALL_ROWS = (*ROW_SERIES, *ESTIMATED_SERIES, "label_coverage")
_COUNTED_BY_CLASS = {"recall": "label", "precision": "guess"}
_ZERO_WHEN_ABSENT = ("predicted_share", "label_share")


@dataclass(frozen=True)
class Pool:
    first: int
    last: int
    """The starts of its first window and of its last."""
    rows: int


@dataclass(frozen=True)
class PooledSeries(Series):
    pools: dict[int, Pool] = field(default_factory=dict)
    """By the time of each point that has more than one window in it."""


def read_pooled(
    state: State,
    source: Source,
    span: Span,
    positive_class: str | None,
    names: Collection[str] = (),
    subject: str | None = None,
    slice_name: str | None = None,
    most_points: float = math.inf,
) -> Iterator[PooledSeries]:
    """As `each_series`. A series with too few rows for a single point is there, and has no points."""
    stored = each_series(state, source, span, names, subject, slice_name, most_points)
    means = set(names or SERIES).difference(_NOT_MEANS)
    counts = read_counts(state, source, span, means, slice_name) if means else WindowSummaries()
    columns = _protected(counts) if "disparate_impact" in means else []

    def pooled() -> Iterator[PooledSeries]:
        for series in stored:
            if series.name != "disparate_impact":
                yield _pooled(series, counts, positive_class)
            elif not columns:  # It was stored without its counts, and has outlived the rows that would give them.
                yield _as_it_is(series)
        for column in columns:
            yield from (each for each in _disparate_impact(counts, column) if subject in (None, each.subject))

    return pooled()


def stretches(rows: Floats, enough: float, fewest: float) -> list[slice]:
    """
    >>> stretches(np.array([40, 10, 10, 15, 25, 1, 1]), enough=30, fewest=20)
    [slice(0, 1, None), slice(1, 4, None), slice(4, 7, None)]
    >>> stretches(np.array([40, 1, 1]), enough=30, fewest=20)
    [slice(0, 1, None)]
    """
    found, start, total = [], 0, 0.0
    for end, count in enumerate(rows.tolist(), 1):
        total += count
        if total >= enough or (end == len(rows) and total >= fewest):
            found.append(slice(start, end))
            start, total = end, 0.0
    return found


def _as_it_is(series: Series) -> PooledSeries:
    return PooledSeries(series.name, series.subject, series.points)


def _pooled(series: Series, counts: WindowSummaries, positive_class: str | None) -> PooledSeries:
    if series.name in _NOT_MEANS:
        return _as_it_is(series)
    times = times_of(counts).tolist()
    rows_at = dict(zip(times, _rows_behind(series, counts, positive_class).tolist(), strict=True))
    # Only up to its last point, because a figure that labels can no longer measure is absent too.
    absent = [Point(time, 0.0) for time in times if series.name in _ZERO_WHEN_ABSENT and time < series.points[-1].time]
    points = sorted({point.time: point for point in absent + series.points}.values(), key=lambda point: point.time)
    points = [point for point in points if rows_at.get(point.time)]
    rows = np.array([rows_at[point.time] for point in points], float)

    def joined(part: slice) -> Point:
        some, weights = points[part], rows[part]
        if len(some) == 1:
            return some[0]
        lines = np.array([(point.value, point.low, point.high, point.expected) for point in some], float)
        value, *band = np.average(lines, axis=0, weights=weights).tolist()
        if series.name == "rmse":
            value = float(np.sqrt(np.average(lines[:, 0] ** 2, weights=weights)))
        if series.name == "f1":
            own = counts.lines(np.searchsorted(times, [point.time for point in some]))
            if _has_classes(own).all():
                value = float(_figures(_total(own), positive_class).get("f1").value[0])
        # A mean can leave the mean of its windows' bands only if one of them left its own.
        banded = np.isfinite(band[:2]).all() and weights.mean() >= _FEWEST_FOR_A_BAND
        return Point(some[0].time, value, *(edge for edge in band if banded and math.isfinite(edge)))

    parts = stretches(rows, ENOUGH_ROWS, FEWEST_ROWS)
    return _series(series.name, series.subject, [point.time for point in points], rows, parts, joined)


def _rows_behind(series: Series, counts: WindowSummaries, positive_class: str | None) -> Floats:
    """For each window, the rows that decide this figure."""
    if series.name in _OF_ALL_ROWS:
        return counts["rows"]
    if series.name in _COUNTED_BY_CLASS:
        rows = counts[_COUNTED_BY_CLASS[series.name], series.subject or ""]
    elif series.name == "f1":
        rows = _figures(counts, positive_class).get("f1").rows
    elif series.name == "roc_auc":  # The commonest class is never the one that is short of rows.
        rows = counts["labelled"] - _by_class(counts).max(axis=1, initial=0)
    else:
        rows = counts["labelled"]
    return np.where(_has_classes(counts), rows, counts["labelled"])


def _by_class(counts: WindowSummaries) -> Floats:
    return counts.take([("label", name) for name in counts.named("label")])


def _has_classes(counts: WindowSummaries) -> Flags:
    """Which windows were stored with their labels counted by class."""
    return np.asarray(_by_class(counts).sum(axis=1) > 0)


def _protected(counts: WindowSummaries) -> list[str]:
    return sorted({column[1] for column in counts.columns if column[0] == "group"})


def _disparate_impact(counts: WindowSummaries, column: str) -> list[PooledSeries]:
    """Against the group that is treated best over the whole range, so that the chart agrees with the table."""
    whole = group_rates.compare(_total(counts), column)
    best = whole.names[int(whole.best[0])]

    def of_group(name: str) -> PooledSeries:
        kinds = [(kind, column, group) for group in (name, best) for kind in ("favoured", "group")]
        sums = counts.take(kinds)
        # Until both groups have enough rows, neither's share means anything.
        rows = np.diff(np.minimum(sums[:, 1].cumsum(), sums[:, 3].cumsum()), prepend=0)

        def joined(part: slice) -> Point:
            favoured, own, best_favoured, of_best = sums[part].sum(axis=0, keepdims=True).T
            return Point(0, float(ratio(ratio(favoured, own), ratio(best_favoured, of_best))[0]))

        parts = stretches(rows, _ENOUGH_IN_GROUP, group_rates.FEWEST_ROWS)
        return _series("disparate_impact", f"{column}={name}", times_of(counts).tolist(), rows, parts, joined)

    return [of_group(name) for name, standing in zip(whole.names, whole.standing[0], strict=True) if standing >= 0]


def _series(
    name: str,
    subject: str | None,
    times: list[int],
    rows: Floats,
    parts: list[slice],
    joined: Callable[[slice], Point],
) -> PooledSeries:
    """Each point stands at the window that holds its middle row."""
    points, pools = [], {}
    for part in parts:
        so_far = rows[part].cumsum()
        point = replace(joined(part), time=times[part.start + int(np.searchsorted(so_far, so_far[-1] / 2))])
        if np.isfinite(point.value):
            points.append(point)
            if len(so_far) > 1:
                pools[point.time] = Pool(times[part.start], times[part.stop - 1], int(so_far[-1]))
    return PooledSeries(name, subject, points, pools)


def _total(counts: WindowSummaries) -> WindowSummaries:
    return counts.pooled(np.array([len(counts)]))


def _figures(counts: WindowSummaries, positive_class: str | None) -> Figures:
    return Figures(
        counts, Target("binary" if positive_class else "multiclass", positive_class), Schema(), WindowSummaries()
    )
