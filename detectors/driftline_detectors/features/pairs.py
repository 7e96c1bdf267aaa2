"""Pairs of features that go together, and the rows whose two values do not.

Each feature is cut into a few levels. A combination of levels is unusual if the reference has far less of it than
features that were unrelated would give. A bad join makes such combinations in every row that it hits.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.features.vocabulary import places_in
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Feature, Rows
from driftline_detectors.stats.calendar import HOUR
from driftline_detectors.summaries import Column, Groups

_MOST_ROWS, _MOST_CELLS = 40_000, 6_000_000  # Pairs are learned from so many rows, and rows times features.
_SCREENED_ROWS, _SCREENED_CATEGORIES = 3000, 200  # Candidates are found on so many rows, from so many categories.
_SCREENED_TIES = 1000  # For each category, so many pairs of rows that share a value are compared.
_DEPENDENT = 0.2  # In a candidate, one feature explains this share of the other's variation.
_MOST_TRIED, _MOST_PAIRS = 400, 60
_MOST_VALUES, _MOST_COLUMNS = 2048, 32  # Levels of a pair's first feature. Those of its second are folded into fewer.
_TAIL = 0.02  # A number's lowest and highest bins are left out if this small, since a wrong unit lands there.
# A combination is unusual below one of these shares of what chance gives it, in a level with one of so many rows.
_LIFTS, _LEVEL_ROWS = (0.25, 0.5), (2, 30)
_FEWEST_ROWS = 100  # A pair is learned from the later half of the rows. The earlier half must have so many,
_MOST_USUAL = 0.15  # with at most this share of unusual combinations,
_MOST_OPTIMISM = 0.15  # not much more than the later half (Cohen's h),
_LEAST_GAP = 0.5  # and this much fewer than if each row were joined to a wrong one.
# A wrong row from the same hour must give this part of them too. Otherwise the two only share the moment, as the
# temperature and the humidity do, and how they go together changes with the season.
_WITHIN_HOURS = 0.6

_USUAL, _ABOVE, _BELOW, _UNKNOWN = range(4)


@dataclass(frozen=True)
class Levels:
    """A number's bins or, where there are `keys`, a feature's commonest values."""

    name: str
    edges: tuple[float, ...] = ()
    keys: bytes = b""

    @property
    def size(self) -> int:
        return len(self.keys) // 4 or len(self.edges) - 1

    def of(self, feature: Feature, spec: FeatureSpec) -> Ints:
        """Each row's level, or -1."""
        if self.keys:
            return places_in(spec.without_noise(feature).keys, np.frombuffer(self.keys, "<u4").astype(np.int64))
        if feature.numbers is None:
            return np.full(len(feature.keys), -1)
        levels = np.searchsorted(self.edges, feature.numbers) - 1
        return np.where(np.isfinite(feature.numbers) & (levels < self.size), levels, -1)


@dataclass(frozen=True)
class Pair:
    first: Levels
    second: Levels
    table: bytes
    """For each combination: usual, unusual with the second level above or below its usual ones, or unknown."""
    usual: tuple[float, float]
    """The shares of rows above and below, among those that the table was not learned from."""
    chance: tuple[float, float]
    """The same if every row were joined to a wrong one."""

    @property
    def names(self) -> tuple[str, str]:
        return self.first.name, self.second.name


def count_pairs(
    pairs: Sequence[Pair], features: Mapping[str, Feature], specs: Mapping[str, FeatureSpec], groups: Groups
) -> dict[Column, Floats]:
    present = [pair for pair in pairs if all(name in features and name in specs for name in pair.names)]
    used = {levels for pair in present for levels in (pair.first, pair.second)}
    codes, sums = {each: each.of(features[each.name], specs[each.name]) for each in used}, dict[Column, Floats]()
    for pair in present:
        table = np.frombuffer(pair.table, np.uint8).reshape(pair.first.size, -1)
        usual, above, below, _ = groups.table(_verdicts(table, codes[pair.first], codes[pair.second]), _UNKNOWN + 1)
        found = {"paired": usual + above + below, "mismatched": above + below, "mismatched_above": above}
        sums |= {(kind, *pair.names): counts for kind, counts in found.items()}
    return sums


