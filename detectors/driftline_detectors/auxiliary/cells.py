"""Sorts predictions into cells by how sure the model was, so that expected and real outcomes can be set side by side.

An outcome is whether a prediction was right or, for a regression model, by how much it missed.
"""

import numpy as np
from scipy.special import expit, logit

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.tasks import Target

_LEAST_CHANCE = 1e-4  # Probabilities stay this far from 0 and 1, so that they have log odds.
_PRIOR = np.diag([0.5, 2, 0.5, 2])  # The inverse variance that holds each shift and slope of a correction to zero.
_LONGEST_STEP = 2  # In log odds. Newton's method overshoots from far away.
_CONVERGED, _MOST_STEPS = 1e-3, 50  # It stops at a step this small, or after this many.
_EDGES = np.array([-4, -2, -1, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 6, 8])  # Of the cells, in log odds.
_SIDE = len(_EDGES) + 1
CELLS = 2 * _SIDE
POSITIVE = np.arange(CELLS) >= _SIDE
"""The cells of rows predicted as the positive class. Cells run in the order of the score."""
_COLUMNS = {
    (kind, part): [(kind, part, f"{cell:02}") for cell in range(CELLS)]
    for kind in ("foreseen", "found")
    for part in ("rows", "sum")
}


def log_odds(chance: Floats) -> Floats:
    odds: Floats = logit(np.clip(chance, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    return odds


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
    """NaN without a label."""
    if isinstance(rows.prediction, Categorical) and isinstance(rows.label, Categorical):
        return np.where(rows.labelled, rows.prediction.coded_as(rows.label.names) == rows.label.codes, np.nan)
    miss: Floats = np.abs(
        np.clip(np.asarray(rows.prediction), -1e30, 1e30) - np.clip(np.asarray(rows.label), -1e30, 1e30)
    )
    return miss


def count_cells(kind: str, values: Floats, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
    """Sums outcomes that are `foreseen` or `found`."""
    sure, positive = sureness(rows, target)
    step: Ints = np.searchsorted(_EDGES, np.nan_to_num(sure))
    cells = Groups(groups.codes * CELLS + np.where(positive, _SIDE + step, _SIDE - 1 - step), groups.size * CELLS)
    counts, sums = (totals.reshape(-1, CELLS).T for totals in (cells.count(~np.isnan(values)), cells.sum(values)))
    return {
        _COLUMNS[kind, part][cell]: table[cell]
        for part, table in (("rows", counts), ("sum", sums))
        for cell in np.flatnonzero(counts.any(axis=1)).tolist()
    }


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
