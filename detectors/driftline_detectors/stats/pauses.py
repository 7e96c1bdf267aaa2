"""A source's own record of the pauses between its rows, by the time of day at which they came."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.stats.calendar import DAY, HOUR, Calendar

SLOT, DAYS_KEPT = 1800.0, 36  # The record has an entry for each half hour of so many days.
REST = HOUR  # A longer pause is a night, a weekend or the time between two batch jobs.
PACE_ROWS, PACE_STEPS = 100, 15  # The pace before a pause is measured over at least so many rows, and so many steps.
ODD_ROWS, ODD_SECONDS = 20, 8  # A pause that missed so many rows, and lasted so long, is no chance gap: it is odd.
_REACH = 1  # Pauses in so many half hours before and after a time of day count for it,
_REACH_IN_UTC = 3  # or in so many, since a source that was given no time zone may still follow one's clock changes.
_AHEAD = 300  # A stop belongs to the day and the half hour that are this many seconds on: 23:59 may be the weekend.
_COARSE = 60  # A reference's timestamps may be cut to whole minutes, so its pauses of up to so long mean nothing.
_REFERENCE_STEP = 20
_SAMPLED_REST = 30  # A sample may have too few rows a day for a pace. Its rests are so many times its median gap.
_REST_ROWS, _SURE_REST = 8, 6 * HOUR  # A rest must also miss so many of the rows usual at that hour, or be so long.
_BUSIER = 2  # The pace before a pause counts for at most this many times the usual one at that hour.
_LONGEST_COVER = 7 * DAY  # A longer pause says nothing of the times that it covers: it may follow a wrong clock.
_HABITUAL = 0.25  # A rest counts for other weekdays if it came on more than this share of days. Once, it was a closure.
# A pause is scheduled if another day had half of it then, and most times of day not a quarter.
_SIMILAR, _SPECIAL = 2, 4

_SLOTS_A_DAY = round(DAY / SLOT)
_SLOTS = DAYS_KEPT * _SLOTS_A_DAY
_HAD_ROWS, _LONGEST, _LONGEST_ODD = range(3)


class Steps(NamedTuple):
    """Short stretches of time that had rows, in order, each with its `first` and `last` timestamp."""

    first: Floats = np.zeros(0)
    last: Floats = np.zeros(0)
    rows: Floats = np.zeros(0)

    def then(self, later: "Steps") -> "Steps":
        return Steps(*map(np.concatenate, zip(self, later, strict=True)))

    def part(self, which: slice) -> "Steps":
        return Steps(*(column[which] for column in self))

    def before(self, time: float) -> "Steps":
        return self.part(slice(np.searchsorted(self.first, time)))

    def paces(self, step: float) -> Floats:
        """Rows a second, up to the end of each. It is 0 until there have been enough rows to tell."""
        total = np.append(0, self.rows.cumsum())
        enough = np.searchsorted(total, total[1:] - PACE_ROWS, "right") - 1
        since = np.minimum(self.first[enough], self.last - PACE_STEPS * step)
        return np.asarray((enough >= 0) * (total[1:] - total[np.searchsorted(self.first, since)]) / (self.last - since))


class Usual(NamedTuple):
    """How a source has behaved at one time of day, on days of one kind."""

    longest: float = 0
    days: int = 0
    """On how many of those days it was watched then,"""
    busy_days: int = 0
    """and on how many it had rows."""


@dataclass(frozen=True)
class PauseRecord:
    end: int = 0
    """The half hour after its last, counted from 1970."""
    slots: NDArray[np.float32] = field(default_factory=lambda: np.zeros((3, 0), np.float32))
    """For each: whether it had rows, the longest pause that touched it, and the longest odd one that began in it."""

    @staticmethod
    def of_reference(times: Floats) -> "PauseRecord":
        """A reference may be a thin sample, so only its odd pauses count. The others just show that it was watched."""
        times = np.sort(times[np.isfinite(times)])
        if len(times) < PACE_ROWS:
            return PauseRecord()
        _, first, rows = np.unique(times // _REFERENCE_STEP, return_index=True, return_counts=True)
        steps = Steps(times[first], times[first + rows - 1], rows.astype(float))
        starts, ends, paces = steps.last, np.append(steps.first[1:], times[-1]), steps.paces(_REFERENCE_STEP)
        paces[paces == 0] = paces[paces > 0][0]
        # In a quiet night, the last rows before a pause came while it was still busier.
        hours = np.bincount((times % DAY // HOUR).astype(np.int64), minlength=24) / max(np.ptp(times) / DAY, 1)
        lengths, usual = ends - starts, hours[((starts - SLOT) % DAY // HOUR).astype(np.int64)] / HOUR
        odd = (lengths > _COARSE) & (lengths * np.minimum(paces, _BUSIER * usual) >= ODD_ROWS)
        telling = (lengths * usual >= _REST_ROWS) | (lengths >= _SURE_REST)
        odd |= telling & (lengths >= max(REST, _SAMPLED_REST * np.median(np.diff(times))))
        return PauseRecord().with_pauses(starts, ends, np.where(odd, lengths, 1), odd)

    def with_pauses(self, starts: Floats, ends: Floats, lengths: Floats, odd: Flags) -> "PauseRecord":
        """Each pause begins at a row. One that is given no length teaches nothing else."""
        if not len(starts):
            return self
        end = max(int(ends[-1] // SLOT) + 1, self.end if self.slots.size else -math.inf)
        slots, oldest = np.zeros((3, _SLOTS), np.float32), int(end) - _SLOTS
        kept = self.slots[:, end - self.end :] if self.slots.size else self.slots
        slots[:, : kept.shape[1]] = kept
        at = (starts // SLOT).astype(np.int64) - oldest
        recent, values = at >= 0, (np.ones(len(at)), lengths, lengths * (odd & (lengths < REST)))
        for layer, own in zip(slots, values, strict=True):
            np.maximum.at(layer, at[recent], own[recent].astype(np.float32))
        crossed = np.arange(max(at[0] + 1, 0), _SLOTS)
        pause = np.searchsorted(starts, (crossed + oldest) * SLOT) - 1
        covering = lengths[pause] * (ends[pause] >= (crossed + oldest) * SLOT) * (lengths[pause] <= _LONGEST_COVER)
        slots[_LONGEST, crossed] = np.maximum(slots[_LONGEST, crossed], covering)
        return PauseRecord(int(end), slots)

    @property
    def is_unbroken(self) -> bool:
        """Whether it has seen rows, and never a rest."""
        return bool(self.slots.size and self.slots[_LONGEST].max() < REST)

    @property
    def days(self) -> float:
        """How long it has watched."""
        return np.count_nonzero(self.slots.any(axis=0)) / _SLOTS_A_DAY

    @property
    def is_full(self) -> bool:
        return bool(self.slots[:_LONGEST_ODD, :_SLOTS_A_DAY].any())

    def usual_at(self, time: float, calendar: Calendar) -> Usual:
        """What happens on working days may happen on days off too, but not the other way round."""
        if not self.slots.size:
            return Usual()
        local, reach = datetime.fromtimestamp(time + _AHEAD, calendar.zone), reach_of(calendar)
        newest = datetime.fromtimestamp(self.end * SLOT, calendar.zone).date()
        longest, days, busy_days, off, rests = 0.0, 0, 0, is_day_off(time, calendar), []
        for back in range(-1, DAYS_KEPT + 1):
            then = datetime.combine(day := newest - timedelta(back), local.timetz()).timestamp() - _AHEAD
            at, ahead = (int(each // SLOT) - self.end + _SLOTS for each in (then, then + _AHEAD))
            same_kind = is_day_off(then, calendar) == off
            if at + reach >= 0 and (same_kind or off):
                pause = float(self.slots[_LONGEST, max(at - reach, 0) : ahead + reach + 1].max(initial=0))
                if pause < REST or off or day.weekday() == local.weekday():
                    longest = max(longest, pause)
                rests += [pause] * (pause >= REST)
            if same_kind and 0 <= ahead < _SLOTS and abs(then - time) > HOUR:
                days += bool(self.slots[:_LONGEST_ODD, ahead].any())
                busy_days += bool(self.slots[_HAD_ROWS, ahead])
        return Usual(max([longest, *rests]) if len(rests) > _HABITUAL * days else longest, days, busy_days)

    def unscheduled(self) -> Floats:
        """The odd pauses that belong to no one time of day, as a lunch break does. Their like may come at any time."""
        odd = self.slots[_LONGEST_ODD]
        if not odd.any():
            return np.zeros(0)
        near = np.max([np.roll(odd, by) for by in range(-2, 3)], axis=0).reshape(DAYS_KEPT, _SLOTS_A_DAY)
        repeated, by_day = np.sort(near, axis=0)[-2], odd.reshape(near.shape)
        background = np.median(repeated[self.slots[_HAD_ROWS].reshape(near.shape).any(axis=0)])
        scheduled = (by_day <= _SIMILAR * repeated) & (repeated > _SPECIAL * background)
        return np.asarray(by_day[(by_day > 0) & ~scheduled], float)


def is_day_off(time: float, calendar: Calendar) -> bool:
    local = datetime.fromtimestamp(time + _AHEAD, calendar.zone)
    return local.weekday() > 4 or local.date() in calendar.holidays


def reach_of(calendar: Calendar) -> int:
    """In half hours."""
    return _REACH_IN_UTC if str(calendar.zone) == "UTC" else _REACH
