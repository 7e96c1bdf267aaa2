"""A model of the model, fitted on its logged inputs and outputs. It says what drives the model, and if that changes.

It knows the model only as well as its fidelity says, and only through the features that are logged. Blind to a new
model that differs from the old by less than the surrogate does, or only on unusual inputs.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from driftline_detectors.auxiliary.base import AuxiliaryModel, sampled, thinned, training_sample
from driftline_detectors.auxiliary.estimator import log_odds
from driftline_detectors.auxiliary.inputs import LARGEST, Input, Matrix, inputs_of, inside, matrix_of
from driftline_detectors.auxiliary.trees import Trees
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, commonest
from driftline_detectors.tasks import Target

FEWEST_ROWS = 500
FAITHFUL = 0.8  # With less fidelity than this, nothing is concluded from it.
MATTERS = 0.02  # The least importance of a feature that the model is said to use.
_MOST_CELLS = 600_000  # Rows times features that it is trained and tested on.
_HELD_OUT = 3  # One row in so many is kept for the test.
_SAMPLE = 500  # The most rows of a window that are compared with it.
_MOST_CLASSES = 20  # Rarer classes count as one.
_MOST_TREES, _FEWEST_ROUNDS = 120, 20  # Each round grows a tree for every class.
_TREES = {"max_depth": 5, "eta": 0.25}
_IMPORTANCE_ROWS = 150  # Importance is the mean size of the Shapley values of so many rows.
_MARGIN_QUANTILE, _LEAST_MARGIN = 0.97, 0.1  # The margin is this quantile of its errors, or so many deviations.


def split(reference: Rows) -> tuple[Rows, Rows]:
    """The rows to learn from, and those that show how well that went."""
    order = training_sample(reference, _MOST_CELLS)
    held = np.arange(len(order)) % _HELD_OUT == 0
    return reference[order[~held]], reference[order[held]]


@dataclass(frozen=True)
class Surrogate(AuxiliaryModel):
    measures: ClassVar = ("departed",)

    output: str
    """What it imitates: the `log_odds` of the score, a regression model's `prediction`, or the `class`."""
    inputs: list[Input]
    classes: list[str]
    scale: tuple[float, float]
    trees: Trees
    fidelity: float = 0
    """On rows held out: R squared or, for classes, Cohen's kappa. 1 is a perfect imitation, and 0 none."""
    importance: dict[str, float] = field(default_factory=dict)
    margin: float = 0.5
    """An output further than this from the surrogate's has departed from it."""

    @classmethod
    def fit(cls, reference: Rows, schema: Schema, target: Target) -> Self | None:
        rows, held = split(reference)
        output = "class" if target.kind.has_classes else "prediction"
        output = "log_odds" if target.positive and np.isfinite(rows.score).sum() > len(rows) / 2 else output
        classes = sorted(commonest(rows.classes[0], _MOST_CLASSES)) if output == "class" else []
        rows, held = (some[~np.isnan(_outputs(some, output, classes))] for some in (rows, held))
        wanted = _outputs(rows, output, classes)
        if len(rows) + len(held) < FEWEST_ROWS or not wanted.std() or not (inputs := inputs_of(rows, schema)):
            return None
        scale = (0.0, 1.0) if classes else (float(wanted.mean()), float(wanted.std()))
        settings = {"objective": "multi:softmax", "num_class": int(wanted.max()) + 1} if classes else {}
        rounds, wanted = max(_MOST_TREES // max(len(classes), 1), _FEWEST_ROUNDS), (wanted - scale[0]) / scale[1]
        trees = Trees.grown(matrix_of(rows, inputs), inputs, wanted, None, rounds, **_TREES, **settings)
        return cls(output, inputs, classes, scale, trees)._tested(held)

    def _tested(self, held: Rows) -> Self:
        matrix, real = matrix_of(held, self.inputs), _outputs(held, self.output, self.classes)
        guess = self._imitate(matrix)
        if self.classes:
            missed = (real != guess).mean()
            by_chance = 1 - sum((real == c).mean() * (guess == c).mean() for c in set(real))
        else:
            missed, by_chance = ((real - guess) ** 2).mean(), real.var()
        fidelity = 1 - missed / by_chance if by_chance else 0
        weights = np.abs(self.explain(held[np.arange(min(len(held), _IMPORTANCE_ROWS))])[1]).sum(axis=0)
        importance = {column.name: float(weights[at] / (weights.sum() or 1)) for at, column in enumerate(self.inputs)}
        tested = replace(self, fidelity=max(float(fidelity), 0), importance=importance)
        if self.classes or not (familiar := tested._familiar(matrix)).any():
            return tested
        margin = float(np.quantile(np.abs(guess - real)[familiar], _MARGIN_QUANTILE))
        return replace(tested, margin=max(margin, _LEAST_MARGIN * self.scale[1]))

    def explain(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each row's base value and each input's Shapley value. For classes, towards the one that was predicted."""
        values = self.trees.shapley_values(matrix_of(rows, self.inputs))
        outputs = np.nan_to_num(_outputs(rows, self.output, self.classes)) if self.classes else np.zeros(len(rows))
        own = values[np.arange(len(rows)), np.minimum(outputs, values.shape[1] - 1).astype(int)] * self.scale[1]
        return own[:, -1] + self.scale[0], own[:, :-1]

    def parts(self, rows: Rows, column: Column) -> Floats:
        """Whether each row's output departs from the surrogate's; NaN unless its inputs are familiar."""
        matrix, real = matrix_of(rows, self.inputs), _outputs(rows, self.output, self.classes)
        departs, usable = np.full(len(rows), np.nan), self._familiar(matrix) & ~np.isnan(real)
        if usable.any():
            departs[usable] = np.abs(self._imitate(matrix[usable]) - real[usable]) > self.margin
        return departs

    def baseline_rows(self, reference: Rows) -> Rows:
        return split(reference)[1]

    def can_blame(self, feature: str) -> bool:
        """Any two models differ more in some ranges of their inputs than in others, so only unused features count."""
        return self.importance.get(feature, 0) < MATTERS

    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        if self.fidelity < FAITHFUL:
            return {}
        rows, groups = sampled(rows, groups, thinned(rows, groups, _SAMPLE))
        departs = self.parts(rows, ("departed",))
        return {("departed",): groups.sum(departs), ("familiar",): groups.count(~np.isnan(departs))}

    def _imitate(self, matrix: Matrix) -> Floats:
        return self.trees.predict(matrix) * self.scale[1] + self.scale[0]

    def _familiar(self, matrix: Matrix) -> Flags:
        """Well inside what it has seen of every feature that matters, and within the range of all the others."""
        ranges = [c.core if self.importance.get(c.name, 1) >= MATTERS else c.known for c in self.inputs]
        return np.asarray(inside(matrix, ranges).all(axis=1))


def _outputs(rows: Rows, output: str, classes: list[str]) -> Floats:
    if output == "log_odds":
        return log_odds(rows.score)
    if not isinstance(rows.prediction, Categorical):
        return np.clip(rows.prediction, -LARGEST, LARGEST)
    codes = rows.prediction.coded_as(classes)
    return np.where(rows.prediction.codes < 0, np.nan, np.where(codes < 0, len(classes), codes))