def pairs_of(reference: Rows, specs: Mapping[str, FeatureSpec]) -> list[Pair]:
    """The strongest pairs that close no loop (a maximum spanning forest, as in Chow and Liu's trees).

    So however the features are split into tables, the strongest link between two tables is among them.
    """
    names = [n for n in sorted(reference.features) if specs[n].kind in ("number", "category", "text")]
    names = [name for name in names if not specs[name].clocks]
    if len(names) < 2 or len(reference) < 2 * _FEWEST_ROWS:
        return []
    random = np.random.default_rng(0)
    order = np.lexsort((random.random(len(reference)), np.nan_to_num(reference.times) // HOUR))
    order = order[:: -(-len(order) // min(_MOST_ROWS, _MOST_CELLS // len(names)))]
    found = [each for name in names for each in _levels_of(name, reference.features[name][order], specs[name])]
    if len(found) < 2:
        return []
    levels, codes = [each for each, _ in found], np.array([own for _, own in found], np.int16)
    strength = _dependence(levels, codes[:, random.permutation(len(order))[:_SCREENED_ROWS]])
    candidates = np.argwhere(np.triu(strength, 1) >= _DEPENDENT)
    trees, pairs, tried = np.unique([each.name for each in levels], return_inverse=True)[1], list[Pair](), 0
    for both in candidates[np.argsort(-strength[tuple(candidates.T)], kind="stable")].tolist():
        a, b = sorted(both, key=lambda at: (not levels[at].keys, -levels[at].size * bool(levels[at].keys)))
        if trees[a] == trees[b]:
            continue
        if pair := _fitted(levels[a], levels[b], *codes[[a, b]].astype(np.int64)):
            trees[trees == trees[a]] = trees[b]
            pairs.append(pair)
        if (tried := tried + 1) == _MOST_TRIED or len(pairs) == _MOST_PAIRS:
            break
    return pairs


def _levels_of(name: str, feature: Feature, spec: FeatureSpec) -> Iterator[tuple[Levels, Ints]]:
    """With each row's level. Whole numbers that may be codes are tried both ways."""
    numbers, found = feature.finite(), []
    if spec.edges and len(numbers):
        low = () if np.mean(numbers <= spec.edges[0]) < _TAIL else (-np.inf,)
        high = () if np.mean(numbers > spec.edges[-1]) < _TAIL else (np.inf,)
        found.append(Levels(name, (*low, *spec.edges, *high)))
    if spec.categories or spec.vocabulary:
        keys = spec.without_noise(feature).keys
        distinct, counts = np.unique(keys[keys >= 0], return_counts=True)
        ranked = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), _MOST_VALUES)]
        found.append(Levels(name, keys=distinct[ranked].astype("<u4").tobytes()))
    return ((levels, levels.of(feature, spec)) for levels in found if levels.size > 1)


def _dependence(levels: list[Levels], codes: NDArray[np.int16]) -> Floats:
    """For any two, about the share of one's variation that the other explains.

    For two numbers it is their squared rank correlation. For a category, it is how alike the other feature is in two
    rows that share a value of it, beyond chance.
    """
    ordered, found = np.array([not each.keys for each in levels]), np.zeros((len(levels), len(levels)))
    ranks, values = (np.ascontiguousarray(codes[kind].T) for kind in (ordered, ~ordered))
    has = (ranks >= 0).astype(np.float32)
    ranks = has * (ranks - (has * ranks).sum(axis=0) / has.sum(axis=0).clip(1))
    squares = (ranks.T**2 @ has).clip(1)
    found[np.ix_(ordered, ordered)] = (ranks.T @ ranks) ** 2 / (squares * squares.T)
    chance = np.array([(np.bincount(own[own >= 0]) ** 2).sum() / max((own >= 0).sum(), 1) ** 2 for own in values.T])
    for at in sorted(np.flatnonzero(~ordered).tolist(), key=lambda at: -levels[at].size)[:_SCREENED_CATEGORIES]:
        order = np.argsort(codes[at], kind="stable")
        alike = np.flatnonzero((np.diff(codes[at, order]) == 0) & (codes[at, order[1:]] >= 0))
        alike = alike[:: len(alike) // _SCREENED_TIES + 1]
        one, other = order[alike], order[alike + 1]
        own, a, b = ranks[one], values[one], values[other]
        variation = np.einsum("ij,ij,ij->j", own, own, has[other]).clip(_FEWEST_ROWS)
        found[at, ordered] = np.einsum("ij,ij->j", own, ranks[other]) / variation
        both = (a >= 0) & (b >= 0)
        agreement = ((a == b) & both).sum(axis=0) / both.sum(axis=0).clip(_FEWEST_ROWS / 2)
        found[at, ~ordered] = (agreement - chance) / (1 - chance).clip(0.01)
    return np.maximum(found, found.T)


class _Trial(NamedTuple):
    power: float
    pair: Pair


def _fitted(first: Levels, second: Levels, a: Ints, b: Ints) -> Pair | None:
    width, half = min(second.size, _MOST_COLUMNS), len(a) // 2
    both = (a[half:] >= 0) & (b[half:] >= 0)
    counts = np.bincount((a * width + b % width)[half:][both], minlength=first.size * width).reshape(-1, width)
    rows, trials = counts.sum(axis=1, keepdims=True), []
    by_chance = rows * counts.sum(axis=0) / max(counts.sum(), 1)
    side = np.where(np.arange(width) * rows > (counts * np.arange(width)).sum(axis=1, keepdims=True), _ABOVE, _BELOW)
    for lift, fewest in ((lift, fewest) for lift in _LIFTS for fewest in _LEVEL_ROWS):
        table = np.where(rows < fewest, _UNKNOWN, np.where(counts < lift * by_chance, side, _USUAL)).astype(np.uint8)
        samples = [(a[half:], b[half:]), *((a[:half], np.roll(b[:half], away)) for away in (0, half // 3, 1))]
        found = np.array([np.bincount(_verdicts(table, *sample), minlength=_UNKNOWN)[:_UNKNOWN] for sample in samples])
        shares = found[:, _ABOVE:] / found.sum(axis=1, keepdims=True).clip(1)
        learned, usual, chance, _ = 2 * np.arcsin(np.sqrt(shares.sum(axis=1).clip(0, 1)))
        holds = found[1].sum() >= _FEWEST_ROWS and shares[1].sum() <= _MOST_USUAL and usual - learned <= _MOST_OPTIMISM
        if holds and chance - usual >= _LEAST_GAP and shares[3].sum() >= _WITHIN_HOURS * shares[2].sum():
            pair = Pair(first, second, table.tobytes(), *(tuple(own) for own in shares[1:3].tolist()))
            trials.append(_Trial((chance - usual) * np.sqrt(found[1].sum()), pair))
    return max(trials, key=lambda trial: trial.power).pair if trials else None


def _verdicts(table: NDArray[np.uint8], first: Ints, second: Ints) -> Ints:
    return np.where((first >= 0) & (second >= 0), table[first, second % table.shape[1]], _UNKNOWN).astype(np.int64)
