"""Makes a source's own series, which is a KPI's values or a model's traffic, ready for the checks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftline.domain.episodes import Episode
from driftline.domain.series import SeriesBatch, SeriesKey, as_micros
from driftline.domain.sources import Source
from driftline.domain.times import SECOND
from driftline.engine.context import Context
from driftline.engine.gaps import joined
from driftline.engine.grid import Grid
from driftline.store.events import Span
from driftline_detectors.checks import CHECKS
from driftline_detectors.checks.batch import Arrivals, TimeSeries
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.wording import duration

_ESTABLISHED_ROWS, _ESTABLISHED_WINDOWS = 50, 4  # Once a source has had this much data, its empty windows are zeros.
_MOST_ZEROS = 5000  # In one gap. A stray timestamp from 1970 must not make half a million.
_MOST_EARLY_ZEROS = 24  # Until then, gaps of up to this many windows are shown as zeros, but not evaluated.
_MOST_UNWATCHED = 0.05  # A window's total counts if no more than this share of the window went unwatched,
_MOST_UNWATCHED_ROWS = 3  # or if it has as many rows as usual, and no more than this many would fit in that part.
_LEAST_COUNT = 9  # A count has at least the noise of this one: where a few rows are usual, none is no collapse.


@dataclass
class Activity:
    rows: float = 0
    windows: int = 0
    last: int | None = None
    """The end of the last window that had rows."""


@dataclass(frozen=True)
class SeriesFeed:
    context: Context
    metric: str
    subject: str
    noun: str
    grid: Grid
    windowed: bool = True
    additive: bool = False
    """Whether an empty window is a zero, and half a window's rows make half its value."""
    counted: bool = False

    def of_span(
        self, activity: Activity, span: Span, starts: Ints, counts: Floats, values: Floats
    ) -> tuple[Arrivals, TimeSeries]:
        """`starts` are the windows within `span` that have rows, or else the times of its points."""
        arrivals = self._arrivals(ends := self.grid.ends(starts) if self.windowed else starts, counts, span[1])
        if not self.additive:
            return arrivals, self._exact(starts, ends, values)
        filled = starts
        starts, values, typical, usual = self._with_zeros(activity, span, starts, counts, values)
        ends, rows = self.grid.ends(starts), np.zeros(len(starts))
        rows[np.searchsorted(starts, filled)] = counts
        unwatched = _covered(self.context.blind, starts, ends)
        unwatched[(rows >= usual) & (unwatched * usual <= _MOST_UNWATCHED_ROWS)] = 0
        complete = (unwatched <= _MOST_UNWATCHED) & (_covered(self._refused, starts, ends) == 0)
        whole, length = values / (1 - np.minimum(unwatched, _MOST_UNWATCHED)), (ends - starts) / self.grid.length
        noise = np.abs(whole - values) / 2  # What went unwatched must not count as missing.
        noise = np.maximum(noise, _counting_noise(values / length)) if self.counted else noise
        columns = starts / SECOND, ends / SECOND, values, whole, complete, typical, noise, length
        shown = (column[complete | (values != 0)] for column in columns)
        return arrivals, TimeSeries(self.metric, self.subject, self.subject, *shown, additive=True)  # type: ignore[misc]

    def of_history(self, activity: Activity, starts: Ints, counts: Floats) -> tuple[Arrivals, TimeSeries]:
        """A record of traffic to learn from, which no downtime touched."""
        ends = self.grid.ends(starts)
        arrivals = Arrivals(self.noun, ends / SECOND, counts, ends[-1] / SECOND)
        starts, values, typical, _ = self._with_zeros(activity, (starts[0], ends[-1]), starts, counts, counts)
        typical[0] = False  # The first window is seldom whole.
        return arrivals, replace(self._exact(starts, starts, values), typical=typical, noise=_counting_noise(values))

    def of_nothing(self, until: int) -> tuple[Arrivals, TimeSeries]:
        """For a time in which no data came."""
        times, values = np.zeros(0, np.int64), np.zeros(0)
        return self._arrivals(times, values, until), self._exact(times, times, values)

    def caveat(self, episode: Episode) -> str | None:
        """Rows that are late, or stamped by a fast clock, look just like rows that were never made."""
        found, clock = episode.finding, self.context.progress.arrivals.fast_clock
        low = found.observed is not None and found.expected is not None and found.observed < found.expected[0]
        fell, outage = self.additive and low, episode.check in CHECKS and CHECKS[episode.check].outage
        if episode.subject != self.subject or not (fell or outage):
            return None
        if clock and episode.started_at <= clock.until and clock.since <= (episode.resolved_at or clock.since):
            return f"a sender's clock is fast: rows are stamped up to {duration(clock.ahead_by / SECOND)} ahead"
        return "rows may be late" if fell and self._live and episode.resolved_at is None else None

    @property
    def _live(self) -> bool:
        """A replay gives what the service would have said of live rows."""
        return self.context.progress.arrivals.live_since is not None or self.context.replay_end is not None

    @cached_property
    def _refused(self) -> list[Span]:
        """The whole windows that refused rows belonged to, going by how late this source's rows usually are."""
        if not self.context.refused:
            return []
        first, last = np.array(self.context.refused, np.int64).T
        first = self.grid.starts(first - self.context.progress.arrivals.delay.usual())
        return joined(zip(first.tolist(), self.grid.ends(last - 1).tolist(), strict=True))

    def _arrivals(self, times: Ints, counts: Floats, until: int) -> Arrivals:
        doubt = None
        if not self._live:
            doubt = "rows have not been arriving live, so their stopping would be no outage"
        elif any(first < until <= last for first, last in self._refused):
            doubt = "Driftline was busy and refused rows, so it cannot tell whether any are missing"
        unwatched = [(first / SECOND, last / SECOND) for first, last in self.context.blind + self._refused]
        return Arrivals(self.noun, times / SECOND, counts if self.windowed else None, until / SECOND, unwatched, doubt)

    def _exact(self, times: Ints, known: Ints, values: Floats) -> TimeSeries:
        """Of values that missing rows do not make smaller."""
        return TimeSeries.of(self.metric, self.subject, self.subject, times / SECOND, known / SECOND, values)

    def _with_zeros(
        self, activity: Activity, span: Span, starts: Ints, counts: Floats, values: Floats
    ) -> tuple[Ints, Floats, Flags, Floats]:
        """Every window's start, value, whether it may be evaluated, and the mean rows of a window until then."""
        windows: list[tuple[int, float, bool, float]] = []
        columns = (starts, span[1]), (self.grid.ends(starts), 0), (counts, 0), (values, 0)
        for start, end, rows, value in zip(*([*column.tolist(), last] for column, last in columns), strict=True):
            usual, last = (activity.rows + rows) / max(activity.windows + bool(rows), 1), activity.last
            if last is not None and last < start:
                if activity.rows >= _ESTABLISHED_ROWS and activity.windows >= _ESTABLISHED_WINDOWS:
                    stop = min(start, last + self.grid.length * _MOST_ZEROS)
                    windows += [(empty, 0, True, usual) for empty in self.grid.between(max(last, span[0]), stop)]
                elif rows and start - last <= self.grid.length * _MOST_EARLY_ZEROS:
                    windows += [(empty, 0, False, usual) for empty in self.grid.between(last, start)]
            if rows:
                windows.append((start, value, True, usual))
                activity.rows, activity.windows, activity.last = activity.rows + rows, activity.windows + 1, end
        times, totals, typical, means = list(zip(*windows, strict=True)) or [()] * 4
        return np.array(times, np.int64), np.array(totals, float), np.array(typical, bool), np.array(means, float)


def points_of(source: Source, series: TimeSeries) -> SeriesBatch:
    times = as_micros(series.times)
    return SeriesBatch.of(times, {SeriesKey(source, series.metric): np.vstack([series.values, series.bands])})


def _covered(spans: list[Span], starts: Ints, ends: Ints) -> Floats:
    """The share of each window that lies within the spans."""
    shares = np.zeros(len(starts))
    for first, last in joined(spans):
        shares += np.maximum(np.minimum(ends, last) - np.maximum(starts, first), 0) / (ends - starts)
    return shares


def _counting_noise(counts: Floats) -> Floats:
    return np.sqrt(np.maximum(counts, _LEAST_COUNT))
