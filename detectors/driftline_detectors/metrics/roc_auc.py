"""ROC AUC: the share of pairs of a positive and a negative row in which the positive has the higher score.

A tie counts half (Hanley and McNeil, 1982). With several classes, it is the plain mean of each against the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics.base import METRICS, Metric, MetricData, MetricValue, Watch
from driftline_detectors.metrics.influence import Influence, WeightedRows, mean_over_classes, weighted_mean
from driftline_detectors.rows import Rows
from driftline_detectors.stats.ranking import pooled_area, ranking_sums
from driftline_detectors.stats.score_counts import ScoreCounts, beaten, mean_areas
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.tasks import Target

_BIN_EDGES = 1 / (1 + np.exp(-np.linspace(-8, 8, 257)))  # Even in log odds, so that rare classes are told apart.
_TINY = 1e-9  # Less than this is a rounding error, and no row.
_MIXED = 0.6  # Scores that shift in the middle of a window cost that window less than this share of its lead on chance.
_WITHOUT_WORST = 1 / 3  # So the other windows must show this share of a smaller fall.
_APART = 0.02  # An alert also gives the figure over all its rows, if that is this far from the one within windows.
MOST_KEPT = 8_000_000
"""Labels and probabilities that are kept to spare reading the rows again: 64 MB."""
MOST_SORTED = 4_000_000
"""Positives that are compared in one reading of the rows: 32 MB."""


def areas(scores: Floats, truth: Floats, groups: Groups) -> Floats:
    """For each group. `truth` is each row's chance of being positive; a row with NaN in either is left out.

    >>> areas(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0.0, 0, 1, 1]), Groups.one(4)).tolist()
    [0.75]
    """
    known = ~np.isnan(scores + truth)
    truth, groups = truth[known], Groups(groups.codes[known], groups.size)
    _, ties = Groups.by(groups.codes * len(truth) + np.unique(scores[known], return_inverse=True)[1])
    negatives = groups.sum(1 - truth)
    in_earlier_groups = (negatives.cumsum() - negatives)[groups.codes]
    wins = groups.sum(truth * (beaten(ties.sum(1 - truth))[ties.codes] - in_earlier_groups))
    # Only pairs of different rows count, or a small window would be drawn towards one half.
    with_itself = groups.sum(truth * (1 - truth))
    pairs = groups.sum(truth) * negatives - with_itself
    return np.clip(ratio(wins - with_itself / 2, pairs * (pairs > _TINY)), 0, 1)


@METRICS.register
class RocAuc(Metric):
    name, title, phrase = "roc_auc", "ROC AUC", "ROC AUC"
    family, output_kinds, direction, estimable = "quality", ("classes",), 1, True
    needs_probabilities, sums_on_demand, verdict_role = True, True, "ranking"
    columns = ("ranking", "sum"), ("ranking", "count")
    watch = Watch(0.2, rare_headline=True, least_change=0.02)  # 0.82 becoming 0.78

    def window_sums(self, windows: WindowSummaries) -> dict[Column, Floats]:
        return ranking_sums(windows)

    def parts(self, rows: Rows, target: Target, after: Flags) -> Floats:
        """For each positive, the share of the negatives that it beats."""
        scores, positive = np.where(rows.labelled, rows.score, np.nan), rows.classes[1].equals(target.positive)
        values = np.full(len(rows), np.nan)
        for side in (after & ~np.isnan(scores), ~after & ~np.isnan(scores)):
            if len(negatives := np.sort(scores[side & ~positive])):
                wins = sum(negatives.searchsorted(scores[side & positive], edge) for edge in ("left", "right"))
                values[side & positive] = wins / (2 * len(negatives))
        return values

    def confirms(self, windows: WindowSummaries, usual: float) -> bool:
        weights = windows["ranking", "count"]
        lost = usual * weights - windows["ranking", "sum"] - windows["ranking", "doubt"]
        fall, others = lost.sum() / weights.sum(), np.arange(len(lost)) != lost.argmax()
        return bool(fall > _MIXED * (usual - 0.5) or lost[others].sum() > _WITHOUT_WORST * fall * weights.sum())

    def remarks(self, total: WindowSummaries, reference: WindowSummaries) -> list[str]:
        within = [float(each["ranking", "sum"][0] / each["ranking", "count"][0]) for each in (total, reference)]
        now, before = pooled = [pooled_area(each) for each in (total, reference)]
        labels = total.take([("label", name) for name in total.named("label")])
        remarks = [f"{labels.sum() - labels.max():,.0f} of the labels are of the rarer class"]
        if np.abs(np.subtract(within, pooled)).max() >= _APART:
            remarks.append(f"that is within each window, and across windows it is {now:.2f} against {before:.2f}")
        return remarks

    def sums(self, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
        """Histograms of the positive class's probability."""
        if (chance := target.kind.probabilities(rows, target).get(target.positive or "")) is None:
            return {}
        positive = rows.classes[1].equals(target.positive)
        bins = np.where(np.isnan(chance), -1, np.searchsorted(_BIN_EDGES, chance))
        return {
            ("rank", side, f"{place:03}"): counts
            for side, members in (("positives", positive), ("negatives", ~positive))
            for place, counts in enumerate(groups.table(np.where(members, bins, -1), len(_BIN_EDGES) + 1))
            if counts.any()
        }

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        sums = data.sums
        bins = sorted({*sums.named("rank", "positives"), *sums.named("rank", "negatives")})
        positives, negatives = (sums.take([("rank", side, at) for at in bins]) for side in ("positives", "negatives"))
        sizes = positives.sum(axis=1), negatives.sum(axis=1)
        return MetricValue(ratio((positives * beaten(negatives)).sum(axis=1), sizes[0] * sizes[1]), np.minimum(*sizes))

    def of_scores(self, windows: Sequence[ScoreCounts]) -> Floats:
        return mean_areas(windows)

    def accumulator(self, target: Target) -> "PairCounts":
        return PairCounts(target)

    def influence(self, sample: WeightedRows, classes: Sequence[str]) -> Influence:
        """With the variance of DeLong, DeLong and Clarke-Pearson (1988)."""

        def of_class(name: str) -> Influence:
            scores, actual = sample.probabilities[name], sample.labelled_as(name)
            weights, ranks = sample.weights * ~np.isnan(scores), np.unique(scores, return_inverse=True)[1]
            positives, negatives = weights * actual, weights * ~actual
            wins, losses = (beaten(np.bincount(ranks, side) / side.sum())[ranks] for side in (negatives, positives))
            above, below = weighted_mean(wins, positives), weighted_mean(1 - losses, negatives)
            return Influence(above.value, above.by_row + below.by_row, max(above.step, below.step) / 2)

        return mean_over_classes(map(of_class, classes))

    def margin(self, baseline: float) -> float:
        """A tenth of what it falls short of 1, and at least two points."""
        return max(0.02, 0.1 * (1 - baseline))

    def deciding_rows(self, counts: MetricData, subject: str) -> Floats:
        """The commonest class is never the one that is short of rows."""
        return np.asarray(counts.sums["labelled"] - counts.labels_by_class.max(axis=1, initial=0))

    def expected(self, rows: Rows, truths: Mapping[str, Floats], groups: Groups, target: Target) -> Floats:
        total, classes = np.zeros((2, groups.size))
        for name, chance in target.kind.probabilities(rows, target).items():
            if name in truths:
                area, weight = areas(chance, truths[name], groups), np.minimum(groups.sum(truths[name]), 1)
                total, classes = total + weight * np.nan_to_num(area), classes + weight * (area >= 0)
        return ratio(total, classes)

    def expected_in_cells(self, rows: Floats, positives: Floats, predicted: Flags) -> tuple[Floats, Floats]:
        total, ranks = np.maximum(positives.sum(axis=1, keepdims=True), _TINY), beaten(rows)
        others = np.maximum(rows.sum(axis=1, keepdims=True) - total, _TINY)
        value = ((positives * ranks).sum(axis=1, keepdims=True) - total**2 / 2) / (total * others)
        return value[:, 0], (ranks - total - value * (others - total)) / (total * others)


