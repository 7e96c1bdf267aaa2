"""Where a moment falls in the local week and year."""

from collections.abc import Container
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo

import numpy as np

from driftline_detectors.finding import Floats, Ints

HOUR, DAY = 3600.0, 86400.0
SATURDAY, SUNDAY, WEEK_HOURS = 120, 144, 168  # Hours of the week count from Monday at 00:00.


@dataclass(frozen=True)
class Calendar:
    zone: tzinfo = UTC
    holidays: Container[date] = frozenset()
    _seen: dict[float, tuple[int, int, int, int]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def places(self, times: Floats) -> Ints:
        """Four arrays: each time's hour of the week (from Monday), month (from 0), day number and holiday flag."""
        return np.array([self._seen.get(time) or self._place(time) for time in times.tolist()], int).reshape(-1, 4).T

    def _place(self, time: float) -> tuple[int, int, int, int]:
        local = datetime.fromtimestamp(time, self.zone)
        place = (24 * local.weekday() + local.hour, local.month - 1, local.toordinal(), local.date() in self.holidays)
        return self._seen.setdefault(time, place)
