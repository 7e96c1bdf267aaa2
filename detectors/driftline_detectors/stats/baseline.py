"""What is normal for a set of signals and how surprising any other value would be, fitted to a reference's rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import ndtri

from driftline_detectors.features.spec import FeatureSpec, spec_of
from driftline_detectors.finding import Floats, Topic
from driftline_detectors.metrics import with_window_sums
from driftline_detectors.options import Options
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import MAX_CLASSES, Schema
from driftline_detectors.stats.calendar import DAY, SATURDAY, SUNDAY, Calendar
from driftline_detectors.stats.clustering import intraclass_correlations
from driftline_detectors.stats.seasonality import SCALES, Seasonality, bounded, days_of, fit_seasonality
from driftline_detectors.stats.signals import MIN_ROWS, Reference, Signal, Signals, displaced, ratio
from driftline_detectors.summaries import Column, Groups, WindowSummaries, commonest
from driftline_detectors.summarise import summarise_labels, summarise_rows, summarise_windows

MARGIN = 2.5  # Standard errors by which an effect must clear its minimum, or a harmless change would get there by luck.
WEEK_SEEN = 6.5  # With this many days of history, a whole week has been seen,
TWO_WEEKS_SEEN = 13  # and with this many, two.
_FEWEST_DATES = 4  # A history on fewer dates than this has not shown a week either.
_BY_SIGNAL = ("level", "spread", "rows", "excess_variance", "clustered")  # Fields whose last axis is the signal.
_AIM = 0.33  # The budget is a ceiling. Thresholds aim at this share of it.
_LOOKS_PER_WINDOW = 3  # Overlapping spans are far from independent: the nine cross a threshold as often as three would.
_SENSITIVE_WEIGHT = 20  # Topics share a budget equally. In one, a `sensitive` signal gets so many times another's part.
_LOOSEST = 0.01  # However large the budget, no one test may fire by chance more often than this.
# The least excess deviation, in deviations of one row: with under a week of history, under two, or more.
_LEAST_EXCESS = (0.11, 0.05, 0.02)
_LEAST_RARE_EXCESS = (0.25, 0.2, 0.15)  # The same for a rare class, as a part of its share, where that is less.
_RARE, _RARE_CAUTION = 0.05, 0.6  # Below these odds a class has that floor, and keeps this share of what was fitted.
_BREAKAGE_EXCESS = 0.03  # At most this for breakage, which no weekend causes,
_UNBROKEN = 0.005  # if the reference has less than this share of it.
_FEWEST_PEERS = 5  # Among so many features, each has at least a multiple of their median excess deviation,
_BORROWED = (1.2, 1.2, 1.2, 1, 1)  # which, by time scale, is this: one odd day can be far odder than one odd week,
_MOST_BORROWED = (0.07, 0.07, 0.07, 0.04, 0.03)  # and up to this.
_TAIL_SHARE = 0.6  # Each quantile of a number has at least this share of the excess variance of its worst quantile.

ROWS, LABELS = "rows", "labels"
"""The names of a segment's two main baselines. They are apart because labels may come much later than rows."""

ByClass = Mapping[str, WindowSummaries]

