"""A model's features as one matrix, and which of their values are familiar from the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.features.rounding import denoised
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Feature, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import commonest

Matrix = NDArray[np.float32]

LARGEST = 1e30  # Numbers stop here, so that they fit a float32.
_MOST_CATEGORIES = 200  # Rarer categories share one code.
_KNOWN_TAIL, _CORE_TAIL = 0.001, 0.025  # The share of rows beyond each end of an input's known and core range.
_MOST_FLAGS = 20  # In `coordinates`, rarer categories share one flag,
_CORE_WIDTH, _FURTHEST = 4, 10  # a number's core range is this wide, and no value is further than this from its middle.


@dataclass(frozen=True)
class ValueRange:
    """The values of all but a few rows. A category's code is its rank, so its common ones are a range too."""

    low: float
    high: float
    gaps: bool
    """Whether missing values are usual."""


@dataclass(frozen=True)
class Input:
    name: str
    categories: dict[str, int] | None
    """The code of each, commonest first. Any other has the next code."""
    known: ValueRange
    core: ValueRange
    clock: bool


def inputs_of(reference: Rows, schema: Schema) -> list[Input]:
    inputs = []
    for name, feature in sorted(reference.features.items()):
        if (spec := schema.specs.get(name)) and spec.binned:
            names = _by_rank(feature) if spec.kind == "category" else None
            values = _as_matrix([_values(feature, names, len(reference))], len(reference))[:, 0]
            if len(present := np.sort(values[~np.isnan(values)])):
                gaps, ranked = (len(values) - len(present)) / len(values), names is not None
                known, core = (_range(present, tail, gaps, ranked) for tail in (_KNOWN_TAIL, _CORE_TAIL))
                inputs.append(Input(name, names, known, core, bool(spec.clocks)))
    return inputs


def matrix_of(rows: Rows, inputs: list[Input], *more: Floats) -> Matrix:
    """A column for each input, and then these others. A value that is missing or not finite is NaN."""
    size = len(rows)
    return _as_matrix([*(_values(rows.features.get(c.name), c.categories, size) for c in inputs), *more], size)


def inside(matrix: Matrix, ranges: Sequence[ValueRange]) -> Flags:
    """For each row and each of the first columns, whether the value is in that column's range."""
    low, high, gaps = np.array([(each.low, each.high, each.gaps) for each in ranges], np.float32).reshape(-1, 3).T
    values = matrix[:, : len(ranges)]
    return np.asarray(((values >= low) & (values <= high)) | (np.isnan(values) & (gaps > 0)))


def coordinates(rows: Rows, inputs: list[Input]) -> Matrix:
    """Points between which distance makes sense: numbers scaled by their usual range, and a flag for each category."""
    inputs, columns = [column for column in inputs if not column.clock], []
    for column, values in zip(inputs, matrix_of(rows, inputs).T.astype(float), strict=True):
        columns.append(np.isnan(values) * 1.0)
        if column.categories is None:
            low, high = column.core.low, column.core.high
            scaled = _CORE_WIDTH * (values - (low + high) / 2) / (high - low or 1)
            columns.append(np.clip(np.nan_to_num(scaled), -_FURTHEST, _FURTHEST))
        else:
            flags = min(len(column.categories), _MOST_FLAGS)
            columns += [(np.minimum(values, flags) == code) * 1.0 for code in range(flags + 1)]
    return np.array(columns, np.float32).reshape(len(columns), len(rows)).T


def _by_rank(feature: Feature) -> dict[str, int]:
    counts = dict(zip(feature.categories.names, feature.categories.counts().tolist(), strict=True))
    names = sorted(set(commonest(feature.categories, _MOST_CATEGORIES)), key=lambda name: (-counts[name], name))
    return {name: rank for rank, name in enumerate(names)}


def _values(feature: Feature | None, ranks: dict[str, int] | None, size: int) -> Floats:
    if feature and ranks is not None and len((found := feature.categories).codes):
        return np.array([ranks.get(name, len(ranks)) for name in found.names] + [np.nan])[found.codes]
    if feature is None or feature.numbers is None:
        return np.full(size, np.nan)
    # Trees split at the very values that they were trained on, so 2.9999999 must be read as 3.
    with np.errstate(invalid="ignore"):
        return denoised(feature.numbers)


def _as_matrix(columns: list[Floats], size: int) -> Matrix:
    matrix = np.empty((len(columns), size), np.float32)
    step = max(100_000 // max(size, 1), 1)  # Many short columns at once are quick, and few long ones need no memory.
    for first in range(0, len(columns), step):
        some = np.array(columns[first : first + step], float)
        matrix[first : first + step] = np.where(np.isinf(some), np.nan, some.clip(-LARGEST, LARGEST))
    return matrix.T


def _range(ordered: Matrix, tail: float, gaps: float, ranked: bool) -> ValueRange:
    low, high = np.quantile(ordered, [0 if ranked else tail, 1 - tail], method="inverted_cdf").tolist()
    return ValueRange(low, high, gaps > tail)
