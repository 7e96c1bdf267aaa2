"""The differences between two versions' metrics, with intervals that may be looked at again after every row.

An ordinary 95% interval, looked at every minute, sooner or later parts from zero by chance. These are confidence
sequences (Robbins' normal mixture, with the variance estimated), which hold at all sample sizes at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Ints
from driftline_detectors.metrics import METRICS, Metric
from driftline_detectors.metrics.influence import WeightedRows
from driftline_detectors.wording import number

LONGEST_CLASS = 80
"""The characters of a class's name that a reason quotes."""
_MIXTURE_ROWS = 100  # Makes the bound tightest at about a thousand labels.


@dataclass(frozen=True)
class Difference:
    metric: str
    baseline: float
    candidate: float
    difference: float
    """The candidate's value less the baseline's."""
    interval: tuple[float, float]
    margin: float
    """A difference smaller than this does not matter."""
    standard_error: float
    classes: tuple[str, ...] = ()
    """The classes that it is about, if not all."""

    @property
    def gains(self) -> tuple[float, float]:
        """The least and the most by which the candidate is better."""
        low, high = self.interval
        return (low, high) if METRICS[self.metric].direction > 0 else (-high, -low)

    def __str__(self) -> str:
        name = METRICS[self.metric].phrase
        if METRICS[self.metric].range != (0, 1):
            low, high = map(number, self.interval)
            return (
                f"{name} is {number(self.candidate)} against {number(self.baseline)} (a difference of {low} to {high})"
            )
        if len(self.classes) == 1:
            name = f"the {name} of class {self.classes[0][:LONGEST_CLASS]}"
        elif self.classes:
            name = f"the mean {name} of the {len(self.classes)} rarer classes"
        low, high = (f"{100 * min(max(edge, -1), 1):+.1f}" for edge in self.interval)
        return f"{name} is {self.candidate:.1%} against {self.baseline:.1%} (a difference of {low} to {high} points)"


@dataclass(frozen=True)
class Contrast:
    baseline: WeightedRows
    candidate: WeightedRows
    units: Ints
    """For the baseline's rows and then the candidate's: small numbers that are equal for rows with the same id."""
    ids: int
    """Labelled, of the version that has fewer."""

    def test(self, metric: Metric, chance: float, classes: Sequence[str] = (), rows: int | None = None) -> Difference:
        """`chance` is that of a false verdict. `rows` are those that decide the metric, if not all do."""
        old, new = metric.influence(self.baseline, classes), metric.influence(self.candidate, classes)
        # Summed by id before squaring: shadow pairs cancel, and a customer who comes often counts once.
        by_id = np.bincount(self.units, np.r_[-old.by_row, new.by_row])
        error = math.sqrt(np.square(by_id).sum() + 2 * max(old.step, new.step) ** 2)
        share = min(rows or self.ids, self.ids) / _MIXTURE_ROWS
        width = error * math.sqrt((1 + 1 / share) * (math.log1p(share) - 2 * math.log(chance)))
        gap, margin = new.value - old.value, metric.margin(old.value)
        return Difference(metric.name, old.value, new.value, gap, (gap - width, gap + width), margin, error)
