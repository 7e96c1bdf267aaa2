"""Turns a reference's rows into what the checks compare with."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.book import Book, Column, Groups, commonest
from driftline_detectors.calendar import Calendar
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.fairness import count_groups
from driftline_detectors.features import Kind, Shape, shape_of
from driftline_detectors.finding import Floats
from driftline_detectors.norm import Norm, Troubles, fit_norm, topic_key
from driftline_detectors.rhythm import DAY
from driftline_detectors.rows import Rows, Words
from driftline_detectors.signals import Known, Signal
from driftline_detectors.summaries import MAX_CLASSES, Layout, summarise_labels, summarise_rows
from driftline_detectors.target import Target

_MAX_LINES = 2500


@dataclass(frozen=True)
class Choices:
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
class Half:
    """The baseline of a model's rows, or of its labels. They are kept apart because labels may come much later."""

    sums: Book
    """One line: the whole reference."""
    norm: Norm

    @property
    def topics(self) -> set[str]:
        return {topic_key(*topic) for topic in self.norm.arrays.topics}

    def keeping(self, old: "Half", topics: Collection[str]) -> "Half":
        """This baseline, but with an older one's for these topics."""
        kept = [signal for signal in old.norm.signals if topic_key(signal.check, signal.topic) in topics]
        if not kept:
            return self
        scale = self.sums["rows"] / np.maximum(old.sums["rows"], 1)
        sums = {column: self.sums[column] for column in self.sums.columns}
        # Counts that all signals share, such as that of the rows, stay the new ones.
        sums |= {c: scale * old.sums[c] for s in kept for c in (s.sum, s.count, s.squares) if c and len(c) > 1}
        return Half(Book.of(self.sums.times, sums), self.norm.keeping(old.norm, topics))


def layout_of(reference: Rows, choices: Choices, besides: Collection[str] = ()) -> Layout:
    """`besides` are classes that must not become known by being in these rows."""
    classes = [choices.target.negative, choices.target.positive] if choices.target.positive else []
    for words in (reference.prediction, reference.label):
        classes += commonest(words, MAX_CLASSES, besides) if isinstance(words, Words) else []
    shapes = {
        name: shape_of(feature, reference.times, choices.calendar.zone, choices.kinds.get(name))
        for name, feature in reference.features.items()
    }
    for name, output in reference.outputs.items():
        # A shift in scores is one in the class mix or the mean score, and is not told a third time.
        kind = choices.kinds.get(name, "number")
        shapes[name] = (
            Shape(kind) if name == "score" else shape_of(output, reference.times, choices.calendar.zone, kind)
        )
    return Layout([name for name in dict.fromkeys([*classes, *reference.proba]) if name is not None], shapes)


def fit_rows(
    reference: Rows, layout: Layout, choices: Choices, live: Rows | None = None, troubles: Troubles | None = None
) -> Half:
    def summarise(rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums = summarise_rows(rows, groups, layout, choices.calendar.zone)
        sums |= count_groups(rows, groups, choices.protected, choices.favourable)
        return sums | {("offered",): sums["rows",]}

    book, seen = by_window(summarise, reference, choices), by_window(summarise, live, choices) if live else None
    known = _known(book, layout, choices)
    signals = _chosen([s for check in POOLED_CHECKS.values() for s in check.of_rows(known)], choices)
    return Half(known.sums, fit_norm(signals, book, choices.calendar, seen, troubles))


def fit_labels(reference: Rows, layout: Layout, choices: Choices, troubles: Troubles | None = None) -> Half:
    rows, times, groups = _by_window(replace(reference, features={}), choices)
    sums = summarise_labels(rows, groups, choices.target, layout)
    book = Book.of(times, summarise_rows(rows, groups, layout, choices.calendar.zone) | sums)
    by_class = {}
    if isinstance(rows.prediction, Words):
        names = rows.prediction.names
        predicted = Groups(np.maximum(rows.prediction.codes, 0), max(len(names), 1))
        table = Book.of(np.zeros(predicted.size), summarise_labels(rows, predicted, choices.target, layout))
        by_class = {name: table.lines(slice(at, at + 1)) for at, name in enumerate(names) if name in layout.classes}
    known = _known(book, layout, choices)
    signals = _chosen([s for check in POOLED_CHECKS.values() for s in check.of_labels(known)], choices)
    return Half(known.sums, fit_norm(signals, book, choices.calendar, None, troubles, by_class))


def fit_learned(
    summarise: Callable[[Rows, Groups], dict[Column, Floats]],
    signals: Callable[[Known], list[Signal]],
    reference: Rows,
    choices: Choices,
    live: Book | None = None,
    troubles: Troubles | None = None,
) -> Half:
    """The baseline of what a secondary model makes of rows."""
    book = by_window(summarise, reference, choices)
    known = _known(book, Layout(), choices)
    return Half(known.sums, fit_norm(_chosen(signals(known), choices), book, choices.calendar, live, troubles))


def by_window(summarise: Callable[[Rows, Groups], dict[Column, Floats]], rows: Rows, choices: Choices) -> Book:
    rows, times, groups = _by_window(rows, choices)
    return Book.of(times, summarise(rows, groups))


def _by_window(rows: Rows, choices: Choices) -> tuple[Rows, Floats, Groups]:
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


def _known(book: Book, layout: Layout, choices: Choices) -> Known:
    young = bool(np.ptp(book.times) < 6 * DAY)
    return Known(choices.target, layout, book.pooled(np.array([len(book)])), young)


def _chosen(signals: list[Signal], choices: Choices) -> list[Signal]:
    def adjusted(signal: Signal) -> Signal:
        if signal.check in ("feature_drift", "data_quality") and signal.subject in choices.feature_effects:
            return replace(signal, min_effect=choices.feature_effects[signal.subject or ""])
        effect = choices.check_effects.get(signal.check)
        return signal if effect is None else replace(signal, min_effect=effect, doubling=False)

    kept = [adjusted(signal) for signal in signals if signal.check not in choices.switched_off]
    return [replace(signal, min_effect=signal.min_effect * choices.tolerances.get(signal.check, 1)) for signal in kept]
