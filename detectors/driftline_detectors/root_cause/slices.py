"""Finds the slice in which a change is concentrated, or that there is none.

Half of the rows choose a condition, with the false-discovery rate held to 5% over all that were tried (Benjamini and
Hochberg, 1995). The other half must confirm it. Its figures are of all the rows, as the alert's own are. Blind to
slices that take three conditions, or several categories of one feature, to describe.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.root_cause.change import Change, Division
from driftline_detectors.rows import Rows
from driftline_detectors.stats.signals import distance, ratio

_FEWEST = 5  # Rows that a slice must have.
_LARGEST_SHARE = 0.8  # A slice with more of the rows than this says nothing about where the change is.
_LEAK = 1 / 3  # The rest of the rows may have moved this much, as a share of what the slice did.
_CONFIRMED = 3.0  # Standard errors by which a slice must have moved more than the rest.
_FEWEST_BEFORE = 10  # Rows from before that a slice needs, to be compared with its own past.


class Condition(NamedTuple):
    text: str
    division: Division
    bins: slice

    @property
    def members(self) -> Flags:
        return self.division.holds(self.bins)


@dataclass(frozen=True)
class Slice:
    conditions: list[Condition]
    members: Flags
    share: float
    """Of the rows since the change; for a count, of the rows before it."""
    inside: tuple[float, float]
    outside: tuple[float, float]

    @property
    def name(self) -> str:
        return " and ".join(condition.text for condition in self.conditions)

    def members_among(self, rows: Rows) -> Flags:
        """Of other rows than those in which it was found."""
        met = [
            replace(division, codes=division.bins_of(rows.features.get(division.name), len(rows))).holds(bins)
            for _, division, bins in self.conditions
        ]
        return np.asarray(np.all(met, axis=0))


def _sums(change: Change, division: Division, rows: Flags) -> Floats:
    """Four lines, by bin: the rows and the sum of values from before, and the same since."""
    cells = division.codes[rows] + division.size * change.after[rows]
    counts, sums = (np.bincount(cells, w, 2 * division.size).reshape(2, -1) for w in (None, change.values[rows]))
    return np.array([counts[0], sums[0], counts[1], sums[1]])


def _figures(change: Change, sums: Floats) -> tuple[Floats, Floats]:
    if change.kind == "count":
        return sums[0], sums[2] * change.scale
    # A kind of row that was hardly seen before is held to what all rows did.
    usual = np.where(sums[0] >= _FEWEST_BEFORE, ratio(sums[1], sums[0]), change.figures[0])
    return usual, ratio(sums[3], sums[2], usual)


def _moves(change: Change, sums: Floats) -> tuple[Floats, Floats]:
    """How far the figure moved in the direction of the whole change, and the variance of that."""
    before, after = _figures(change, sums)
    if change.kind == "count":
        before = np.maximum(before, 1)
        return change.direction * (np.sqrt(after / before) - 1), (change.scale + after / before) / (4 * before)
    shares = np.array(change.kind == "share")
    spread = np.array(max(change.values[change.after].std(), change.values[~change.after].std(), 1e-12))
    variance = 1 / np.maximum(sums[2], 1e-9) + (sums[0] >= _FEWEST_BEFORE) / np.maximum(sums[0], 1)
    return change.direction * distance(after, before, shares, spread, cautious=True), variance


def _contrast(change: Change, inside: Floats, whole: Floats) -> tuple[Floats, Flags]:
    """For each slice, how surely it moved more than the rest, and whether the rest hardly moved at all."""
    (within, noise), (without, other_noise) = _moves(change, inside), _moves(change, whole - inside)
    size = inside[2] if change.kind != "count" else np.maximum(inside[0], inside[2] * change.scale)
    line = 0 if change.kind == "count" else 2
    usable = (size >= _FEWEST) & (inside[line] <= _LARGEST_SHARE * whole[line])
    z = np.where(usable, (within - without) / np.sqrt(noise + other_noise), 0)
    return z, np.abs(without) + np.sqrt(other_noise) <= _LEAK * within


def _best(change: Change, divisions: list[Division], rows: Flags) -> tuple[Condition, bool] | None:
    from statsmodels.stats.multitest import fdrcorrection  # Slow to import, and needed only when something fires.

    candidates, inside, whole = [], [], np.zeros((4, 1))
    for division in divisions:
        sums = _sums(change, division, rows)
        whole = sums.sum(axis=1, keepdims=True)
        for text, bins in division.conditions():
            candidates.append(Condition(text, division, bins))
            inside.append(sums[:, bins].sum(axis=1))
    if not candidates:
        return None
    z, alone = _contrast(change, np.array(inside).T, whole)
    best = int(z.argmax())
    return (candidates[best], bool(alone[best])) if fdrcorrection(ndtr(-z))[0][best] else None


def _split_sums(change: Change, members: Flags, rows: Flags | None = None) -> Floats:
    """For the rest, and for the members."""
    rows = np.ones(len(members), bool) if rows is None else rows
    return _sums(change, Division("", members.astype(np.int64), cuts=[]), rows)


def holds_change(change: Change, members: Flags, rows: Flags | None = None, sure: float = _CONFIRMED) -> bool:
    """Whether the members surely moved more than the rest, and the rest hardly moved. `rows` narrows the evidence."""
    sums = _split_sums(change, members, rows)
    z, alone = _contrast(change, sums[:, 1:], sums.sum(axis=1, keepdims=True))
    return bool(z[0] >= sure and alone[0])


def still_differs(change: Change, found: Slice, other: Change, members: Flags) -> bool:
    """Whether a slice also stands out against an `other` past, in which these are its `members`."""

    def excess(change: Change, members: Flags) -> tuple[float, float]:
        (rest, inside), variances = _moves(change, _split_sums(change, members))
        return abs(inside - rest), float(np.sqrt(variances.sum()))

    left, error = excess(other, members)
    return left >= max(_CONFIRMED * error, _LEAK * excess(change, found.members)[0])


def _described(change: Change, conditions: list[Condition], members: Flags) -> Slice:
    sums = _split_sums(change, members)
    before, after = (values.tolist() for values in _figures(change, sums))
    sizes = sums[0 if change.kind == "count" else 2]
    return Slice(conditions, members, float(sizes[1] / sizes.sum()), (before[1], after[1]), (before[0], after[0]))


def find_slice(change: Change, divisions: list[Division]) -> Slice | None:
    """
    >>> from driftline_detectors.root_cause.change import divide_words
    >>> from driftline_detectors.rows import Categorical
    >>> region, after = Categorical.of(["east", "west", "north", "south"] * 500), np.arange(2000) >= 1600
    >>> divisions = [divide_words("region", region)]
    >>> find_slice(Change(after, 1.0 * (after & region.equals("east")), "share"), divisions).name
    'region=east'
    >>> find_slice(Change(after, 1.0 * (after & (np.arange(2000) % 3 == 0)), "share"), divisions) is None
    True
    """
    choosing = np.random.default_rng(0).random(len(change.after)) < 0.5
    if not (first := _best(change, divisions, choosing)):
        return None
    members = first[0].members
    if (second := _best(change, divisions, choosing & members)) and second[1]:
        both = members & second[0].members
        if holds_change(change, both, ~choosing & members) and holds_change(change, both, ~choosing):
            return _described(change, [first[0], second[0]], both)
    return _described(change, [first[0]], members) if holds_change(change, members, ~choosing) else None


def find_version(change: Change, versions: Division) -> Slice | None:
    """Versions are few and were named in advance, so all of the rows may judge them."""
    for at, name in enumerate(versions.categories or []):
        version = Condition(name, versions, slice(at, at + 1))
        if holds_change(change, version.members, sure=_CONFIRMED + 1):
            return _described(change, [version], version.members)
    return None
