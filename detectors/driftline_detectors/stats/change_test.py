"""Tests signals over the last 1 to 168 windows, so that a gross fault shows at once and a subtle one in time.

A topic breaches when one of its signals, over some span, is further from normal than sampling noise and natural
variation allow, after correcting for every test made, and by enough to matter. It misses changes that leave
every watched share and mean as it was, such as one in how two features go together.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.finding import Finding, Flags, Floats, Ints, Labels
from driftline_detectors.stats.baseline_stats import MIN_ROWS, SPARE, BaselineStats, topic_key
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.signals import Evidence, PooledCheck, distance, ratio
from driftline_detectors.summaries import Column, WindowSummaries, pool
from driftline_detectors.summarise import Schema

SPANS = np.array([1, 2, 4, 8, 16, 24, 48, 96, 168])
POOL = int(SPANS[-1])
_CALM_WINDOWS = (3, 16)
_CALM = 0.6
_NARROW = 1.4
_WARY_FOR = 30 * 86400
_MANY_FLOORS = 200
_LONGEST_HOLD = 48  # In windows. A fault that stays away for longer than this was over.
_ONSET_DOUBT = 10  # An onset is plausible if twice its log-likelihood is within this of the best one's: about 99%.

Guard = Callable[[str], AbstractContextManager[object]]


def spans_of(windows: int) -> Ints:
    return np.append(SPANS[: np.searchsorted(SPANS, windows)], min(windows, POOL))


@dataclass(frozen=True)
class ActiveBreach:
    check: str
    subject: str | None
    finding: Finding
    lead: Column = ()
    size: float = 0.0
    """The lead signal's distance from normal; for a new class, its share."""
    seen: float = 0.0
    """The newest window that was evidence of it. Recovery must show in later ones."""
    height: float = np.inf
    """The furthest that it has gone, as a multiple of the bar."""
    labels: Labels = ()
    variance: float = 0.0
    """Of one of its rows, as a multiple of the reference's."""
    hold: int = 0
    """The calm windows that it takes to end, if it has come back before."""
    not_before: float | None = None
    """The earliest time at which it may have begun, where that is not sure to be the finding's `since`."""

    @property
    def earliest_onset(self) -> float:
        return self.finding.since or 0 if self.not_before is None else self.not_before

    @property
    def narrow(self) -> bool:
        return self.height < _NARROW


@dataclass
class CheckState:
    """What the checks of one model remember from one window to the next, by topic."""

    troubles: dict[str, ActiveBreach] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)
    """Windows before these times belong to an event that is over, and must not raise it again."""
    wary_until: dict[str, float] = field(default_factory=dict)
    """A topic that only just crossed its bar, and came back, will do so again. For a while it has to do more."""
    holds: dict[str, int] = field(default_factory=dict)
    """The `hold` with which each topic last ended."""
    recoveries: dict[str, tuple[ActiveBreach, Finding]] = field(default_factory=dict)
    """How topics ended, until the caller has read it."""

    def end(self, topic: str, floor: float, finding: Finding) -> None:
        self.floors[topic] = floor
        self.recoveries[topic] = (self.troubles.pop(topic), finding)

    def forget_before(self, time: float) -> None:
        """Drops the floors that no window is under any more, once there are many: each new class leaves one."""
        if len(self.floors) > _MANY_FLOORS:
            self.floors = {topic: floor for topic, floor in self.floors.items() if floor > time}


@dataclass(frozen=True)
class Setting:
    checks: Mapping[str, PooledCheck]
    stats: BaselineStats
    bars: Floats
    reference: WindowSummaries
    schema: Schema
    calendar: Calendar
    window: float


@dataclass(frozen=True)
class _Measures:
    """One line per span, one column per signal."""

    rows: Floats
    observed: Floats
    expected: Floats
    gap: Floats
    error: Floats
    variance: Floats
    """Of one row, as a multiple of the reference's."""
    z: Floats
    material: Flags


