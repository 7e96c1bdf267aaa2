"""An index of the reference's embeddings or, without them, of its class probabilities, and clusters of its outliers.

It gives each row an outlier score, and watches embeddings for drift: the share of rows in each k-means region, and far
from all of the reference. Blind to a shift within a region.
"""

from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, entr

from driftline_detectors.auxiliary.base import AuxiliaryModel
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Finding, Floats, Ints
from driftline_detectors.root_cause.change import MOST_EXAMPLES
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.tasks import Target
from driftline_detectors.wording import counted, moment, percent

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

_KEPT = 400  # The most outliers of recent traffic that are kept.
FEWEST_MEMBERS = 12  # A cluster has at least this many rows,
_MOST_KNOWN = 15  # and at most this many of the reference's outliers among them.
_CENTRES, _NEIGHBOURS = 30, 4  # The most crowded of the newest outliers are tried as centres, with so many neighbours.
_SCANNED = (20, 40, 80, 160)  # A cluster may have begun this many outliers ago, or with the oldest.
_SURELY = 2.5  # Standard errors by which a known class must have grown, for that to raise the odds of every outlier.
_WORTH_ROWS = 800  # Who arrives varies by the day, so a larger reference is no surer than this of how rare a row is.


class Places(NamedTuple):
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
        if len(np.unique(points, axis=0)) < _REGIONS or len(rows) < FEWEST_ROWS:
            return None
        from sklearn.cluster import KMeans

        # Rows from the same time may be near copies, which tomorrow's rows will not be.
        similarity, fold = points @ points.T, np.arange(len(points)) * _FOLDS // len(points)
        distances = 1 - np.where(fold[:, None] == fold, -1, similarity).max(axis=1).astype(float)
        regions = KMeans(_REGIONS, n_init=1, random_state=0).fit(points).cluster_centers_
        entropies, guesses = _entropy(rows, target), guesses_of(rows, classes)
        return cls(target, width, classes, points, guesses, distances, entropies, regions.astype(np.float32))

    @cached_property
    def threshold(self) -> float:
        """Rows with a higher score are outliers, as a tenth of the reference's are."""
        return float(np.quantile(self._scores(self.distances, self.entropies)[1], _OUTLIER_QUANTILE))

    @cached_property
    def outliers(self) -> Ints:
        return np.flatnonzero(self._scores(self.distances, self.entropies)[1] > self.threshold)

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


