"""Where windows begin and end."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from driftline.domain.times import DAY, HOUR, MINUTE, SECOND
from driftline.engine.gaps import joined
from driftline.store.events import Span
from driftline_detectors.finding import Ints

_A_MONDAY = 4 * DAY
_STEPS = (20 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE)  # From one look inside a window to the next: the shortest that
_FEWEST_STEPS, _MOST_STEPS = 6, 720  # gives a window a number of looks between these.


@dataclass(frozen=True)
class Grid:
    """Windows longer than an hour follow the local clock, so that a day is a calendar day and a week starts on Monday.

    >>> from driftline.domain.times import rfc3339
    >>> days = Grid(DAY, ZoneInfo("Europe/Berlin"))
    >>> start = days.start(1743336000 * SECOND)
    >>> rfc3339(start), (days.end(start) - start) / HOUR
    ('2025-03-29T23:00:00Z', 23.0)
    """

    length: int
    zone: ZoneInfo

    @property
    def grain(self) -> int:
        """Stretches of this length, counted from 1970, never straddle two windows."""
        if not self._local:
            return self.length
        return math.gcd(self.length, DAY if self.zone.key == "UTC" else 15 * MINUTE)

    @cached_property
    def step(self) -> int:
        """Between the looks inside a window, counted from 1970. It is 0 where there are none."""
        fitting = (step for step in _STEPS if _FEWEST_STEPS <= self.length // step <= _MOST_STEPS)
        return next((step for step in fitting if not self.grain % step), 0)

    @property
    def _local(self) -> bool:
        return self.length > HOUR

    def starts(self, times: Ints) -> Ints:
        """The start of the window that holds each time."""
        return self._edges(times, 0)

    def ends(self, times: Ints) -> Ints:
        return self._edges(times, 1)

    def start(self, time: int) -> int:
        return int(self.starts(np.array([time]))[0])

    def end(self, time: int) -> int:
        return int(self.ends(np.array([time]))[0])

    def between(self, start: int, end: int) -> Ints:
        """The starts of the windows from one edge up to another."""
        step = self.length // 4 if self._local else self.length
        return np.unique(self.starts(np.arange(start, end, step)))

    def spans(self, starts: Iterable[int]) -> list[Span]:
        """These windows, with neighbours joined."""
        first = np.array(sorted(starts), np.int64)
        return joined(zip(first.tolist(), self.ends(first).tolist(), strict=True))

    def _edges(self, times: Ints, ahead: int) -> Ints:
        if not self._local:
            return (times // self.length + ahead) * self.length
        wall = pd.to_datetime(times, unit="us", utc=True).tz_convert(self.zone).tz_localize(None).as_unit("us").asi8
        edges = self._instants(((wall - _A_MONDAY) // self.length + ahead) * self.length + _A_MONDAY)
        if ahead and (passed := edges <= times).any():  # The clock went back across this edge, after passing it.
            edges[passed] = self._edges(times[passed] + 15 * MINUTE, 1)
        return edges

    def _instants(self, wall: Ints) -> Ints:
        local = pd.to_datetime(wall, unit="us").tz_localize(self.zone, np.ones(len(wall), bool), "shift_forward")
        return np.array(local.as_unit("us").asi8)
