"""Follows a series that is evaluated in UTC, the default, while the people behind it change their clocks."""

import math
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from driftline_detectors.stats.seasonal.forecast import Forecast
from driftline_detectors.stats.seasonal.tuning import CLOCK_GAIN, CLOCK_TRIAL, DAY

# Nearly all places that change their clocks do so on the same day as one of these.
_PLACES = [ZoneInfo(name) for name in ("Europe/Berlin", "America/New_York", "Australia/Sydney")]


@dataclass
class DaylightSaving:
    """For a few days after a clock change, both clocks are tried. Then the one that fitted the pattern stays."""

    shift: float = 0.0
    """Seconds to add to UTC."""
    change: float = 0.0
    until: float = 0.0
    errors: tuple[float, float] = (0.0, 0.0)
    """Without the change, and with it."""

    def begin_day(self, time: float) -> None:
        if self.change and time >= self.until:
            self.shift, self.change, self.errors = self.best(), 0.0, (0.0, 0.0)
        for place in () if self.change else _PLACES:
            before, after = (datetime.fromtimestamp(at, place).utcoffset() for at in (time - 2 * DAY, time + DAY))
            if before is not None and after is not None and before != after and time >= self.until:
                self.change, self.until = (after - before).total_seconds(), time + CLOCK_TRIAL

    def best(self) -> float:
        return self.shift + self.change * (self.errors[1] < CLOCK_GAIN * self.errors[0])

    def try_both(self, time: float, value: float, forecast: Forecast) -> tuple[float, float]:
        """Notes how each clock fits a point, and gives the least and the most that is expected by either."""
        kept, moved = forecast.at(time + self.shift), forecast.at(time + self.shift + self.change)
        moved = kept if math.isinf(moved[2]) else moved  # That slot cannot be evaluated yet.
        self.errors = (self.errors[0] + abs(value - kept[0]), self.errors[1] + abs(value - moved[0]))
        return min(kept[1], moved[1]), max(kept[2], moved[2])
