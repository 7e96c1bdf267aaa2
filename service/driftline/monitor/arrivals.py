"""How a source's rows arrive: whether it is live, how late they usually are, and so when a window may close.

Rows stamped before the source first reported are uploaded history, and teach none of this.
"""

import math
import statistics
from dataclasses import dataclass, field

import pyarrow as pa

from driftline.store.events import Span
from driftline.times import DAY, FOREVER, MINUTE, SECOND

_DAYS_KEPT = 7
_LIVE_AFTER = 3
_MARGIN = 1.25


def least_grace(window: int) -> int:
    return min(window // 10, MINUTE)


@dataclass
class _Lags:
    """For each recent day, its rows by how far behind they were, in steps of a quarter of a doubling."""

    days: dict[int, dict[int, int]] = field(default_factory=dict)

    def note(self, arrived: int, lag: int, rows: int) -> None:
        step = math.ceil(4 * math.log2(lag / SECOND)) + 1 if lag > SECOND else int(lag > 0)
        counts = self.days.setdefault(arrived // DAY, {})
        counts[step] = counts.get(step, 0) + rows
        for day in sorted(self.days)[:-_DAYS_KEPT]:
            del self.days[day]

    def usual(self) -> int:
        """What 95% of the rows kept within, on the median day. One day's backlog does not move it."""
        step = statistics.median_low([_most(counts) for counts in self.days.values()] or [0])
        return int(_MARGIN * SECOND * 2 ** ((step - 1) / 4)) if step else 0


def _most(counts: dict[int, int]) -> int:
    left = 0.95 * sum(counts.values())
    return next(step for step in sorted(counts) if (left := left - counts[step]) <= 0)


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
    reports: int = 0
    last_report: int = -FOREVER
    live_since: int | None = None
    delay: _Lags = field(default_factory=_Lags)
    disorder: _Lags = field(default_factory=_Lags)

    def note(self, batches: pa.Table, slot: int) -> None:
        """`batches` is the event store's `arrivals`. A source is live once it has reported in three `slot`s."""
        front, moment = self.newest, None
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
                continue
            self.delay.note(arrived, arrived - first, rows)
            self.disorder.note(arrived, front - first, rows)
            if self.live_since is None and arrived // slot > self.last_report:
                self.reports, self.last_report = self.reports + 1, arrived // slot
                self.live_since = min(first, arrived) if self.reports >= _LIVE_AFTER else None

    def grace(self, window: int) -> int:
        return max(least_grace(window), self.delay.usual())

    def overtaken(self, now: int, window: int) -> int:
        """The time that the rows have reached, or all but. A nightly upload need not wait out a day's grace."""
        reached = min(self.newest + window // 20, self.last_arrival) - self.disorder.usual()
        return min(reached, now - least_grace(window))

    def unheard(self) -> list[Span]:
        """When the source was not expected to report: before its first row, and from its history until it was live."""
        waiting = (max(self.history_end, self.oldest), FOREVER if self.live_since is None else self.live_since)
        return [(-FOREVER, self.oldest), *([waiting] if waiting[0] < waiting[1] else [])]
