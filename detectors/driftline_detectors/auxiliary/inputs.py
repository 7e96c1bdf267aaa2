"""A model's features as one matrix, and which of their values a reference has made familiar."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.finding import Flags
from driftline_detectors.rows import Rows
from driftline_detectors.summaries import commonest
from driftline_detectors.summarise import Schema

Matrix = NDArray[np.float32]

_MOST_CATEGORIES = 200
_MOST_FLAGS = 20
_HUGE = 1e30  # It must fit a float32.


@dataclass(frozen=True)
class Range:
    """The values of all but a few rows. A category's code is its rank, so its common ones are a range too."""

    low: float
    high: float
    gaps: bool

    def holds(self, values: Matrix) -> Flags:
        return np.where(np.isnan(values), self.gaps, (values >= self.low) & (values <= self.high))


@dataclass(frozen=True)
class Input:
    name: str
    categories: list[str] | None
    """Commonest first. Any other has the next code."""
    known: Range
    core: Range
    clock: bool

    def values(self, rows: Rows) -> Matrix:
        return _values(rows, self.name, self.categories)


def inputs_of(reference: Rows, schema: Schema) -> list[Input]:
    inputs = []
    for name in sorted(reference.features):
        shape = schema.specs.get(name)
        if shape and shape.watched:
            words = reference.features[name].categories if shape.kind == "category" else None
            counts = dict(zip(words.names, words.counts().tolist(), strict=True)) if words else {}
            names = sorted(commonest(words, _MOST_CATEGORIES), key=lambda n: (-counts[n], n)) if words else None
            values = _values(reference, name, names)
            if not np.isnan(values).all():
                known, core = (_range(values, tail, names is not None) for tail in (0.001, 0.025))
                inputs.append(Input(name, names, known, core, bool(shape.clocks)))
    return inputs


def matrix_of(rows: Rows, inputs: list[Input]) -> Matrix:
    matrix = np.empty((len(rows), len(inputs)), np.float32, order="F")
    for place, column in enumerate(inputs):
        matrix[:, place] = column.values(rows)
    return matrix


def _values(rows: Rows, name: str, categories: list[str] | None) -> Matrix:
    feature = rows.features.get(name)
    if feature and categories is not None and len((words := feature.categories).codes):
        codes = words.coded_as(categories)
        return np.where(words.codes < 0, np.nan, np.where(codes < 0, len(categories), codes)).astype(np.float32)
    if feature is None or feature.numbers is None:
        return np.full(len(rows), np.nan, np.float32)
    return np.where(np.isfinite(feature.numbers), np.clip(feature.numbers, -_HUGE, _HUGE), np.nan).astype(np.float32)


def _range(values: Matrix, tail: float, ranked: bool) -> Range:
    low, high = np.nanquantile(values, [0 if ranked else tail, 1 - tail], method="inverted_cdf").tolist()
    return Range(low, high, bool(np.isnan(values).mean() > tail))


def coordinates(rows: Rows, inputs: list[Input]) -> Matrix:
    """Points between which distance makes sense: numbers scaled by their usual range, and a flag for each category."""
    columns = []
    for column in (column for column in inputs if not column.clock):
        values, (low, high) = column.values(rows).astype(float), (column.core.low, column.core.high)
        columns.append(np.isnan(values) * 1.0)
        if column.categories is None:
            columns.append(np.clip(np.nan_to_num(4 * (values - (low + high) / 2) / (high - low or 1)), -10, 10))
        else:
            flags = min(len(column.categories), _MOST_FLAGS)
            columns += [(np.minimum(values, flags) == code) * 1.0 for code in range(flags + 1)]
    return np.array(columns, np.float32).reshape(len(columns), len(rows)).T
