"""A signal is one share or mean that a check watches. All are measured on one scale, and tested in one way."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import rel_entr

from driftline_detectors.finding import Flags, Floats, Ints, Labels, Topic
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, WindowSummaries
from driftline_detectors.tasks import Target
from driftline_detectors.wording import extent

MIN_ROWS = 20  # Nothing is compared on fewer rows.


@dataclass(frozen=True)
class Signal:
    sum: Column
    count: Column
    min_effect: float
    """In standard deviations of one row; for a share, Cohen's h."""
    subject: str | None = None
    labels: Labels = ()
    topic: Topic = ()
    """The signals of one check and topic show one event, and so raise one alert."""
    squares: Column | None = None
    """Given for a mean, and not for a share."""
    side: int = 0
    """1 or -1 when only a rise, or only a fall, is harm."""
    rare: bool = False
    """Whether a multiple or a fraction of the usual share matters however small that is, as for a rare class."""
    beyond: float | None = None
    """A value that it must also pass, on its side."""
    headline: bool = False
    """Whether it leads the alert whenever it plainly moved, because it is the one that people understand."""
    leads: bool = True
    """False if it cannot be put into plain words. It then only raises an alert that the topic's other signals tell."""
    sensitive: bool = False
    """Whether it is the topic's best signal for a small, lasting shift. It then has lower thresholds."""
    gross: tuple[float, ...] = ()
    """For a share that is looked at before its window closes: how much of the way from its usual value to 1 is a gross
    change, or to 0 if negative."""
    budget: float = 0
    """False alerts allowed in 90 days to its check's signals on this baseline. A check may give its own share here."""
    check: str = ""
    """This and the fields below are filled in from the check and the owner's settings."""
    breakage: bool = False
    tolerance: float = 1

    @property
    def key(self) -> Column:
        return (*self.sum, *self.count)


def class_labels(name: str | None) -> Labels:
    return () if name is None else (("class", name),)


@dataclass(frozen=True)
class Evidence:
    """One signal over the windows since a change began."""

    signal: Signal
    observed: float
    expected: float
    effect: float
    """How far apart they are, on the scale of `min_effect`."""
    rows: float
    first: float
    """The start of the oldest of those windows that is still at hand."""
    onset: float
    until: float
    """The end of the newest of those windows."""
    table: WindowSummaries
    windows: Ints
    """Their rows of the table."""
    reference: WindowSummaries
    reference_rows: float
    schema: Schema
    zone: tzinfo

    @property
    def verb(self) -> str:
        return "rose" if self.observed > self.expected else "fell"

    @cached_property
    def sums(self) -> WindowSummaries:
        """Everything summed over those windows."""
        return self.table.select(self.windows[::-1]).pooled(np.array([len(self.windows)]))

    def total(self, *column: str) -> float:
        return float(self.table[column][self.windows].sum())

    def extent(self, noun: str = "row", rows: float | None = None) -> str:
        return f"({extent(self.rows if rows is None else rows, noun, self.first, self.onset, self.zone)})"


@dataclass(frozen=True)
class Reference:
    """What a check may choose its signals by."""

    target: Target
    schema: Schema
    sums: WindowSummaries
    """Over the whole reference."""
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
        """The classes that get signals of their own."""
        return self.target.kind.watched_classes(self.target, self.schema)


class Signals:
    """Many signals as arrays."""

    def __init__(self, each: list[Signal]) -> None:
        def array(field: str, kind: type = float) -> Any:
            return np.array([getattr(signal, field) for signal in each], kind)

        self.shares: Flags = np.array([signal.squares is None for signal in each], bool)
        self.breakage: Flags = array("breakage", bool)
        self.sensitive: Flags = array("sensitive", bool)
        self.rare: Flags = array("rare", bool)
        self.rules: tuple[Floats, Floats, Floats] = array("min_effect"), array("side"), array("beyond")
        self.counted = np.array([signal.count[0] for signal in each], str)
        self._sums, self._counts = [signal.sum for signal in each], [signal.count for signal in each]
        self._squares = [signal.squares or () for signal in each]
        self.topics: dict[str, dict[Topic, list[int]]] = {}
        """By check and topic, the places of the signals."""
        for place, signal in enumerate(each):
            self.topics.setdefault(signal.check, {}).setdefault(signal.topic, []).append(place)

    def read(self, windows: WindowSummaries) -> tuple[Floats, Floats]:
        return windows.take(self._sums), windows.take(self._counts)

    def squares(self, windows: WindowSummaries) -> Floats:
        """Zero for shares."""
        return windows.take(self._squares)


def distance(observed: Floats, expected: Floats, shares: Flags, spread: Floats, *, cautious: bool = False) -> Floats:
    """How far apart, in units in which the sampling variance of n rows is 1/n.

    For shares that is Cohen's h, which overstates how unlikely it is to see none of something rare. When
    `cautious`, it is capped by the root of the likelihood ratio, which does not.
    """
    seen, usual = (np.minimum(np.maximum(share, 0), 1) for share in (observed, expected))
    gap = 2 * (np.arcsin(np.sqrt(seen)) - np.arcsin(np.sqrt(usual)))
    if cautious:
        cap = np.sqrt(2 * np.maximum(rel_entr(seen, usual) + rel_entr(1 - seen, 1 - usual), 0))
        gap = np.minimum(np.maximum(gap, -cap), cap)
    return np.where(shares, gap, (observed - expected) / spread)


def displaced(expected: Floats, by: Floats, shares: Flags, spread: Floats) -> Floats:
    """The value at that distance."""
    angle = np.clip(np.arcsin(np.sqrt(np.clip(expected, 0, 1))) + by / 2, 0, np.pi / 2)
    return np.where(shares, np.sin(angle) ** 2, expected + by * spread)


def ratio(top: Floats, bottom: Floats, otherwise: Floats | float = np.nan) -> Floats:
    """`otherwise` where `bottom` is not positive."""
    defined = bottom > 0
    return np.where(defined, top / np.where(defined, bottom, 1), otherwise)