class _Scored:
    """The rows of a batch that have both a label and probabilities."""

    def __init__(self, rows: Rows, target: Target) -> None:
        chances = target.kind.probabilities(rows, target)
        usable = rows.labelled & np.any([~np.isnan(chance) for chance in chances.values()], axis=0)
        self.label = rows.classes[1][usable]
        self.chances = {name: chance[usable] for name, chance in chances.items()}

    def scores(self, name: str, positive: bool) -> Floats:
        """A class that a batch does not mention had no chance in it."""
        which = self.label.equals(name) == positive
        return self.chances[name][which] if name in self.chances else np.zeros(int(which.sum()))


class PairCounts:
    """Counts among more rows than memory holds: it sorts some positives, and looks up each batch of negatives there."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._classes: set[str] = set()
        self._kept: list[_Scored] = []
        self._size = 0

    def add(self, rows: Rows) -> None:
        batch = _Scored(rows, self._target)
        self._classes.update(batch.chances)
        self._size += len(batch.label.codes) * (len(batch.chances) + 1)
        self._kept = [*self._kept, batch] if self._size <= MOST_KEPT else []

    def value(self, total: MetricData, read_again: Callable[[], Iterable[Rows]]) -> MetricValue:
        """The share of pairs won, as a mean over the classes. The rarest class says how sure that is."""

        def batches() -> Iterable[_Scored]:
            return self._kept if self._size <= MOST_KEPT else (_Scored(rows, self._target) for rows in read_again())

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
