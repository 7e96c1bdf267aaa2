"""How a source's rows arrive: whether it is live, how late they usually are, and so when a window may close.

Rows stamped before the source first reported are uploaded history, and teach none of this.
"""

import math
import statistics
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa

from driftline.domain.times import DAY, FOREVER, HOUR, MINUTE, SECOND
from driftline.engine.gaps import joined
from driftline.store.events import Span

_DAYS_KEPT = 7
_LIVE_AFTER = 3
# A busy source is live sooner: once it has sent so many rows, in so many minutes, with no longer wait between them.
_BUSY_ROWS, _BUSY_MINUTES, _BUSY_WAIT = 300, 5, 15 * MINUTE
# A stall counts for its time of day. Once it has shown in so many hours of the days kept, it counts for all times.
_STALLS_ANYTIME = 3
LEAST_LOOK_GRACE = 20 * SECOND
_MARGIN = 1.25
# A lag that shows in two of the latest four windows is learned at once. One that shows in one is a backlog.
_WINDOWS_KEPT = 4
# Rows later than this many windows, and than an hour, may be a backfill. Only whole days of them raise the grace.
_QUICKLY_LEARNED_WINDOWS = 6
# Only so many uploads of history are told apart. Past that, the two that are closest in time count as one.
_UPLOADS_KEPT = 5
# Clocks that are kept in step differ by far less than this.
_CLOCK_TOLERANCE = 10 * SECOND

_Histograms = dict[int, dict[int, int]]
"""For each period of arrival, its rows by how far behind they were, in steps of a quarter of a doubling."""