_MOST_WINDOWS = 2500  # A reference with more is summed over longer stretches; four times as many of an hour or more.
_DATED = 0.9  # A reference counts as dated if this share of its rows has a timestamp.
_YOUNG = 6 * DAY  # A reference that spans less than this has not seen a week.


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
    clustered: Floats
    """The intraclass correlation of its feature: the least excess variance of one hour."""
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
        chances = np.array([_AIM * signal.budget / (1 if signal.side else 2) for signal in self.signals])
        weights = np.where(self.arrays.sensitive, _SENSITIVE_WEIGHT, 1)
        for topics in self.arrays.topics.values():
            for places in topics.values():
                chances[places] *= weights[places] / weights[places].sum() / len(topics)
        chances /= _LOOKS_PER_WINDOW * 90 * DAY / self.window
        return np.asarray(-ndtri(np.minimum(chances, _LOOSEST)) * [signal.tolerance for signal in self.signals])

    def expected(self, windows: WindowSummaries, calendar: Calendar) -> Floats:
        """Each signal's usual value in each of these windows."""
        hours, months, _, holidays = calendar.places(windows.times)
        usual = self.level + self.seasonality.at(hours, months)
        if holidays.any():  # A holiday may be anything between its weekday and a Sunday.
            off = holidays > 0
            sunday = self.level + self.seasonality.at(SUNDAY + hours[off] % 24, months[off])
            seen = ratio(*self.arrays.read(windows.select(off)), usual[off])
            usual[off] = np.clip(seen, np.minimum(usual[off], sunday), np.maximum(usual[off], sunday))
        if self.by_class:
            usual += _selection_effect(windows, self.by_class)
        return bounded(usual, self.level, self.arrays.shares)

    def keeping(self, old: "BaselineStats", topics: Collection[tuple[str, Topic]]) -> "BaselineStats":
        """With older statistics for these checks' topics, in place of its own."""
        own, kept = (np.array([(s.check, s.topic) in topics for s in each.signals], bool) for each in (self, old))

        def joined(new: Floats, older: Floats) -> Floats:
            return np.concatenate([new[..., ~own], older[..., kept]], axis=-1)

        fields: dict[str, Any] = {name: joined(getattr(self, name), getattr(old, name)) for name in _BY_SIGNAL}
        by_class = {
            name: joined(self.by_class.get(name, 0.0 * own), old.by_class.get(name, 0.0 * kept))
            for name in self.by_class | old.by_class
        }
        seasonality = Seasonality(list(map(joined, self.seasonality.tables, old.seasonality.tables)))
        signals = [*compress(self.signals, ~own), *compress(old.signals, kept)]
        return replace(self, signals=signals, seasonality=seasonality, by_class=by_class, **fields)

    def excess_variance_over(self, seconds: Floats, places: list[int] | slice = slice(None)) -> Floats:
        """Between two time scales it is interpolated."""
        scales, own = np.maximum(SCALES, self.window), self.excess_variance[:, places]
        at = np.interp(np.log(np.fmax(seconds, self.window)), np.log(scales), np.arange(len(scales)))
        below = np.minimum(at.astype(np.int64), len(scales) - 2)
        return np.asarray(own[below] + (at - below)[..., None] * np.diff(own, axis=0)[below])

    def band(
        self, expected: Floats, error: Floats, places: int | slice = slice(None), widest: float = np.inf
    ) -> tuple[Floats, Floats]:
        """The values that would not have alerted, given this standard error."""
        arrays, (least, side, _) = self.arrays, self.arrays.rules
        reach = np.maximum(self.thresholds[places] * error, (least[places] + MARGIN * error) * ~arrays.rare[places])
        reach = np.minimum(reach, widest)
        low, high = (displaced(expected, by, arrays.shares[places], self.spread[places]) for by in (-reach, reach))
        return np.where(side[places] > 0, np.maximum(low, 0), low), high  # What only harms by rising is a size.


def _borrowed_excess(arrays: Signals, level: Floats, excess: Floats) -> Floats:
    """Where most features wander, one that kept still for a few weeks was probably lucky, and will wander too.

    A feature's values are the topic that has its name and nothing else.
    """
    borrowed = np.zeros_like(excess)
    for topics in arrays.topics.values():
        peers = [places for topic, places in topics.items() if len(topic) == 1 and not arrays.breakage[places[0]]]
        if len(peers) >= _FEWEST_PEERS:
            main_signals = [[at for at in places if arrays.sensitive[at]] or places for places in peers]
            usual = np.median([excess[:, places].max(axis=1) for places in main_signals], axis=0)
            least = np.minimum(usual * np.square(_BORROWED), np.square(_MOST_BORROWED))
            borrowed[:, np.concatenate(peers)] = least[:, None]
    # The same move of a whole distribution changes a share in its tail less than one in its middle.
    return np.asarray(borrowed * np.sqrt(np.where(arrays.shares, 4 * level * (1 - level), 1)))


def _selection_effect(windows: WindowSummaries, by_class: Mapping[str, Floats]) -> Floats:
    """What labelling some predictions more than others, such as only the loans approved, does to each signal."""
    labelled = ratio(windows.take([("guess", name) for name in by_class]), windows["labelled"][:, None], 0)
    made = ratio(windows.take([("predicted", name) for name in by_class]), windows["classified"][:, None], labelled)
    return np.asarray((labelled - made) @ np.array(list(by_class.values())))


