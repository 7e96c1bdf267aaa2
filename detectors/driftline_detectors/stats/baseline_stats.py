"""What is normal for a set of signals, and how surprising any other value would be."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import ndtri

from driftline_detectors.finding import Floats, Topic
from driftline_detectors.options import Options
from driftline_detectors.stats.calendar import DAY, SATURDAY, SUNDAY, Calendar
from driftline_detectors.stats.seasonality import SCALES, Seasonality, SignalHistory, bounded, fit_seasonality
from driftline_detectors.stats.signals import Signal, Signals, displaced, ratio
from driftline_detectors.summaries import WindowSummaries

BreachSpans = Mapping[tuple[str, Topic], Sequence[tuple[float, float]]]
"""By check and topic, when it was in breach. Those windows teach its signals nothing."""

MIN_ROWS = 20  # Nothing is compared on fewer rows.
MARGIN = 2.5  # Standard errors by which an effect must clear its minimum, or a harmless change would get there by luck.
WEEK_SEEN = 6.5  # With this many days of history, a whole week has been seen,
_TWO_WEEKS_SEEN = 13  # and with this many, two.
_FEWEST_DATES = 4  # A history on fewer dates than this has not shown a week either.
_BUDGET_DAYS = 90
_AIM = 0.25  # The budget is a ceiling. Thresholds aim at this share of it.
_LOOKS_PER_WINDOW = 3  # Overlapping spans are far from independent: the nine cross a threshold as often as three would.
_LOOSEST = 0.01  # However large the budget, no one test may fire by chance more often than this.
# The least excess deviation, in deviations of one row: with under a week of history, under two, or more.
_LEAST_EXCESS = (0.1, 0.04, 0.02)
_UNMET_EXCESS = 0.15  # More of it on a kind of day that the reference has not met.
_BREAKAGE_EXCESS = 0.03  # At most this for breakage, which no weekend causes,
_UNBROKEN = 0.005  # if the reference has less than this share of it.
_TAIL_SHARE = 0.6  # Each quantile of a number has at least this share of the excess variance of its worst quantile.


@dataclass(frozen=True)
class BaselineStats:
    signals: list[Signal]
    level: Floats
    spread: Floats
    """One row's standard deviation, for signals that are means."""
    rows: Floats
    seasonality: Seasonality
    excess_variance: Floats
    """For each time scale, the variance that more rows do not shrink: natural variation and the reference's error."""
    days: float
    """How much history the seasonality and the excess variance rest on."""
    window: float
    by_class: dict[str, Floats]
    """For signals of labels, their level among the rows predicted as each class."""
    unmet: str = ""
    """`weekend` or `workday`, if the levels come from a stretch of time that had none."""

    @cached_property
    def arrays(self) -> Signals:
        return Signals(self.signals)

    @cached_property
    def thresholds(self) -> Floats:
        """In standard errors. Bonferroni's correction covers each check's signals, and every look in 90 days."""
        sizes = Counter(signal.check for signal in self.signals)
        looks = _LOOKS_PER_WINDOW * _BUDGET_DAYS * DAY / self.window
        chances = [_AIM * s.budget / (looks * sizes[s.check] * (1 if s.side else 2)) for s in self.signals]
        return np.asarray(-ndtri(np.minimum(chances, _LOOSEST)) * [signal.tolerance for signal in self.signals])

    def expected(self, windows: WindowSummaries, calendar: Calendar) -> Floats:
        """Each signal's usual value in each of these windows."""
        hours, months, _, holidays = calendar.places(windows.times)
        usual = self.level + self.seasonality.at(hours, months)
        if holidays.any():  # A holiday may be anything between its weekday and a Sunday.
            off = holidays > 0
            sunday = self.level + self.seasonality.at(SUNDAY + hours[off] % 24, months[off])
            seen = ratio(*self.arrays.read(windows.lines(off)), usual[off])
            usual[off] = np.clip(seen, np.minimum(usual[off], sunday), np.maximum(usual[off], sunday))
        if self.by_class:
            usual += _selection_effect(windows, self.by_class)
        return bounded(usual, self.level, self.arrays.shares)

    def keeping(self, old: "BaselineStats", topics: Collection[tuple[str, Topic]]) -> "BaselineStats":
        """With older statistics for these checks' topics, in place of its own."""
        own, kept = (np.array([(s.check, s.topic) in topics for s in each.signals], bool) for each in (self, old))

        def joined(of: Callable[[BaselineStats], Floats]) -> Floats:
            return np.concatenate([of(self)[..., ~own], of(old)[..., kept]], axis=-1)

        weekly = zip(self.seasonality.weekly, old.seasonality.weekly, strict=True)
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
            seasonality=Seasonality(
                [np.c_[a[:, ~own], b[:, kept]] for a, b in weekly], joined(lambda stats: stats.seasonality.monthly)
            ),
            excess_variance=joined(lambda stats: stats.excess_variance),
            by_class=by_class,
        )

    def excess_variance_over(self, seconds: Floats, places: list[int] | slice = slice(None)) -> Floats:
        return np.asarray(self.excess_variance[:, places][np.searchsorted(SCALES, seconds, "right") - 1])

    def unfamiliar(self, times: Floats, calendar: Calendar) -> Floats:
        """More variance, for each window on a kind of day that the reference has not met."""
        if not self.unmet:
            return np.zeros(len(times))
        hours, _, _, holidays = calendar.places(times)
        return np.where(((hours >= SATURDAY) | (holidays > 0)) == (self.unmet == "weekend"), _UNMET_EXCESS**2, 0.0)

    def band(self, expected: Floats, error: Floats, places: int | slice = slice(None)) -> tuple[Floats, Floats]:
        """The values that would not have alerted, given this standard error."""
        arrays, (least, side, _) = self.arrays, self.arrays.rules
        reach = np.maximum(self.thresholds[places] * error, (least[places] + MARGIN * error) * ~arrays.rare[places])
        low, high = (displaced(expected, by, arrays.shares[places], self.spread[places]) for by in (-reach, reach))
        return np.where(side[places] > 0, np.maximum(low, 0), low), high  # What only harms by rising is a size.


