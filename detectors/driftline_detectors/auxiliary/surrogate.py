"""A model of the model, fitted on its logged inputs and outputs. It says what drives the model, and if that changes.

It knows the model only as well as its fidelity says, and only through the features that are logged. Blind to a new
model that differs from the old by less than the surrogate does, or only on unusual inputs.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.auxiliary.cells import log_odds
from driftline_detectors.auxiliary.inputs import Input, Matrix, inputs_of, matrix_of
from driftline_detectors.auxiliary.sampling import shuffled, thinned
from driftline_detectors.auxiliary.trees import Trees
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summaries import Column, Groups, commonest
from driftline_detectors.summarise import Schema
from driftline_detectors.tasks.target import Target

FEWEST_ROWS = 500
FAITHFUL = 0.8
MATTERS = 0.02
"""The least importance of a feature that the model is said to use."""
_MOST_CELLS = 600_000
_SAMPLE = 500
_MOST_CLASSES = 20


def split(reference: Rows) -> tuple[Rows, Rows]:
    """The rows to learn from, and those that show how well that went."""
    order = shuffled(reference, _MOST_CELLS // max(len(reference.features), 20))
    held = np.arange(len(order)) % 3 == 0
    return reference[order[~held]], reference[order[held]]


@dataclass(frozen=True)
class Surrogate:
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

    @staticmethod
    def fit(reference: Rows, schema: Schema, target: Target) -> "Surrogate | None":
        rows, held = split(reference)
        output = "prediction" if target.task == "regression" else "class"
        output = "log_odds" if target.positive and np.isfinite(rows.score).sum() > len(rows) / 2 else output
        words = rows.prediction if output == "class" and isinstance(rows.prediction, Categorical) else None
        classes = sorted(commonest(words, _MOST_CLASSES)) if words else []
        rows, held = (some[~np.isnan(_outputs(some, output, classes))] for some in (rows, held))
        wanted = _outputs(rows, output, classes)
        if len(rows) + len(held) < FEWEST_ROWS or not wanted.std() or not (inputs := inputs_of(rows, schema)):
            return None
        scale = (0.0, 1.0) if classes else (float(wanted.mean()), float(wanted.std()))
        settings = {"objective": "multi:softmax", "num_class": int(wanted.max()) + 1} if classes else {}
        rounds, wanted = max(120 // max(len(classes), 1), 20), (wanted - scale[0]) / scale[1]
        trees = Trees.grown(matrix_of(rows, inputs), inputs, wanted, None, rounds, max_depth=5, eta=0.25, **settings)
        return Surrogate(output, inputs, classes, scale, trees)._tested(held)

    def _tested(self, held: Rows) -> "Surrogate":
        matrix, real = matrix_of(held, self.inputs), _outputs(held, self.output, self.classes)
        guess, weights = (
            self._imitate(matrix),
            np.abs(self.explain(held[np.arange(min(len(held), 150))])[1]).sum(axis=0),
        )
        if self.classes:
            missed, by_chance = (
                (real != guess).mean(),
                1 - sum((real == c).mean() * (guess == c).mean() for c in set(real)),
            )
        else:
            missed, by_chance = ((real - guess) ** 2).mean(), real.var()
        fidelity = 1 - missed / by_chance if by_chance else 0
        shares = (weights / (weights.sum() or 1)).tolist()
        importance = {column.name: share for column, share in zip(self.inputs, shares, strict=True)}
        tested = replace(self, fidelity=max(float(fidelity), 0), importance=importance)
        if self.classes or not (familiar := tested._familiar(matrix)).any():
            return tested
        return replace(
            tested, margin=max(float(np.quantile(np.abs(guess - real)[familiar], 0.97)), 0.1 * self.scale[1])
        )

    def explain(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each row's base value and each input's Shapley value. For classes, towards the one that was predicted."""
        values = self.trees.shapley_values(matrix_of(rows, self.inputs))
        outputs = np.nan_to_num(_outputs(rows, self.output, self.classes)) if self.classes else np.zeros(len(rows))
        own = values[np.arange(len(rows)), np.minimum(outputs, values.shape[1] - 1).astype(int)] * self.scale[1]
        return own[:, -1] + self.scale[0], own[:, :-1]

    def parts(self, rows: Rows) -> Floats:
        """Whether each row's output departs from the surrogate's; NaN unless its inputs are familiar."""
        matrix, real = matrix_of(rows, self.inputs), _outputs(rows, self.output, self.classes)
        departs = np.abs(self._imitate(matrix) - real) > self.margin
        return np.where(self._familiar(matrix) & ~np.isnan(real), departs, np.nan)

    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        if self.fidelity < FAITHFUL:
            return {}
        chosen = thinned(rows, groups, _SAMPLE)
        departs, groups = self.parts(rows[chosen]), Groups(groups.codes[chosen], groups.size)
        return {("departed",): groups.sum(departs), ("familiar",): groups.count(~np.isnan(departs))}

    def _imitate(self, matrix: Matrix) -> Floats:
        return self.trees.predict(matrix) * self.scale[1] + self.scale[0]

    def _familiar(self, matrix: Matrix) -> Flags:
        """Well inside what it has seen of every feature that matters, and within the range of all the others."""
        familiar = np.ones(len(matrix), bool)
        for place, column in enumerate(self.inputs):
            matters = self.importance.get(column.name, 1) >= MATTERS
            familiar &= (column.core if matters else column.known).holds(matrix[:, place])
        return familiar


def _outputs(rows: Rows, output: str, classes: list[str]) -> Floats:
    if output == "log_odds":
        return log_odds(rows.score)
    if not isinstance(rows.prediction, Categorical):
        return np.clip(rows.prediction, -1e30, 1e30)
    codes = rows.prediction.coded_as(classes)
    return np.where(rows.prediction.codes < 0, np.nan, np.where(codes < 0, len(classes), codes))