@dataclass(frozen=True)
class Baseline:
    sums: WindowSummaries
    """Over the whole reference."""
    stats: BaselineStats

    def topics(self, check: str) -> Collection[Topic]:
        return self.stats.arrays.topics.get(check, {})

    def keeping(self, old: "Baseline", topics: Collection[tuple[str, Topic]]) -> "Baseline":
        """This baseline, but with an older one's for these checks' topics."""
        kept = [signal for signal in old.stats.signals if (signal.check, signal.topic) in topics]
        if not kept:
            return self
        scale = self.sums["rows"] / np.maximum(old.sums["rows"], 1)
        sums = {column: self.sums[column] for column in self.sums.columns}
        # Counts that all signals share, such as that of the rows, stay the new ones.
        sums |= {c: scale * old.sums[c] for s in kept for c in (s.sum, s.count, s.squares) if c and len(c) > 1}
        return Baseline(WindowSummaries.of(self.sums.times, sums), self.stats.keeping(old.stats, topics))


def schema_of(reference: Rows, options: Options, besides: Collection[str] = ()) -> Schema:
    """`besides` are classes that must not become known by being in these rows."""
    classes = [options.target.negative, options.target.positive] if options.target.positive else []
    for values in (reference.prediction, reference.label):
        classes += commonest(values, MAX_CLASSES, besides) if isinstance(values, Categorical) else []
    zone, kinds = options.calendar.zone, options.feature_kinds
    specs = {name: spec_of(own, reference.times, zone, kinds.get(name)) for name, own in reference.features.items()}
    for name, output in reference.outputs.items():
        # A shift in scores shows in the class mix and in the mean score, and is not reported a third time.
        kind = kinds.get(name, "number")
        specs[name] = FeatureSpec(kind) if name == "score" else spec_of(output, reference.times, zone, kind)
    return Schema([name for name in dict.fromkeys([*classes, *reference.proba]) if name is not None], specs)