def least_grace(window: int) -> int:
    return min(window // 10, MINUTE)


@dataclass
class _Lags:
    days: _Histograms = field(default_factory=dict)
    windows: _Histograms = field(default_factory=dict)

    def note(self, arrived: int, lag: int, rows: int, window: int) -> None:
        step = math.ceil(4 * math.log2(lag / SECOND)) + 1 if lag > SECOND else int(lag > 0)
        _count(self.days, arrived // DAY, step, rows, _DAYS_KEPT)
        if lag <= max(_QUICKLY_LEARNED_WINDOWS * window, HOUR):
            _count(self.windows, arrived // window * window, step, rows, _WINDOWS_KEPT)

    def usual(self) -> int:
        """What 95% of the rows kept within: on the median day, or in two of the latest windows if that is more."""
        daily = statistics.median_low([_most(counts) for counts in self.days.values()] or [0])
        step = max([daily, *sorted(_most(counts) for counts in self.windows.values())[-2:-1]])
        return int(_MARGIN * SECOND * 2 ** ((step - 1) / 4)) if step else 0


def _count(periods: _Histograms, period: int, step: int, rows: int, kept: int) -> None:
    counts = periods.setdefault(period, {})
    counts[step] = counts.get(step, 0) + rows
    for old in sorted(periods)[:-kept]:
        del periods[old]


def _most(counts: dict[int, int]) -> int:
    left = 0.95 * sum(counts.values())
    return next(step for step in sorted(counts) if (left := left - counts[step]) <= 0)


@dataclass(frozen=True)
class FastClock:
    """The latest run of rows that were stamped later than they arrived."""

    since: int
    until: int
    ahead_by: int


@dataclass(frozen=True)
class _Streak:
    """Current rows that have kept coming."""

    since: int = 0
    minute: int = 0
    minutes: int = 0
    rows: int = 0


@dataclass
class Arrivals:
    rows: int = 0
    first_report: int | None = None
    oldest: int = FOREVER
    last: int = -FOREVER
    newest: int = -FOREVER
    """Like `last`, the latest timestamp, but a row from the future counts as of its arrival."""
    last_arrival: int = -FOREVER
    history_end: int = -FOREVER
    uploads: list[Span] = field(default_factory=list)
    """The stretches of history that were uploaded, in order."""
    reports: int = 0
    last_report: int = -FOREVER
    live_since: int | None = None
    delay: _Lags = field(default_factory=_Lags)
    disorder: _Lags = field(default_factory=_Lags)
    fast_clock: FastClock | None = None
    streak: _Streak = field(default_factory=_Streak)
    stalls: dict[int, int] = field(default_factory=dict)
    """By hour, the longest that the source seemed silent when its rows were only late."""

    def note(self, batches: pa.Table, slot: int) -> None:
        """`batches` is the event store's `arrivals`. A source is live once it is busy, or reported in three `slot`s."""
        front, moment = self.newest, None
        known = self.uploads or ([(self.oldest, self.history_end)] if self.oldest <= self.history_end else [])
        uploads: dict[int, Span] = {}
        for arrived, first, last, rows in zip(*batches.to_pydict().values(), strict=True):
            if self.first_report is None:
                self.first_report = arrived
            if arrived != moment:
                front, moment = self.newest, arrived
            self.rows, self.last_arrival = self.rows + rows, arrived
            self.oldest, self.last = min(self.oldest, first), max(self.last, last)
            self.newest = max(self.newest, min(last, arrived))
            if last < self.first_report:
                self.history_end = max(self.history_end, last)
                uploads[arrived] = (uploads.get(arrived, (first, last))[0], last)
                continue
            self.delay.note(arrived, arrived - first, rows, slot)
            self.disorder.note(arrived, front - first, rows, slot)
            if last > front:
                self._note_stall(max(first, front), arrived)
            if self.live_since is None:
                self._note_streak(min(first, arrived), arrived // MINUTE, rows)
            if last - arrived > _CLOCK_TOLERANCE:
                clock = self.fast_clock
                since = clock.since if clock and arrived <= clock.until + slot else arrived
                self.fast_clock = FastClock(since, last, last - arrived)
            if self.live_since is None and arrived // slot > self.last_report:
                self.reports, self.last_report = self.reports + 1, arrived // slot
                self.live_since = min(first, arrived) if self.reports >= _LIVE_AFTER else None
        self.uploads = _far_apart(joined([*known, *uploads.values()]), slot)

    def _note_stall(self, since: int, arrived: int) -> None:
        if _MARGIN * (arrived - since) > max(LEAST_LOOK_GRACE, _MARGIN * self.stalls.get(since // HOUR, 0)):
            oldest = (arrived - _DAYS_KEPT * DAY) // HOUR - 1
            self.stalls[since // HOUR] = arrived - since
            self.stalls = {hour: length for hour, length in self.stalls.items() if hour >= oldest}

    def _note_streak(self, first: int, minute: int, rows: int) -> None:
        old = self.streak if (minute - self.streak.minute) * MINUTE <= _BUSY_WAIT else _Streak(first)
        self.streak = _Streak(old.since, minute, old.minutes + (minute > old.minute), old.rows + rows)
        if self.streak.minutes >= _BUSY_MINUTES and self.streak.rows >= _BUSY_ROWS:
            self.live_since = self.streak.since

    def look_grace(self) -> int:
        """For a look inside a window. One stall would be a page there, so it waits out the longest, not the usual."""
        now = self.newest // HOUR
        stalls = {hour: length for hour, length in self.stalls.items() if now - hour <= 24 * _DAYS_KEPT + 1}
        near = [length for hour, length in stalls.items() if (now - hour + 1) % 24 <= 2]
        anytime = sorted(stalls.values())[-_STALLS_ANYTIME : 1 - _STALLS_ANYTIME] * (len(stalls) >= _STALLS_ANYTIME)
        stall = max([0, *near, *anytime])
        skipped = max(stall - MINUTE, 0)  # A sender of slow batches may skip one.
        return max(LEAST_LOOK_GRACE, self.delay.usual(), int(_MARGIN * stall) + skipped)

    def grace(self, window: int) -> int:
        return max(least_grace(window), self.delay.usual())

    def pace(self) -> float:
        """Rows a microsecond, over the last days on which any came."""
        if not self.delay.days:
            return 0.0
        # The first of those days brought rows from before it: a whole week of them, if they are uploaded weekly.
        since = max(min(self.delay.days) * DAY - self.delay.usual(), self.first_report or 0)
        rows = sum(sum(counts.values()) for counts in self.delay.days.values())
        return rows / max(self.last_arrival - since, self.delay.usual(), SECOND)

    def overtaken(self, newest: int, window: int) -> int:
        """How far rows up to `newest` leave no more to expect. A nightly upload need not wait out a day's grace."""
        return min(newest + window // 20, self.last_arrival) - self.disorder.usual()

    def unheard(self) -> list[Span]:
        """When the source was not expected to report: before its first row, between uploads, and until it was live."""
        waiting = (max(self.history_end, self.oldest), FOREVER if self.live_since is None else self.live_since)
        return [(-FOREVER, self.oldest), *_between(self.uploads), *([waiting] if waiting[0] < waiting[1] else [])]


def _between(spans: list[Span]) -> list[Span]:
    return [(end, start) for (_, end), (start, _) in pairwise(spans)]


def _far_apart(spans: list[Span], least: int) -> list[Span]:
    """Joins spans across all but their widest gaps.

    >>> _far_apart([(0, 5), (6, 9), (30, 40)], least=2)
    [(0, 9), (30, 40)]
    """
    gaps = sorted(_between(spans), key=lambda gap: gap[0] - gap[1])
    closed = [gap for rank, gap in enumerate(gaps, 1) if rank >= _UPLOADS_KEPT or gap[1] - gap[0] <= least]
    return joined([*spans, *closed])
