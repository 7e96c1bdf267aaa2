"""Counts the pairs of a positive and a negative row that the positive wins, among more rows than memory holds.

It holds some of the positives, sorted, and looks up each batch of negatives among them. A tie counts half.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.metrics.base import MetricData, MetricValue
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.tasks import Target

MOST_KEPT = 8_000_000
"""Labels and probabilities that are kept to spare reading the rows again: 64 MB."""
MOST_SORTED = 4_000_000
"""Positives that are compared in one reading of the rows: 32 MB."""


@dataclass(frozen=True)
class _Scored:
    """The rows of a batch that have both a label and probabilities."""

    label: Categorical
    chances: dict[str, Floats]

    @staticmethod
    def of(rows: Rows, target: Target) -> "_Scored":
        chances = target.kind.probabilities(rows, target)
        usable = rows.labelled & np.any([~np.isnan(chance) for chance in chances.values()], axis=0)
        return _Scored(rows.classes[1][usable], {name: chance[usable] for name, chance in chances.items()})

    def scores(self, name: str, positive: bool) -> Floats:
        """A class that a batch does not mention had no chance in it."""
        which = self.label.equals(name) == positive
        return self.chances[name][which] if name in self.chances else np.zeros(int(which.sum()))


class PairCounts:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._classes: set[str] = set()
        self._kept: list[_Scored] = []
        self._size = 0

    def add(self, rows: Rows) -> None:
        batch = _Scored.of(rows, self._target)
        self._classes.update(batch.chances)
        self._size += len(batch.label.codes) * (len(batch.chances) + 1)
        self._kept = [*self._kept, batch] if self._size <= MOST_KEPT else []

    def value(self, total: MetricData, read_again: Callable[[], Iterable[Rows]]) -> MetricValue:
        """The share of pairs won, as a mean over the classes. The rarest class says how sure that is."""

        def batches() -> Iterable[_Scored]:
            return self._kept if self._size <= MOST_KEPT else (_Scored.of(rows, self._target) for rows in read_again())

        half_wins, pairs = Counter[str](), Counter[str]()
        for held in self._positives(batches()):
            for batch in batches():
                for name, positives in held.items():
                    negatives = np.sort(batch.scores(name, positive=False))  # Sorted, they are found far sooner.
                    beaten = sum(int(positives.searchsorted(negatives, side).sum()) for side in ("left", "right"))
                    half_wins[name] += 2 * len(positives) * len(negatives) - beaten
                    pairs[name] += len(positives) * len(negatives)
        areas = [half_wins[name] / (2 * pairs[name]) for name in sorted(pairs) if pairs[name]]
        rarest = min(total.labels_by_class[0], default=0)
        return MetricValue(np.array([sum(areas) / len(areas) if areas else np.nan]), np.array([rarest]))

    def _positives(self, batches: Iterable[_Scored]) -> Iterator[dict[str, Floats]]:
        """By class and sorted, about `MOST_SORTED` at a time."""
        parts: dict[str, list[Floats]] = defaultdict(list)
        size = 0
        for batch in batches:
            for name in self._classes.intersection(batch.label.names):
                parts[name].append(scores := batch.scores(name, positive=True))
                size += len(scores)
            if size >= MOST_SORTED:
                yield _sorted(parts)
                size = 0
        if size:
            yield _sorted(parts)


def _sorted(parts: dict[str, list[Floats]]) -> dict[str, Floats]:
    """It empties `parts`, so that the scores are not held twice."""
    return {name: np.sort(np.concatenate(parts.pop(name))) for name in list(parts)}