@dataclass(frozen=True)
class BaselineFitter:
    options: Options
    signals: Callable[[Reference, Options, object], list[Signal]]
    """Chooses the signals of `ROWS`, of `LABELS` or of an auxiliary model."""
    breaches: Mapping[tuple[str, Topic], Sequence[tuple[float, float]]]
    """By check and topic, when it was in breach. Those windows teach its signals nothing."""
    correlations: Mapping[str, float] = field(default_factory=dict)
    """By feature, how far the rows of an hour share its value."""

    def of_rows(self, reference: Rows, schema: Schema, live: Rows | None = None) -> Baseline:
        summarise = partial(summarise_windows, schema=schema, options=self.options)
        seen = self.by_window(summarise, live) if live else None
        dated = live if live and np.isfinite(reference.times).mean() < _DATED else reference
        fitter = replace(self, correlations=intraclass_correlations(dated))
        return fitter.fit(ROWS, self.by_window(summarise, reference), schema, seen, {})

    def of_labels(self, reference: Rows, schema: Schema) -> Baseline:
        target, zone = self.options.target, self.options.calendar.zone
        rows, times, groups = self._in_windows(replace(reference, features={}))
        sums = summarise_rows(rows, groups, schema, zone, target) | summarise_labels(rows, groups, target, schema)
        by_class = {}
        if isinstance(rows.prediction, Categorical):
            names = rows.prediction.names
            predicted = Groups(np.maximum(rows.prediction.codes, 0), max(len(names), 1))
            table = WindowSummaries.of(np.zeros(predicted.size), summarise_labels(rows, predicted, target, schema))
            by_class = {
                name: table.select(slice(at, at + 1)) for at, name in enumerate(names) if name in schema.classes
            }
        return self.fit(LABELS, with_window_sums(WindowSummaries.of(times, sums)), schema, None, by_class)

    def fit(
        self, of: object, windows: WindowSummaries, schema: Schema, live: WindowSummaries | None, by_class: ByClass
    ) -> Baseline:
        """Levels come from the reference. So does the seasonality, unless `live` traffic has shown more of it.

        A reference without timestamps is one window, at the time NaN.
        """
        options, calendar, whole = self.options, self.options.calendar, windows.pooled(np.array([len(windows)]))
        reference = Reference(options.target, schema, whole, bool(np.ptp(windows.times) < _YOUNG))
        signals = self.signals(reference, options, of)
        signals = list(compress(signals, Signals(signals).read(windows)[1].sum(axis=0) >= MIN_ROWS))
        arrays = Signals(signals)
        sums, counts = arrays.read(windows)
        healthy = self._healthy(arrays, windows.times)
        healthy[:, (counts * healthy).sum(axis=0) < MIN_ROWS] = 1
        sums, counts = sums * healthy, counts * healthy
        rows = counts.sum(axis=0)
        mean = sums.sum(axis=0) / rows
        variance = (arrays.squares(windows) * healthy).sum(axis=0) / rows - mean**2
        spread = np.where(arrays.shares, 1, np.sqrt(np.maximum(variance, 1e-6 * mean**2 + 1e-12)))
        of_all_rows = ~np.isin(arrays.counted, ("label", "guess"))
        levels = {name: (ratio(*arrays.read(own), mean)[0] - mean) * of_all_rows for name, own in by_class.items()}
        sums = sums - counts * _selection_effect(windows, levels) if levels else sums
        # Half a row either way keeps a share that was never seen from being impossible.
        level = np.where(arrays.shares, np.clip(sums.sum(axis=0), 0.5, rows - 0.5), sums.sum(axis=0)) / rows

        dated = np.isfinite(windows.times)
        history, trusted = (windows.times[dated], sums[dated], counts[dated]), True
        days = days_of(windows.times[dated], counts[dated])
        if live is not None:
            live_sums, live_counts = np.array(arrays.read(live)) * self._healthy(arrays, live.times)
            if (live_days := days_of(live.times, live_counts)) > days:
                history, days, trusted = (live.times, live_sums, live_counts), live_days, False
        seasonality, excess, dates = fit_seasonality(*history, calendar, arrays.shares, spread, trusted=trusted)
        for places in (places for topics in arrays.topics.values() for places in topics.values()):
            # A number that wanders does so in its tails too, though the reference may not have shown it.
            if cuts := [place for place in places if signals[place].sum[0] == "upto"]:
                excess[:, cuts] = np.maximum(excess[:, cuts], _TAIL_SHARE * excess[:, cuts].max(axis=1, keepdims=True))
        excess = np.maximum(excess, _borrowed_excess(arrays, level, excess))
        weeks = 0 if days < WEEK_SEEN or dates < _FEWEST_DATES else 1 if days < TWO_WEEKS_SEEN else 2
        young, least = dated.any() and days < WEEK_SEEN, _LEAST_EXCESS[weeks]
        breakage = arrays.breakage | np.array([signal.sum[0] == "new" and not young for signal in signals], bool)
        unbroken = breakage & (level < np.maximum(_UNBROKEN, 1 / rows))
        floor = np.where(unbroken, min(least, _BREAKAGE_EXCESS), least)
        odds = np.abs(ratio(np.minimum(level, 1 - level), np.maximum(level, 1 - level)))
        floor = np.where(arrays.rare, np.minimum(floor, _LEAST_RARE_EXCESS[weeks] * np.sqrt(odds)), floor)
        excess = np.maximum(excess * np.where(arrays.rare & (odds < _RARE), _RARE_CAUTION, 1), floor**2) + 1 / rows
        clustered = np.array([self.correlations.get(dict(s.labels).get("feature", ""), 0.0) for s in signals])
        off = calendar.places(windows.times)[0] >= SATURDAY if young and dated.all() else np.array([True, False])
        unmet = "weekend" if not off.any() else "workday" if off.all() else ""
        by_signal = signals, level, spread, rows, seasonality, excess, clustered
        return Baseline(whole, BaselineStats(*by_signal, days, options.window, levels, unmet))

    def _healthy(self, arrays: Signals, times: Floats) -> Floats:
        healthy = np.ones((len(times), len(arrays.shares)))
        for (check, topic), spans in self.breaches.items():
            places = np.array(arrays.topics.get(check, {}).get(topic, []), int)
            for start, end in spans:
                healthy[np.ix_(np.flatnonzero((times + self.options.window > start) & (times < end)), places)] = 0
        return healthy

    def by_window(self, summarise: Callable[[Rows, Groups], dict[Column, Floats]], rows: Rows) -> WindowSummaries:
        rows, times, groups = self._in_windows(rows)
        return WindowSummaries.of(times, summarise(rows, groups))

    def _in_windows(self, rows: Rows) -> tuple[Rows, Floats, Groups]:
        """Rows in time order, grouped by window, or by longer stretches if that would make too many."""
        dated = np.isfinite(rows.times)
        if dated.mean() < _DATED:
            return rows, np.array([np.nan]), Groups.one(len(rows))
        rows = rows[np.argsort(rows.times, kind="stable")[: dated.sum()]]
        starts = self.options.window_starts(rows.times)
        for length in (1, 900, 3600, DAY):
            _, first, codes = np.unique(starts // length, return_index=True, return_inverse=True)
            if len(first) <= (_MOST_WINDOWS if length < 3600 else 4 * _MOST_WINDOWS):
                break
        return rows, starts[first], Groups(codes, len(first))
