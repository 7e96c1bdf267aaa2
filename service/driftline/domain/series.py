"""The data model of series: a key, and points over time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from driftline.domain.sources import Source
from driftline.domain.times import SECOND
from driftline_detectors.finding import Flags, Floats, Ints, Labels
from driftline_detectors.metrics import METRICS
from driftline_detectors.summaries import WindowSummaries

K = TypeVar("K")

WIDTH = 5
"""The numbers of a point: its value, and then its band's low, high, expected and level."""


class SeriesKey(NamedTuple):
    """
    >>> key = SeriesKey(Source("model", "loans"), "toy", (("feature", "age"), ("slice", "east")))
    >>> key.subject, key.slice
    ('age', 'east')
    """

    source: Source
    metric: str
    """A name in `METRICS` or, for a KPI, `value`."""
    labels: Labels = ()

    @staticmethod
    def of(source: Source, metric: str, subject: str | None = None, slice_name: str | None = None) -> "SeriesKey":
        """The metric says which label its subject is. One that is no longer registered has a label `subject`."""
        labels = [] if slice_name is None else [("slice", slice_name)]
        if subject is not None:
            labels.append(((metric in METRICS and METRICS[metric].subject) or "subject", subject))
        return SeriesKey(source, metric, tuple(sorted(labels)))

    @property
    def subject(self) -> str | None:
        """Its class, feature or group."""
        for name, value in self.labels:
            if name != "slice":
                return value
        return None

    @property
    def slice(self) -> str | None:
        return dict(self.labels).get("slice")


class Point(NamedTuple):
    time: int
    value: float
    low: float | None = None
    high: float | None = None
    expected: float | None = None
    level: float | None = None
    """What is expected, less the season."""


@dataclass(frozen=True, eq=False)
class Series:
    """One series, oldest point first."""

    key: SeriesKey
    times: Ints
    values: Floats
    """`WIDTH` numbers for each time, with NaN where there is no band."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and (self.key, self.points) == (other.key, other.points)

    @property
    def name(self) -> str:
        return self.key.metric

    @property
    def subject(self) -> str | None:
        return self.key.subject

    @cached_property
    def points(self) -> list[Point]:
        return [
            Point(time, value, *(None if math.isnan(edge) else edge for edge in band))
            for time, (value, *band) in zip(self.times.tolist(), self.values.tolist(), strict=True)
        ]

    def where(self, which: Flags) -> "Series":
        return replace(self, times=self.times[which], values=self.values[which])

    def at(self, times: Ints) -> Floats:
        """Its values at these times, and zero where it has no point."""
        return values_at(self.times, self.values[:, 0], times)


@dataclass(frozen=True)
class SeriesBatch:
    """Many series of one source over the same windows, as an evaluation works them out."""

    times: Ints
    keys: list[SeriesKey]
    values: Floats
    """By window, by key, and then `WIDTH` numbers. A value that is not finite is no point."""
    counts: WindowSummaries = field(default_factory=WindowSummaries)
    """If there are any, for the same windows: the sums that let a chart join windows that have too few rows."""

    @staticmethod
    def of(times: Ints, series: Mapping[SeriesKey, Floats]) -> "SeriesBatch":
        """Each series is its values, or rows of values, low and high, which expected and level may follow."""
        values = np.full((len(times), len(series), WIDTH), np.nan)
        for at, own in enumerate(map(np.atleast_2d, series.values())):
            values[:, at, : len(own)] = own.T
        return SeriesBatch(times, list(series), values)

    def at(self, window: int) -> dict[SeriesKey, list[float]]:
        """The points of the window in this place, if there is one."""
        return next(iter(self.by_window(self.keys, slice(window, window + 1))), {})

    def by_window(self, names: Sequence[K], which: slice = slice(None)) -> list[dict[K, list[float]]]:
        """Each window's points, under a name for each key. A point is its value, and then its band if it has one.

        >>> values = np.array([[5, 6, np.nan], [4, np.nan, 0], [7, 8, 1]])
        >>> SeriesBatch.of(np.arange(3), {SeriesKey(Source("kpi", "orders"), "value"): values}).by_window(["orders"])
        [{'orders': [5.0, 4.0, 7.0]}, {'orders': [6.0]}, {}]
        """
        values = self.values[which]
        finite = np.isfinite(values)
        windows = [
            {name: [value] for name, value, known in zip(names, *window, strict=True) if known}
            for window in zip(values[..., 0].tolist(), finite[..., 0].tolist(), strict=True)
        ]
        interval = finite[..., :3].all(axis=2) & np.isnan(values[..., 3:]).all(axis=2)
        for banded, width in ((finite.all(axis=2), WIDTH), (interval, 3)):
            for (window, at), point in zip(np.argwhere(banded).tolist(), values[banded, :width].tolist(), strict=True):
                windows[window][names[at]] = point
        return windows


def as_micros(seconds: Floats) -> Ints:
    """The detectors count in seconds, and the service in microseconds."""
    return np.round(seconds * SECOND).astype(np.int64)


def times_of(windows: WindowSummaries) -> Ints:
    return as_micros(windows.times)


def values_at(times: Ints, values: Floats, wanted: Ints) -> Floats:
    """Zero at a time that is not among `times`, which rise.

    >>> values_at(np.array([1, 3]), np.array([10.0, 30]), np.array([3, 2, 9])).tolist()
    [30.0, 0.0, 0.0]
    """
    places = np.searchsorted(times, wanted)
    return np.where(np.append(times, 0)[places] == wanted, np.append(values, 0)[places], 0)
