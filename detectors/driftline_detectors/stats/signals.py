"""A signal is one share or mean that a check watches. All are measured on one scale, and tested in one way."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import rel_entr

from driftline_detectors.finding import Flags, Floats, Labels
from driftline_detectors.summaries import Column, WindowSummaries
from driftline_detectors.summarise import Schema
from driftline_detectors.tasks.target import Target
from driftline_detectors.wording import extent


@dataclass(frozen=True)
class Signal:
    check: str
    topic: str
    """The signals of one check and topic tell of one event, and so raise one alert."""
    subject: str | None
    sum: Column
    count: Column
    min_effect: float
    """In standard deviations of one row; for a share, Cohen's h."""
    squares: Column | None = None
    """Given for a mean, and not for a share."""
    side: int = 0
    """1 or -1 when only a rise, or only a fall, is harm."""
    doubling: bool = False
    """Whether twice, or half, the usual share matters however small that is, as it does for a rare class."""
    beyond: float | None = None
    """A value that it must also pass, on its side."""
    headline: bool = False
    """Whether it leads the alert whenever it plainly moved, because it is the one that people understand."""
    labels: Labels = ()


def class_labels(name: str | None) -> Labels:
    return () if name is None else (("class", name),)


@dataclass(frozen=True)
class Evidence:
    """One signal over the windows since a change began."""

    signal: Signal
    observed: float
    expected: float
    rows: float
    first: float
    """The start of the oldest of those windows that is still at hand."""
    onset: float
    sums: WindowSummaries
    """One line: everything summed over those windows."""
    reference: WindowSummaries
    reference_rows: float
    schema: Schema
    zone: tzinfo

    @property
    def verb(self) -> str:
        return "rose" if self.observed > self.expected else "fell"

    def total(self, *column: str) -> float:
        return float(self.sums[column][0])

    def extent(self, noun: str = "row", rows: float | None = None) -> str:
        return f"({extent(self.rows if rows is None else rows, noun, self.first, self.onset, self.zone)})"


@dataclass(frozen=True)
class Reference:
    """What a check may choose its signals by."""

    target: Target
    schema: Schema
    sums: WindowSummaries
    """One line: the whole reference."""
    young: bool = False
    """Whether the reference is a stretch of time shorter than a week."""

    def total(self, *column: str) -> float:
        return float(self.sums[column][0])

    def spread(self, kind: str) -> float:
        rows = max(self.total(kind, "count"), 1)
        return float(np.sqrt(max(self.total(kind, "squares") / rows - (self.total(kind, "sum") / rows) ** 2, 0)))

    def feature_labels(self, name: str) -> Labels:
        """A model's outputs, and the fields of its rows, are watched as features are, but are none."""
        return (("feature", name),) if name in self.schema.specs and name not in ("score", "prediction") else ()

    @property
    def classes(self) -> list[str]:
        """The classes worth a signal each: one says it all for a binary model."""
        if self.target.task == "regression":
            return []
        if self.target.task == "binary":
            return [self.target.positive] if self.target.positive else self.schema.classes[:2][-1:]
        return self.schema.classes[:200]


@dataclass(frozen=True)
class PooledCheck:
    """A check that compares pooled windows with the reference."""

    budget: float
    """Its part of the model's false alarms."""
    describe: Callable[[Evidence], str | None]
    """None says that, seen whole, this is not the fault that the check is for."""
    of_rows: Callable[[Reference], list[Signal]] = lambda _: []
    of_labels: Callable[[Reference], list[Signal]] = lambda _: []
    needs: str = ""
    """Why it has no signals, when it has none."""


@dataclass(frozen=True)
class Signals:
    """Many signals as arrays."""

    each: list[Signal]

    def _array(self, read: Callable[[Signal], Any], kind: type = float) -> Any:
        return np.array([read(signal) for signal in self.each], kind)

    @cached_property
    def shares(self) -> Flags:
        flags: Flags = self._array(lambda signal: signal.squares is None, bool)
        return flags

    @cached_property
    def breakage(self) -> Flags:
        flags: Flags = self._array(lambda signal: signal.check == "data_quality", bool)
        return flags

    @cached_property
    def doubling(self) -> Flags:
        flags: Flags = self._array(lambda signal: signal.doubling, bool)
        return flags

    @cached_property
    def rules(self) -> tuple[Floats, Floats, Floats]:
        return (
            self._array(lambda signal: signal.min_effect),
            self._array(lambda signal: signal.side),
            self._array(lambda signal: np.nan if signal.beyond is None else signal.beyond),
        )

    @cached_property
    def topics(self) -> dict[tuple[str, str], list[int]]:
        topics: dict[tuple[str, str], list[int]] = {}
        for place, signal in enumerate(self.each):
            topics.setdefault((signal.check, signal.topic), []).append(place)
        return topics

    @cached_property
    def _columns(self) -> tuple[list[Column], list[Column], list[Column]]:
        squares = [signal.squares for signal in self.each if signal.squares]
        return [signal.sum for signal in self.each], [signal.count for signal in self.each], squares

    def read(self, book: WindowSummaries) -> tuple[Floats, Floats, Floats]:
        """Each window's sums and counts, and the sums of squares of those signals that are means."""
        sums, counts, squares = self._columns
        return book.take(sums), book.take(counts), book.take(squares)


def distance(observed: Floats, expected: Floats, shares: Flags, spread: Floats, *, cautious: bool = False) -> Floats:
    """How far apart, in units in which the sampling variance of n rows is 1/n.

    For shares that is Cohen's h, which overstates how unlikely it is to see none of something rare. When
    `cautious`, it is capped by the root of the likelihood ratio, which does not.
    """
    seen, usual = np.clip(observed, 0, 1), np.clip(expected, 0, 1)
    gap = 2 * (np.arcsin(np.sqrt(seen)) - np.arcsin(np.sqrt(usual)))
    if cautious:
        cap = np.sqrt(2 * np.maximum(rel_entr(seen, usual) + rel_entr(1 - seen, 1 - usual), 0))
        gap = np.clip(gap, -cap, cap)
    return np.where(shares, gap, (observed - expected) / spread)


def displaced(expected: Floats, by: Floats, shares: Flags, spread: Floats) -> Floats:
    """The value at that distance."""
    angle = np.clip(np.arcsin(np.sqrt(np.clip(expected, 0, 1))) + by / 2, 0, np.pi / 2)
    return np.where(shares, np.sin(angle) ** 2, expected + by * spread)


def ratio(top: Floats, bottom: Floats, otherwise: Floats | float = np.nan) -> Floats:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
