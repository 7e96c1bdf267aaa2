"""Has data that was due failed to come? `judge_silence` says how that is decided."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cached_property
from itertools import pairwise
from statistics import fmean, median

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.wording import duration, moment

HOUR, DAY = 3600.0, 86400.0
HORIZON = 100 * DAY  # A longer gap is a wrong clock or another era, and teaches nothing.
MEMORY_WEEKS = 6
GAPS_KEPT = 20
YOUNG = 100  # Gaps on record, before their tail can be trusted alone.
BUSY = 60.0  # Rows past this make an empty window no more surprising.
HABIT = 3  # An hour that was missed this many weeks running is no longer expected.
STRAY = 0.05  # A lone window with less than this share of the usual rows does not end an outage.
CLOSING_HOURS = range(16, 27)  # The local hours, up to 02:00, at which a first working day may end.
SHORTEST_DAY = 3 * HOUR  # A source that stops sooner than this after its first rows has not had a working day.
LONG_REST = 5 * HOUR  # After this long, a source may start an hour late, as it does when its own clocks change.

Spans = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class StalenessSettings:
    name: str
    """How summaries call the data: "predictions", "orders"."""
    zone: tzinfo = UTC
    holidays: Container[date] = frozenset()
    budget: float = 1.0
    """False alerts allowed in 90 days."""
    window: float | None = None
    """If set, times are the ends of the windows that had rows. If not, each point comes at a cadence to be learned."""
    tolerance: float = 1.0
    """Multiplies how much may be missed."""


@dataclass
class StalenessState:
    last: float | None = None
    breach: tuple[float, Finding] | None = None
    stray: float | None = None
    """The last window whose few rows did not end the breach."""
    recent: list[tuple[float, float]] = field(default_factory=list)
    """The latest ordinary gaps: each one's length, and the rows that ended it."""
    step: float = HOUR
    usual: list[float] = field(default_factory=lambda: [0.0] * 168)
    """What arrives in each local hour of the week."""
    visits: list[int] = field(default_factory=lambda: [0] * 168)
    strikes: list[int] = field(default_factory=lambda: [0] * 168)
    filling: float = 0.0
    """What has arrived in the hour of the last data; NaN if part of that hour went unwatched."""
    largest: list[tuple[float, float]] = field(default_factory=list)
    """The gaps that missed most: how much, and the record's age at the time."""
    gaps: int = 0
    rows: float = 0.0
    age: float = 0.0


def judge_staleness(
    state: StalenessState,
    times: Floats,
    counts: Floats | None,
    until: float,
    settings: StalenessSettings,
    blind: Spans = (),
    *,
    learn_only: bool = False,
) -> list[tuple[float, Finding]]:
    """Take new data times, judge the silence up to `until`, and return each change with its moment.

    A silence is measured in what usually arrives in those hours of the week, so a closed night weighs nothing. It is
    overdue past an exponential tail fitted to the source's largest earlier gaps (peaks over threshold). `blind` spans
    are no evidence and teach nothing. A source that stops just as its first night or weekend begins is taken to rest.

    >>> import numpy as np
    >>> ends, settings = HOUR * np.arange(1, 25), StalenessSettings("predictions", window=HOUR)
    >>> [(when, finding)] = judge_staleness(StalenessState(), ends, np.full(24, 100.0), 30 * HOUR, settings)
    >>> when / HOUR, finding.summary
    (25.0, 'no predictions since 2 Jan 00:00 UTC, though data was due within 1 hour')
    """
    changes: list[tuple[float, Finding]] = []
    rows = [1.0] * len(times) if counts is None or not settings.window else counts.tolist()
    for time, count in zip(times.tolist(), rows, strict=True):
        if state.last is None:
            state.filling, state.rows = math.nan, count
        elif time <= state.last:
            continue
        else:
            gap = _Gap(state, state.last, settings, blind)
            due = gap.overdue(time - (settings.window or 0) / 2)
            if due is not None and not state.breach and not learn_only:
                state.breach = gap.breach(due)
                changes.append(state.breach)
            if state.breach and gap.is_stray(time, count):
                state.stray = time
                continue
            if state.breach:
                summary = f"{settings.name} resumed after {duration(max(gap.end(time) - state.last, gap.step))}"
                changes.append((max(time, state.breach[0]), Finding("ok", summary)))
            gap.learn(time, count, outage=due is not None)
        state.last, state.breach = time, None
    if state.last is not None and not state.breach and not learn_only:
        gap = _Gap(state, state.last, settings, blind)
        if (due := gap.overdue(until)) is not None:
            state.breach = gap.breach(due)
            changes.append(state.breach)
    return changes


