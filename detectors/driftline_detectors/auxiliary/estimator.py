"""Learns from labelled rows where a model errs, and so estimates its quality on rows that have no label.

The model's own probability is recalibrated, and boosted trees then add what the inputs say beyond it. Blind to concept
shift: if the same inputs come to have other outcomes, the estimate does not move.

Predictions are sorted into cells by how sure the model was, so that expected and real outcomes can be set side by side.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, logit

from driftline_detectors.auxiliary.base import AuxiliaryModel, sampled, thinned, training_sample
from driftline_detectors.auxiliary.inputs import LARGEST, Input, Matrix, inputs_of, inside, matrix_of
from driftline_detectors.auxiliary.trees import Trees
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.metrics import metrics_of
from driftline_detectors.rows import Categorical, Rows, present
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, WindowSummaries, commonest, moments
from driftline_detectors.tasks import Target

FEWEST_LABELS = 200
UNFAMILIAR = 0.25  # With this share of one feature's values outside the reference's range, an estimate is a guess,
_FEWEST_UNFAMILIAR = 2  # if they are at least so many.
_MOST_CELLS = 2_000_000  # Rows times features that it is trained on.
_SAMPLE = 5000  # The most rows of a window that are estimated.
_MOST_CLASSES = 50  # Rarer classes are not told apart.
_ROUNDS = 80
_TREES = {"max_depth": 4, "eta": 0.15, "reg_lambda": 50, "min_child_weight": 20}  # Cautious, since labels are noisy.

_LEAST_CHANCE = 1e-4  # Probabilities stay this far from 0 and 1, so that they have log odds.
_PRIOR = np.diag([0.5, 2, 0.5, 2])  # The inverse variance that holds each shift and slope of a correction to zero.
_LONGEST_STEP = 2  # In log odds. Newton's method overshoots from far away.
_CONVERGED, _MOST_STEPS = 1e-3, 50  # It stops at a step this small, or after this many.
_EDGES = np.array([-4, -2, -1, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8])  # Of the cells, in log odds.
_SIDE = len(_EDGES) + 1
CELLS = 2 * _SIDE
POSITIVE = np.arange(CELLS) >= _SIDE
"""The cells of rows predicted as the positive class. Cells run in the order of the score."""
_TABLES = [("estimate_cell", "rows"), ("estimate_cell", "sum"), ("found", "rows"), ("found", "sum")]
_COLUMNS = {table: [(*table, f"{cell:02}") for cell in range(CELLS)] for table in _TABLES}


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
        sums, counts = count_cells("estimate_cell", estimates, rows, groups, self.target), groups.count()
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


def log_odds(chance: Floats) -> Floats:
    return np.asarray(logit(np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE)))


def sureness(rows: Rows, target: Target) -> tuple[Floats, Flags]:
    """The log odds that the model gave its own prediction, NaN if none; and whether that was the positive class."""
    if not isinstance(rows.prediction, Categorical):
        return np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    positive = rows.prediction.equals(target.positive)
    if target.positive:
        return log_odds(np.where(positive, rows.score, 1 - rows.score)), positive
    chance = np.full(len(rows), np.nan) if rows.proba else rows.score
    for name, chances in target.kind.probabilities(rows, target).items():
        chance = np.where(rows.prediction.equals(name), chances, chance)
    return log_odds(chance), positive


def outcomes(rows: Rows) -> Floats:
    """Whether each prediction was right or, for a regression model, by how much it missed. NaN without a label."""
    if isinstance(rows.prediction, Categorical) and isinstance(rows.label, Categorical):
        return np.where(rows.labelled, rows.prediction.coded_as(rows.label.names) == rows.label.codes, np.nan)
    predicted, label = np.clip(np.array([rows.prediction, rows.label]), -LARGEST, LARGEST)
    return np.asarray(np.abs(predicted - label))


def count_cells(kind: str, values: Floats, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
    """Sums outcomes by cell: estimated ones as `estimate_cell`, and real ones as `found`."""
    sure, positive = sureness(rows, target)
    step: Ints = np.searchsorted(_EDGES, np.nan_to_num(sure))
    cells = Groups(groups.codes * CELLS + np.where(positive, _SIDE + step, _SIDE - 1 - step), groups.size * CELLS)
    counts, sums = (totals.reshape(-1, CELLS).T for totals in (cells.count(~np.isnan(values)), cells.sum(values)))
    used, tables = np.flatnonzero(counts.any(axis=1)).tolist(), {"rows": counts, "sum": sums}
    return {_COLUMNS[kind, part][cell]: table[cell] for part, table in tables.items() for cell in used}


def read_cells(windows: WindowSummaries, kind: str) -> tuple[Floats, Floats]:
    """Rows and summed outcomes, by window and cell."""
    return windows.take(_COLUMNS[kind, "rows"]), windows.take(_COLUMNS[kind, "sum"])


def terms(odds: Floats, positive: Flags) -> Floats:
    """What a correction of log odds is made of: a shift and a slope for each side of the threshold."""
    return np.stack(np.broadcast_arrays(~positive, odds * ~positive, positive, odds * positive), axis=-1)


def corrected(odds: Floats, positive: Flags, correction: Floats) -> Floats:
    return np.asarray(odds + (terms(odds, positive) @ correction[..., None])[..., 0])


def fit_correction(odds: Floats, positive: Flags, rows: Floats, right: Floats) -> Floats:
    """Logistic recalibration (Cox, 1958), held towards no change where rows are few. Leading axes are separate fits."""
    design = terms(odds, positive)
    across, correction = np.swapaxes(design, -1, -2), np.zeros((*odds.shape[:-1], 4, 1))
    going = np.ones((*odds.shape[:-1], 1, 1), bool)
    for _ in range(_MOST_STEPS):
        chance = expit(odds + (design @ correction)[..., 0])
        curvature = across @ (design * (rows * chance * (1 - chance))[..., None]) + _PRIOR
        step = np.linalg.solve(curvature, across @ (right - rows * chance)[..., None] - _PRIOR @ correction)
        reach = np.abs(design @ step).max(axis=-2, keepdims=True, initial=0)
        correction += going * step / np.maximum(reach / _LONGEST_STEP, 1)
        if not (going := going & (reach >= _CONVERGED)).any():
            break
    return correction[..., 0]
