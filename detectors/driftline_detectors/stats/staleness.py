"""Detects when data that was due has not come. `evaluate_staleness` describes the method."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cached_property
from itertools import pairwise
from statistics import fmean, median

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.calendar import DAY, HOUR, SATURDAY, SUNDAY, WEEK_HOURS
from driftline_detectors.wording import duration, moment

# When a source has sent enough to be missed. A few test rows must not be enough.
GAPS_NEEDED, AGE_NEEDED = 11, 20 * HOUR  # So many gaps between data, over so long,
BUSY_ROWS_NEEDED, BUSY_AGE_NEEDED = 240, 3 * HOUR  # or over this shorter time if they brought so many rows,
DAILY_GAPS_NEEDED, DAILY_AGE_NEEDED = 4, 4 * DAY  # or these, for a daily source.

# What is expected in each hour of the week.
WEEKS_KEPT = 6  # It is a moving average over this many weeks.
RECENT_GAPS = 24  # The newest gaps, which give the source's step and pace.
LONGEST_GAP = 100 * DAY  # A longer gap comes from a wrong clock or an old upload, and teaches nothing.
LONG_OUTAGE = 4 * DAY  # A longer outage teaches nothing about the hours that it covers.
MISSES_LEARNED = 3  # An hour that was missed this many weeks running is no longer expected.
BUSY = 60.0  # Rows past this make an empty window no more surprising.
SCHEDULED_GAPS, SCHEDULED_WINDOW = 8, 2 * HOUR  # Equal counts in more windows, or in longer ones, mean a schedule.
DAILY_STEP, WEEKLY_STEP, WEEKLY_WINDOW = 1.5 * HOUR, 4 * DAY, 1.5 * DAY  # Sparser data has a rate a day, or one rate.

# Guesses about hours that have not been seen yet.
CLOSING_HOURS = range(16, 27)  # The local hours, up to 02:00, at which a first working day may end,
CLOSING_MINUTES = 5  # within this many minutes of a full or half hour,
SHORTEST_DAY = 3 * HOUR  # at least this long after its first rows.
RESTING_SHARE = 0.2  # A source that rests for more than this share of its hours may rest at the weekend too.
CLOSING_SHARE = 0.7  # It may be closing if its last two windows fell to this share of the recent peak,
CLOSING_LAST_WEIGHT, CLOSING_WINDOW = 1.4, 300.0  # with this weight on the last, and windows of so many seconds.
FIRST_REST, FIRST_REST_STEPS = 4 * HOUR, 2.5  # A guessed gap longer than both may be a night, and is no chance gap.

# How much may be missed.
ON_TIME_WINDOWS, ON_TIME_STEPS = 0.9, 1.25  # Nothing is overdue sooner than this after the last data.
SAFETY, FEWEST_TESTS = 3, 20  # The budget is divided by so many times the steps in 90 days: by at least the second.
POISSON_MARGIN = 1.25  # Over the expected rows at which an empty stretch is as rare as the budget allows.
BURSTY, BURSTY_MARGIN = 0.3, 2  # If the log of the count usually changes by more between windows, this margin too.
BURSTY_WINDOWS = 5  # It takes so many changes between windows to tell.
YOUNG_GAPS, YOUNG_BURSTY = 100, 0.5  # With fewer gaps on record, and bursts this large, gaps are measured in steps.
SKIP_STEPS = (1.5, 4.5)  # A gap of between so many steps is a skipped point, rather than a rest.
GAPS_KEPT, FEWEST_GAPS = 20, 3  # The tail is fitted to at most, and at least, so many of the largest gaps.
TAIL_SAFETY, LEAST_TAIL_ODDS = 10, 3  # The same two, for the gaps in that tail.
REPEAT_MARGIN = 1.5  # Over the second largest gap.
OUTAGE_WEIGHT = 2  # An outage counts as at most so many allowances, so that only repeated ones raise the allowance.
REST_PER_DELAY, LATEST = 10, 2 * HOUR  # A source may start an hour late for so many hours of rest, up to this long.
LONG_REST = 5 * HOUR  # After this long it may start an hour late, as it does when its own clocks change.
STRAY = 0.05  # A lone window with less than this share of the usual rows does not end an outage.

Spans = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class StalenessSettings:
    name: str
    """What summaries call the data: "predictions", "orders"."""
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
    usual: list[float] = field(default_factory=lambda: [0.0] * WEEK_HOURS)
    """What arrives in each local hour of the week."""
    visits: list[int] = field(default_factory=lambda: [0] * WEEK_HOURS)
    """In how many weeks each hour was seen."""
    misses: list[int] = field(default_factory=lambda: [0] * WEEK_HOURS)
    filling: float = 0.0
    """What has arrived in the hour of the last data; NaN if part of that hour went unwatched."""
    largest: list[tuple[float, float]] = field(default_factory=list)
    """The gaps that missed most: how much, and the record's age at the time."""
    gaps: int = 0
    rows: float = 0.0
    age: float = 0.0


