"""Ranks unlabelled rows by how much a label would tell, in the ways of Monarch (2021), Human-in-the-Loop ML.

Uncertainty cannot find errors that the model is sure of. Outliers, clusters and the random share are there for those.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import tee
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr

from driftline_detectors.auxiliary.embedding_index import ranks
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical
from driftline_detectors.wording import category, counted, percent

Reason = Literal[
    "least_confidence", "margin", "ratio", "entropy", "outlier", "cluster", "representative", "protected", "random"
]
# The turns that each way of picking gets in a blend.
_BLEND: dict[Reason, int] = {
    "least_confidence": 9,
    "random": 4,
    "outlier": 3,
    "representative": 2,
    "cluster": 2,
    "protected": 2,
}
_CLUSTERS = 20  # Of k-means.
_NEIGHBOURS = 5  # A distance is the mean over so many of the nearest rows.


class Pick(NamedTuple):
    row: int
    reason: Reason
    priority: float | None
    detail: str


class CannotPick(ValueError):
    pass


def uncertainty(chances: Floats) -> dict[str, Floats]:
    """From each row's probabilities: 0 where the model is sure, and 1 where it has no idea.

    >>> {name: round(float(x[0]), 2) for name, x in uncertainty(np.array([[0.6, 0.3, 0.1]])).items()}
    {'least_confidence': 0.6, 'margin': 0.7, 'ratio': 0.5, 'entropy': 0.82}
    """
    classes = chances.shape[1]
    second, first = np.sort(chances, axis=1)[:, -2:].T
    measures = {
        "least_confidence": (1 - first) * classes / (classes - 1),
        "margin": 1 - (first - second),
        "ratio": second / np.maximum(first, 1e-12),
        "entropy": entr(chances).sum(axis=1) / np.log(classes),
    }
    return {name: np.clip(values, 0, 1) for name, values in measures.items()}


@dataclass(frozen=True)
class Candidates:
    """Rows in random order."""

    size: int
    chances: Mapping[str, Floats]
    protected: Mapping[str, Categorical]
    space: Callable[[], tuple[Matrix, Matrix]]
    """Where the first so many of them lie, and the reference's rows. NaN for a row that has no place."""
    _queues: dict[Reason, Iterator[Pick]] = field(default_factory=dict)

    def pick(self, strategy: Reason | Literal["blend"], most: int, skip: Collection[int] = ()) -> list[Pick]:
        """A blend takes turns, so that it holds the same mix wherever a reviewer stops. A second call is quick."""
        queues = {}
        for reason in _BLEND if strategy == "blend" else [strategy]:
            try:
                queues[reason] = (pick for pick in (self._queue(reason) if self.size else ()) if pick.row not in skip)
            except CannotPick:
                if strategy != "blend":
                    raise
        turns = sorted(((n + 0.5) / _BLEND.get(reason, 1), reason) for reason in queues for n in range(most))
        # The random share is drawn first. From what the others had left, it would hold too few hard rows.
        drawn = {turn: next(queues["random"], None) for turn in turns[:most] if turn[1] == "random"}
        taken, picks = {pick.row for pick in drawn.values() if pick}, []
        for turn in turns:
            if pick := drawn.get(turn) or next((pick for pick in queues[turn[1]] if pick.row not in taken), None):
                taken.add(pick.row)
                picks.append(pick)
            if len(picks) == most:
                break
        return picks

    def _queue(self, reason: Reason) -> Iterator[Pick]:
        """All rows, best first. Each ranking is worked out once."""
        self._queues[reason], queue = tee(self._queues.get(reason) or self._rank(reason))
        return queue

    def _rank(self, reason: Reason) -> Iterator[Pick]:
        if reason == "random":
            detail = "drawn at random, so its label measures quality"
            return (Pick(row, reason, None, detail) for row in range(self.size))
        if reason == "protected":
            return self._by_group()
        if reason not in ("outlier", "cluster", "representative"):
            values = self._uncertainty[reason]
            return (Pick(row, reason, float(values[row]), self._doubt(row)) for row in _highest(values))
        rows, points, known = self._placed
        if len(rows) <= _NEIGHBOURS:
            raise CannotPick("needs several rows with features, embeddings or probabilities")
        if reason == "cluster":
            return _typical(rows, points)
        if len(known) <= _NEIGHBOURS:
            raise CannotPick("needs a reference to compare with")
        far = self._from_reference
        if reason == "outlier":
            rank = ranks(far, _distances(known))
            detail = "further from the reference than {} of the reference's own rows"
            return (Pick(rows[at], reason, float(rank[at]), detail.format(percent(rank[at]))) for at in _highest(far))
        share = far / np.maximum(far + _distances(points), 1e-12)
        detail = "like other rows of today, and unlike the reference"
        return (Pick(rows[at], reason, float(share[at]), detail) for at in _highest(share))

    @cached_property
    def _uncertainty(self) -> dict[str, Floats]:
        if len(self.chances) < 2:
            raise CannotPick("needs predictions with a `score` or `proba`")
        return uncertainty(np.column_stack(list(self.chances.values())))

    def _doubt(self, row: int) -> str:
        two = sorted(self.chances, key=lambda name: -self.chances[name][row])[:2]
        chances = (f"{percent(self.chances[name][row])} for {name[:80]}" for name in two)
        return "the model is unsure: " + " against ".join(chances)

    @cached_property
    def _placed(self) -> tuple[list[int], Matrix, Matrix]:
        points, known = self.space()
        rows = np.flatnonzero(~np.isnan(points).any(axis=1) & bool(points.shape[1]))
        return rows.tolist(), points[rows], known[~np.isnan(known).any(axis=1)]

    @cached_property
    def _from_reference(self) -> Floats:
        _, points, known = self._placed
        return _distances(known, points)

    def _by_group(self) -> Iterator[Pick]:
        if not self.protected:
            raise CannotPick("needs `protected` columns in the model's settings")
        unsure = self._uncertainty["margin"] if len(self.chances) > 1 else np.full(self.size, np.nan)
        group = np.unique([column.codes for column in self.protected.values()], axis=1, return_inverse=True)[1].ravel()

        def pick(row: int) -> Pick:
            named = [f"{c}={category(w.names[w.codes[row]])}" for c, w in self.protected.items() if w.codes[row] >= 0]
            priority = None if np.isnan(unsure[row]) else float(unsure[row])
            return Pick(row, "protected", priority, f"so that {', '.join(named) or 'no known group'} has its turn")

        return map(pick, _in_turn(group, -np.nan_to_num(unsure)))


