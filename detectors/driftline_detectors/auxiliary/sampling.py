"""Samples that depend on what rows hold, and not on the order in which they came."""

import zlib

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summaries import Groups

_FEATURES_MIXED = 4  # So many features go into a row's hash, beside its time and outputs.
_CELL_FEATURES = 20  # In a training sample, a row counts as having at least this many features.


def _digests(rows: Rows) -> NDArray[np.uint64]:
    features = [rows.features[name] for name in sorted(rows.features)[:_FEATURES_MIXED]]
    columns: list[Floats | Categorical | None] = [rows.times, rows.score, rows.prediction]
    digest = np.zeros(len(rows), np.uint64)
    for column in columns + [feature.text if feature.numbers is None else feature.numbers for feature in features]:
        if isinstance(column, Categorical):
            column = np.array([*(zlib.crc32(name.encode()) for name in column.names), 0], float)[column.codes]
        if column is not None:
            digest = (digest ^ np.where(np.isnan(column), 0, column).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(32)
    return digest * np.uint64(0xD6E8FEB86659FD93)


def shuffled(rows: Rows, most: int) -> Ints:
    """At most so many rows, in no meaningful order."""
    order = np.argsort(_digests(rows), kind="stable")
    return order[_evenly(np.arange(len(order)), len(order), most)]


def training_sample(rows: Rows, cells: int) -> Ints:
    """As many shuffled rows as fit in a matrix of so many cells."""
    return shuffled(rows, cells // max(len(rows.features), _CELL_FEATURES))


def thinned(rows: Rows, groups: Groups, most: int) -> Ints:
    """At most so many rows of each group, in their own order."""
    sizes = np.bincount(groups.codes, minlength=groups.size)
    if sizes.max(initial=0) <= most:
        return np.arange(len(rows))
    order = np.argsort((groups.codes << 40) | (_digests(rows) >> np.uint64(24)).astype(np.int64))
    codes = groups.codes[order]
    return np.sort(order[_evenly(np.arange(len(order)) - (sizes.cumsum() - sizes)[codes], sizes[codes], most)])


def sampled(rows: Rows, groups: Groups, chosen: Ints) -> tuple[Rows, Groups]:
    """The `chosen` rows, which must be in order. Nothing is copied if they are all of them."""
    return (rows, groups) if len(chosen) == len(rows) else (rows[chosen], Groups(groups.codes[chosen], groups.size))


def _evenly(ranks: Ints, among: Ints | int, most: int) -> Ints:
    """Evenly spaced ranks rather than the first, so that identical rows get their fair share."""
    return np.flatnonzero((ranks + 1) * most // among > ranks * most // among)
