"""A metric over weighted rows, with the part that every row has in its error (the delta method).

Two versions are compared through these, because rows that share an id are not independent.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Rows
from driftline_detectors.tasks import Target

_SCORED = 0.9  # The share of rows that must have a probability, for probabilities to be compared.


@dataclass(frozen=True)
class Influence:
    value: float
    by_row: Floats
    """How far each row moves the value. Their squares add up to its variance."""
    step: float
    """How far one more error could move it. This keeps an interval open while no error has been seen."""


@dataclass(frozen=True)
class WeightedRows:
    """Rows that all have a label."""

    rows: Rows
    target: Target
    weights: Floats
    error_size: float = 1
    """How large a usual error is."""

    @cached_property
    def errors(self) -> Floats:
        return self.target.kind.errors(self.rows)

    @cached_property
    def class_counts(self) -> dict[str, int]:
        label = self.rows.classes[1]
        return dict(zip(label.names, label[self.weights > 0].counts().tolist(), strict=True))

    @cached_property
    def probabilities(self) -> dict[str, Floats]:
        """For each class, if nearly all rows with that label and nearly all without it have one."""
        usable = {}
        for name, chance in self.target.kind.probabilities(self.rows, self.target).items():
            actual, scored = self.labelled_as(name), ~np.isnan(chance)
            if all(self.weights @ (side & scored) > _SCORED * (self.weights @ side) for side in (actual, ~actual)):
                usable[name] = chance
        return usable

    def labelled_as(self, name: str) -> Flags:
        return self.rows.classes[1].equals(name)


def weighted_mean(values: Floats, weights: Floats, error_size: float = 1) -> Influence:
    shares = weights / weights.sum()
    value = float(shares @ values)
    return Influence(value, shares * (values - value), error_size * float(shares.max()))


def mean_over_classes(parts: Iterable[Influence]) -> Influence:
    """They are taken one at a time, since each holds a number for every row."""
    count, total = 0, Influence(0, np.zeros(1), 0)
    for each in parts:
        count += 1
        total = Influence(total.value + each.value, total.by_row + each.by_row, max(total.step, each.step))
    return Influence(total.value / count, total.by_row / count, total.step / count)
