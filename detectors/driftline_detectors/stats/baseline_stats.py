"""What is normal for a set of signals, and how surprising any other value would be."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import ndtri

from driftline_detectors.finding import Floats
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.seasonality import DAY, SCALES, History, Season, bounded, fit_seasonality
from driftline_detectors.stats.signals import Signal, Signals, displaced, ratio
from driftline_detectors.summaries import WindowSummaries

BreachSpans = Mapping[str, Sequence[tuple[float, float]]]
"""When each topic was under alert. Those windows teach its signals nothing."""

MIN_ROWS = 20
SPARE = 2.5
"""Standard errors by which an effect must clear its minimum, or a harmless change would get there by luck one day."""
_BUDGET_DAYS = 90
# Overlapping spans are far from independent: the nine of them cross a bar about as often as three would.
_LOOKS_PER_WINDOW = 3
_UNMET_DOUBT = 0.15
_AIM = 0.25  # The budget is a ceiling.


def topic_key(check: str, topic: str) -> str:
    return f"{check}/{topic}"


@dataclass(frozen=True)
class BaselineStats:
    signals: list[Signal]
    level: Floats
    spread: Floats
    """One row's standard deviation, for signals that are means."""
    rows: Floats
    season: Season
    excess_variance: Floats
    """For each scale, the variance that more rows do not shrink: natural variation and the reference's own error."""
    days: float
    """How much history the season and the wobble rest on."""
    by_class: dict[str, Floats]
    """For signals of labels, their level among the rows predicted as each class."""
    unmet: str = ""
    """`weekend` or `workday`, if the levels come from a stretch of time that had none."""

    @cached_property
    def arrays(self) -> Signals:
        return Signals(self.signals)

    def expected(self, book: WindowSummaries, calendar: Calendar) -> Floats:
        """Each signal's usual value in each of the book's windows."""
        hours, months, _, holidays = calendar.places(book.times)
        usual = self.level + self.season.at(hours, months)
        if holidays.any():  # A holiday may be anything between its weekday and a Sunday.
            off = holidays > 0
            sunday = self.level + self.season.at(144 + hours[off] % 24, months[off])
            seen = ratio(*self.arrays.read(book.lines(off))[:2], usual[off])
            usual[off] = np.clip(seen, np.minimum(usual[off], sunday), np.maximum(usual[off], sunday))
        return bounded(usual + _selection(book, self.by_class), self.level, self.arrays.shares)

    def keeping(self, old: "BaselineStats", topics: Collection[str]) -> "BaselineStats":
        """With an older norm's signals for these topics, in place of its own."""
        own, kept = (np.array([topic_key(s.check, s.topic) in topics for s in n.signals], bool) for n in (self, old))

        def joined(of: Callable[[BaselineStats], Floats]) -> Floats:
            return np.concatenate([of(self)[..., ~own], of(old)[..., kept]], axis=-1)

        weekly = zip(self.season.weekly, old.season.weekly, strict=True)
        by_class = {
            name: np.r_[self.by_class.get(name, 0.0 * own)[~own], old.by_class.get(name, 0.0 * kept)[kept]]
            for name in self.by_class | old.by_class
        }
        return replace(
            self,
            signals=[*compress(self.signals, ~own), *compress(old.signals, kept)],
            level=joined(lambda stats: stats.level),
            spread=joined(lambda stats: stats.spread),
            rows=joined(lambda stats: stats.rows),
            season=Season(
                [np.c_[a[:, ~own], b[:, kept]] for a, b in weekly], joined(lambda stats: stats.season.monthly)
            ),
            excess_variance=joined(lambda stats: stats.excess_variance),
            by_class=by_class,
        )

    def excess_variance_over(self, seconds: Floats) -> Floats:
        excess_variance: Floats = self.excess_variance[np.searchsorted(SCALES, seconds, "right") - 1]
        return excess_variance

    def unfamiliar(self, times: Floats, calendar: Calendar) -> Floats:
        """More variance, for each window on a kind of day that the reference has not met."""
        if not self.unmet:
            return np.zeros(len(times))
        hours, _, _, holidays = calendar.places(times)
        return np.where(((hours >= 120) | (holidays > 0)) == (self.unmet == "weekend"), _UNMET_DOUBT**2, 0.0)

    def bars(self, budgets: Mapping[str, float], window: float) -> Floats:
        """Bonferroni's correction, over each check's signals and over every look in the budget's period."""
        sizes = Counter(signal.check for signal in self.signals)
        looks = _LOOKS_PER_WINDOW * _BUDGET_DAYS * DAY / window
        chances = [_AIM * budgets[s.check] / (looks * sizes[s.check] * (1 if s.side else 2)) for s in self.signals]
        bars: Floats = -ndtri(np.minimum(chances, 0.01))
        return bars

    def band(self, expected: Floats, error: Floats, bars: Floats) -> tuple[Floats, Floats]:
        """The values that would not have alerted, given this standard error."""
        reach = np.maximum(bars * error, (self.arrays.rules[0] + SPARE * error) * ~self.arrays.doubling)
        low, high = (displaced(expected, side * reach, self.arrays.shares, self.spread) for side in (-1, 1))
        return np.where(self.arrays.rules[1] > 0, np.maximum(low, 0), low), high  # What only harms by rising is a size.


