"""Finds the slice in which a change is concentrated, or that there is none.

Half of the rows choose a condition, with the false-discovery rate controlled over all that were tried (Benjamini and
Hochberg, 1995). The other half must confirm it. Its values are then taken from all rows, as the alert's own are. Blind
to slices that take three conditions, or several categories of one feature, to describe.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtr

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.root_cause.change import FEWEST_BEFORE, BinnedFeature, MetricChange
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.signals import distance, ratio

_FEWEST = 5  # Rows that a slice must have.
_LARGEST_SHARE = 0.8  # A slice with more of the rows than this says nothing about where the change is.
_LEAK = 1 / 3  # The rest of the rows may have moved this much, as a share of what the slice did.
_FALSE_DISCOVERIES = 0.05  # The false-discovery rate when a condition is chosen.
_CONFIRMED = 3.0  # Standard errors by which a slice must have moved more than the rest.
_VERSION_CONFIRMED = 4.0  # The same for a version, which is tested on all rows at once.
_SUREST = 1e-6  # A score of exactly 0 or 1 has no log odds, and counts as this far from it.

Parts = tuple[Floats, Flags]
"""Each row's part in a metric, and whether it counts."""


class BinCondition(NamedTuple):
    text: str
    feature: BinnedFeature
    bins: slice

    def holds(self, codes: Ints) -> Flags:
        return np.asarray((codes >= self.bins.start) & (codes < self.bins.stop))


@dataclass(frozen=True)
class ChangedSlice:
    conditions: list[BinCondition]
    members: Flags
    share: float
    """Of the rows since the change; for a count, of the rows before it."""
    inside: tuple[float, float]
    outside: tuple[float, float]

    @property
    def name(self) -> str:
        return " and ".join(condition.text for condition in self.conditions)


def find_slice(change: MetricChange, features: list[BinnedFeature]) -> ChangedSlice | None:
    """A range of a broken feature only describes the damage, so the features that have not shifted are tried first.

    >>> region, after = Categorical.of(["east", "west", "north", "south"] * 500), np.arange(2000) >= 1600
    >>> features = [BinnedFeature.of_categories("region", region)]
    >>> find_slice(MetricChange(after, 1.0 * (after & region.equals("east")), "share"), features).name
    'region=east'
    >>> find_slice(MetricChange(after, 1.0 * (after & (np.arange(2000) % 3 == 0)), "share"), features) is None
    True
    """
    steady = [feature for feature in features if change.kind == "count" or not feature.has_shifted(change.after)]
    return _search(change, steady) or (_search(change, features) if len(steady) < len(features) else None)


def find_version(change: MetricChange, versions: BinnedFeature) -> ChangedSlice | None:
    """Versions are few and were named in advance, so no rows need to be held back."""
    for at, name in enumerate(versions.categories or []):
        if _holds(change, members := versions.codes == at, sure=_VERSION_CONFIRMED):
            return _measured(change, [BinCondition(name, versions, slice(at, at + 1))], members)
    return None


def _holds(change: MetricChange, members: Flags, rows: Flags | None = None, sure: float = _CONFIRMED) -> bool:
    """Whether the members surely moved more than the rest, and the rest hardly moved. `rows` narrows the evidence."""
    sums = change.sums(members, 2, slice(None) if rows is None else np.flatnonzero(rows))
    z, alone = _contrast(change, sums[:, 1:], sums.sum(axis=1, keepdims=True))
    return bool(z[0] >= sure and alone[0])


def is_skew(
    found: ChangedSlice, change: MetricChange, rows: Rows, after: Flags, name: str, parts: Callable[[Rows], Parts]
) -> bool:
    """Whether the same change to every row's output, for the class `name`, would have made this slice stand out too.

    When every score moves, or the threshold does, decisions change only near the threshold, and so in one range of
    whatever feature drives the model. To see that, the rows from before are given today's outputs, rank for rank. If
    they then behave as today's rows do, the slice is not the cause. Blind where no scores are logged.
    """
    # Outputs are taken on the scale on which an even skew moves all rows alike.
    if isinstance(rows.prediction, Categorical):
        outputs = logit(np.clip(rows.proba.get(name, rows.score), _SUREST, 1 - _SUREST))
    else:
        outputs = rows.prediction if (rows.prediction <= 0).any() else np.log(rows.prediction)
    met = [c.holds(c.feature.bins_of(rows.features.get(c.feature.name), len(rows))) for c in found.conditions]
    members, scored = np.all(met, axis=0), ~np.isnan(outputs)
    ranked = np.argsort(outputs, kind="stable")[: scored.sum()]
    old, new, donors = ranked[~after[ranked]], ranked[after[ranked]], np.arange(len(rows))
    if not (len(old) and len(new)) or _holds(MetricChange(after[scored], outputs[scored], "mean"), members[scored]):
        return False
    donors[old] = new[((np.arange(len(old)) + 0.5) * len(new) / len(old)).astype(np.int64)]
    proba = {each: chances[donors] for each, chances in rows.proba.items()}
    values, usable = parts(replace(rows, prediction=rows.prediction[donors], score=rows.score[donors], proba=proba))
    if not (usable & ~after).any():
        return False
    left, error = _excess(MetricChange.of(after, values, usable), members[usable])
    return not left >= max(_CONFIRMED * error, _LEAK * _excess(change, found.members)[0])