def staleness_status(state: StalenessState, settings: StalenessSettings) -> Finding:
    """How the source stood when it was last judged."""
    if state.breach:
        return state.breach[1]
    if state.last is None or not _established(state, settings):
        return Finding("unknown", f"learning: when to expect {settings.name}; needs a day of data, or 5 if it is daily")
    return Finding("ok", f"{settings.name} last came {moment(state.last, settings.zone)}, and nothing is overdue")


def _established(state: StalenessState, settings: StalenessSettings) -> bool:
    """A few test rows must not make a source that can be missed."""
    busy = state.rows >= 240 and (settings.window is not None or state.age >= 3 * HOUR)
    return (state.gaps >= 11 and (busy or state.age >= 20 * HOUR)) or (state.gaps >= 4 and state.age >= 4 * DAY)


class _Gap:
    """The silence after the last data."""

    def __init__(self, state: StalenessState, start: float, settings: StalenessSettings, blind: Spans) -> None:
        self.state, self.start, self.settings = state, start, settings
        self.window = settings.window or 0.0
        self.step = self.window or state.step
        self.blind = sorted(span for span in blind if span[1] > start and span[1] > span[0])
        self.guessed = False

    @cached_property
    def _first_rest(self) -> Container[int]:
        """Hours of the week that have never been seen, and that this silence began just in time for."""
        local, state = datetime.fromtimestamp(self.start, self.settings.zone), self.state
        hour = 24 * local.weekday() + local.hour
        if hour == 5 * 24 or (hour == 5 * 24 - 1 and self.start % HOUR + self.step >= HOUR and not self.window):
            return () if any(state.visits[5 * 24 + 1 :]) else range(5 * 24, 7 * 24)
        closing = (local.hour in CLOSING_HOURS or local.hour + 24 in CLOSING_HOURS) and not 5 < local.minute % 30 < 25
        if closing and SHORTEST_DAY <= state.age < DAY and not any(state.visits[3::24]):
            return [each for each in range(7 * 24) if not any(state.visits[each % 24 :: 24])]
        return ()

    def end(self, time: float) -> float:
        return time - self.window

    def overdue(self, until: float) -> float | None:
        """The first moment, up to `until`, at which too much had been missed."""
        if until <= self.start or not _established(self.state, self.settings):
            return None
        if until < self.start + (self.window * 0.9 if self.window else self.step * 1.25):
            return None
        left, early = self._allowance() + (not self.window), self._early_close()
        for first, last in self._watched(until):
            for begin, end, hour, holiday in self._hours(first, min(last, first + HORIZON)):
                rate = 0.0 if end <= early else self._rate(hour, holiday)
                if rate * (end - begin) > left:
                    due = self._round_up(begin + left / rate)
                    due = max(due, self.start + self.step * 1.25) if not self.window else due
                    if not any(a < due <= b for a, b in self.blind):
                        return due if due <= until else None
                left = max(left - rate * (end - begin), 0)
            left += not self.window  # The point that was due may have come while nobody watched.
        return None

    def _early_close(self) -> float:
        """A source that keeps another zone's time ends its day an hour early after the clocks go forward there."""
        if not self.window or self.window > HOUR or str(self.settings.zone) != "UTC":
            return self.start
        *_, (_, _, next_hour, _) = self._hours(self.start, self.start + HOUR + 1)
        rests = self.state.visits[next_hour] or self._peers(next_hour)
        return self.start + HOUR if rests and not self._rate(next_hour, False) else self.start

    def is_stray(self, time: float, count: float) -> bool:
        """A test row is no evidence that traffic is back. Rows in two windows running are, however few."""
        stray = self.state.stray
        alone = stray is None or time - stray > 1.5 * self.window
        return bool(self.window) and alone and count < STRAY * median(rows for _, rows in self.state.recent)

    def breach(self, due: float) -> tuple[float, Finding]:
        since, waited = moment(self.start, self.settings.zone), due - self.start
        summary = f"no {self.settings.name} since {since}, though data was due within {duration(waited)}"
        return due, Finding("breach", summary, 0.0, since=self.start)

    def learn(self, time: float, count: float, outage: bool) -> None:
        state, length = self.state, time - self.start
        if length > HORIZON or (self.blind and self.blind[0][0] < time):
            state.filling = math.nan
            return
        end = self.end(time)
        hours = self._hours(self.start, end - self._slack(end))
        missed = sum(self._rate(hour, holiday) * (b - a) for a, b, hour, holiday in hours) - (not self.window)
        # The first night or weekend may be a habit, and says nothing about chance gaps.
        if not (self.guessed and length > 4 * HOUR and length > 2.5 * self.step):
            # An outage counts for little, so that only repeated ones raise the allowance.
            missed = min(missed, 2 * self._allowance()) if outage else missed
            state.gaps += 1
            kept = [gap for gap in state.largest if gap[1] > state.age - MEMORY_WEEKS * 7 * max(DAY, self.step / 2)]
            state.largest = sorted([*kept, (max(missed, 0.0), state.age)], reverse=True)[:GAPS_KEPT]
        state.rows += count
        state.age += min(length, DAY) if outage else length
        state.recent = [*state.recent[-23:], (self.step if outage and self.window else length, count)]
        state.step = median(gap for gap, _ in state.recent)
        self._fill(time, outage)
        state.filling += self._worth(count)

    def _fill(self, time: float, outage: bool) -> None:
        """Note what arrived in each hour that has ended."""
        state, inside = self.state, self.window / 2
        hours = list(self._hours(self.start - inside, time - inside + 1e-3))[:-1]
        new = [outage and not self._peers(hour) for _, _, hour, _ in hours]
        for (_, _, hour, holiday), unseen in zip(hours, new, strict=True):
            arrived, state.filling = state.filling, 0.0
            if holiday or math.isnan(arrived) or (outage and time - self.start > 4 * DAY):
                continue
            if outage and not unseen:
                state.strikes[hour] += not arrived
                if state.strikes[hour] >= HABIT:
                    state.usual[hour] = 0.0
                continue
            state.strikes[hour] = 0
            state.visits[hour] += 1
            state.usual[hour] += (arrived - state.usual[hour]) / min(state.visits[hour], MEMORY_WEEKS)
        if outage:
            state.filling = math.nan

    def _worth(self, count: float) -> float:
        """Windows that always hold the same number of rows run on a schedule, and are as sure as busy ones."""
        if not self.window:
            return 1.0
        if count >= BUSY or all(rows == count and gap < 1.5 * self.window for gap, rows in self.state.recent):
            return BUSY if count >= BUSY or len(self.state.recent) > 8 or self.window > 2 * HOUR else count
        return BUSY if self.window > 2 * HOUR and all(rows == count for _, rows in self.state.recent) else count

    def _allowance(self) -> float:
        """How much may be missed: in rows for a windowed source, or else in points."""
        return self.settings.tolerance * self._longest_likely()

    def _longest_likely(self) -> float:
        state = self.state
        odds = math.log(max(3 * 90 * DAY / self.step / self.settings.budget, 20))
        # With no gaps on record: Poisson odds for rows, and for points a miss as rare as the record can show.
        steps = max(odds / math.log(2 * state.gaps + 2) - 0.5, 0.5)
        floor = 1.25 * odds if self.window else steps
        if self.window and self._fitful(
            0.3
        ):  # Rows in bursts leave a window empty far more often than Poisson's would.
            floor *= 2
        if state.gaps < YOUNG and self._fitful(0.5):
            floor = max(floor, odds * self._pace() * self.window if self.window else odds / 2)
        sizes = [size for size, _ in state.largest[: max(state.gaps // 2, 3)]]
        if len(sizes) < 3:
            return floor
        tail = (sum(sizes[:-1]) / (len(sizes) - 1) - sizes[-1]) * (1 + len(sizes) ** -0.5)
        exceeded = len(sizes) * 90 * DAY / min(state.age, MEMORY_WEEKS * 7 * DAY)
        return max(floor, sizes[-1] + tail * math.log(max(10 * exceeded / self.settings.budget, 3)), 1.5 * sizes[1])

    def _fitful(self, swing: float) -> bool:
        """Whether the source skips a beat or comes in bursts. If so, a short record hides its longer gaps."""
        recent = self.state.recent
        swings = [abs(math.log(a / b)) for (_, a), (_, b) in pairwise(recent) if min(a, b) > 0]
        skips = any(1.5 * self.step < gap < 4.5 * self.step <= DAY for gap, _ in recent)
        return skips or (len(swings) > 4 and median(swings) > swing)

    def _rate(self, hour: int, holiday: bool) -> float:
        """What is due each second. A holiday may be as quiet as a Sunday."""
        if holiday:
            return min(self._rate(hour, False), self._rate(6 * 24 + hour % 24, False))
        if self.step > 4 * DAY or self.window > 1.5 * DAY:
            return self._pace()
        if self.step > 1.5 * HOUR:
            day = slice(hour - hour % 24, hour - hour % 24 + 24)
            if all(self.state.visits[day]):
                return sum(self.state.usual[day]) / DAY
            self.guessed = True
            return self._pace() if hour < 5 * 24 else 0.0
        if self.state.visits[hour] > 1:
            return self.state.usual[hour] / HOUR
        if peers := self._peers(hour):
            return min(fmean(peers), self.state.usual[hour] if self.state.visits[hour] else math.inf) / HOUR
        self.guessed = True
        if hour in self._first_rest:
            return 0.0
        # A source that rests at night may well rest at the weekend.
        known = [usual for usual, visits in zip(self.state.usual, self.state.visits, strict=True) if visits]
        if hour >= 5 * 24 and known.count(0) > 0.2 * len(known):
            return 0.0
        other = self._peers(hour % 24 + (0 if hour >= 5 * 24 else 5 * 24))
        if other:
            return fmean(other) / HOUR
        # Traffic that was winding down, towards an hour that has never been seen, may simply be closing for the night.
        rows = [count for _, count in self.state.recent]
        # The last window alone says nothing: an outage cuts it short too.
        winding_down = self.window >= 300 and len(rows) > 2 and max(rows[-2], 1.4 * rows[-1]) < 0.7 * max(rows)
        return 0.0 if winding_down else self._pace()

    def _peers(self, hour: int) -> list[float]:
        """What arrives at this hour on the other working days, or on the weekend's."""
        hours = range(hour % 24, 5 * 24, 24) if hour < 5 * 24 else range(5 * 24 + hour % 24, 7 * 24, 24)
        return [self.state.usual[each] for each in hours if self.state.visits[each]]

    def _pace(self) -> float:
        recent = self.state.recent
        return sum(self._worth(rows) for _, rows in recent) / sum(gap for gap, _ in recent) if recent else 0.0

    def _hours(self, start: float, end: float) -> Iterator[tuple[float, float, int, bool]]:
        """A stretch cut at each local hour: from, to, the hour of the week, and whether it is a holiday."""
        while start < end:
            local = datetime.fromtimestamp(math.floor(start), self.settings.zone)
            stop = math.floor(start) + HOUR - 60 * local.minute - local.second
            yield start, min(stop, end), 24 * local.weekday() + local.hour, local.date() in self.settings.holidays
            start = stop

    def _watched(self, until: float) -> Iterator[tuple[float, float]]:
        """The silence without its blind spans. A window that was partly unwatched is no evidence either."""
        first = self.start
        for begin, end in self.blind:
            if self.window:
                begin -= (begin - self.start) % self.window
                end += -(min(end, until) - self.start) % self.window
            yield first, min(begin, until)
            first = max(first, end)
            if first >= until:
                return
        yield first, until

    def _slack(self, time: float) -> float:
        """After a long rest a source may start late: a nightly batch, or a schedule kept in another zone."""
        start = max([self.start, *(end for _, end in self.blind if end <= time)])
        rest = max(time - start - self.step, 0)
        slack = min(max(rest / 10, HOUR * (rest >= LONG_REST)), 2 * HOUR)
        return slack // self.window * self.window if self.window else slack

    def _round_up(self, time: float) -> float:
        time += self._slack(time)
        if not self.window:
            return time
        local = datetime.fromtimestamp(self.start, self.settings.zone)
        due = self.start + max(math.ceil((time - self.start) / self.window), 1) * self.window
        if self.window % DAY == 0 and local.hour == 0:  # Local days may have 23 or 25 hours.
            return (local + timedelta(seconds=due - self.start)).timestamp()
        return due
