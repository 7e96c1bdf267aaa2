"""Labelled rows counted by their score. Counts add up, so a late label updates a window's ranking without its rows."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Groups

MOST_SCORES = 4096
"""Counts are exact up to so many distinct scores for each class. With more, `bounded` rounds the scores."""
_MOST_CLASSES = 32  # More classes than this share the room that so many would have.
_ALL_BITS = 52  # Of a float's fraction.

Keys = NDArray[np.complex128]
Counts = NDArray[np.int32]


@dataclass(frozen=True)
class ScoreCounts:
    """One window's rows, for each class against the rest.

    >>> scores, labels = {"1": np.array([0.1, 0.4, 0.35, 0.8])}, Categorical.of(["0", "0", "1", "1"])
    >>> early, late = ScoreCounts.by_group(scores, labels, np.ones(4), Groups(np.array([0, 1, 0, 1]), 2))
    >>> mean_areas([early, late, early.plus(late)]).tolist()
    [1.0, 1.0, 0.75]
    """

    classes: list[str] = field(default_factory=list)
    keys: Keys = field(default_factory=lambda: np.zeros(0, complex))
    """Sorted and distinct. The real part is a place in `classes`, and the imaginary part a score."""
    counts: Counts = field(default_factory=lambda: np.zeros((2, 0), np.int32))
    """For each key the rows of other classes, and then the rows of its own."""
    bits: int = _ALL_BITS
    """How many significant bits the scores were rounded to."""
    hidden_wins: dict[str, float] = field(default_factory=dict)
    """By class, what the wins lost when rounding made ties. With it, only rows that are added later bring an error."""

    @staticmethod
    def by_group(
        chances: Mapping[str, Floats], label: Categorical, signs: Floats, groups: Groups
    ) -> list["ScoreCounts"]:
        """A row whose sign is -1 is taken out again, and one whose chance is NaN is left out."""
        classes = sorted(chances)
        if not classes:
            return [ScoreCounts()] * groups.size
        scores, places = np.array([chances[name] for name in classes]), np.arange(len(classes))[:, None]
        known, own = ~np.isnan(scores), label.coded_as(classes) == places
        # Complex numbers sort by their real part first, and far more quickly than pairs do.
        keys = (groups.codes * len(classes) + places)[known] + 1j * scores[known]
        counts = np.array([(signs * ~own)[known], (signs * own)[known]], np.int32)
        keys, counts = _merged(keys, counts)
        edges = np.searchsorted(keys.real, np.arange(groups.size + 1) * len(classes)).tolist()
        keys.real %= len(classes)
        return [ScoreCounts(classes, keys[start:end], counts[:, start:end]) for start, end in pairwise(edges)]

    def fits(self, new: "ScoreCounts") -> bool:
        return self.classes == new.classes or not self.classes or not new.classes

    def plus(self, new: "ScoreCounts") -> "ScoreCounts":
        """`new` must fit, and must not have been rounded."""
        if not self.classes or not new.classes:
            return self if self.classes else new
        keys = np.concatenate([self.keys, _rounded(new.keys, self.bits)])
        keys, counts = _merged(keys, np.concatenate([self.counts, new.counts], axis=1))
        return ScoreCounts(self.classes, keys, counts, self.bits, self.hidden_wins)

    def bounded(self) -> "ScoreCounts":
        """With the scores rounded as little as brings them within `MOST_SCORES`."""
        room = MOST_SCORES * min(len(self.classes), _MOST_CLASSES)
        if len(self.keys) <= room:
            return self

        def too_many(bits: int) -> bool:
            return bool(np.count_nonzero(np.diff(_rounded(self.keys, bits))) >= room)

        bits = max(bisect_left(range(self.bits), True, key=too_many) - 1, 0)
        coarse = ScoreCounts(self.classes, *_merged(_rounded(self.keys, bits), self.counts), bits)
        hidden = _wins([self])[0] - _wins([coarse])[0]
        return replace(coarse, hidden_wins=dict(zip(self.classes, hidden.tolist(), strict=True)))


def beaten(counts: Floats) -> Floats:
    """For rows counted in bins of rising score: how many of them a row in each bin beats."""
    return np.asarray(counts.cumsum(axis=-1) - counts / 2)


def mean_areas(windows: Sequence[ScoreCounts]) -> Floats:
    """Each window's area under the ROC curve: the plain mean over its classes that have rows on both sides."""
    wins, pairs = _wins(windows)
    groups = Groups(np.repeat(np.arange(len(windows)), [len(window.classes) for window in windows]), len(windows))
    return ratio(groups.sum(ratio(wins, pairs).clip(0, 1)), groups.count(pairs > 0))


def _wins(windows: Sequence[ScoreCounts]) -> tuple[Floats, Floats]:
    """For each class of each window, the pairs in which its own row scores higher, and all pairs. A tie counts half."""
    hidden = np.array([window.hidden_wins.get(name, 0.0) for window in windows for name in window.classes])
    sizes = [np.bincount(window.keys.real.astype(int), minlength=len(window.classes)) for window in windows]
    cells = np.repeat(np.arange(len(hidden)), np.concatenate([np.zeros(0, int), *sizes]))
    others, own = np.hstack([np.zeros((2, 0)), *(window.counts for window in windows)])
    all_others, all_own = (np.bincount(cells, side, len(hidden)) for side in (others, own))
    wins = np.bincount(cells, own * beaten(others), len(hidden))
    return wins - all_own * (all_others.cumsum() - all_others) + hidden, all_own * all_others * 1.0


def _merged(keys: Keys, counts: Counts) -> tuple[Keys, Counts]:
    order = keys.argsort(kind="stable")  # It merges runs that are sorted already in one pass.
    keys, counts = keys[order], counts.take(order, axis=1)
    if (differs := keys[1:] != keys[:-1]).all():
        return keys, counts
    firsts = np.flatnonzero(np.append(True, differs))
    return keys[firsts], np.add.reduceat(counts, firsts, axis=1, dtype=np.int32)


def _rounded(keys: Keys, bits: int) -> Keys:
    """Keeps the order. What is rounded is the distance from 0 or from 1, so that confident scores stay apart."""
    if bits == _ALL_BITS:
        return keys
    high = keys.imag > 0.5
    distance = (np.where(high, 1 - keys.imag, keys.imag).view(np.int64) & -(1 << (_ALL_BITS - bits))).view(float)
    return keys.real + 1j * np.where(high, 1 - distance, distance)
