"""Finds runs of rows, minutes long, in which a share is grossly out, as when a feature is missing.

A run is only a candidate for an alert. It goes by the reference's overall level, so that it can be found when rows are
summarised. Whether it is unusual for its hour is for the change test to say.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.baseline import BaselineStats
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.signals import Signal, distance
from driftline_detectors.summaries import Column, WindowSummaries

# The newest steps must hold so many parts of so many rows, each gross. One batch is one part.
_PARTS, _PART_ROWS = 3, 10
# A share that is often above zero follows who arrives, so it must go further: by this Cohen's h, which is 5% becoming
# 39%, or 25% becoming 68%. This share of the way to 1 is always far enough.
_LEAST_EFFECT, _NEARLY_ALL = 0.9, 0.9
_LEAST_Z = 7  # A run must be this many standard errors from the usual level, by sampling noise alone,
_LEAST_REFERENCE_Z = 6  # and one in the reference this many.
_GROWTH = 1.5  # A run that goes on is a candidate again each time it has lasted this many times as long.
_BRIEF, _HABIT, _HABIT_DAYS = 600, 3, 35  # Runs of up to so many seconds are a habit after so many, in so many days.
BRIEF_RUNS_KEPT = 100


class Run(NamedTuple):
    column: Column
    """What its signal sums."""
    rising: bool
    start: float
    end: float
    """The end of the step that showed it."""


@dataclass(frozen=True)
class Gross:
    """One way in which one signal can be grossly out. A fall is taken as a rise in the rest of the rows."""

    signal: Signal
    rising: bool
    usual: float
    bar: float

    def runs(self, steps: WindowSummaries, step: float) -> Iterator[Run]:
        """`steps` are those of one window. A later step changes no run that was found before it."""
        times, hits, rows = self._totals(steps)
        counts = steps[self.signal.count]
        sizes = np.append(0, np.maximum(counts, steps["rows"])[counts > 0].cumsum())  # A count may be of pairs of rows.
        plain, edge = np.diff(hits) >= self.bar * np.diff(rows), np.arange(1, len(rows))
        for _ in range(_PARTS):
            before = np.searchsorted(sizes, sizes[edge] - _PART_ROWS, "right") - 1
            plain &= (before >= 0) & (hits[edge] - hits[before] >= self.bar * (rows[edge] - rows[before]))
            edge = np.maximum(before, 0)
        if not plain.any():
            return
        first, z = self._onsets(hits, rows)
        last = Run((), True, np.nan, np.nan)
        for at in np.flatnonzero(plain & (z >= _LEAST_Z)).tolist():
            run = Run(self.signal.sum, self.rising, float(times[first[at]]), float(times[at]) + step)
            if run.start != last.start or run.end - run.start >= _GROWTH * (last.end - last.start):
                yield (last := run)

    def longest(self, steps: WindowSummaries, step: float) -> float:
        """How long the longest run lasted, in seconds, among any number of steps."""
        times, hits, rows = self._totals(steps)
        first, z = self._onsets(hits, rows)
        surplus = hits - self.bar * rows
        height = (surplus[1:] - surplus[first]) * (z >= _LEAST_REFERENCE_Z)
        order = np.lexsort((-height, first))
        peaks = order[np.unique(first[order], return_index=True)[1]]  # A run is over when its surplus stops growing.
        return float((times[peaks] + step - times[first[peaks]])[height[peaks] > 0].max(initial=0))

    def _totals(self, steps: WindowSummaries) -> tuple[Floats, Floats, Floats]:
        """The steps that count for this signal, and the running totals of its hits and its rows, from zero."""
        sums, counts = steps[self.signal.sum], steps[self.signal.count]
        hits, kept = sums if self.rising else counts - sums, counts > 0
        return steps.times[kept], np.append(0, hits[kept].cumsum()), np.append(0, counts[kept].cumsum())

    def _onsets(self, hits: Floats, rows: Floats) -> tuple[Ints, Floats]:
        """For each step, where the stretch up to it that is most above the bar began, as in a CUSUM; and its z."""
        surplus = (hits - self.bar * rows)[:-1]
        first = np.maximum.accumulate(np.arange(len(surplus)) * (surplus <= np.minimum.accumulate(surplus)))
        size = rows[1:] - rows[first]
        return first, _z((hits[1:] - hits[first]) / size, np.array(self.usual), size)


class _Arrays(NamedTuple):
    sums: list[Column]
    counts: list[Column]
    rising: Flags
    bars: Floats
    fewest_hits: Floats
    """Those of a run that has nothing else."""


@dataclass(frozen=True)
class GrossSignals:
    each: list[Gross]

    @staticmethod
    def of(stats: BaselineStats) -> "GrossSignals":
        each = []
        for signal, level in zip(stats.signals, stats.level.tolist(), strict=True):
            for way in signal.gross:
                usual = level if way > 0 else 1 - level
                beyond = signal.beyond if way > 0 and signal.beyond else 0
                plain = math.sin(min(math.asin(math.sqrt(usual)) + _LEAST_EFFECT / 2, math.pi / 2)) ** 2
                way_up = max(abs(way), min((plain - usual) / (1 - usual), _NEARLY_ALL))
                each.append(Gross(signal, way > 0, usual, max(usual + way_up * (1 - usual), beyond)))
        return GrossSignals(each)

    @cached_property
    def columns(self) -> list[Column]:
        return list(dict.fromkeys([("rows",), *self._arrays.sums, *self._arrays.counts]))

    @cached_property
    def _arrays(self) -> _Arrays:
        sums, counts = [own.signal.sum for own in self.each], [own.signal.count for own in self.each]
        rising, usual, bars = map(np.array, zip(*((own.rising, own.usual, own.bar) for own in self.each), strict=True))
        return _Arrays(sums, counts, rising, bars, (_LEAST_Z / _z(np.array(1.0), usual, np.array(1.0))) ** 2)

    def _hits(self, table: WindowSummaries) -> tuple[Floats, Floats]:
        """And the rows that they are among, for each row of the table and each signal."""
        sums, counts = table.take(self._arrays.sums), table.take(self._arrays.counts)
        return np.where(self._arrays.rising, sums, counts - sums), counts

    def _gross(self, steps: WindowSummaries) -> Flags:
        hits, counts = self._hits(steps)
        return np.asarray((counts > 0) & (hits >= self._arrays.bars * counts))

    def suspects(self, windows: WindowSummaries) -> Flags:
        """For each window and signal, whether its sums leave room for a run. Most windows' do not."""
        hits, counts = self._hits(windows)
        enough = np.maximum(counts, windows["rows"][:, None]) >= _PARTS * _PART_ROWS
        return np.asarray(enough & (hits >= self._arrays.fewest_hits))

    def can_wait(self, steps: WindowSummaries, later: Floats) -> bool:
        """Whether later steps, with so many rows each, are still too few to show a run after these."""
        if not (self.each and len(later)):
            return True
        if len(later) >= _PARTS or not len(steps) or min(steps["rows"][-1], *later) < _PART_ROWS:
            return False
        return not self._gross(steps.select(slice(-1, None))).any()

    def runs(self, steps: WindowSummaries, step: float) -> list[Run]:
        """In the order in which they showed, among the steps of one window."""
        if not (self.each and len(steps)):
            return []
        suspects = self._gross(steps).sum(axis=0) >= _PARTS
        found = (run for at in np.flatnonzero(suspects).tolist() for run in self.each[at].runs(steps, step))
        return sorted(found, key=lambda run: run.end)

    def behind(self, run: Run) -> Gross | None:
        return next((own for own in self.each if (own.signal.sum, own.rising) == run[:2]), None)


def brief_runs(runs: Iterable[Run]) -> list[Run]:
    """Of the candidates of closed windows, each run that was soon over, as it last showed."""
    last = {run[:3]: run for run in sorted(runs, key=lambda run: run.end)}
    return sorted((run for run in last.values() if run.end - run.start <= _BRIEF), key=lambda run: run.end)


def habitual_length(run: Run, brief: Sequence[Run], before: float) -> float:
    """How long runs like this one keep lasting, as when a job sends rows of its own kind every hour."""
    earlier = [each for each in brief if before - _HABIT_DAYS * DAY < each.end <= before][-BRIEF_RUNS_KEPT:]
    lengths = sorted(each.end - each.start for each in earlier if each[:2] == run[:2])
    return lengths[-_HABIT] if len(lengths) >= _HABIT else 0


def _z(share: Floats, usual: Floats, rows: Floats) -> Floats:
    return distance(share, usual, np.array(True), np.array(1.0), cautious=True) * np.sqrt(np.maximum(rows, 0))
