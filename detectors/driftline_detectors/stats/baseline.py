"""Turns a reference's rows into what the checks compare with."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.features.spec import FeatureSpec, Kind, spec_of
from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.baseline_stats import BaselineStats, BreachSpans, fit_stats, topic_key
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.group_rates import count_groups
from driftline_detectors.stats.seasonality import DAY
from driftline_detectors.stats.signals import Reference, Signal
from driftline_detectors.summaries import Column, Groups, WindowSummaries, commonest
from driftline_detectors.summarise import MAX_CLASSES, Schema, summarise_labels, summarise_rows
from driftline_detectors.tasks.target import Target

_MAX_LINES = 2500


@dataclass(frozen=True)
class FitSettings:
    """What the owner has said about a model."""

    target: Target
    calendar: Calendar = field(default_factory=Calendar)
    window: float = 3600
    window_starts: Callable[[Floats], Floats] = lambda times: times // 3600 * 3600
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    switched_off: Collection[str] = ()
    check_effects: Mapping[str, float] = field(default_factory=dict)
    feature_effects: Mapping[str, float] = field(default_factory=dict)
    protected: list[str] = field(default_factory=list)
    favourable: str | None = None
    tolerances: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Baseline:
    """The baseline of a model's rows, or of its labels. They are kept apart because labels may come much later."""

    sums: WindowSummaries
    """One line: the whole reference."""
    stats: BaselineStats

    @property
    def topics(self) -> set[str]:
        return {topic_key(*topic) for topic in self.stats.arrays.topics}

    def keeping(self, old: "Baseline", topics: Collection[str]) -> "Baseline":
        """This baseline, but with an older one's for these topics."""
        kept = [signal for signal in old.stats.signals if topic_key(signal.check, signal.topic) in topics]
        if not kept:
            return self
        scale = self.sums["rows"] / np.maximum(old.sums["rows"], 1)
        sums = {column: self.sums[column] for column in self.sums.columns}
        # Counts that all signals share, such as that of the rows, stay the new ones.
        sums |= {c: scale * old.sums[c] for s in kept for c in (s.sum, s.count, s.squares) if c and len(c) > 1}
        return Baseline(WindowSummaries.of(self.sums.times, sums), self.stats.keeping(old.stats, topics))


def schema_of(reference: Rows, choices: FitSettings, besides: Collection[str] = ()) -> Schema:
    """`besides` are classes that must not become known by being in these rows."""
    classes = [choices.target.negative, choices.target.positive] if choices.target.positive else []
    for words in (reference.prediction, reference.label):
        classes += commonest(words, MAX_CLASSES, besides) if isinstance(words, Categorical) else []
    specs = {
        name: spec_of(feature, reference.times, choices.calendar.zone, choices.kinds.get(name))
        for name, feature in reference.features.items()
    }
    for name, output in reference.outputs.items():
        # A shift in scores is one in the class mix or the mean score, and is not told a third time.
        kind = choices.kinds.get(name, "number")
        specs[name] = (
            FeatureSpec(kind) if name == "score" else spec_of(output, reference.times, choices.calendar.zone, kind)
        )
    return Schema([name for name in dict.fromkeys([*classes, *reference.proba]) if name is not None], specs)


def fit_rows(
    reference: Rows, schema: Schema, choices: FitSettings, live: Rows | None = None, troubles: BreachSpans | None = None
) -> Baseline:
    def summarise(rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums = summarise_rows(rows, groups, schema, choices.calendar.zone)
        sums |= count_groups(rows, groups, choices.protected, choices.favourable)
        return sums | {("offered",): sums["rows",]}

    book, seen = by_window(summarise, reference, choices), by_window(summarise, live, choices) if live else None
    known = _known(book, schema, choices)
    signals = _chosen([s for check in POOLED_CHECKS.values() for s in check.of_rows(known)], choices)
    return Baseline(known.sums, fit_stats(signals, book, choices.calendar, seen, troubles))


def fit_labels(reference: Rows, schema: Schema, choices: FitSettings, troubles: BreachSpans | None = None) -> Baseline:
    rows, times, groups = _by_window(replace(reference, features={}), choices)
    sums = summarise_labels(rows, groups, choices.target, schema)
    book = WindowSummaries.of(times, summarise_rows(rows, groups, schema, choices.calendar.zone) | sums)
    by_class = {}
    if isinstance(rows.prediction, Categorical):
        names = rows.prediction.names
        predicted = Groups(np.maximum(rows.prediction.codes, 0), max(len(names), 1))
        table = WindowSummaries.of(np.zeros(predicted.size), summarise_labels(rows, predicted, choices.target, schema))
        by_class = {name: table.lines(slice(at, at + 1)) for at, name in enumerate(names) if name in schema.classes}
    known = _known(book, schema, choices)
    signals = _chosen([s for check in POOLED_CHECKS.values() for s in check.of_labels(known)], choices)
    return Baseline(known.sums, fit_stats(signals, book, choices.calendar, None, troubles, by_class))


def fit_learned(
    summarise: Callable[[Rows, Groups], dict[Column, Floats]],
    signals: Callable[[Reference], list[Signal]],
    reference: Rows,
    choices: FitSettings,
    live: WindowSummaries | None = None,
    troubles: BreachSpans | None = None,
) -> Baseline:
    """The baseline of what a secondary model makes of rows."""
    book = by_window(summarise, reference, choices)
    known = _known(book, Schema(), choices)
    return Baseline(known.sums, fit_stats(_chosen(signals(known), choices), book, choices.calendar, live, troubles))


def by_window(
    summarise: Callable[[Rows, Groups], dict[Column, Floats]], rows: Rows, choices: FitSettings
) -> WindowSummaries:
    rows, times, groups = _by_window(rows, choices)
    return WindowSummaries.of(times, summarise(rows, groups))


def _by_window(rows: Rows, choices: FitSettings) -> tuple[Rows, Floats, Groups]:
    """Rows in time order, grouped by window, or by longer stretches if that would make too many."""
    dated = np.isfinite(rows.times)
    if dated.mean() < 0.9:
        return rows, np.array([np.nan]), Groups.one(len(rows))
    rows = rows[np.argsort(rows.times, kind="stable")[: dated.sum()]]
    starts = choices.window_starts(rows.times)
    for length in (1, 900, 3600, DAY):
        _, first, codes = np.unique(starts // length, return_index=True, return_inverse=True)
        if len(first) <= (_MAX_LINES if length < 3600 else 4 * _MAX_LINES):
            break
    return rows, starts[first], Groups(codes, len(first))


def _known(book: WindowSummaries, schema: Schema, choices: FitSettings) -> Reference:
    young = bool(np.ptp(book.times) < 6 * DAY)
    return Reference(choices.target, schema, book.pooled(np.array([len(book)])), young)


def _chosen(signals: list[Signal], choices: FitSettings) -> list[Signal]:
    def adjusted(signal: Signal) -> Signal:
        if signal.check in ("feature_drift", "data_quality") and signal.subject in choices.feature_effects:
            return replace(signal, min_effect=choices.feature_effects[signal.subject or ""])
        effect = choices.check_effects.get(signal.check)
        return signal if effect is None else replace(signal, min_effect=effect, doubling=False)

    kept = [adjusted(signal) for signal in signals if signal.check not in choices.switched_off]
    return [replace(signal, min_effect=signal.min_effect * choices.tolerances.get(signal.check, 1)) for signal in kept]
