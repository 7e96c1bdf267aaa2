"""The last few weeks of a series. Times are on its local clock, so that a clock change moves no slot."""

from dataclasses import dataclass, field

import numpy as np

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.tuning import DAY, DAYS_KEPT, POINTS_KEPT

_BUFFERED = 1024  # Points that are added to the array at once. Adding each by itself would copy the whole array.


@dataclass
class AnomalySpan:
    """When an anomaly lasted. Its points are left out of what is learned."""

    start: float
    end: float
    thresholds: list[float]
    peaks: list[float]
    """The thresholds as it began, and its highest scores: one for each span, for falls and then for rises."""


@dataclass
class SeriesHistory:
    clock: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.empty(0))
    errors: Floats = field(default_factory=lambda: np.empty(0))
    """The standard errors. Empty if all are zero, which saves most KPIs a third of their memory."""
    buffer: list[float] = field(default_factory=list)
    """The local time, value and standard error of each newer point in turn."""
    anomalies: list[AnomalySpan] = field(default_factory=list)

    def add(self, clock: float, value: float, error: float) -> None:
        self.buffer += (clock, value, error)
        if len(self.buffer) >= 3 * _BUFFERED:
            self.compact()

    def table(self) -> Floats:
        """Three rows: local times, values and standard errors."""
        errors = self.errors if len(self.errors) else np.zeros(len(self.clock))
        return np.concatenate([[self.clock, self.values, errors], np.reshape(self.buffer, (-1, 3)).T], axis=1)

    def compact(self) -> None:
        """Drops and thins old points. Only days with data count, so a gap ages nothing."""
        table = self.table()
        new_days = np.flatnonzero(np.diff(table[0] // DAY) > 0) + 1
        if len(new_days) >= DAYS_KEPT:
            table = table[:, max(0, min(new_days[-DAYS_KEPT], table.shape[1] - POINTS_KEPT)) :]
        if table.shape[1] > tuning.UNTHINNED:
            keep = np.diff(table[0] // tuning.FINEST_SLOT, prepend=-np.inf) != 0
            keep[-tuning.UNTHINNED :] = True
            table = table[:, keep]
        self._keep(table)
        self.anomalies = [span for span in self.anomalies if span.end >= table[0, 0]]

    def anomalous(self, clock: Floats) -> Flags:
        flags = np.zeros(len(clock), bool)
        for span in self.anomalies:
            flags |= (clock >= span.start) & (clock <= span.end)
        return flags

    def rescale(self, before: float, factor: float, offset: float) -> None:
        """Brings earlier points to a new level, so that their pattern can still be used."""
        self.compact()
        self.values = np.where(self.clock < before, self.values * factor + offset, self.values)

    def forget(self, before: float) -> None:
        self.compact()
        self._keep(self.table()[:, self.clock >= min(before, self.clock[-1])])
        self.anomalies = []

    def _keep(self, table: Floats) -> None:
        self.clock, self.values, self.buffer = table[0].copy(), table[1].copy(), []
        self.errors = table[2].copy() if table[2].any() else np.empty(0)