def _typical(rows: list[int], points: Matrix) -> Iterator[Pick]:
    from sklearn.cluster import KMeans

    clusters = KMeans(min(_CLUSTERS, len(np.unique(points, axis=0))), n_init=1, random_state=0)
    away = clusters.fit_transform(points).astype(float)
    cluster = away.argmin(axis=1)
    sizes = np.bincount(cluster)[cluster].tolist()
    for at in _in_turn(cluster, away.min(axis=1)):
        yield Pick(rows[at], "cluster", sizes[at] / len(rows), f"typical of {counted(sizes[at], 'similar row')}")


def _highest(values: Floats) -> list[int]:
    return list(np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))].tolist())


def _in_turn(groups: Ints, cost: Floats) -> list[int]:
    """Each group's best row, then each one's second best, and so on."""
    return list(np.lexsort((cost, pd.Series(cost).groupby(groups).rank(method="first"))).tolist())


def _distances(among: Matrix, points: Matrix | None = None) -> Floats:
    """The mean distance to the nearest few. Without `points`, of each to the others."""
    from sklearn.neighbors import NearestNeighbors

    found = NearestNeighbors(n_neighbors=_NEIGHBOURS, algorithm="brute").fit(among).kneighbors(points)[0]
    return np.asarray(found.mean(axis=1), float)