def evaluate_staleness(
    state: StalenessState,
    times: Floats,
    counts: Floats | None,
    until: float,
    settings: StalenessSettings,
    blind: Spans = (),
    *,
    learn_only: bool = False,
    resumed: Container[float] = (),
) -> list[tuple[float, Finding]]:
    """Takes new data times, evaluates the gap up to `until`, and gives each change with its time.

    A gap is measured in what usually arrives in those hours of the week, so a closed night counts for nothing. It is
    overdue past an exponential tail fitted to the source's largest earlier gaps (peaks over threshold). `blind` spans
    are no evidence and teach nothing. A source that stops just as its first night or weekend begins is taken to rest.
    In the `resumed` windows rows are known to have come back, however few they are.

    >>> import numpy as np
    >>> ends, settings = HOUR * np.arange(1, 25), StalenessSettings("predictions", window=HOUR)
    >>> [(when, finding)] = evaluate_staleness(StalenessState(), ends, np.full(24, 100.0), 30 * HOUR, settings)
    >>> when / HOUR, finding.summary
    (25.0, 'no predictions since 2 Jan 00:00 UTC, though data was due within 1 hour')
    """
    changes: list[tuple[float, Finding]] = []

    def report(gap: _Gap, due: float | None) -> None:
        if due is not None and not state.breach and not learn_only:
            since, waited = moment(gap.start, settings.zone), duration(due - gap.start)
            summary = f"no {settings.name} since {since}, though data was due within {waited}"
            state.breach = due, Finding("breach", summary, 0.0, since=gap.start)
            changes.append(state.breach)

    rows = [1.0] * len(times) if counts is None or not settings.window else counts.tolist()
    for time, count in zip(times.tolist(), rows, strict=True):
        if state.last is None:
            state.last, state.filling, state.rows = time, math.nan, count
        if time <= state.last:
            continue
        gap = _Gap(state, state.last, settings, blind)
        due = gap.overdue(time - gap.window / 2)
        report(gap, due)
        if state.breach and time not in resumed and gap.is_stray(time, count):
            state.stray = time
            continue
        if state.breach:
            summary = f"{settings.name} resumed after {duration(max(time - gap.window - state.last, gap.step))}"
            changes.append((max(time, state.breach[0]), Finding("ok", summary)))
        gap.learn(time, count, outage=due is not None)
        state.last, state.breach = time, None
    if state.last is not None and not state.breach:
        gap = _Gap(state, state.last, settings, blind)
        report(gap, gap.overdue(until))
    return changes


def staleness_status(state: StalenessState, settings: StalenessSettings) -> Finding:
    """How the source stood when it was last evaluated."""
    if state.breach:
        return state.breach[1]
    if state.last is None or not _established(state, settings):
        return Finding("unknown", f"learning: when to expect {settings.name}; needs a day of data, or 5 if it is daily")
    return Finding("ok", f"{settings.name} last came {moment(state.last, settings.zone)}, and nothing is overdue")


def may_be_closing(local: datetime) -> bool:
    """Whether a working day may end at this time."""
    in_the_evening = local.hour in CLOSING_HOURS or local.hour + 24 in CLOSING_HOURS
    return in_the_evening and min(local.minute % 30, -local.minute % 30) <= CLOSING_MINUTES


def _established(state: StalenessState, settings: StalenessSettings) -> bool:
    busy = state.rows >= BUSY_ROWS_NEEDED and (settings.window is not None or state.age >= BUSY_AGE_NEEDED)
    daily = state.gaps >= DAILY_GAPS_NEEDED and state.age >= DAILY_AGE_NEEDED
    return daily or (state.gaps >= GAPS_NEEDED and (busy or state.age >= AGE_NEEDED))


