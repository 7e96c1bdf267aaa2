"""A map of the reference's embeddings or, without them, of its class probabilities.

It tells how strange a row is, and watches embeddings for drift: the share in each region, and far from all of them.
Blind to a shift within a region.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.summarise import Schema, probabilities
from driftline_detectors.tasks.target import Target

FEWEST_ROWS = 200
FEWEST_CLASSES = 5
"""The probabilities of fewer classes leave no room for rows to resemble each other in a new way."""
MOST_ROWS = 3000
SAMPLE = 700
_MOST_DIMENSIONS = 384
_STRANGE = 0.9
_REGIONS = 12
_FOLDS = 20


@dataclass(frozen=True)
class Places:
    """Where some rows lie. A row that cannot be placed has NaN throughout."""

    points: Matrix
    distance: Floats
    """To the nearest row of the reference, as a rank among the reference's own, from 0 to 1."""
    outlier_score: Floats


@dataclass(frozen=True)
class EmbeddingIndex:
    target: Target
    width: int
    """Of an embedding; 0 when probabilities are mapped."""
    classes: list[str]
    points: Matrix
    guesses: Ints
    """Each point's predicted class."""
    distances: Floats
    entropies: Floats
    regions: Matrix

    @staticmethod
    def fit(reference: Rows, schema: Schema, target: Target) -> "EmbeddingIndex | None":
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
        likeness, fold = points @ points.T, np.arange(len(points)) * _FOLDS // len(points)
        distances = 1 - np.where(fold[:, None] == fold, -1, likeness).max(axis=1).astype(float)
        regions = KMeans(min(_REGIONS, distinct), n_init=1, random_state=0).fit(points).cluster_centers_
        entropies, guesses = _entropy(rows, target), guesses_of(rows, classes)
        return EmbeddingIndex(target, width, classes, points, guesses, distances, entropies, regions.astype(np.float32))

    @cached_property
    def _outlier_score(self) -> Floats:
        return self._judged(self.distances, self.entropies)[1]

    @cached_property
    def bar(self) -> float:
        """Rows stranger than this are strangers, as a tenth of the reference's are."""
        return float(np.quantile(self._outlier_score, _STRANGE))

    @cached_property
    def outliers(self) -> Ints:
        return np.flatnonzero(self._outlier_score > self.bar)

    def place(self, rows: Rows, own: bool = False) -> Places:
        """`own` says that the rows are the reference's, each of which must not count as its own neighbour."""
        points = points_of(rows, self.width, self.classes, self.target)
        placed, distances = np.flatnonzero(~np.isnan(points[:, 0])), np.full(len(rows), np.nan)
        for some in np.array_split(placed, len(placed) // 2000 + 1):
            likeness = points[some] @ self.points.T
            distances[some] = self.distances[likeness.argmax(axis=1)] if own else 1 - likeness.max(axis=1)
        return Places(points, *self._judged(distances, _entropy(rows, self.target)))

    def count(self, rows: Rows, places: Places, groups: Groups) -> dict[Column, Floats]:
        placed = ~np.isnan(places.distance)
        sums: dict[Column, Floats] = {("placed",): groups.count(placed), ("to_place",): groups.count()}
        sums["far",] = groups.count(places.distance > _STRANGE)
        ordinary = np.where(places.outlier_score <= self.bar, guesses_of(rows, self.classes), -1)
        sums |= groups.words(("ordinary",), Categorical(ordinary, self.classes), self.classes)
        if self.width:
            away = (self.regions**2).sum(axis=1) - 2 * np.nan_to_num(places.points) @ self.regions.T
            counts = groups.table(np.where(placed, away.argmin(axis=1), -1), len(self.regions))
            sums |= {("region", str(region)): counted for region, counted in enumerate(counts)}
            sums["unplaced",] = groups.count(~placed)
        return sums

    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        return self.count(rows, self.place(rows), groups)

    def _judged(self, distances: Floats, entropies: Floats) -> tuple[Floats, Floats]:
        far, unsure = ranks(distances, self.distances), ranks(entropies, self.entropies)
        return far, np.where(np.isnan(unsure), far, (far + unsure) / 2)


def ranks(values: Floats, among: Floats) -> Floats:
    """The share of `among` that lies below each value."""
    among = np.sort(among[~np.isnan(among)])
    return np.where(np.isnan(values) | (not len(among)), np.nan, np.searchsorted(among, values) / max(len(among), 1))


def guesses_of(rows: Rows, classes: list[str]) -> Ints:
    return rows.prediction.coded_as(classes) if isinstance(rows.prediction, Categorical) else np.full(len(rows), -1)


def _entropy(rows: Rows, target: Target) -> Floats:
    chances = list(probabilities(rows, target).values())
    chances += [1 - chances[0]] if len(chances) == 1 else []
    return np.asarray(entr(chances).sum(axis=0)) if chances else np.full(len(rows), np.nan)


def points_of(rows: Rows, width: int, classes: list[str], target: Target) -> Matrix:
    """Unit vectors, so that a product is a likeness."""
    if not width:
        chances = probabilities(rows, target)
        points = np.log(np.column_stack([chances.get(name, np.zeros(len(rows))) for name in classes]) + 1e-4)
        points -= points.mean(axis=1, keepdims=True)
    elif rows.embedding is None or rows.embedding.shape[1] != width:
        points = np.full((len(rows), width), np.nan)
    else:
        points = rows.embedding.astype(float)
    if points.shape[1] > _MOST_DIMENSIONS:  # A random projection keeps distances. This generator's stream is frozen.
        points = points @ np.random.RandomState(0).standard_normal((points.shape[1], _MOST_DIMENSIONS))
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(points / np.where((lengths > 1e-9) & np.isfinite(lengths), lengths, np.nan), np.float32)
