"""Series in the shape that a chart takes, over a range that follows the data, and few enough points to draw."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from driftline.config import KpiConfig
from driftline.core import Driftline
from driftline.monitor.series import Series
from driftline.sources import Source
from driftline.store.events import Span
from driftline.times import FOREVER, SECOND, micros
from driftline_detectors.finding import Floats, Ints

_USUAL_STEPS = 168
_MILLISECOND = SECOND // 1000


@dataclass(frozen=True)
class Extent:
    """When a source has data."""

    start: int
    end: int
    """For a live source this is the present, so that its silence shows."""
    step: int
    window: int
    """What one point covers; 0 for a KPI whose points are judged as they come."""
    live: bool

    @staticmethod
    def of(core: Driftline, source: Source) -> "Extent":
        settings, status = core.settings_of(source), core.status(source)
        window = 0 if isinstance(settings, KpiConfig) and not settings.aggregate else settings.step
        has_rows = source in core.events.newest()
        parts = core.events.activity(source, (-FOREVER, FOREVER), FOREVER, FOREVER).to_pylist() if has_rows else []
        with core.state.read() as state:  # Series may be kept for longer than rows.
            oldest = [time for time, _ in islice(state.points.between(source, "pulse", (-FOREVER, FOREVER)), 1)]
        if parts:
            first, last, rows = parts[0]["first"], parts[-1]["last"], sum(part["rows"] for part in parts)
        else:
            first = last = (status.judged_until if oldest else None) or micros(core.clock())
            rows = 1
        start = min([first - window, *oldest])  # A window begins before its first row does.
        end = max(last + SECOND, (status.judged_until or last) if status.live else last)
        return Extent(start, end, window or max(settings.step, (last - first) // rows), window, status.live)

    def usual(self, onsets: Collection[int], now: int) -> Span:
        """All of a history. For a source that is live or in trouble now, its last week or so, and the onsets."""
        current = self.live or (onsets and now - self.end < _USUAL_STEPS * self.step)
        start = min([self.end - _USUAL_STEPS * self.step, *(onset - 24 * self.step for onset in onsets)])
        return max(self.start, start) if current else self.start, self.end

    def around(self, start: int, end: int | None) -> Span:
        """A trouble, with enough of what went before to see what is normal."""
        length = (end or self.end) - start
        after = self.end if end is None else min(self.end, end + max(length // 2, 12 * self.step))
        return max(self.start, start - max(length, 48 * self.step)), max(after, start + self.step)


def drawn(series: Series, window: int, most: int) -> dict[str, Any]:
    """Columns of `time` in milliseconds, `value`, `low`, `high` and `expected`. A null value marks a gap."""
    times = np.array([point.time for point in series.points], np.int64)
    lines = np.array([(point.value, point.low, point.high, point.expected) for point in series.points], float).T
    kept = thinned(lines[0], lines[1], lines[2], most)
    steps = np.diff(times)
    # A series that misses a window now and then, as a rare class does, would otherwise be all gaps.
    longest = max(1.5 * window, 3 * np.median(steps) if len(steps) else 0)
    too_short_to_see = (times[-1] - times[0]) / most
    gaps_before = np.r_[0, np.cumsum(steps > max(longest, too_short_to_see))][kept]
    breaks = np.flatnonzero(np.diff(gaps_before)) + 1
    columns = np.insert(lines[:, kept], breaks, np.nan, axis=1).tolist()
    time = np.insert(times[kept], breaks, times[kept][breaks - 1] + _MILLISECOND) // _MILLISECOND
    return {"name": series.name, "subject": series.subject, "time": time.tolist()} | {
        name: [float(f"{x:.9g}") if math.isfinite(x) else None for x in column]
        for name, column in zip(("value", "low", "high", "expected"), columns, strict=True)
    }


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