def fit_stats(
    signals: list[Signal],
    reference: WindowSummaries,
    options: Options,
    live: WindowSummaries | None = None,
    breaches: BreachSpans | None = None,
    by_class: Mapping[str, WindowSummaries] | None = None,
) -> BaselineStats:
    """Levels come from the reference. So does the seasonality, unless `live` traffic has shown more of it.

    A reference without timestamps is one window, at the time NaN.
    """
    calendar, totals = options.calendar, Signals(signals).read(reference)[1].sum(axis=0)
    arrays = Signals(list(compress(signals, totals >= MIN_ROWS)))
    sums, counts = arrays.read(reference)
    healthy = _healthy(arrays, reference.times, breaches or {})
    healthy[:, (counts * healthy).sum(axis=0) < MIN_ROWS] = 1
    sums, counts = sums * healthy, counts * healthy
    rows = counts.sum(axis=0)
    mean = sums.sum(axis=0) / rows
    variance = (arrays.squares(reference) * healthy).sum(axis=0) / rows - mean**2
    spread = np.where(arrays.shares, 1, np.sqrt(np.maximum(variance, 1e-6 * mean**2 + 1e-12)))
    of_all_rows = ~np.isin(arrays.counted, ("label", "guess"))
    levels = {name: (ratio(*arrays.read(own), mean)[0] - mean) * of_all_rows for name, own in (by_class or {}).items()}
    if levels:
        sums = sums - counts * _selection_effect(reference, levels)
    # Half a row either way keeps a share that was never seen from being impossible.
    level = np.where(arrays.shares, np.clip(sums.sum(axis=0), 0.5, rows - 0.5), sums.sum(axis=0)) / rows

    dated = np.isfinite(reference.times)
    history, trusted = SignalHistory(reference.times[dated], sums[dated], counts[dated]), True
    if live is not None:
        healthy = _healthy(arrays, live.times, breaches or {})
        seen = SignalHistory(live.times, *(values * healthy for values in arrays.read(live)))
        history, trusted = (seen, False) if seen.days > history.days else (history, True)
    seasonality, excess, dates = fit_seasonality(history, calendar, arrays.shares, spread, trusted=trusted)
    for places in (places for topics in arrays.topics.values() for places in topics.values()):
        # A number that wanders does so in its tails too, though the reference may not have shown it.
        if cuts := [place for place in places if arrays.each[place].sum[0] == "upto"]:
            excess[:, cuts] = np.maximum(excess[:, cuts], _TAIL_SHARE * excess[:, cuts].max(axis=1, keepdims=True))
    weeks = 0 if history.days < WEEK_SEEN or dates < _FEWEST_DATES else 1 if history.days < _TWO_WEEKS_SEEN else 2
    young, least = dated.any() and history.days < WEEK_SEEN, _LEAST_EXCESS[weeks]
    breakage = arrays.breakage | np.array([signal.sum[0] == "new" and not young for signal in arrays.each], bool)
    unbroken = breakage & (level < np.maximum(_UNBROKEN, 1 / rows))
    excess = np.maximum(excess, np.where(unbroken, min(least, _BREAKAGE_EXCESS), least) ** 2) + 1 / rows
    off = calendar.places(reference.times)[0] >= SATURDAY if young and dated.all() else np.array([True, False])
    unmet = "weekend" if not off.any() else "workday" if off.all() else ""
    return BaselineStats(
        arrays.each, level, spread, rows, seasonality, excess, history.days, options.window, levels, unmet
    )


def _healthy(arrays: Signals, times: Floats, breaches: BreachSpans) -> Floats:
    healthy = np.ones((len(times), len(arrays.each)))
    for (check, topic), spans in breaches.items():
        if places := arrays.topics.get(check, {}).get(topic):
            for start, end in spans:
                healthy[np.ix_(np.flatnonzero((times >= start) & (times < end)), np.array(places))] = 0
    return healthy


def _selection_effect(windows: WindowSummaries, by_class: Mapping[str, Floats]) -> Floats:
    """What labelling some predictions more than others, such as only the loans approved, does to each signal."""
    labelled = ratio(windows.take([("guess", name) for name in by_class]), windows["labelled"][:, None], 0)
    made = ratio(windows.take([("predicted", name) for name in by_class]), windows["classified"][:, None], labelled)
    return np.asarray((labelled - made) @ np.array(list(by_class.values())))
