"""Joins neighbouring windows of a share or a mean until each point rests on enough rows to mean something.

A window with one label is either all right or all wrong. Drawn as it is, that looks like an outage.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from driftline.core import Driftline
from driftline.domain.series import WIDTH, Series, SeriesKey, times_of
from driftline.domain.sources import Source
from driftline.engine.disclosure import is_always_shown
from driftline.engine.series import Selection, read_counts, read_series
from driftline.store.events import Span
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.metrics import METRICS, Metric, MetricData, series_names
from driftline_detectors.stats import group_rates
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.tasks import Target
from driftline_detectors.wording import MIN_ROWS_SHOWN

ENOUGH_ROWS = 30
"""A point is complete at so many rows: one more or less then moves a share by about three points."""
FEWEST_ROWS = MIN_ROWS_SHOWN
"""The windows that are left over at the end make a point from so many rows, and wait for more until then."""
_FEWEST_FOR_A_BAND = 10
"""The band of a window with fewer rows takes in nearly any value, and would call a collapse expected."""
_ENOUGH_IN_GROUP = 100
"""A ratio of two shares is several times as noisy as one share."""


@dataclass(frozen=True)
class Pool:
    first: int
    last: int
    """The starts of its first window and of its last."""
    rows: int


@dataclass(frozen=True, eq=False)
class PooledSeries(Series):
    pools: dict[int, Pool] = field(default_factory=dict)
    """By the time of each point that has more than one window in it."""


def series_to_draw(core: Driftline, source: Source, span: Span, selection: Selection) -> Iterator[PooledSeries]:
    """As `read_series`. A series with too few rows for a single point is there, and has no points."""
    names, subject, slice_name, _ = selection
    means = [name for name in names or series_names() if name in METRICS and METRICS[name].family != "traffic"]
    with core.state.read() as state:
        stored = read_series(state, source, span, selection)
        sums = read_counts(state, source, span, means, slice_name) if means else WindowSummaries()
    counts = MetricData(sums, Target.of_classifier(core.status(source).positive_class))
    protected = sorted({column[1] for column in sums.columns if column[0] == "group"})
    ratios = [name for name in means if METRICS[name].family == "groups"]
    for series in stored:
        if series.name in means and series.name not in ratios:
            yield _pooled(series, METRICS[series.name], counts)
        elif is_always_shown(series.key) or (series.name in ratios and not protected):
            # A ratio that was stored without its counts has outlived the rows that would give them.
            yield PooledSeries(series.key, series.times, series.values)
    for name, column in product(ratios, protected):
        for group, sides in _beside_the_best(sums, column):
            if subject in (None, group):
                yield _ratio(SeriesKey.of(source, name, group, slice_name), times_of(sums), sides)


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


def _pooled(series: Series, metric: Metric, counts: MetricData) -> PooledSeries:
    times, rows = times_of(counts.sums), metric.deciding_rows(counts, series.subject or "")
    values = np.full((len(times), WIDTH), np.nan)
    if metric.zero_when_absent:  # Only up to its last point, since what labels can no longer measure is absent too.
        values[times < series.times[-1], 0] = 0
    values[np.isin(times, series.times)] = series.values[np.isin(series.times, times)]
    used = np.flatnonzero((rows > 0) & ~np.isnan(values[:, 0]))
    values, rows = values[used], rows[used]

    def joined(part: slice) -> list[float]:
        value, weights = values[part, 0], rows[part]
        if len(value) == 1:
            return list(values[part.start].tolist())
        band = np.average(values[part, 1:4], axis=0, weights=weights)
        # A mean can leave the mean of its windows' bands only if one of them left its own.
        banded = np.isfinite(band[:2]).all() and weights.mean() >= _FEWEST_FOR_A_BAND
        own = replace(counts, sums=counts.sums.select(used[part]))
        return [metric.pooled(value, weights, own), *(band.tolist() if banded else ())]

    return _series(series.key, times[used], rows, stretches(rows, ENOUGH_ROWS, FEWEST_ROWS), joined)


def _beside_the_best(counts: WindowSummaries, column: str) -> Iterator[tuple[str, Floats]]:
    """For each group, every window's favoured rows and all its rows, and then those of the group that is treated best.

    That is the best over the whole range, so that the chart agrees with the table.
    """
    whole = group_rates.compare(counts.pooled(np.array([len(counts)])), column)
    best = whole.names[int(whole.best[0])]
    for name, standing in zip(whole.names, whole.standing[0], strict=True):
        if standing >= 0:
            kinds = [(kind, column, group) for group in (name, best) for kind in ("favoured", "group")]
            yield f"{column}={name}", counts.take(kinds)


def _ratio(key: SeriesKey, times: Ints, sides: Floats) -> PooledSeries:
    # Until both groups have enough rows, neither's share means anything.
    rows = np.diff(np.minimum(sides[:, 1].cumsum(), sides[:, 3].cumsum()), prepend=0)

    def joined(part: slice) -> list[float]:
        favoured, own, best_favoured, of_best = sides[part].sum(axis=0, keepdims=True).T
        return list(ratio(ratio(favoured, own), ratio(best_favoured, of_best)).tolist())

    return _series(key, times, rows, stretches(rows, _ENOUGH_IN_GROUP, group_rates.FEWEST_ROWS), joined)


def _series(
    key: SeriesKey, times: Ints, rows: Floats, parts: list[slice], joined: Callable[[slice], list[float]]
) -> PooledSeries:
    """Each point stands at the window that holds its middle row."""
    points, pools = {}, {}
    for part in parts:
        so_far, point = rows[part].cumsum(), joined(part)
        time = int(times[part.start + so_far.searchsorted(so_far[-1] / 2)])
        if math.isfinite(point[0]):
            points[time] = point + [math.nan] * (WIDTH - len(point))
            if len(so_far) > 1:
                pools[time] = Pool(int(times[part.start]), int(times[part.stop - 1]), int(so_far[-1]))
    return PooledSeries(key, np.array(list(points), np.int64), np.reshape(list(points.values()), (-1, WIDTH)), pools)
