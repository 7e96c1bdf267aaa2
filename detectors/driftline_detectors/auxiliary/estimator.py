"""Learns from labelled rows where a model errs, and so foresees its quality on rows that have no label.

The model's own probability is recalibrated, and boosted trees then add what the inputs say beyond it. Blind to concept
shift: if the same inputs come to have other outcomes, the estimate does not move.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from driftline_detectors.auxiliary.cells import count_cells, fit_correction, outcomes, sureness, terms
from driftline_detectors.auxiliary.inputs import Input, Matrix, inputs_of, matrix_of
from driftline_detectors.auxiliary.sampling import shuffled, thinned
from driftline_detectors.auxiliary.trees import Trees
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Categorical, Rows, present
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, Groups, commonest
from driftline_detectors.summarise import Schema, moments, probabilities
from driftline_detectors.tasks.target import Target

FEWEST_LABELS = 200
UNFAMILIAR = 0.25
"""With this share of one feature's values outside the reference's range, an estimate is a guess."""
_MOST_CELLS = 2_000_000
_SAMPLE = 5000
_MOST_CLASSES = 50


@dataclass(frozen=True)
class Estimator:
    target: Target
    inputs: list[Input]
    classes: list[str]
    correction: Floats
    usual: float
    """The mean outcome: accuracy, or the mean absolute error."""
    spread: float
    rows: int
    trees: Trees

    @staticmethod
    def fit(reference: Rows, schema: Schema, target: Target) -> "Estimator | None":
        rows = reference[reference.labelled]
        rows = rows[shuffled(rows, _MOST_CELLS // max(len(rows.features), 20))]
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
        settings = {"max_depth": 4, "eta": 0.15, "reg_lambda": 50, "min_child_weight": 20}
        trees = Trees.grown(matrix, inputs, wanted, start, 80, objective=objective, **settings)
        return Estimator(target, inputs, classes, correction, float(found.mean()), float(found.std()), len(rows), trees)

    def parts(self, rows: Rows) -> Floats:
        """Each row's chance of being right, or its expected absolute error."""
        return self._foresee(rows)[0]

    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        chosen = thinned(rows, groups, _SAMPLE)
        chosen = chosen[present(rows.prediction)[chosen]]
        if not len(chosen):
            return {}
        rows, groups = rows[chosen], Groups(groups.codes[chosen], groups.size)
        foreseen, matrix = self._foresee(rows)
        sums, counts = count_cells("foreseen", foreseen, rows, groups, self.target), groups.count()
        guessed = np.zeros(groups.size, bool)
        for place, column in enumerate(self.inputs):
            if not column.clock and not (known := column.known.holds(matrix[:, place])).all():
                sums["unfamiliar", column.name] = groups.count(~known)
                if (gaps := ~known & np.isnan(matrix[:, place])).any():
                    sums["unfamiliar_gap", column.name] = groups.count(gaps)
                guessed |= sums["unfamiliar", column.name] >= np.maximum(UNFAMILIAR * counts, 2)
        # A guess is no evidence, of harm or of recovery.
        sums |= moments("expected", np.where(guessed[groups.codes], np.nan, foreseen), groups)
        for name, figure in _figures(rows, foreseen, groups, self.target).items() if self.classes else ():
            sums |= {("estimated", name): np.nan_to_num(figure) * counts, ("estimable", name): counts * (figure >= 0)}
        return sums

    def _foresee(self, rows: Rows) -> tuple[Floats, Matrix]:
        matrix, start, flipped = _design(rows, self.target, self.inputs, self.classes, self.correction)
        guess = self.trees.predict(matrix, start)
        return np.where(flipped, 1 - guess, guess) if self.classes else np.maximum(guess, 0) * self.usual, matrix


def _design(
    rows: Rows, target: Target, inputs: list[Input], classes: list[str], correction: Floats
) -> tuple[Matrix, Floats, Flags]:
    """The trees' columns and starting margins. For a binary model they learn the label, so negatives are flipped."""
    if not isinstance(rows.prediction, Categorical):
        outputs, start, flipped = [np.clip(rows.prediction, -1e30, 1e30)], np.ones(len(rows)), np.zeros(len(rows), bool)
    else:
        sure, positive = sureness(rows, target)
        flipped = ~positive & (target.positive is not None)
        sign, odds = np.where(flipped, -1, 1), np.nan_to_num(sure)
        outputs = [sign * sure, rows.prediction.coded_as(classes).astype(float)]
        start = sign * (odds + terms(odds, positive) @ correction)
    return np.column_stack([matrix_of(rows, inputs), *outputs]).astype(np.float32), start, flipped


def _figures(rows: Rows, right: Floats, groups: Groups, target: Target) -> dict[str, Floats]:
    """F1 and ROC AUC, as if each row were of each class in proportion to its chance of that."""
    assert isinstance(rows.prediction, Categorical)
    chances = probabilities(rows, target)
    classes = [target.positive] if target.positive else commonest(rows.prediction, _MOST_CLASSES)
    given_others = 1 - expit(sureness(rows, target)[0])
    f1, auc = np.zeros((2, 2, groups.size))
    for name in classes:
        guessed = rows.prediction.equals(name)
        # A wrong prediction's true class is shared out as the model would, or else evenly.
        share = 1.0 if target.positive else np.full(len(rows), 1 / max(len(classes) - 1, 1))
        if not target.positive and name in chances:
            share = np.where(np.isnan(given_others), share, np.minimum(chances[name] / given_others, 1))
        truth = np.where(guessed, right, (1 - right) * share)
        cases = groups.sum(truth) + groups.count(guessed)
        f1 += np.minimum(cases, 1) * np.array([ratio(2 * groups.sum(truth * guessed), cases, 0), np.ones(groups.size)])
        if name in chances:
            area = _area(chances[name], truth, groups)
            auc += np.minimum(groups.sum(truth), 1) * np.array([np.nan_to_num(area), area >= 0])
    return {"f1": ratio(f1[0], f1[1]), "roc_auc": ratio(auc[0], auc[1])}


def _area(scores: Floats, truth: Floats, groups: Groups) -> Floats:
    """Over pairs of different rows, so that a small window is not drawn towards one half."""
    truth = np.where(np.isnan(scores), np.nan, truth)
    ranks = pd.Series(scores).groupby(groups.codes).rank().to_numpy()
    positives, both = groups.sum(truth), groups.sum(truth * (1 - truth))
    wins = groups.sum(truth * (ranks - 0.5)) - (positives**2 + both) / 2
    pairs = positives * groups.sum(1 - truth) - both
    return np.clip(ratio(wins, pairs * (pairs > 1e-9)), 0, 1)
