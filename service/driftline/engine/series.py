"""Series, as they are stored window by window and as users read them."""

import json
import math
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from driftline.config.watched import ESTIMATED_SERIES, SERIES
from driftline.domain.sources import Source
from driftline.domain.times import SECOND
from driftline.store.errors import LimitReached
from driftline.store.events import Span
from driftline.store.state import State
from driftline.store.state.timelines import Points
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.metrics.values import ROW_SERIES
from driftline_detectors.summaries import WindowSummaries

_PARTS: dict[str, set[str]] = {
    "pulse": {"volume", "value"},
    "rows": {*ROW_SERIES, "label_coverage"},
    "estimates": {*ESTIMATED_SERIES},
    "labels": set(SERIES) - {"volume", *ROW_SERIES, *ESTIMATED_SERIES},
}
_COUNTS = ("label", "guess", "hit", "group", "favoured")
"""What is stored beside the series, so that a chart can join windows that have too few rows."""
_COUNT = "#"
"""Begins the key of a count, and of no series."""


@dataclass(frozen=True)
class Point:
    time: int
    value: float
    low: float | None = None
    high: float | None = None
    expected: float | None = None
    level: float | None = None
    """What is expected, less the season."""


@dataclass(frozen=True)
class Series:
    name: str
    subject: str | None
    points: list[Point]


def series_key(name: str, subject: str | None) -> str:
    return name if subject is None else f"{name}/{subject}"


def times_of(book: WindowSummaries) -> Ints:
    return np.round(book.times * SECOND).astype(np.int64)


def figures_of(times: Ints, series: Mapping[str, Floats]) -> dict[int, Points]:
    """Each series is a line of values, and may have four more: low, high, expected and level."""
    windows: list[Points] = [{} for _ in times]
    for key, lines in series.items():
        lines = np.atleast_2d(lines)
        defined, banded = np.isfinite(lines[0]), np.isfinite(lines).min(axis=0)
        points = zip(np.flatnonzero(defined).tolist(), lines.T[defined].tolist(), banded[defined].tolist(), strict=True)
        for at, point, whole in points:
            windows[at][key] = point if whole else point[:1]
    return dict(zip(times.tolist(), windows, strict=True))


def counts_of(book: WindowSummaries) -> dict[str, Floats]:
    """To be stored with its series. A count of zero is left out."""
    kept = [column for column in book.columns if column[0] in _COUNTS]
    return {_COUNT + json.dumps(column): np.where(book[column] > 0, book[column], np.nan) for column in kept}


def without_counts(points: Points) -> Points:
    return {key: point for key, point in points.items() if not key.startswith(_COUNT)}


def amend(state: State, source: Source, part: str, span: Span, fresh: dict[int, Points]) -> None:
    """Gives points new values, and keeps the bands that they were judged by."""
    old = dict(state.points.between(source, part, span))
    for time, figures in fresh.items():
        for key, point in figures.items():
            point[1:] = old.get(time, {}).get(key, [])[1:]
    state.points.put(source, part, fresh)


def part_of(part: str, slice_name: str | None) -> str:
    return part if slice_name is None else f"{part}@{slice_name}"


def read_series(
    state: State,
    source: Source,
    span: Span,
    names: Collection[str] = (),
    subject: str | None = None,
    slice_name: str | None = None,
) -> list[Series]:
    """Those with these names, or all of them."""
    return list(each_series(state, source, span, names, subject, slice_name))


def each_series(
    state: State,
    source: Source,
    span: Span,
    names: Collection[str],
    subject: str | None,
    slice_name: str | None,
    most_points: float = math.inf,
) -> Iterator[Series]:
    """Reads at once, and keeps the points packed, at 48 bytes each, until their series is asked for."""
    times: dict[str, array[int]] = defaultdict(lambda: array("q"))
    lines: dict[str, array[float]] = defaultdict(lambda: array("d"))
    held = 0
    for part in (part for part, own in _PARTS.items() if not names or set(names) & own):
        for time, figures in state.points.between(source, part_of(part, slice_name), span):
            for key, point in without_counts(figures).items():
                own_name, _, own_subject = key.partition("/")
                if (not names or own_name in names) and subject in (None, own_subject):
                    times[key].append(time)
                    lines[key].extend([math.nan if x is None else x for x in point] + [math.nan] * (5 - len(point)))
                    held += 1
            if held > most_points:
                raise LimitReached(
                    f"this is over {most_points:,} points; give a `name`, a `subject` or a shorter range"
                )

    def unpacked(key: str) -> Series:
        name, _, own_subject = key.partition("/")
        # Where two parts hold a point, the later one's counts.
        by_time = dict(zip(times.pop(key), np.reshape(lines.pop(key), (-1, 5)).tolist(), strict=True))
        points = [
            Point(time, value, *(None if math.isnan(x) else x for x in band))
            for time, (value, *band) in sorted(by_time.items())
        ]
        return Series(name, own_subject or None, points)

    return map(unpacked, sorted(times))


def read_counts(
    state: State, source: Source, span: Span, names: Collection[str], slice_name: str | None
) -> WindowSummaries:
    """Each window's `rows` and, as far as the series with these names rest on them, its labels and its groups."""
    needed = {
        "pulse": True,
        "rows": "disparate_impact" in names,
        "labels": bool(set(names) & _PARTS["labels"]),
    }
    found: dict[str, dict[int, float | None]] = defaultdict(dict)
    for part in filter(needed.get, needed):
        for time, figures in state.points.between(source, part_of(part, slice_name), span):
            for key, point in figures.items():
                if key in ("volume", "label_coverage") or key.startswith(_COUNT):
                    found[key][time] = point[0]
    times = sorted({time for counts in found.values() for time in counts})

    def line(key: str) -> Floats:
        return np.array([found.get(key, {}).get(time, 0) for time in times], float)

    sums = {tuple(json.loads(key.removeprefix(_COUNT))): line(key) for key in found if key.startswith(_COUNT)}
    sums |= {("rows",): line("volume"), ("labelled",): np.round(line("volume") * line("label_coverage"))}
    return WindowSummaries.of(np.array(times) / SECOND, sums)