class _Gap:
    """The time since the last data."""

    def __init__(self, state: StalenessState, start: float, settings: StalenessSettings, blind: Spans) -> None:
        self.state, self.start, self.settings = state, start, settings
        self.window = settings.window or 0.0
        self.step = self.window or state.step
        self.blind = sorted(span for span in blind if span[1] > start and span[1] > span[0])
        self.guessed = False

    @cached_property
    def _first_rest(self) -> Container[int]:
        """Unseen hours of the week in which the source may be resting, going by when this gap began."""
        local, state = datetime.fromtimestamp(self.start, self.settings.zone), self.state
        hour = 24 * local.weekday() + local.hour
        if hour == SATURDAY or (hour == SATURDAY - 1 and self.start % HOUR + self.step >= HOUR and not self.window):
            return () if any(state.visits[SATURDAY + 1 :]) else range(SATURDAY, WEEK_HOURS)
        first_day = SHORTEST_DAY <= state.age < DAY and not any(state.visits[3::24])  # No night has been seen.
        if first_day and may_be_closing(local):
            return [each for each in range(WEEK_HOURS) if not any(state.visits[each % 24 :: 24])]
        return ()

    def overdue(self, until: float) -> float | None:
        """The first moment, up to `until`, at which too much had been missed."""
        soonest = self.start + self.step * (ON_TIME_WINDOWS if self.window else ON_TIME_STEPS)
        if until <= self.start or until < soonest or not _established(self.state, self.settings):
            return None
        left, early = self._allowance() + (not self.window), self._early_close()
        for first, last in self._watched(until):
            for begin, end, hour, holiday in self._hours(first, min(last, first + LONGEST_GAP)):
                rate = 0.0 if end <= early else self._rate(hour, holiday)
                if rate * (end - begin) > left:
                    due = self._round_up(begin + left / rate)
                    due = due if self.window else max(due, soonest)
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
        alone = self.state.stray is None or time - self.state.stray > SKIP_STEPS[0] * self.window
        return bool(self.window) and alone and count < STRAY * median(rows for _, rows in self.state.recent)

    def learn(self, time: float, count: float, outage: bool) -> None:
        state, length = self.state, time - self.start
        if length > LONGEST_GAP or (self.blind and self.blind[0][0] < time):
            state.filling = math.nan
            return
        end = time - self.window
        hours = self._hours(self.start, end - self._slack(end))
        missed = sum(self._rate(hour, holiday) * (b - a) for a, b, hour, holiday in hours) - (not self.window)
        if not (self.guessed and length > max(FIRST_REST, FIRST_REST_STEPS * self.step)):
            missed = min(missed, OUTAGE_WEIGHT * self._allowance()) if outage else missed
            state.gaps += 1
            kept = [gap for gap in state.largest if gap[1] > state.age - WEEKS_KEPT * 7 * max(DAY, self.step / 2)]
            state.largest = sorted([*kept, (max(missed, 0.0), state.age)], reverse=True)[:GAPS_KEPT]
        state.rows += count
        state.age += min(length, DAY) if outage else length
        state.recent = [*state.recent[1 - RECENT_GAPS :], (self.step if outage and self.window else length, count)]
        state.step = median(gap for gap, _ in state.recent)
        self._fill(time, outage)
        state.filling += self._worth(count)

    def _fill(self, time: float, outage: bool) -> None:
        """Notes what arrived in each hour that has ended."""
        state, inside = self.state, self.window / 2
        hours = list(self._hours(self.start - inside, time - inside + 1e-3))[:-1]
        new = [outage and not self._peers(hour) for _, _, hour, _ in hours]
        for (_, _, hour, holiday), unseen in zip(hours, new, strict=True):
            arrived, state.filling = state.filling, 0.0
            if holiday or math.isnan(arrived) or (outage and time - self.start > LONG_OUTAGE):
                continue
            if outage and not unseen:
                state.misses[hour] += not arrived
                if state.misses[hour] >= MISSES_LEARNED:
                    state.usual[hour] = 0.0
                continue
            state.misses[hour] = 0
            state.visits[hour] += 1
            state.usual[hour] += (arrived - state.usual[hour]) / min(state.visits[hour], WEEKS_KEPT)
        if outage:
            state.filling = math.nan

    def _worth(self, count: float) -> float:
        """Windows that always hold the same number of rows run on a schedule, and are as sure as busy ones."""
        if not self.window or count >= BUSY:
            return BUSY if self.window else 1.0
        recent = self.state.recent
        scheduled = all(rows == count for _, rows in recent) and (
            self.window > SCHEDULED_WINDOW
            or (len(recent) > SCHEDULED_GAPS and all(gap < SKIP_STEPS[0] * self.window for gap, _ in recent))
        )
        return BUSY if scheduled else count

    def _allowance(self) -> float:
        """How much may be missed: in rows for a windowed source, or else in points."""
        state, budget = self.state, self.settings.budget
        odds = math.log(max(SAFETY * 90 * DAY / self.step / budget, FEWEST_TESTS))
        if self.window:  # Rows in bursts leave a window empty far more often than Poisson's would.
            allowed = POISSON_MARGIN * odds * (BURSTY_MARGIN if self._irregular(BURSTY) else 1)
        else:  # A missed point is taken to be as rare as the record can show.
            allowed = max(odds / math.log(2 * state.gaps + 2) - 0.5, 0.5)
        if state.gaps < YOUNG_GAPS and self._irregular(YOUNG_BURSTY):
            allowed = max(allowed, odds * self._pace() * self.window if self.window else odds / 2)
        sizes = [size for size, _ in state.largest[: max(state.gaps // 2, FEWEST_GAPS)]]
        if len(sizes) >= FEWEST_GAPS:
            tail = (sum(sizes[:-1]) / (len(sizes) - 1) - sizes[-1]) * (1 + len(sizes) ** -0.5)
            exceeded = len(sizes) * 90 * DAY / min(state.age, WEEKS_KEPT * 7 * DAY)
            reach = math.log(max(TAIL_SAFETY * exceeded / budget, LEAST_TAIL_ODDS))
            allowed = max(allowed, sizes[-1] + tail * reach, REPEAT_MARGIN * sizes[1])
        return self.settings.tolerance * allowed

    def _irregular(self, bursty: float) -> bool:
        """Whether the source skips points or comes in bursts. If so, a short record hides its longer gaps."""
        recent, (shortest, longest) = self.state.recent, SKIP_STEPS
        changes = [abs(math.log(a / b)) for (_, a), (_, b) in pairwise(recent) if min(a, b) > 0]
        skips = any(shortest * self.step < gap < longest * self.step <= DAY for gap, _ in recent)
        return skips or (len(changes) >= BURSTY_WINDOWS and median(changes) > bursty)

    def _rate(self, hour: int, holiday: bool) -> float:
        """What is due each second. A holiday may be as quiet as a Sunday."""
        if holiday:
            return min(self._rate(hour, False), self._rate(SUNDAY + hour % 24, False))
        if self.step > WEEKLY_STEP or self.window > WEEKLY_WINDOW:
            return self._pace()
        if self.step > DAILY_STEP:
            day = slice(hour - hour % 24, hour - hour % 24 + 24)
            if all(self.state.visits[day]):
                return sum(self.state.usual[day]) / DAY
            self.guessed = True
            return self._pace() if hour < SATURDAY else 0.0
        if self.state.visits[hour] > 1:
            return self.state.usual[hour] / HOUR
        if peers := self._peers(hour):
            return min(fmean(peers), self.state.usual[hour] if self.state.visits[hour] else math.inf) / HOUR
        self.guessed = True
        if hour in self._first_rest:
            return 0.0
        known = [usual for usual, visits in zip(self.state.usual, self.state.visits, strict=True) if visits]
        if hour >= SATURDAY and known.count(0) > RESTING_SHARE * len(known):
            return 0.0
        if other := self._peers(hour % 24 + (0 if hour >= SATURDAY else SATURDAY)):
            return fmean(other) / HOUR
        # Falling traffic may be closing for the night. The last window alone says nothing: an outage cuts it short too.
        rows = [count for _, count in self.state.recent]
        falling = len(rows) > 2 and max(rows[-2], CLOSING_LAST_WEIGHT * rows[-1]) < CLOSING_SHARE * max(rows)
        return 0.0 if falling and self.window >= CLOSING_WINDOW else self._pace()

    def _peers(self, hour: int) -> list[float]:
        """What arrives at this hour on the other working days, or on the weekend's."""
        hours = range(hour % 24, SATURDAY, 24) if hour < SATURDAY else range(SATURDAY + hour % 24, WEEK_HOURS, 24)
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
        """The gap without its blind spans. A window that was partly unwatched is no evidence either."""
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
        slack = min(max(rest / REST_PER_DELAY, HOUR * (rest >= LONG_REST)), LATEST)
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
