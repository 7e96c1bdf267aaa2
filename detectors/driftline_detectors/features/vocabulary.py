"""Watches a feature that has too many values to count one by one. It keeps hashes, and names only the commonest.

All other values share a few buckets by their hash. One that takes over fills its bucket, however few rows a window has.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from driftline_detectors.features.bursts import largest_burst, most_named
from driftline_detectors.features.formats import Format
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Feature
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.wording import MIN_ROWS_SHOWN

BUCKETS = 32  # Each holds about one part in this many of the rows.
_BURST_ROWS = 4  # Rows are weighed so that the reference's largest burst counts as no more than this many.
_STEADY = 1 / 3  # A common value has at least this part of its share in both halves of the reference.
_MOST_KEPT = 4096  # Hashes of each half's commonest values.
_RECURRING = 0.05  # Values recur if this share of one half's rows have a value of the other half,
_SHORTEST = 2 * DAY  # in a reference that lasts this long.
_UNDATED_RUN = 64  # Without timestamps, the halves take turns of so many rows.
_DUPLICATES = 0.1  # Duplicates are looked for among as many rows as give about this share of them by chance,
_BLOCK = (16, 128)  # if that is at least the first, and at most among the second.


@dataclass(frozen=True)
class Halves:
    """Each half of the reference is looked up in the other's values, or its rows would all seem familiar."""

    later: tuple[float, float] | None = None
    """The time that the later half covers, if the reference has timestamps."""

    @staticmethod
    def of(times: Floats) -> "Halves":
        dated = times[np.isfinite(times)]
        return Halves((float(np.median(dated)), float(dated.max())) if 2 * len(dated) > len(times) else None)

    def in_later(self, times: Floats) -> Flags:
        if self.later:
            return (times > self.later[0]) & (times <= self.later[1])
        return np.asarray(np.isnan(times) & (np.arange(len(times)) // _UNDATED_RUN % 2 == 1))


@dataclass(frozen=True)
class Vocabulary:
    common: dict[str, int] = field(default_factory=dict)
    """The values that are counted one by one, with their keys."""
    buckets: int = 0
    """There are none where one value after another takes over in the reference too, as a date does."""
    weight: float = 1
    """Of a row as evidence. It is less where a customer's rows come together."""
    format: Format | None = None
    halves: Halves = Halves()
    kept: tuple[bytes, bytes] = (b"", b"")
    """The sorted keys of the earlier half's values, and of the later half's. Empty if values do not recur."""
    familiar: float = 0
    """The share of rows whose value is among those."""
    block: int = 0
    duplicates: float = 0
    """The share of the rows in a `block` of so many that repeat an earlier one's value by chance."""


def steady_values(feature: Feature, times: Floats, most: int, fewest: float) -> dict[str, int]:
    """The commonest values with their keys, but for those that come and go."""
    keys, later = feature.keys, Halves.of(times).in_later(times)
    distinct, first, counts = np.unique(keys, return_index=True, return_counts=True)
    found, share = {}, later[keys >= 0].mean() if (keys >= 0).any() else 0
    for at in np.argsort(-counts * (distinct >= 0), kind="stable")[:most].tolist():
        if distinct[at] >= 0 and counts[at] >= fewest:
            own = later[keys == distinct[at]].mean()
            if own >= _STEADY * share and 1 - own >= _STEADY * (1 - share):
                found[feature.spell(int(first[at]))] = int(distinct[at])
    return found


def recurrence(feature: Feature, times: Floats) -> tuple[Halves, tuple[bytes, bytes], float]:
    """The halves of a reference, the keys kept of each, and the share of rows that the other half makes familiar."""
    keys, halves, kept = feature.keys, Halves.of(times), []
    later = halves.in_later(times)
    for half in (~later, later):
        distinct, counts = np.unique(keys[half & (keys >= 0)], return_counts=True)
        kept.append(np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_KEPT]]).astype("<u4").tobytes())
    both = kept[0], kept[1]
    return halves, both, float(_familiar(keys, later, both).sum() / max((keys >= 0).sum(), 1))


