"""Turns foreseen outcomes into estimates: corrected by the labels that have come, and with an interval."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from driftline_detectors.auxiliary.cells import POSITIVE, fit_correction, log_odds, read_cells, terms
from driftline_detectors.auxiliary.diagnosis import Errors
from driftline_detectors.auxiliary.estimator import UNFAMILIAR, Estimator
from driftline_detectors.finding import Floats
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.stats.change_test import spans_of
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries, pool
from driftline_detectors.wording import counted, number, percent

_FEWEST_LABELS = 100
_WORTH_ROWS = 4000
"""However large its reference, an estimate is taken to be no surer than this many labels would be."""
_PARTED_BY = 0.03
_PARTED_SHARE = 0.15


@dataclass(frozen=True)
class Calibration:
    """What the newest labels say of the estimator."""

    rows: float = 0
    foreseen: float = math.nan
    found: float = math.nan
    error: float = math.inf
    """The standard error of their difference."""
    weight: float = 0
    """How much of the correction is applied: none while chance explains the difference."""
    correction: Floats = field(default_factory=lambda: np.zeros(4))


@dataclass(frozen=True)
class Trust:
    trusted: bool
    reason: str


def calibrate(labelled: WindowSummaries, estimator: Estimator) -> Calibration:
    """From as many of the newest windows as agree with each other (Lepski, 1990), so a change shows at once."""
    made, foreseen = read_cells(labelled, "foreseen")
    rows, found = (values * (made > 0) for values in read_cells(labelled, "found"))
    if rows.sum() < _FEWEST_LABELS:
        return Calibration()
    spans = spans_of(len(labelled))
    rows, found, due = (pool(values, spans) for values in (rows, found, ratio(foreseen, made, 0) * rows))
    sizes = np.maximum(rows.sum(axis=1), 1)
    gaps = (found - due).sum(axis=1) / sizes
    errors = np.sqrt(np.maximum(_variance(estimator, rows, due), _variance(estimator, rows, found)).sum(axis=1)) / sizes
    at = first = int(np.argmax(sizes >= _FEWEST_LABELS))
    while at + 1 < len(spans) and (np.abs(gaps[at + 1] - gaps) <= 2 * errors)[first : at + 1].all():
        at += 1
    size, rows, found, due = float(sizes[at]), rows[at], found[at], due[at]
    if estimator.classes:
        odds = log_odds(ratio(due, rows, 0.5))
        correction = fit_correction(odds, POSITIVE, rows, np.clip(found, 0, rows))
        fitted = odds + terms(odds, POSITIVE) @ correction
        surprise = 2 * float(found @ (fitted - odds) - rows @ (np.logaddexp(0, fitted) - np.logaddexp(0, odds))) / 4
    else:
        correction = np.full(4, found.sum() / max(due.sum(), 1e-300) - 1)
        surprise = float(gaps[at] / max(errors[at], 1e-300)) ** 2 / 2
    weight = max(0.0, 1 - 2 / max(surprise, 1e-9))
    return Calibration(size, due.sum() / size, found.sum() / size, errors[at], weight, correction)


def _variance(estimator: Estimator, rows: Floats, sums: Floats) -> Floats:
    mean = ratio(sums, rows, 0)
    each = np.abs(mean * (1 - mean)) if estimator.classes else (mean * estimator.spread / estimator.usual) ** 2
    return rows * each


def estimate(window: WindowSummaries, estimator: Estimator, calibration: Calibration) -> dict[str, tuple[float, float]]:
    """Each metric of one window, with the standard error of what its labels will show."""
    rows, raw = (values[0] for values in read_cells(window, "foreseen"))
    if not (size := rows.sum()):
        return {}
    correction = calibration.weight * calibration.correction
    odds = log_odds(ratio(raw, rows, 0.5))
    sums = raw * (1 + correction[0])
    if estimator.classes:
        sums = np.clip(raw + rows * (expit(odds + terms(odds, POSITIVE) @ correction) - expit(odds)), 0, rows)
    # Chance among the window's own rows, what the reference could not teach, and the doubt in the correction.
    doubt = size / window["rows"][0] + size / min(estimator.rows, _WORTH_ROWS)
    doubt += calibration.weight * size / max(calibration.rows, 1)
    variance, moved = _variance(estimator, rows, sums) * doubt, abs(sums.sum() - raw.sum()) / size
    mean, error = sums.sum() / size, math.hypot(math.sqrt(variance.sum()) / size, moved / 4)
    if not estimator.classes:
        return {"mae": (mean, error)}
    exact = {
        name: float(window["estimated", name][0] / window["estimable", name][0])
        for name in ("f1", "roc_auc")
        if window["estimable", name][0]
    }
    if estimator.target.positive is None:
        # With many classes, what the other figures fall short of 1 is taken to grow as the error rate does.
        short = {name: (1 - value) / max(1 - raw.sum() / size, 1e-4) for name, value in exact.items()}
        others = {name: (1 - times * (1 - mean), max(times, 0.5) * error) for name, times in short.items()}
    else:
        before, after = _binary(rows, raw), _binary(rows, sums)
        changes = {name: after[name][0] - before[name][0] for name in exact}
        others = {
            name: (exact[name] + change, math.hypot(math.sqrt(variance @ after[name][1] ** 2), change / 4))
            for name, change in changes.items()
        }
    return {"accuracy": (mean, error)} | {name: (min(max(value, 0), 1), sd) for name, (value, sd) in others.items()}


def _binary(rows: Floats, right: Floats) -> dict[str, tuple[float, Floats]]:
    """F1 and ROC AUC from cells, each with how much one more positive in each cell would move it."""
    positives = np.where(POSITIVE, right, rows - right)
    total, ranks = max(positives.sum(), 1e-9), rows.cumsum() - rows / 2
    others, cases = max(rows.sum() - total, 1e-9), total + rows[POSITIVE].sum()
    f1, auc = 2 * positives[POSITIVE].sum() / cases, (positives @ ranks - total**2 / 2) / (total * others)
    return {
        "f1": (f1, (2 * POSITIVE - f1) / cases),
        "roc_auc": (auc, (ranks - total - auc * (others - total)) / (total * others)),
    }


def _unfamiliar(recent: WindowSummaries, estimator: Estimator) -> str | None:
    if not len(recent):
        return None
    sizes = read_cells(recent.lines(slice(-MIN_ROWS, None)), "foreseen")[0].sum(axis=1)[::-1].cumsum()
    span = min(int(np.searchsorted(sizes, MIN_ROWS)) + 1, len(sizes))
    names = [column.name for column in estimator.inputs]
    newest, rows = recent.lines(slice(-span, None)), sizes[span - 1]
    unfamiliar = newest.take([("unfamiliar", name) for name in names]).sum(axis=0)
    if unfamiliar.max(initial=0) < max(UNFAMILIAR * rows, 5):
        return None
    column = estimator.inputs[unfamiliar.argmax()]
    gaps = newest["unfamiliar_gap", column.name].sum()
    strange = "is outside the range of the reference" if column.categories is None else "has a new or rare value"
    faults = {"is missing or unusable": gaps, strange: unfamiliar.max() - gaps}
    told = [f"{fault} in {percent(count / rows)} of rows" for fault, count in faults.items() if count]
    return f"{column.name} {', and '.join(told)}"


def trust(recent: WindowSummaries, estimator: Estimator, calibration: Calibration) -> Trust:
    """Of the estimate for the newest window."""
    if reason := _unfamiliar(recent, estimator):
        return Trust(False, reason)
    if not calibration.rows:
        return Trust(
            True, "inputs are within the range of the reference; too few labels have come to test the estimate"
        )
    name, spell = ("an accuracy", percent) if estimator.classes else ("a mean absolute error", number)
    figures = f"{counted(calibration.rows, 'label')} show {name} of {spell(calibration.found)}"
    figures += f" where {spell(calibration.foreseen)} was foreseen"
    least = _PARTED_BY if estimator.classes else _PARTED_SHARE * calibration.foreseen
    if abs(calibration.found - calibration.foreseen) > max(least, 4 * calibration.error):
        return Trust(False, f"{figures}; the estimate is corrected by them, and is no fresher than they are")
    return Trust(True, figures)


def errors_of(recent: WindowSummaries, estimator: Estimator, calibration: Calibration) -> Errors:
    """Today is the rows that the calibration rests on or, without labels, the newest thousand or so."""
    rows, sums = (values.sum(axis=1)[::-1].cumsum() for values in read_cells(recent, "foreseen"))
    at = min(int(np.searchsorted(rows, 1000)), len(rows) - 1)
    size = calibration.rows or (rows[at] if len(rows) else 0)
    expected = calibration.foreseen if calibration.rows else sums[at] / size if size else math.nan
    usual, *today = (1 - x if estimator.classes else x for x in (estimator.usual, expected, calibration.found))
    noise = estimator.spread / estimator.rows**0.5, estimator.spread / max(size, 1) ** 0.5 / 2
    expected_error, measured = (None if math.isnan(x) else float(x) for x in today)
    gaps = (noise[0], math.hypot(*noise), math.hypot(noise[0], calibration.error) if calibration.rows else 0)
    return Errors(usual, expected_error, measured, gaps, bool(estimator.classes), _unfamiliar(recent, estimator))
