"""What every auxiliary model does, and how it samples its rows."""

import zlib
from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.tasks import Target

BASELINE_ROWS = 40_000  # The most rows from which a model's usual sums are taken.
_FEATURES_MIXED = 4  # So many features go into a row's hash, beside its time and outputs.
_CELL_FEATURES = 20  # In a training sample, a row counts as having at least this many features.


class AuxiliaryModel(ABC):
    """A subclass is a frozen dataclass of plain data and arrays, so that it can be stored."""

    measures: ClassVar[tuple[str, ...]]
    """The kinds of its columns that findings can be about."""
    sliceable: ClassVar[bool] = True
    """Whether it means anything that a change in them is concentrated in one slice of the rows."""

    @classmethod
    @abstractmethod
    def fit(cls, reference: Rows, schema: Schema, target: Target) -> Self | None:
        """None if there is too little to learn from."""

    @abstractmethod
    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        """What it adds to the window summaries."""

    @abstractmethod
    def parts(self, rows: Rows, column: Column) -> Floats:
        """Each row's part in a column of its `measures`; NaN for a row that does not count."""

    def baseline_rows(self, reference: Rows) -> Rows:
        """The rows of the reference that show what its sums usually are."""
        return reference[shuffled(reference, BASELINE_ROWS)]

    def summarise_baseline(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        """As `summarise`, for rows that it may have been fitted on."""
        return self.summarise(rows, groups)

    def can_blame(self, feature: str) -> bool:
        """Whether a change in its `measures` may be traced to this feature."""
        return True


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
    """At most so many rows. The sample depends on what rows hold, and not on the order in which they came."""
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
