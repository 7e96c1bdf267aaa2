"""Series in the shape that a chart takes, over a range that follows the data, and few enough points to draw."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from driftline.config import KpiConfig
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND, micros
from driftline.store.events import Span
from driftline.store.state.timelines import ALL_TIME
from driftline.web.dates import date_zones
from driftline.web.pooling import Pool, PooledSeries
from driftline_detectors.finding import Floats, Ints

_USUAL_STEPS = 168  # A live source's chart shows so many windows: a week of hours.
_MILLISECOND = SECOND // 1000


@dataclass(frozen=True)
class Extent:
    """When a source has data."""

    start: int
    end: int
    """For a live source this is the present, so that it shows when data has stopped."""
    step: int
    window: int
    """What one point covers; 0 for a KPI whose points are evaluated as they come."""
    live: bool
    zone: str | None
    """Where its times are dates: the zone that they are dates in."""

    @staticmethod
    def of(core: Driftline, source: Source) -> "Extent":
        settings, status = core.settings_of(source), core.status(source)
        window = 0 if isinstance(settings, KpiConfig) and not settings.aggregate else settings.step
        parts = core.events.activity(source, ALL_TIME, FOREVER, FOREVER).to_pylist() if core.has_rows(source) else []
        with core.state.read() as state:  # Series may be kept for longer than rows.
            oldest = [time for time, _ in islice(state.points.between(source, "pulse", ALL_TIME), 1)]
        if parts:
            first, last, rows = parts[0]["first"], parts[-1]["last"], sum(part["rows"] for part in parts)
        else:
            first = last = (status.judged_until if oldest else None) or micros(core.clock())
            rows = 1
        start = min([first - window, *oldest])  # A window begins before its first row does.
        end = max(last + SECOND, (status.judged_until or last) if status.live else last)
        step, zone = window or max(settings.step, (last - first) // rows), date_zones(core, [source]).get(source)
        if zone and parts:  # The day before the first date is no part of the history.
            start = min([first, *oldest])
        return Extent(start, end, step, window, status.live, zone)

    def usual(self, onsets: Collection[int], now: int) -> Span:
        """All of a history. For a source that is live or has an alert now, its last week or so, and the onsets."""
        current = self.live or (onsets and now - self.end < _USUAL_STEPS * self.step)
        start = min([self.end - _USUAL_STEPS * self.step, *(onset - 24 * self.step for onset in onsets)])
        return max(self.start, start) if current else self.start, self.end

    def around(self, start: int, end: int | None) -> Span:
        """A breach, with enough of what went before to see what is normal."""
        length = (end or self.end) - start
        after = self.end if end is None else min(self.end, end + max(length // 2, 12 * self.step))
        return max(self.start, start - max(length, 48 * self.step)), max(after, start + self.step)


def drawn(series: PooledSeries, window: int, most: int) -> dict[str, Any]:
    """Columns of `time` in milliseconds, `value`, `low`, `high`, `expected` and `pooled`. A null value marks a gap."""
    times, columns = series.times, series.values[:, :4].T
    pools = [series.pools.get(time) for time in times.tolist()]
    kept = thinned(columns[0], columns[1], columns[2], most)
    breaks = np.flatnonzero(np.diff(_gaps_before(times, pools, window, most)[kept])) + 1
    value, *band = np.insert(columns[:, kept], breaks, np.nan, axis=1).tolist()
    time = np.insert(times[kept], breaks, times[kept][breaks - 1] + _MILLISECOND) // _MILLISECOND
    pooled = [pools[at] if at >= 0 else None for at in np.insert(kept, breaks, -1).tolist()]
    return {
        "name": series.name,
        "subject": series.subject,
        "time": time.tolist(),
        "value": _rounded(value, 15),
        **{name: _rounded(line, 9) for name, line in zip(("low", "high", "expected"), band, strict=True)},
        "pooled": [pool and (pool.first // _MILLISECOND, pool.last // _MILLISECOND, pool.rows) for pool in pooled],
    }


def _rounded(line: list[float], digits: int) -> list[float | None]:
    return [float(f"{x:.{digits}g}") if math.isfinite(x) else None for x in line]


def _gaps_before(times: Ints, pools: list[Pool | None], window: int, most: int) -> Ints:
    """For each point, how many gaps in the line come before it."""
    edges = [(pool.first, pool.last) if pool else (time, time) for time, pool in zip(times, pools, strict=True)]
    first, last = np.array(edges).T
    steps, lengths = first[1:] - last[:-1], last - first
    # A series that misses a window now and then, as a rare class does, would otherwise be all gaps.
    longest = max(1.5 * window, 3 * np.median(steps) if len(steps) else 0)
    too_short_to_see = (times[-1] - times[0]) / most
    gaps = (steps > max(longest, too_short_to_see)) & (steps > np.maximum(lengths[1:], lengths[:-1]))
    return np.cumsum(np.r_[0, gaps])


def thinned(value: Floats, low: Floats, high: Floats, most: int) -> Ints:
    """Which points to draw: of each stretch the least, the greatest and the farthest outside its band.

    Averages would hide the one bad hour that someone is looking for.

    >>> value, nothing = np.array([5, 5, 0, 5, 5, 5, 5, 9, 5, 5, 5, 5.0]), np.full(12, np.nan)
    >>> thinned(value, nothing, nothing, most=8).tolist()
    [0, 2, 6, 7, 11]
    """
    places = np.arange(len(value))
    if len(value) <= most:
        return places
    outside = np.nan_to_num(np.fmax(low - value, value - high)).clip(min=0)
    kept = [0, len(value) - 1]
    for part in np.array_split(places, (most - 2) // 3):
        kept += [part[value[part].argmin()], part[value[part].argmax()]]
        kept += [part[outside[part].argmax()]] if outside[part].any() else []
    return np.unique(kept)