def vocabulary_of(feature: Feature, times: Floats, common: dict[str, int], closed: bool, written: bool) -> Vocabulary:
    """A `closed` feature has every new value counted already. One that is `written` has a format worth watching."""
    keys = np.where(np.isin(feature.keys, list(common.values())), -1, feature.keys)
    counts = np.unique(keys[keys >= 0], return_counts=True)[1]
    rest, burst = counts.sum() / (feature.keys >= 0).sum(), largest_burst(keys, times)
    buckets = 0 if burst is None else round(BUCKETS * rest) if closed else max(math.ceil(BUCKETS * rest), 1)
    halves, kept, familiar = recurrence(feature, times)
    lasts = halves.later is None or halves.later[1] - np.nanmin(times) >= _SHORTEST
    recurs = familiar >= _RECURRING and lasts and burst is not None
    # Without timestamps, nothing says how often a customer's rows share a window.
    chance = (counts * (counts - 1)).sum() / max(counts.sum(), 1) ** 2 if recurs and halves.later else 0
    block = min(int(2 * _DUPLICATES / chance), _BLOCK[1]) if 0 < chance <= 2 * _DUPLICATES / _BLOCK[0] else 0
    return Vocabulary(
        common,
        buckets,
        min(_BURST_ROWS / (burst or _BURST_ROWS), 1),
        Format.of(feature) if written and not closed else None,
        halves,
        kept if recurs and not closed else (b"", b""),
        familiar if recurs and not closed else 0,
        block,
        float(chance * block / 2),
    )


def count_vocabulary(
    name: str, feature: Feature, known: Vocabulary, groups: Groups, times: Floats, counted: Collection[str] = ()
) -> dict[Column, Floats]:
    """The common values that are `counted` elsewhere get no column here."""
    keys, weight, common = feature.keys, known.weight, np.array(list(known.common.values()), np.int64)
    valid, places = groups.count(keys >= 0), places_in(keys, common)
    rest, sums = (keys >= 0) & (places < 0), dict[Column, Floats]({("weighed", name): weight * valid})
    if known.common and not counted:
        sums |= zip([("is", name, value) for value in known.common], groups.table(places, len(common)), strict=True)
    if known.buckets:
        table = groups.table(np.where(rest, keys % known.buckets, -1), known.buckets)
        sums |= zip(bucket_columns(name, known), weight * table, strict=True)
        full = table >= np.maximum(MIN_ROWS_SHOWN, 2 * valid / BUCKETS)
        sums |= _named(name, feature, rest & full[keys % known.buckets, groups.codes], groups) if full.any() else {}
    if known.format:
        sums["reformatted", name] = weight * groups.count(known.format.departures(feature))
    if known.familiar:
        sums["familiar", name] = weight * groups.count(_familiar(keys, known.halves.in_later(times), known.kept))
    if known.block:
        sums["duplicates", name], sums["compared", name] = weight * _duplicates(keys, rest, groups, known.block)
    return sums


def bucket_columns(name: str, known: Vocabulary) -> list[Column]:
    return [("bucket", name, str(bucket)) for bucket in range(known.buckets)]


def places_in(keys: Ints, among: Ints) -> Ints:
    """Each key's place among others, or -1.

    >>> places_in(np.array([7, 3, 5]), np.array([7, 5])).tolist()
    [0, -1, 1]
    """
    if not len(among):
        return np.full(len(keys), -1)
    order = np.argsort(among, kind="stable")
    places = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[places] == keys, places, -1)


def _familiar(keys: Ints, later: Flags, kept: tuple[bytes, bytes]) -> Flags:
    found = np.zeros(len(keys), bool)
    for rows, other in zip((later, ~later), kept, strict=True):
        if other and rows.any():
            found[rows] = places_in(keys[rows], np.frombuffer(other, "<u4").astype(np.int64)) >= 0
    return found


def _named(name: str, feature: Feature, among: Flags, groups: Groups) -> dict[Column, Floats]:
    """Counts of the values that have enough rows in one group to be shown."""
    rows, named = np.flatnonzero(among), dict[Column, Floats]()
    _, first, counts = np.unique(groups.codes[rows] << 32 | feature.keys[rows], return_index=True, return_counts=True)
    shown = counts >= MIN_ROWS_SHOWN
    for row, count in zip(rows[first[shown]].tolist(), counts[shown].tolist(), strict=True):
        named.setdefault(("top", name, feature.spell(row)[:80]), np.zeros(groups.size))[groups.codes[row]] += count
    return most_named(named)


def _duplicates(keys: Ints, among: Flags, groups: Groups, size: int) -> Floats:
    """By group: the rows that repeat a value within a block, and the rows compared. A short block counts by its pairs
    of rows, so that the share does not follow the volume. A customer who comes straight back is no duplicate.
    """
    rows = np.flatnonzero(among & (np.diff(keys, prepend=-1) != 0))
    codes = groups.codes[rows]
    starts = (np.arange(len(rows)) - np.searchsorted(codes, codes)) % size == 0
    blocks = starts.cumsum() - 1
    sizes, distinct = np.bincount(blocks), np.bincount(np.unique(blocks << 32 | keys[rows]) >> 32)
    compared, own = sizes * (sizes - 1) / size, Groups(codes[starts], groups.size)
    return np.array([own.sum(np.minimum(sizes - distinct, compared)), own.sum(compared)])