def _excess(change: MetricChange, members: Flags) -> tuple[float, float]:
    """How much more than the rest the members moved, and the standard error of that."""
    (rest, inside), variances = _moves(change, change.sums(members, 2))
    return abs(inside - rest), float(np.sqrt(variances.sum()))


def _search(change: MetricChange, features: list[BinnedFeature]) -> ChangedSlice | None:
    choosing = np.random.default_rng(0).random(len(change.after)) < 0.5
    if not (best := _best_condition(change, features, choosing)):
        return None
    first = best[0]
    members = first.holds(first.feature.codes)
    if (best := _best_condition(change, features, choosing & members)) and best[1]:
        both = members & best[0].holds(best[0].feature.codes)
        if _holds(change, both, ~choosing & members) and _holds(change, both, ~choosing):
            return _measured(change, [first, best[0]], both)
    return _measured(change, [first], members) if _holds(change, members, ~choosing) else None


def _best_condition(
    change: MetricChange, features: list[BinnedFeature], rows: Flags
) -> tuple[BinCondition, bool] | None:
    """The one whose rows most surely moved more than the rest, and whether the rest hardly moved."""
    if not features:
        return None
    chosen, candidates, inside = np.flatnonzero(rows), [], []
    for feature in features:
        sums = change.sums(feature.codes, feature.size, chosen)
        candidates += [BinCondition(text, feature, bins) for text, bins in feature.conditions]
        inside += [sums[:, bins].sum(axis=1) for _, bins in feature.conditions]
    z, alone = _contrast(change, np.array(inside).T, sums.sum(axis=1, keepdims=True))
    chances, best = np.sort(ndtr(-z)), int(z.argmax())
    discovered = (chances <= np.arange(1, len(z) + 1) / len(z) * _FALSE_DISCOVERIES).any() and not np.isnan(z[best])
    return (candidates[best], bool(alone[best])) if discovered else None


def _values(change: MetricChange, sums: Floats) -> tuple[Floats, Floats]:
    """The metric in each slice: before, and since."""
    if change.kind == "count":
        return sums[0], sums[2] * change.scale
    # A slice that was hardly seen before is compared with all rows from before.
    usual = np.where(sums[0] >= FEWEST_BEFORE, ratio(sums[1], sums[0]), change.overall[0])
    return usual, ratio(sums[3], sums[2], usual)


def _moves(change: MetricChange, sums: Floats) -> tuple[Floats, Floats]:
    """How far the metric moved in the direction of the whole change, and the variance of that."""
    before, after = _values(change, sums)
    if change.kind == "count":
        before = np.maximum(before, 1)
        return change.direction * (np.sqrt(after / before) - 1), (change.scale + after / before) / (4 * before)
    shares, spread = np.array(change.kind == "share"), np.array(max(np.sqrt(max(change.variances)), 1e-12))
    variance = 1 / np.maximum(sums[2], 1e-9) + (sums[0] >= FEWEST_BEFORE) / np.maximum(sums[0], 1)
    return change.direction * distance(after, before, shares, spread, cautious=True), variance


def _contrast(change: MetricChange, inside: Floats, whole: Floats) -> tuple[Floats, Flags]:
    """For each slice, how surely it moved more than the rest, and whether the rest hardly moved at all."""
    (within, noise), (without, other_noise) = _moves(change, inside), _moves(change, whole - inside)
    size = inside[2] if change.kind != "count" else np.maximum(inside[0], inside[2] * change.scale)
    side = 0 if change.kind == "count" else 2
    usable = (size >= _FEWEST) & (inside[side] <= _LARGEST_SHARE * whole[side])
    z = np.where(usable, (within - without) / np.sqrt(noise + other_noise), 0)
    return z, np.abs(without) + np.sqrt(other_noise) <= _LEAK * within


def _measured(change: MetricChange, conditions: list[BinCondition], members: Flags) -> ChangedSlice:
    sums = change.sums(members, 2)
    outside, inside = zip(*(values.tolist() for values in _values(change, sums)), strict=True)
    sizes = sums[0 if change.kind == "count" else 2]
    return ChangedSlice(conditions, members, float(sizes[1] / sizes.sum()), inside, outside)
