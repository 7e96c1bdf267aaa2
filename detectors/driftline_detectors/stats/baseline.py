"""Turns a reference's rows into what the checks compare with."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from driftline_detectors.features.spec import FeatureSpec, spec_of
from driftline_detectors.finding import Floats, Topic
from driftline_detectors.options import Options
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import MAX_CLASSES, Schema
from driftline_detectors.stats.baseline_stats import BaselineStats, BreachSpans, fit_stats
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.group_rates import count_groups
from driftline_detectors.stats.signals import Reference, Signal
from driftline_detectors.summaries import Column, Groups, WindowSummaries, commonest
from driftline_detectors.summarise import summarise_labels, summarise_rows

ROWS, LABELS = "rows", "labels"
"""The names of a segment's two main baselines. They are apart because labels may come much later than rows."""

_MOST_WINDOWS = 2500  # A reference with more is summed over longer stretches; four times as many of an hour or more.
_DATED = 0.9  # A reference counts as dated if this share of its rows has a timestamp.
_YOUNG = 6 * DAY  # A reference that spans less than this has not seen a week.

Summarise = Callable[[Rows, Groups], dict[Column, Floats]]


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
    specs = {
        name: spec_of(feature, reference.times, zone, kinds.get(name)) for name, feature in reference.features.items()
    }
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
    breaches: BreachSpans | None = None

    def of_rows(self, reference: Rows, schema: Schema, live: Rows | None = None) -> Baseline:
        options = self.options

        def summarise(rows: Rows, groups: Groups) -> dict[Column, Floats]:
            sums = summarise_rows(rows, groups, schema, options.calendar.zone, options.target)
            sums |= count_groups(rows, groups, options.protected, options.favourable)
            return sums | {("offered",): sums["rows",]}

        seen = self.by_window(summarise, live) if live else None
        return self.fit(ROWS, self.by_window(summarise, reference), schema, seen)

    def of_labels(self, reference: Rows, schema: Schema) -> Baseline:
        target, zone = self.options.target, self.options.calendar.zone
        rows, times, groups = self._in_windows(replace(reference, features={}))
        sums = summarise_rows(rows, groups, schema, zone, target) | summarise_labels(rows, groups, target, schema)
        by_class = {}
        if isinstance(rows.prediction, Categorical):
            names = rows.prediction.names
            predicted = Groups(np.maximum(rows.prediction.codes, 0), max(len(names), 1))
            table = WindowSummaries.of(np.zeros(predicted.size), summarise_labels(rows, predicted, target, schema))
            by_class = {name: table.lines(slice(at, at + 1)) for at, name in enumerate(names) if name in schema.classes}
        return self.fit(LABELS, WindowSummaries.of(times, sums), schema, None, by_class)

    def fit(
        self,
        of: object,
        windows: WindowSummaries,
        schema: Schema,
        live: WindowSummaries | None = None,
        by_class: Mapping[str, WindowSummaries] | None = None,
    ) -> Baseline:
        sums, young = windows.pooled(np.array([len(windows)])), bool(np.ptp(windows.times) < _YOUNG)
        signals = self.signals(Reference(self.options.target, schema, sums, young), self.options, of)
        return Baseline(sums, fit_stats(signals, windows, self.options, live, self.breaches, by_class))

    def by_window(self, summarise: Summarise, rows: Rows) -> WindowSummaries:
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