class _Pool:
    def __init__(
        self, book: WindowSummaries, setting: Setting, floors: Mapping[str, float], unmeasured: Collection[str]
    ) -> None:
        self.book, self.setting, self.arrays = book, setting, setting.stats.arrays
        self.sums, self.counts, self.squares = self.arrays.read(book)
        if unmeasured:
            places = [place for place, signal in enumerate(self.arrays.each) if signal.count[0] in unmeasured]
            self.sums[:, places] = self.counts[:, places] = 0
        for topic, places in self.arrays.topics.items() if floors else ():
            if old := np.searchsorted(book.times, floors.get(topic_key(*topic), -np.inf)):
                self.sums[:old, places] = self.counts[:old, places] = 0
                self.squares[:old, np.isin(np.flatnonzero(~self.arrays.shares), places)] = 0
        self.unfamiliar = np.maximum.accumulate(setting.stats.unfamiliar(book.times, setting.calendar)[::-1])
        self.due = setting.stats.expected(book, setting.calendar) * self.counts

    def measure(self, spans: Ints, places: list[int] | slice = slice(None)) -> _Measures:
        stats, shares = self.setting.stats, self.arrays.shares[places]
        level, spread = stats.level[places], stats.spread[places]
        rows, sums, due = (pool(values[:, places], spans) for values in (self.counts, self.sums, self.due))
        observed, expected = ratio(sums, rows, level), ratio(due, rows, level)
        variance = np.ones_like(rows)
        if not shares.all():  # Outliers widen their own margin, so that one wild row is not a change.
            means = (np.cumsum(~self.arrays.shares) - 1)[places][~shares]
            own = ratio(pool(self.squares[:, means], spans), rows[:, ~shares], 0) - observed[:, ~shares] ** 2
            variance[:, ~shares] = np.maximum(own / spread[~shares] ** 2, 1)
        lasting = self.book.times[-1] - self.book.times[-spans] + self.setting.window
        excess_variance = (
            stats.excess_variance_over(lasting)[:, places]
            + self.unfamiliar[spans - 1, None] * ~self.arrays.breakage[places]
        )
        error = np.sqrt(variance / np.maximum(rows, 1e-9) + excess_variance)
        gap = distance(observed, expected, shares, spread)
        z = distance(observed, expected, shares, spread, cautious=True) / error
        least, side, beyond = (rule[places] for rule in self.arrays.rules)
        large = np.abs(gap) - SPARE * error >= least
        large |= self.arrays.doubling[places] & ((observed >= 2.5 * expected) | (observed <= expected / 2.5))
        material = large & (side * gap >= 0) & ~(side * (observed - beyond) < 0) & (rows >= MIN_ROWS)
        return _Measures(rows, observed, expected, gap, error, variance, z, material)


def judge_pool(
    watch: CheckState,
    book: WindowSummaries,
    setting: Setting,
    guard: Guard = nullcontext,
    muted: Collection[str] = (),
    unmeasured: Collection[str] = (),
) -> dict[str, float]:
    """Updates the watch from the newest windows. Gives, for each check, the most rows that it could draw on.

    Each check's own code runs inside `guard(check)`, so that the caller can keep one failure from stopping the rest.
    `muted` topics open no breach. Signals that are shares of an `unmeasured` kind of count have no rows.
    """
    arrays, book = setting.stats.arrays, book.lines(slice(-POOL, None))
    if not len(book) or not arrays.each:
        return {}
    windows, spans = _Pool(book, setting, watch.floors, unmeasured), spans_of(len(book))
    found = windows.measure(spans)
    heights = found.material * np.abs(found.z) / setting.bars
    highest, most_rows = heights.max(axis=0).tolist(), found.rows[-1].tolist()
    rows: dict[str, float] = {}
    for (check, topic), places in arrays.topics.items():
        key = topic_key(check, topic)
        rows[check] = max(rows.get(check, 0), *(most_rows[place] for place in places))
        lead = max(places, key=highest.__getitem__)
        if trouble := watch.troubles.get(key):
            with guard(check):
                watch.troubles[key] = replace(trouble, height=max(trouble.height, highest[lead]))
                _follow(watch, key, windows, places, found, heights)
        elif (
            highest[lead] >= (_NARROW if book.times[-1] < watch.wary_until.get(key, -np.inf) else 1)
            and key not in muted
        ):
            with guard(check):
                likeliest, longest = _onset(windows, lead)
                if new := _describe(windows, places, likeliest):
                    not_before = -np.inf if longest == POOL else float(book.times[-longest])
                    hold = _hold(watch, key, book.times[: len(book) - likeliest])
                    watch.troubles[key] = replace(new, height=highest[lead], not_before=not_before, hold=hold)
    return rows


def _hold(watch: CheckState, key: str, before: Floats) -> int:
    """A fault that soon came back had only paused, as when it is in one store's rows. `before` are earlier windows."""
    pause = int((before >= watch.floors.get(key, -np.inf)).sum())
    if key not in watch.holds or pause > _LONGEST_HOLD + watch.holds[key]:
        return 0
    return min(max(watch.holds[key], 2 * pause), _LONGEST_HOLD)


def _onset(windows: _Pool, place: int) -> tuple[int, int]:
    """How many windows ago the change most likely began, and how many at most.

    Wobble is left out: it would favour the shortest span.
    """
    found = windows.measure(np.arange(1, len(windows.book) + 1), [place])
    breach = found.material & (np.abs(found.z) >= windows.setting.bars[place])
    fit = (found.gap**2 * found.rows)[:, 0]
    best = int(np.argmax(breach[:, 0] * fit))
    return best + 1, int(np.flatnonzero(fit >= fit[best] - _ONSET_DOUBT)[-1]) + 1


