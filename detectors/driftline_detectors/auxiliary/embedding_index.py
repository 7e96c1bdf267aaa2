"""An index of the reference's embeddings or, without them, of its class probabilities.

It gives each row an outlier score, and watches embeddings for drift: the share of rows in each k-means region, and far
from all of the reference. Blind to a shift within a region.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import entr

from driftline_detectors.auxiliary.base import AuxiliaryModel
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.tasks import Target

FEWEST_ROWS = 200
FEWEST_CLASSES = 5  # The probabilities of fewer classes leave no room for rows to resemble each other in a new way.
MOST_ROWS = 3000  # Of the reference, in the index.
SAMPLE = 700  # The most rows of a window that are looked up.
_MOST_DIMENSIONS = 384  # Longer embeddings are projected down to this.
_OUTLIER_QUANTILE = 0.9  # Past this quantile of the reference, a row is an outlier, or far.
_REGIONS = 12
_FOLDS = 20  # A row of the reference takes no neighbour from its own one of so many stretches of time.
_LEAST_CHANCE = 1e-4  # Added to a probability, so that it has a logarithm.
_AT_ONCE = 2000  # Rows that are looked up together, which bounds memory.


@dataclass(frozen=True)
class Places:
    """Where some rows lie. A row that cannot be placed has NaN throughout."""

    points: Matrix
    distance: Floats
    """To the nearest row of the reference, as a rank among the reference's own, from 0 to 1."""
    outlier_score: Floats


@dataclass(frozen=True)
class EmbeddingIndex(AuxiliaryModel):
    measures: ClassVar = ("far", "region", "unplaced")

    target: Target
    width: int
    """Of an embedding; 0 when probabilities are indexed."""
    classes: list[str]
    points: Matrix
    guesses: Ints
    """Each point's predicted class."""
    distances: Floats
    entropies: Floats
    regions: Matrix

    @classmethod
    def fit(cls, reference: Rows, schema: Schema, target: Target) -> Self | None:
        width = 0 if reference.embedding is None else reference.embedding.shape[1]
        classes = [name for name in schema.classes if width or name in reference.proba]
        if not width and len(classes) < FEWEST_CLASSES:
            return None
        points = points_of(reference, width, classes, target)
        usable = np.flatnonzero(~np.isnan(points[:, 0]))
        usable = usable[np.argsort(reference.times[usable], kind="stable")]
        points, rows = points[usable], reference[usable]
        if (distinct := len(np.unique(points, axis=0))) < _REGIONS or len(rows) < FEWEST_ROWS:
            return None
        from sklearn.cluster import KMeans

        # Rows from the same time may be near copies, which tomorrow's rows will not be.
        similarity, fold = points @ points.T, np.arange(len(points)) * _FOLDS // len(points)
        distances = 1 - np.where(fold[:, None] == fold, -1, similarity).max(axis=1).astype(float)
        regions = KMeans(min(_REGIONS, distinct), n_init=1, random_state=0).fit(points).cluster_centers_
        entropies, guesses = _entropy(rows, target), guesses_of(rows, classes)
        return cls(target, width, classes, points, guesses, distances, entropies, regions.astype(np.float32))

    @cached_property
    def _outlier_score(self) -> Floats:
        return self._scores(self.distances, self.entropies)[1]

    @cached_property
    def threshold(self) -> float:
        """Rows with a higher score are outliers, as a tenth of the reference's are."""
        return float(np.quantile(self._outlier_score, _OUTLIER_QUANTILE))

    @cached_property
    def outliers(self) -> Ints:
        return np.flatnonzero(self._outlier_score > self.threshold)

    def place(self, rows: Rows, own: bool = False) -> Places:
        """`own` says that the rows are the reference's, each of which must not count as its own neighbour."""
        points = points_of(rows, self.width, self.classes, self.target)
        placed, distances = np.flatnonzero(~np.isnan(points[:, 0])), np.full(len(rows), np.nan)
        for some in np.array_split(placed, len(placed) // _AT_ONCE + 1):
            similarity = points[some] @ self.points.T
            distances[some] = self.distances[similarity.argmax(axis=1)] if own else 1 - similarity.max(axis=1)
        return Places(points, *self._scores(distances, _entropy(rows, self.target)))

    def count(self, rows: Rows, places: Places, groups: Groups) -> dict[Column, Floats]:
        placed = ~np.isnan(places.distance)
        sums: dict[Column, Floats] = {("placed",): groups.count(placed), ("to_place",): groups.count()}
        sums["far",] = groups.count(places.distance > _OUTLIER_QUANTILE)
        ordinary = np.where(places.outlier_score <= self.threshold, guesses_of(rows, self.classes), -1)
        sums |= groups.count_by(("ordinary",), Categorical(ordinary, self.classes), self.classes)
        if self.width:
            away = (self.regions**2).sum(axis=1) - 2 * np.nan_to_num(places.points) @ self.regions.T
            counts = groups.table(np.where(placed, away.argmin(axis=1), -1), len(self.regions))
            sums |= {("region", str(region)): counted for region, counted in enumerate(counts)}
            sums["unplaced",] = groups.count(~placed)
        return sums

    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        return self.count(rows, self.place(rows), groups)

    def summarise_baseline(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        return self.count(rows, self.place(rows, own=True), groups)

    def parts(self, rows: Rows, column: Column) -> Floats:
        return self.summarise(rows, Groups(np.arange(len(rows)), len(rows)))[column]

    def _scores(self, distances: Floats, entropies: Floats) -> tuple[Floats, Floats]:
        far, unsure = ranks(distances, self.distances), ranks(entropies, self.entropies)
        return far, np.where(np.isnan(unsure), far, (far + unsure) / 2)


def ranks(values: Floats, among: Floats) -> Floats:
    """The share of `among` that lies below each value."""
    among = np.sort(among[~np.isnan(among)])
    return np.where(np.isnan(values) | (not len(among)), np.nan, np.searchsorted(among, values) / max(len(among), 1))


def guesses_of(rows: Rows, classes: list[str]) -> Ints:
    return rows.prediction.coded_as(classes) if isinstance(rows.prediction, Categorical) else np.full(len(rows), -1)


def _entropy(rows: Rows, target: Target) -> Floats:
    chances = list(target.kind.probabilities(rows, target).values())
    chances += [1 - chances[0]] if len(chances) == 1 else []
    return np.asarray(entr(chances).sum(axis=0)) if chances else np.full(len(rows), np.nan)


def points_of(rows: Rows, width: int, classes: list[str], target: Target) -> Matrix:
    """Unit vectors, so that a dot product is a cosine similarity."""
    if not width:
        chances = target.kind.probabilities(rows, target)
        points = np.log(np.column_stack([chances.get(name, np.zeros(len(rows))) for name in classes]) + _LEAST_CHANCE)
        points -= points.mean(axis=1, keepdims=True)
    elif rows.embedding is None or rows.embedding.shape[1] != width:
        points = np.full((len(rows), width), np.nan)
    else:
        points = rows.embedding.astype(float)
    if points.shape[1] > _MOST_DIMENSIONS:  # A random projection keeps distances. This generator's stream is frozen.
        points = points @ np.random.RandomState(0).standard_normal((points.shape[1], _MOST_DIMENSIONS))
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(points / np.where((lengths > 1e-9) & np.isfinite(lengths), lengths, np.nan), np.float32)
