"""A model that predicts a number."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, bounded, moments
from driftline_detectors.tasks.base import TASKS, ObservedOutputs, Target, Task

_NUMERIC = 0.98  # At least this share of a regression model's outputs are numbers.
# The rest tell whole numbers that are amounts from whole numbers that are classes.
_MOST_CLASSES = 200  # More different values than this are amounts.
_SCATTERED = 1.5  # Class indexes have few gaps. Values whose range is this many times their number are amounts,
_MANY_VALUES = 20  # if there are more than this many,
_DISTINCT = 0.8  # or if this share of the rows have a value of their own.
_FEWEST_FOR_A_SHAPE = 10  # With more values than this, the two tests below are tried as well.
_CLOSE = 0.5  # Amounts miss by a little: wrong predictions correlate with their labels by more than this.
_PEAK_MARGIN = 0.1  # Amounts have one peak, which is at least this share of the values from either end,
_PEAK_ROUGHNESS = 3  # whose counts rise and fall by less than this many times its height in all,
_PEAK_HEIGHT = 10  # and which is this many times as common as the rarest value.


@TASKS.register
class Regression(Task):
    name, title, output_kind, output_name = "regression", "Regression", "numbers", "prediction"
    is_numeric = True

    def recognises(self, observed: ObservedOutputs) -> bool:
        if observed.probabilities or not (values := observed.values):
            return False
        numbers, counts = _numbers(values), np.array([observed.counts[name] for name in values])
        numeric = ~np.isnan(numbers)
        if not numeric.any() or counts[numeric].sum() < _NUMERIC * counts.sum():
            return False
        numbers, size = numbers[numeric], int(numeric.sum())
        scattered = np.ptp(numbers) + 1 > _SCATTERED * size
        varied = size > _MANY_VALUES or (size > 2 and size > _DISTINCT * counts.sum())
        shaped = observed.closeness > _CLOSE or _is_peaked(counts[numeric][np.argsort(numbers)])
        amounts = size > _MOST_CLASSES or (scattered and varied) or (size > _FEWEST_FOR_A_SHAPE and shaped)
        return bool(amounts or (numbers % 1).any())

    def read(self, values: Categorical, rename: Callable[[str], str] | None) -> Floats:
        return np.append(_numbers(values.names), np.nan)[values.codes]

    def errors(self, rows: Rows) -> Floats:
        return np.abs(_signed_errors(rows))

    def output_sums(self, rows: Rows, groups: Groups, schema: Schema) -> dict[Column, Floats]:
        return moments("prediction", np.asarray(rows.prediction), groups)

    def label_sums(self, rows: Rows, groups: Groups, target: Target, schema: Schema) -> dict[Column, Floats]:
        error = _signed_errors(rows)
        sums = moments("error", error, groups) | moments("miss", self.errors(rows), groups)
        return sums | {("under",): groups.count(error < 0)} | moments("outcome", np.asarray(rows.label), groups)


def _numbers(texts: Sequence[str]) -> Floats:
    """NaN for what is not a finite number."""
    numbers = np.asarray(pd.to_numeric(np.array([*texts, None], object), errors="coerce"), float)[:-1]
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _signed_errors(rows: Rows) -> Floats:
    return bounded(np.asarray(rows.prediction)) - bounded(np.asarray(rows.label))


def _is_peaked(counts: Floats) -> bool:
    central = _PEAK_MARGIN < counts.argmax() / len(counts) < 1 - _PEAK_MARGIN
    smooth = np.abs(np.diff(counts)).sum() < _PEAK_ROUGHNESS * np.ptp(counts)
    return bool(central and smooth and counts.max() > _PEAK_HEIGHT * counts.min())
