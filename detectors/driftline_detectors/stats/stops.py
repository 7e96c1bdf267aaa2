"""Notices within minutes that a busy source has stopped. `follow_stops` describes the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.calendar import DAY, HOUR, Calendar
from driftline_detectors.stats.pauses import (
    DAYS_KEPT,
    ODD_ROWS,
    ODD_SECONDS,
    PACE_ROWS,
    REST,
    SLOT,
    PauseRecord,
    Steps,
    Usual,
    is_day_off,
    reach_of,
)
from driftline_detectors.stats.staleness import MISSES_LEARNED, Spans, may_be_closing
from driftline_detectors.wording import counted, duration, moment

# How long a silence must be.
_LEAST_STEPS = 2.5
_POISSON_MARGIN = 2.5  # Over the missed rows at which a gap is as rare as the budget allows: about 38 rows in all.
_MARGIN = 2.25  # Over the longest pause at that time of day, and the odd ones that keep to no time of day.
_BURSTY_MARGIN = 10  # Over the third longest of those, since the pauses of a bursty source have a long tail,
_REGULAR_PAUSES, _REGULAR = 5, 0.6  # unless so many of the latest are all this share of it: a sender's flushes.
_MATURE_DAYS, _HICCUP = 3, 20  # With fewer days on record, that margin is over the longest, if it has so many seconds.
_TOO_BURSTY = 900  # Where that comes to more seconds, a look gains too little to trust it with such a tail.
_LATEST_KEPT, _OUTAGES_KEPT = 10, 50
_SOUND_DAYS = 2  # A source that has run for so many days without an outage has shown that it is no habit of its own.
_OUTAGES_LEARNED = 10  # It then takes so many, at one time of day or within one day, to become one.
_BACKOFF = 120  # A sender that could not reach Driftline may take so many seconds more to try again.

# How long the source must have been running, since its last rest.
_RUNNING_SECONDS, _RUNNING_STEPS = 300, 10
# At a time of day that is not on record, a stop may be the end of a working day or of a batch job.
_FULL_PACE = 0.5  # The pace before it must be this share of the mean since the last rest.
_BUSY_PACE = 0.5  # A source with so many rows a second
_LONGEST_JOB = 6 * HOUR  # must have run for this long, unless its reference never rests.
_OFFICES_CLOSE = range(15, 21)  # In these local hours, and at any hour if it is less busy,
_LONGEST_OFFICE_DAY = 13 * HOUR  # it must have run for this long.
_LONGEST_DAY = 18 * HOUR  # A less busy one that stops when a shop may close must have run for this long.

_BACK_SHARE, _BACK_STEPS = 0.1, 3  # Rows are back at this share of their pace, over at least so many steps.
_CUT_SHORT_ROWS = 8  # A window that ends in an unusual silence of so many missed rows may be the start of an outage.


@dataclass(frozen=True)
class StopSettings:
    name: str
    calendar: Calendar
    window: float
    step: float
    """Findings are made at multiples of so many seconds."""
    budget: float = 1
    tolerance: float = 1
    reference: PauseRecord = field(default_factory=PauseRecord)


class Stop(NamedTuple):
    since: float
    pace: float


class Pause(NamedTuple):
    start: float
    length: float


@dataclass(frozen=True)
class StopState:
    newest: Steps = field(default_factory=Steps)
    record: PauseRecord = field(default_factory=PauseRecord)
    latest: tuple[Pause, ...] = ()
    """The latest odd pauses that were no outage."""
    outages: tuple[Pause, ...] = ()
    running: tuple[float, int, float] | None = None
    """When its last rest ended, and the steps and the rows since."""
    stop: Stop | None = None


class Followed(NamedTuple):
    state: StopState
    changes: list[tuple[float, Finding]]
    silences: list[tuple[float, float]]
    """The outages, and silences at the end of a window that may become one. They are no fall in volume."""


def follow_stops(
    state: StopState, steps: Steps, until: float, settings: StopSettings, ends: Floats, blind: Spans = ()
) -> Followed:
    """Takes new steps, and judges the silence after them up to `until`. `ends` are those of their closed windows.

    A silence is an outage once many rows were due at the pace just before it, and it is well past the source's own
    pauses: those at that time of day, and those that come at any time. What would take longer than a window to prove
    is left to `staleness`. How the steps are split between calls makes no difference.

    >>> times, settings = np.arange(0.0, 600, 20), StopSettings("predictions", Calendar(), HOUR, 20)
    >>> settings = replace(settings, reference=PauseRecord.of_reference(np.arange(-7 * DAY, 0, 60)))
    >>> steps = Steps(times, times + 19.9, np.full(30, 200.0))
    >>> [(when, finding)] = follow_stops(StopState(), steps, 900, settings, np.zeros(0)).changes
    >>> when, finding.summary
    (660, 'no predictions since 1 Jan 00:09 UTC, though about 600 rows were due within 60 seconds')
    """
    if not (len(steps.rows) or len(state.newest.rows)):
        return Followed(state, [], [])
    return _Walk(state, steps, until, settings, ends, blind).run()


class _Walk:
    """Goes through the pauses. Each is known by the step before it, and the last one has not ended."""

    def __init__(
        self, state: StopState, steps: Steps, until: float, settings: StopSettings, ends: Floats, blind: Spans
    ) -> None:
        self.state, self.until, self.settings, self.window_ends = state, until, settings, ends
        self.steps, self.new = state.newest.then(steps), len(state.newest.rows)
        self.starts, self.ends = self.steps.last, np.append(self.steps.first[1:], math.inf)
        self.paces, self.total = self.steps.paces(settings.step), np.append(0, self.steps.rows.cumsum())
        self.recorded = max(self.new - 1, 0)
        self.blind = sorted(span for span in blind if span[1] > max(span[0], self.starts[self.recorded]))
        self.lengths = np.append(self.ends[:-1] - self.starts[:-1], 0)
        self.odd = (self.lengths >= ODD_SECONDS) & (self.lengths * self.paces >= ODD_ROWS)
        self.taught = self.lengths.copy()
        """What goes on record: nothing for an outage, or for a pause that nobody watched."""
        for first, last in self.blind:
            self.taught[np.searchsorted(self.ends, first, "right") : np.searchsorted(self.starts, last)] = 0
        since, count, rows = state.running or (float(self.steps.first[0]), 0, 0.0)
        self.running = since, self.new - count, self.total[self.new] - rows
        """Its start: as a time, as a step, and as a total of rows."""
        self.changes: list[tuple[float, Finding]] = []
        self.silences: list[tuple[float, float]] = []

    def run(self) -> Followed:
        least, last = _LEAST_STEPS * self.settings.step, len(self.starts) - 1
        telling = (self.lengths >= ODD_SECONDS) & (self.lengths * self.paces >= _CUT_SHORT_ROWS)
        rested = (self.lengths >= REST) | ((self.taught == 0) & (self.lengths >= least))
        first = self._wait_for_rows(self.state.stop, self.recorded) if self.state.stop else self.recorded
        for at in [*np.flatnonzero(telling | rested).tolist(), last]:
            if at < first:
                continue
            if stop := self._judge(at):
                first = self._wait_for_rows(stop, at)
            elif rested[at]:
                if self.lengths[at] >= REST and self.starts[at] - self.running[0] < DAY:
                    self.taught[at] = self.lengths[at]  # One that rests daily did so then too, watched or not.
                self.running = float(self.ends[at]), at + 1, self.total[at + 1]
            elif self.odd[at] and self.taught[at]:
                pause = Pause(float(self.starts[at]), float(self.lengths[at]))
                self.state = replace(self.state, latest=(*self.state.latest[1 - _LATEST_KEPT :], pause))
        self._record(last)
        running = self.running[0], last + 1 - self.running[1], float(self.total[-1] - self.running[2])
        state = replace(self.state, newest=self.steps.part(slice(-PACE_ROWS - 1, None)), running=running)
        return Followed(state, self.changes, self.silences)

    def _judge(self, at: int) -> Stop | None:
        settings, start, end, pace = self.settings, float(self.starts[at]), float(self.ends[at]), float(self.paces[at])
        if not pace or start - self.running[0] < _RUNNING_SECONDS or at - self.running[1] < _RUNNING_STEPS:
            return None
        closes = self.window_ends[np.searchsorted(self.window_ends, start, "right") :][:1]
        trailing = closes[0] - start if at >= self.new and len(closes) and closes[0] <= end else 0
        cut_short, silent = trailing * pace >= _CUT_SHORT_ROWS and trailing >= ODD_SECONDS, min(end, self.until) - start
        lately = [pause.length for pause in self.state.latest if pause.start > start - REST]
        rows_due = _POISSON_MARGIN * math.log(max(90 * DAY / settings.step / settings.budget, 1))
        allowed = max(_LEAST_STEPS * settings.step, rows_due / pace, _MARGIN * max(lately, default=0))
        if silent < settings.tolerance * allowed and not cut_short:
            return None
        self._record(at)
        records = [self.state.record, *([] if self.state.record.is_full else [settings.reference])]
        if (usual := self._usual_pause(at, records)) is None:
            return None
        if cut_short and trailing > usual:
            self.silences.append((start, start + trailing))
        allowed = settings.tolerance * max(allowed, _MARGIN * usual, _by_chance(records, lately))
        if allowed > settings.window or (due := self._due(start, allowed)) > min(
            end, self.until, start + settings.window
        ):
            return None
        since, missed = moment(start, settings.calendar.zone), counted(float(f"{pace * (due - start):.2g}"), "row")
        summary = f"no {settings.name} since {since}, though about {missed} were due within {duration(due - start)}"
        self.changes.append((due, Finding("breach", summary, 0.0, since=start)))
        return Stop(start, pace)

    def _usual_pause(self, at: int, records: Sequence[PauseRecord]) -> float | None:
        """The longest that is usual at this time of day. None if the source may well be done for the day."""
        start, calendar = float(self.starts[at]), self.settings.calendar
        longest, days, busy_days = zip(*(record.usual_at(start, calendar) for record in records), strict=True)
        usual = Usual(max(longest), sum(days), sum(busy_days))
        if not (usual.busy_days if usual.days else self._is_unlike_closing(at)):
            return None
        # Outages are kept off the record, so that the next one pages too. But one that keeps returning is a habit.
        outages = [outage for outage in self.state.outages if outage.start > start - DAYS_KEPT * DAY]
        reach, off = (reach_of(calendar) + 1) * SLOT, is_day_off(start, calendar)
        then = [
            outage.length
            for outage in outages
            if start - outage.start > DAY - reach
            and (start - outage.start + reach) % DAY < 2 * reach
            and (off or not is_day_off(outage.start, calendar))
        ]
        today = [outage.length for outage in outages if outage.start > start - DAY]
        if self.state.record.days - len(then) >= _SOUND_DAYS:
            return max(usual.longest, *(_nth_longest(each, _OUTAGES_LEARNED) for each in (then, today)))
        habit = _nth_longest(then, min(max(usual.days - len(then), 0) + 1, MISSES_LEARNED))
        return max(usual.longest, habit, _nth_longest(today, MISSES_LEARNED))

    def _is_unlike_closing(self, at: int) -> bool:
        """For a time of day that is not on record, on this kind of day."""
        start, pace, calendar = float(self.starts[at]), self.paces[at], self.settings.calendar
        lasted, local = start - self.running[0], datetime.fromtimestamp(start, calendar.zone)
        if is_day_off(start, calendar) and not is_day_off(start - SLOT, calendar):
            return False
        if pace * lasted < _FULL_PACE * (self.total[at + 1] - self.running[2]):
            return False
        if pace < _BUSY_PACE:
            return lasted >= (_LONGEST_DAY if may_be_closing(local) else _LONGEST_OFFICE_DAY)
        if self.settings.reference.is_unbroken and not self._ends_like_reference(start):
            return True
        return lasted >= (_LONGEST_OFFICE_DAY if local.hour in _OFFICES_CLOSE else _LONGEST_JOB)

    def _ends_like_reference(self, start: float) -> bool:
        """The reference may be one earlier run of a daily job."""
        later, reach = start - self.settings.reference.end * SLOT, (reach_of(self.settings.calendar) + 1) * SLOT
        return later > DAY - reach and (later + reach) % DAY < 2 * reach

    def _due(self, start: float, allowed: float) -> float:
        """The first look at which the silence has been watched for long enough."""
        step = self.settings.step
        due = math.ceil((start + allowed) / step) * step
        for first, last in self.blind:
            if first < due and last > start:
                due = max(due, math.ceil((last + allowed + _BACKOFF) / step) * step)
        return due

    def _wait_for_rows(self, stop: Stop, at: int) -> int:
        """Follows an outage from the pause after this step. Gives the step that ends it, or one past the last."""
        settings, first = self.settings, self.steps.first
        later, length = np.arange(at + 1, len(first)), max(PACE_ROWS / stop.pace, _BACK_STEPS * settings.step)
        oldest = np.searchsorted(first, np.maximum(self.starts[later] - length, stop.since), "right")
        plenty = self.total[later + 1] - self.total[np.minimum(oldest, later)] >= _BACK_SHARE * stop.pace * length
        # A test row is no evidence that traffic is back. Rows in two windows running are, however few.
        windows = first // settings.window
        trickle = (windows[later] == windows[later - 1] + 1) & (first[later - 1] > stop.since)
        back = int(later[plenty | trickle].min(initial=len(first)))
        self.taught[at:back] = 0
        if back == len(first):
            self.state = replace(self.state, stop=stop)
            self.silences.append((stop.since, math.inf))
            return back
        resumed = float(first[min(oldest[back - at - 1], back)])
        outages = (*self.state.outages[1 - _OUTAGES_KEPT :], Pause(stop.since, resumed - stop.since))
        self.state = replace(self.state, stop=None, outages=outages)
        if resumed - stop.since >= REST:
            self.running = float(first[back]), back, self.total[back]
        self.silences.append((stop.since, resumed))
        ending = Finding("ok", f"{settings.name} resumed after {duration(resumed - stop.since)}")
        self.changes.append((float(first[back] // settings.step + 1) * settings.step, ending))
        return back

    def _record(self, at: int) -> None:
        """Puts the pauses before this one on record."""
        new, self.recorded = slice(self.recorded, at), at
        record = self.state.record.with_pauses(self.starts[new], self.ends[new], self.taught[new], self.odd[new])
        self.state = replace(self.state, record=record)


def _by_chance(records: Sequence[PauseRecord], lately: list[float]) -> float:
    """How long a pause may be at any time of day."""
    young, mature = list(lately), list[float]()
    for record in records:
        (mature if record.days >= _MATURE_DAYS else young).extend(record.unscheduled().tolist())
    # In a long record, one pause alone was an outage. In a short one, it may be the first of many.
    longest = max(_nth_longest(young, 1), _nth_longest(mature, 2))
    first = _nth_longest(young, 1) * (_nth_longest(young, 1) >= _HICCUP) * (records[0].days < _MATURE_DAYS)
    typical = max(_nth_longest(young + mature, 3), first)
    regular = len(lately) >= _REGULAR_PAUSES and sorted(lately)[1] >= _REGULAR * typical
    bursty = 0 if regular else _BURSTY_MARGIN * typical
    return max(_MARGIN * longest, bursty) if bursty <= _TOO_BURSTY else math.inf


def _nth_longest(lengths: Sequence[float], n: int) -> float:
    return sorted(lengths)[-n] if len(lengths) >= n else 0