def fit_stats(
    signals: list[Signal],
    reference: WindowSummaries,
    calendar: Calendar,
    live: WindowSummaries | None = None,
    troubles: BreachSpans | None = None,
    by_class: Mapping[str, WindowSummaries] | None = None,
) -> BaselineStats:
    """Levels come from the reference. So does the rhythm, unless `live` traffic has shown more of it.

    A reference without timestamps is one line, at the time NaN.
    """
    sums, counts, _ = Signals(signals).read(reference)
    arrays = Signals([s for s, rows in zip(signals, counts.sum(axis=0), strict=True) if rows >= MIN_ROWS])
    sums, counts, squares = arrays.read(reference)
    healthy = _healthy(arrays, reference.times, troubles or {})
    healthy[:, (counts * healthy).sum(axis=0) < MIN_ROWS] = 1
    sums, counts, squares = sums * healthy, counts * healthy, squares * healthy[:, ~arrays.shares]
    rows = counts.sum(axis=0)
    mean = sums.sum(axis=0) / rows
    spread = np.ones(len(rows))
    variance = squares.sum(axis=0) / rows[~arrays.shares] - mean[~arrays.shares] ** 2
    spread[~arrays.shares] = np.sqrt(np.maximum(variance, 1e-6 * mean[~arrays.shares] ** 2 + 1e-12))
    whole = np.array([signal.count[0] not in ("label", "guess") for signal in arrays.each], bool)
    levels = {name: (ratio(*arrays.read(b)[:2], mean)[0] - mean) * whole for name, b in (by_class or {}).items()}
    sums = sums - counts * _selection(reference, levels)
    # Half a row either way keeps a share that was never seen from being impossible.
    level = np.where(arrays.shares, np.clip(sums.sum(axis=0), 0.5, rows - 0.5), sums.sum(axis=0)) / rows

    dated = np.isfinite(reference.times)
    history, trusted = History(reference.times[dated], sums[dated], counts[dated]), True
    if live is not None:
        healthy = _healthy(arrays, live.times, troubles or {})
        seen = History(live.times, *(values * healthy for values in arrays.read(live)[:2]))
        history, trusted = (seen, False) if seen.days > history.days else (history, True)
    season, excess_variance, dates = fit_seasonality(history, calendar, arrays.shares, spread, trusted=trusted)
    # Until a whole week has been seen, a weekend could look like anything. Breakage out of nowhere is not its doing.
    doubt = 0.1 if history.days < 6.5 or dates < 4 else 0.04 if history.days < 13 else 0.02
    young = dated.any() and history.days < 6.5
    breakage = arrays.breakage | np.array([signal.sum[0] == "new" and not young for signal in arrays.each], bool)
    doubts = np.where(breakage & (level < np.maximum(0.005, 1 / rows)), min(doubt, 0.03), doubt)
    for places in arrays.topics.values():
        # A number that wanders does so in its tails too, though the reference may not have been there to see it.
        if cuts := [place for place in places if arrays.each[place].sum[0] == "upto"]:
            excess_variance[:, cuts] = np.maximum(
                excess_variance[:, cuts], 0.6 * excess_variance[:, cuts].max(axis=1, keepdims=True)
            )
    excess_variance = np.maximum(excess_variance, doubts**2) + 1 / rows
    off = calendar.places(reference.times)[0] >= 120 if young and dated.all() else np.array([True, False])
    unmet = "weekend" if not off.any() else "workday" if off.all() else ""
    return BaselineStats(arrays.each, level, spread, rows, season, excess_variance, history.days, levels, unmet)


def _healthy(arrays: Signals, times: Floats, troubles: BreachSpans) -> Floats:
    healthy = np.ones((len(times), len(arrays.each)))
    for topic, places in arrays.topics.items():
        for start, end in troubles.get(topic_key(*topic), ()):
            healthy[np.ix_((times >= start) & (times < end), np.isin(np.arange(len(arrays.each)), places))] = 0
    return healthy


def _selection(book: WindowSummaries, by_class: Mapping[str, Floats]) -> Floats | float:
    """What labelling some predictions more than others, such as only the loans approved, does to each signal."""
    if not by_class:
        return 0.0
    labelled = ratio(book.take([("guess", name) for name in by_class]), book["labelled"][:, None], 0)
    made = ratio(book.take([("predicted", name) for name in by_class]), book["classified"][:, None], labelled)
    shift: Floats = (labelled - made) @ np.array(list(by_class.values()))
    return shift
