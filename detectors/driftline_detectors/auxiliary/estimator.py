"""Learns from labelled rows where a model errs, and so estimates its quality on rows that have no label.

The model's own probability is recalibrated, and boosted trees then add what the inputs say beyond it. Blind to concept
shift: if the same inputs come to have other outcomes, the estimate does not move.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit

from driftline_detectors.auxiliary.base import AuxiliaryModel
from driftline_detectors.auxiliary.cells import count_cells, fit_correction, outcomes, sureness, terms
from driftline_detectors.auxiliary.inputs import Input, Matrix, inputs_of, inside, matrix_of
from driftline_detectors.auxiliary.sampling import sampled, thinned, training_sample
from driftline_detectors.auxiliary.trees import Trees
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics import metrics_of
from driftline_detectors.rows import Categorical, Rows, present
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, commonest, moments
from driftline_detectors.tasks import Target

FEWEST_LABELS = 200
UNFAMILIAR = 0.25  # With this share of one feature's values outside the reference's range, an estimate is a guess,
_FEWEST_UNFAMILIAR = 2  # if they are at least so many.
_MOST_CELLS = 2_000_000  # Rows times features that it is trained on.
_SAMPLE = 5000  # The most rows of a window that are estimated.
_MOST_CLASSES = 50  # Rarer classes are not told apart.
_ROUNDS = 80
_TREES = {"max_depth": 4, "eta": 0.15, "reg_lambda": 50, "min_child_weight": 20}  # Cautious, since labels are noisy.


@dataclass(frozen=True)
class Estimator(AuxiliaryModel):
    measures: ClassVar = ("expected",)
    sliceable: ClassVar = False  # An estimate is worked out from the inputs, so it always moves most in some range.

    target: Target
    inputs: list[Input]
    classes: list[str]
    correction: Floats
    usual: float
    """The mean outcome: the share of right predictions, or the size of the errors."""
    spread: float
    rows: int
    trees: Trees

    @classmethod
    def fit(cls, reference: Rows, schema: Schema, target: Target) -> Self | None:
        rows = reference[reference.labelled]
        rows = rows[training_sample(rows, _MOST_CELLS)]
        found = outcomes(rows)
        if len(rows) < FEWEST_LABELS or not found.std():
            return None
        inputs, correction = inputs_of(rows, schema), np.zeros(4)
        classes = sorted(commonest(rows.prediction, _MOST_CLASSES)) if isinstance(rows.prediction, Categorical) else []
        if classes:
            sure, positive = sureness(rows, target)
            correction = fit_correction(np.nan_to_num(sure), positive, np.ones(len(rows)), found)
        matrix, start, flipped = _design(rows, target, inputs, classes, correction)
        wanted = np.where(flipped, 1 - found, found) if classes else found / found.mean()
        objective = "binary:logistic" if classes else "reg:squarederror"
        trees = Trees.grown(matrix, inputs, wanted, start, _ROUNDS, objective=objective, **_TREES)
        return cls(target, inputs, classes, correction, float(found.mean()), float(found.std()), len(rows), trees)

    def parts(self, rows: Rows, column: Column) -> Floats:
        """Each row's chance of being right, or its expected absolute error."""
        return self._estimate(rows)[0]

    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        chosen = thinned(rows, groups, _SAMPLE)
        rows, groups = sampled(rows, groups, chosen[present(rows.prediction)[chosen]])
        if not len(rows):
            return {}
        estimates, matrix = self._estimate(rows)
        sums, counts = count_cells("foreseen", estimates, rows, groups, self.target), groups.count()
        unfamiliar, guessed = ~inside(matrix, [column.known for column in self.inputs]), np.zeros(groups.size, bool)
        enough = np.maximum(UNFAMILIAR * counts, _FEWEST_UNFAMILIAR)
        for place in np.flatnonzero(unfamiliar.any(axis=0)).tolist():
            if not (column := self.inputs[place]).clock:
                sums["unfamiliar", column.name] = groups.count(unfamiliar[:, place])
                if (gaps := unfamiliar[:, place] & np.isnan(matrix[:, place])).any():
                    sums["unfamiliar_gap", column.name] = groups.count(gaps)
                guessed |= sums["unfamiliar", column.name] >= enough
        # A guess is no evidence, of harm or of recovery.
        sums |= moments("expected", np.where(guessed[groups.codes], np.nan, estimates), groups)
        if self.classes:
            truths = _true_classes(rows, estimates, self.target)
            for metric in (m for m in metrics_of(self.target.kind) if m.estimable and not m.is_main):
                value = metric.expected(rows, truths, groups, self.target)
                sums["estimated", metric.name] = np.where(np.isnan(value), 0, value) * counts
                sums["estimable", metric.name] = ~np.isnan(value) * counts
        return sums

    def _estimate(self, rows: Rows) -> tuple[Floats, Matrix]:
        matrix, start, flipped = _design(rows, self.target, self.inputs, self.classes, self.correction)
        guess = self.trees.predict(matrix, start)
        return np.where(flipped, 1 - guess, guess) if self.classes else np.maximum(guess, 0) * self.usual, matrix


def _design(
    rows: Rows, target: Target, inputs: list[Input], classes: list[str], correction: Floats
) -> tuple[Matrix, Floats, Flags]:
    """The trees' columns and starting margins. For a binary model they learn the label, so negatives are flipped."""
    if not isinstance(rows.prediction, Categorical):
        outputs, start, flipped = [rows.prediction], np.ones(len(rows)), np.zeros(len(rows), bool)
    else:
        sure, positive = sureness(rows, target)
        flipped = ~positive & (target.positive is not None)
        sign, odds = np.where(flipped, -1, 1), np.nan_to_num(sure)
        outputs = [sign * sure, rows.prediction.coded_as(classes).astype(float)]
        start = sign * (odds + terms(odds, positive) @ correction)
    return matrix_of(rows, inputs, *outputs), start, flipped


def _true_classes(rows: Rows, right: Floats, target: Target) -> dict[str, Floats]:
    """For each class, each row's chance of really being of it."""
    predicted = rows.classes[0]
    if target.positive:
        return {target.positive: np.where(predicted.equals(target.positive), right, 1 - right)}
    chances, classes = target.kind.probabilities(rows, target), commonest(predicted, _MOST_CLASSES)
    given_others, evenly = 1 - expit(sureness(rows, target)[0]), 1 / max(len(classes) - 1, 1)
    truths = {}
    for name in classes:
        # A wrong prediction's true class is shared out as the model would, or else evenly.
        share = np.minimum(chances.get(name, np.nan) / given_others, 1)
        share = np.where(np.isnan(given_others) | (name not in chances), evenly, share)
        truths[name] = np.where(predicted.equals(name), right, (1 - right) * share)
    return truths