@dataclass(frozen=True)
class Outliers:
    """Oldest first."""

    times: Floats = field(default_factory=lambda: np.zeros(0))
    ids: list[str | None] = field(default_factory=list)
    guesses: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    points: NDArray[np.float16] = field(default_factory=lambda: np.zeros((0, 0), np.float16))

    def __getitem__(self, which: Ints) -> "Outliers":
        return Outliers(self.times[which], [self.ids[at] for at in which], self.guesses[which], self.points[which])

    def joined(self, later: "Outliers") -> "Outliers":
        """Keeps the newest windows, whole, that fit."""
        if not self.ids or not later.ids:
            return self if self.ids else later
        times, guesses = np.r_[self.times, later.times], np.r_[self.guesses, later.guesses]
        both = Outliers(times, self.ids + later.ids, guesses, np.vstack([self.points, later.points]))
        too_old = times[-_KEPT - 1] if len(times) > _KEPT else -np.inf
        return both[np.flatnonzero((times > too_old) | (times == times[-1]))]

    def find_cluster(
        self, recent: WindowSummaries, index: EmbeddingIndex, chance: float
    ) -> tuple[Matrix, "Outliers"] | None:
        """The centre and the members of a cluster that has grown in the newest window: a class that has no name yet.

        These outliers and the reference's are pooled. Around a newcomer, each neighbour is as likely to be from either
        as their sizes say, unless something new has come (a scan statistic; Kulldorff, 1997). Blind to a new class
        that the model is sure about and that lies among a known one, and to one that is under about 2% of rows.
        """
        # One message sent many times is no class.
        firsts = {point.tobytes(): at for at, point in reversed(list(enumerate(self.points)))}
        distinct, now = self[np.array(sorted(firsts.values()))], recent.times[-1]
        if distinct.times[-1] != now or not (found := distinct._scan(recent, index, chance)):
            return None
        members = distinct[np.sort(found[1])]
        return (distinct.points[found[0]].astype(np.float32), members) if members.times[-1] == now else None

    def _scan(self, recent: WindowSummaries, index: EmbeddingIndex, chance: float) -> tuple[int, Ints] | None:
        """The centre and the members of the least likely cluster, if it is unlikely enough."""
        points, size = self.points.astype(np.float32), len(self.ids)
        newest = np.flatnonzero(self.times == recent.times[-1])
        similarity = points[newest] @ points.T
        crowded = np.argsort(-np.sort(similarity, axis=1)[:, -FEWEST_MEMBERS:].sum(axis=1), kind="stable")[:_CENTRES]
        centres = np.unique(np.argsort(-similarity[crowded], axis=1, kind="stable")[:, :_NEIGHBOURS])
        pooled = np.vstack([points, index.points[index.outliers]])
        order = np.argsort(-points[centres] @ pooled.T, axis=1, kind="stable")
        times, known = np.r_[self.times, np.full(len(index.outliers), -np.inf)][order], order >= size
        known_ordinary = np.bincount(np.delete(index.guesses, index.outliers) + 1, minlength=len(index.classes) + 1)
        worth = min(_WORTH_ROWS / len(index.points), 1)
        best: tuple[int, Ints] | None = None
        for start in np.unique(self.times[[-min(count, size) for count in (*_SCANNED, size)]]):
            since, live = recent.select(recent.times >= start), times >= start
            rows = since["placed"].sum()
            # A known class that has grown brings more outliers, some of which are taken for other classes.
            ordinary = np.r_[0, since.take([("ordinary", name) for name in index.classes]).sum(axis=0)]
            growth = ordinary / (known_ordinary + 1)
            surely = (growth * np.exp(-_SURELY * np.sqrt(1 / (ordinary + 1) + 1 / (known_ordinary + 1)))).max()
            odds = np.maximum(max(rows / len(index.points), surely), growth)[self.guesses[centres] + 1]
            members, others = live.cumsum(axis=1), known.cumsum(axis=1)
            row, edge = np.nonzero(live & (members >= FEWEST_MEMBERS) & (others <= _MOST_KNOWN))
            count = members[row, edge]
            chances = betainc(count, worth * others[row, edge] + 1, (odds / (worth + odds))[row])  # a binomial tail
            if len(chances) and chances.min() < chance:
                at, chance = chances.argmin(), chances.min()
                best = int(centres[row[at]]), order[row[at], : edge[at] + 1][live[row[at], : edge[at] + 1]]
        return best

    def describe_cluster(
        self, recent: WindowSummaries, index: EmbeddingIndex, zone: tzinfo, began: float | None
    ) -> Finding:
        rows = np.cumsum(recent["placed"][::-1])[::-1][np.searchsorted(recent.times, self.times)]
        left = np.arange(len(rows), 0, -1)
        first = int(np.argmax(left * np.log1p(len(index.points) / rows)))  # An early member may be a chance neighbour.
        members = self[np.flatnonzero(self.times >= self.times[first])]
        since, share = float(members.times[0]) if began is None else began, len(members.ids) / float(rows[first])
        points = members.points.astype(np.float32)
        typical = np.argsort((points @ index.points.T).max(axis=1) - (points @ points.T).mean(axis=1), kind="stable")
        extent = f"{len(members.ids)} of the last {counted(rows[first], 'row')} looked at"
        summary = f"about {percent(round(share, 2))} of predictions since {moment(since, zone)} resemble each other"
        summary += f" and no known class ({extent})"
        if (guess := int(np.bincount(members.guesses + 1).argmax()) - 1) >= 0:
            summary += f"; the model most often takes them for {index.classes[guess][:80]}"
        # The least typical quarter is left out, since rows that are neighbours by chance lie there.
        examples = [name for at in typical[: len(typical) * 3 // 4 + 1] if (name := members.ids[at])][:MOST_EXAMPLES]
        return Finding("breach", summary, share, (0.0, 0.0), since, examples=tuple(examples))