def _describe(windows: _Pool, places: list[int], span: int, old: ActiveBreach | None = None) -> ActiveBreach | None:
    setting, signals = windows.setting, [windows.arrays.each[place] for place in places]
    found = windows.measure(np.array([span]), places)
    z, gap = np.abs(found.z[0]), found.gap[0]
    # "Yes rose" and "no fell" are one change, and the rise is easier to read.
    rank = z * (1 + 0.05 * (gap > 0)) + 1e3 * (found.material[0] & (z >= 3)) * [1 + s.headline for s in signals]
    if old and any(same := [(signal.subject, signal.labels) == (old.subject, old.labels) for signal in signals]):
        rank = np.where(same, rank, -1)
    lead = int(rank.argmax())
    signal, place = signals[lead], places[lead]
    since = old.finding.since if old and old.finding.since is not None else float(windows.book.times[-span])
    observed, expected, rows = (float(values[0, lead]) for values in (found.observed, found.expected, found.rows))
    sums, first = windows.book.pooled(np.array([span])), float(windows.book.times[-span])
    evidence = Evidence(
        signal,
        observed,
        expected,
        rows,
        first,
        since,
        sums,
        setting.reference,
        setting.stats.rows[place],
        setting.schema,
        setting.calendar.zone,
    )
    low, high = setting.stats.band(np.array(expected), np.array(found.error[0, lead]), setting.bars)
    if not (summary := setting.checks[signal.check].describe(evidence)):
        return None
    band, column = (float(low[place]), float(high[place])), signal.sum
    if column[0] == "upto" and observed < expected:  # It is told as the share above the cut, which rose.
        observed, band, column = 1 - observed, (1 - band[1], 1 - band[0]), ("above", *column[1:])
    finding = Finding("breach", summary, observed, band, since, measure=(column, signal.count))
    subject, labels = (old.subject, old.labels) if old else (signal.subject, signal.labels)
    return ActiveBreach(
        signal.check,
        subject,
        finding,
        signal.sum,
        float(gap[lead]),
        float(windows.book.times[-1]),
        labels=labels,
        variance=float(found.variance[0, lead]),
    )


def _follow(watch: CheckState, key: str, windows: _Pool, places: list[int], found: _Measures, heights: Floats) -> None:
    """Ends a trouble on the shortest span that would plainly have shown it, or else brings its words up to date."""
    trouble, times = watch.troubles[key], windows.book.times
    signals, spans = windows.arrays.each, spans_of(len(times))
    named = [place for place in places if signals[place].sum == trouble.lead]
    place = named[0] if named else places[int(np.abs(found.z[-1, places]).argmax())]
    size, error = abs(trouble.size), found.error[:, place]
    gap = found.gap[:, place] * (np.sign(trouble.size) if named else np.sign(found.gap[:, place]))
    # A fault that only just crossed the bar was caught on a lucky sample, and is smaller than it looked.
    telling = (error <= max(size / (8 if trouble.narrow else 5), 1.1 * error.min())) & (
        found.rows[:, place] >= MIN_ROWS
    )
    span = max(1, int((times >= (trouble.finding.since or 0)).sum()))
    telling &= spans >= np.clip(span // 8, *_CALM_WINDOWS)  # A long fault is not over because of one good weekend.
    telling &= spans >= trouble.hold
    if trouble.hold and heights[0, places].max() >= 1:  # It is back, so the calm windows count from here.
        watch.troubles[key] = trouble = replace(trouble, seen=float(times[-1]))
    # A short span of a mean may have missed the few wild rows that carry the fault, and then looks too precise.
    telling &= (found.rows[:, place] * (size / 5) ** 2 >= trouble.variance) | (spans == spans[-1])
    if not telling.any():
        return
    at = int(np.argmax(telling))
    highest = heights[: at + 1, places].max()
    normal = gap[at] <= min(size / 3, max(1.5 * error[at], signals[place].min_effect / 2))
    if normal and times[-spans[at]] > trouble.seen and highest < _CALM:
        watch.end(key, float(times[-spans[at]]), Finding("ok", "back within its usual range"))
        watch.holds[key] = trouble.hold
        if trouble.narrow:
            watch.wary_until[key] = float(times[-1]) + _WARY_FOR
    elif highest >= 1 and (found.gap[0, place] * trouble.size > size**2 / 2 or not named):
        fresh = _describe(windows, places, span, trouble)
        low, high = (fresh and fresh.finding.expected) or (0, 0)
        if fresh and not low <= (fresh.finding.observed or 0) <= high:  # It must still describe a fault.
            watch.troubles[key] = replace(fresh, seen=trouble.seen, height=trouble.height, hold=trouble.hold)
