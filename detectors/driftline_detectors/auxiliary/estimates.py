"""Turns the estimator's sums into estimates: corrected by the labels that have come, and with a standard error.

Every array here has one entry for each step of a batch.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from driftline_detectors.auxiliary.diagnosis import Errors
from driftline_detectors.auxiliary.estimator import (
    POSITIVE,
    UNFAMILIAR,
    Estimator,
    corrected,
    fit_correction,
    log_odds,
    read_cells,
)
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics import main_metric, metrics_of
from driftline_detectors.stats.lookback import Lookback
from driftline_detectors.stats.signals import MIN_ROWS, ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, number, percent

_FEWEST_LABELS = 100  # Fewer correct nothing.
_AGREE = 2  # A longer span is used while it is within this many standard errors of every shorter one.
_BY_CHANCE = 2  # A correction gets no weight until its likelihood ratio, per parameter, is above this.
_MOVED_DOUBT = 0.25  # This share of what a correction moves is added to the standard error.
_WORTH_ROWS = 4000  # However large its reference, an estimate is taken to be no surer than this many labels would be.
_LEAST_ERROR_SHARE = 0.5  # With many classes, other metrics have at least this share of the main one's standard error.
_FEWEST_UNFAMILIAR = 5  # Fewer rows with unfamiliar values than this do not end trust.
_PARTED_BY = 0.03  # Trust also ends when the labels' share of right answers is this far from the estimate,
_PARTED_ERRORS = 0.5  # or this share of the wrong ones if that is less, as for a rare class,
_PARTED_SHARE = 0.15  # or their mean error is off by this share,
_PARTED_Z = 4  # and by this many standard errors.
_TODAY_ROWS = 1000  # Without labels, today's error is estimated over about this many of the newest rows.


@dataclass(frozen=True)
class Calibration:
    """What the newest labels say of the estimator."""

    rows: Floats = field(default_factory=lambda: np.zeros(1))
    """Zero where there are too few. The next three fields then mean nothing."""
    estimated: Floats = field(default_factory=lambda: np.zeros(1))
    found: Floats = field(default_factory=lambda: np.zeros(1))
    error: Floats = field(default_factory=lambda: np.zeros(1))
    """The standard error of their difference."""

    def at(self, step: int) -> "Calibration":
        return Calibration(*(values[[step]] for values in vars(self).values()))


@dataclass(frozen=True)
class Trust:
    trusted: bool
    reason: str


@dataclass(frozen=True)
class Estimates:
    values: dict[str, tuple[Floats, Floats]]
    """By metric: the estimate for each step's window, or NaN, and the standard error of what its labels will show."""
    calibration: Calibration
    trusted: Flags
    too_hopeful: Flags
    """Whether labels show lower quality than was estimated."""
    trust: Trust | None
    """Of the newest window that had rows."""


def estimate(rows: Lookback, labels: Lookback, estimator: Estimator) -> Estimates:
    """`rows` must have a step with a new window."""
    # A window's own labels are left out, so that its estimate can be held against them.
    calibration, weight, correction = _calibrate(labels.where(labels.times < rows.times[:, :1]), estimator)
    values = _values(
        rows.table.select(rows.visible[:, 0]), estimator, calibration, weight, weight[:, None] * correction
    )
    gap = np.where(calibration.rows > 0, calibration.found - calibration.estimated, 0)
    of_classes = np.minimum(_PARTED_BY, _PARTED_ERRORS * (1 - calibration.estimated))
    least = of_classes if estimator.classes else _PARTED_SHARE * calibration.estimated
    parted = np.abs(gap) > np.maximum(least, _PARTED_Z * calibration.error)
    unfamiliar, reason = _unfamiliar(rows, estimator, step := rows.steps[-1])
    trust = Trust(False, reason) if reason else _trust(calibration.at(step), bool(parted[step]), estimator)
    return Estimates(values, calibration, ~(parted | unfamiliar), gap < 0 if estimator.classes else gap > 0, trust)


def _calibrate(labels: Lookback, estimator: Estimator) -> tuple[Calibration, Floats, Floats]:
    """From as many of the newest windows as agree with each other (Lepski, 1990), so that a change shows at once.

    Also gives the weight of the correction, which is none while chance explains the difference, and the correction.
    """
    made, estimated = read_cells(labels.table, "estimate_cell")
    rows, found = (values * (made > 0) for values in read_cells(labels.table, "found"))
    rows, found, due = (labels.pool(values) for values in (rows, found, ratio(estimated, made, 0) * rows))
    sizes, steps = np.maximum(rows.sum(axis=2), 1), np.arange(len(rows))
    if not (enough := sizes[:, -1] >= _FEWEST_LABELS).any():
        return Calibration(*np.zeros((4, len(rows)))), np.zeros(len(rows)), np.zeros((len(rows), 4))
    gaps = (found - due).sum(axis=2) / sizes
    errors = np.sqrt(np.maximum(_variance(estimator, rows, due), _variance(estimator, rows, found)).sum(axis=2)) / sizes
    spans, first = np.arange(sizes.shape[1]), np.argmax(sizes >= _FEWEST_LABELS, axis=1)
    shorter = (spans >= first[:, None, None]) & (spans < spans[:, None])
    disagrees = (shorter & (np.abs(gaps[:, :, None] - gaps[:, None]) > _AGREE * errors[:, None])).any(axis=2)
    at = steps, np.where(disagrees.any(axis=1), disagrees.argmax(axis=1), len(spans)) - 1
    size, rows, found, due = sizes[at], rows[at], found[at], due[at]
    if estimator.classes:
        odds = log_odds(ratio(due, rows, 0.5))
        correction = fit_correction(odds, POSITIVE, rows, np.clip(found, 0, rows))
        fitted = corrected(odds, POSITIVE, correction)
        gain = found * (fitted - odds) - rows * (np.logaddexp(0, fitted) - np.logaddexp(0, odds))
        surprise = 2 * gain.sum(axis=1) / 4
    else:
        correction = np.repeat(found.sum(axis=1) / np.maximum(due.sum(axis=1), 1e-300) - 1, 4).reshape(-1, 4)
        surprise = (gaps[at] / np.maximum(errors[at], 1e-300)) ** 2 / 2
    weight = enough * np.maximum(0, 1 - _BY_CHANCE / np.maximum(surprise, 1e-9))
    calibration = Calibration(size * enough, due.sum(axis=1) / size, found.sum(axis=1) / size, errors[at])
    return calibration, weight, np.where(enough[:, None], correction, 0)


def _variance(estimator: Estimator, rows: Floats, sums: Floats) -> Floats:
    mean = ratio(sums, rows, 0)
    each = np.abs(mean * (1 - mean)) if estimator.classes else (mean * estimator.spread / estimator.usual) ** 2
    return rows * each


def _values(
    windows: WindowSummaries, estimator: Estimator, calibration: Calibration, weight: Floats, correction: Floats
) -> dict[str, tuple[Floats, Floats]]:
    rows, raw = read_cells(windows, "estimate_cell")
    size, odds = np.where(rows.any(axis=1), rows.sum(axis=1), np.nan), log_odds(ratio(raw, rows, 0.5))
    sums = raw * (1 + correction[:, :1])
    if estimator.classes:
        sums = np.clip(raw + rows * (expit(corrected(odds, POSITIVE, correction)) - expit(odds)), 0, rows)
    # Chance among the window's own rows, what the reference could not teach, and the doubt in the correction.
    doubt = size / windows["rows"] + size / min(estimator.rows, _WORTH_ROWS)
    doubt += weight * size / np.maximum(calibration.rows, 1)
    variance = _variance(estimator, rows, sums) * doubt[:, None]
    mean, uncorrected = sums.sum(axis=1) / size, raw.sum(axis=1) / size
    error = np.hypot(np.sqrt(variance.sum(axis=1)) / size, _MOVED_DOUBT * (mean - uncorrected))
    values = {main_metric(estimator.target.kind).name: (mean, error)}
    for metric in (each for each in metrics_of(estimator.target.kind) if each.estimable and not each.is_main):
        name = metric.name
        exact = ratio(windows["estimated", name], windows["estimable", name])
        if estimator.target.positive is None:
            # With many classes, what other metrics fall short of 1 is taken to grow as the error rate does.
            times = (1 - exact) / np.maximum(1 - uncorrected, 1e-4)
            values[name] = np.clip(1 - times * (1 - mean), 0, 1), np.maximum(times, _LEAST_ERROR_SHARE) * error
        else:
            (before, _), (after, slopes) = (
                metric.expected_in_cells(rows, np.where(POSITIVE, right, rows - right), POSITIVE)
                for right in (raw, sums)
            )
            change, sampling = after - before, np.sqrt((variance * slopes**2).sum(axis=1))
            values[name] = np.clip(exact + change, 0, 1), np.hypot(sampling, _MOVED_DOUBT * change)
    return values


def _unfamiliar(recent: Lookback, estimator: Estimator, step: int) -> tuple[Flags, str | None]:
    """Whether the newest rows are unlike the reference's and, if so at this one step, how."""
    table, newest = recent.table, recent.visible[:, :MIN_ROWS]
    if not (inputs := [column for column in estimator.inputs if ("unfamiliar", column.name) in table.places]):
        return np.zeros(len(newest), bool), None
    sizes = read_cells(table, "estimate_cell")[0].sum(axis=1)[newest] * (newest >= 0)
    used = (newest >= 0) & (sizes.cumsum(axis=1) - sizes < MIN_ROWS)
    counts = (table.take([("unfamiliar", column.name) for column in inputs])[newest] * used[..., None]).sum(axis=1)
    rows = (sizes * used).sum(axis=1)
    unfamiliar = counts.max(axis=1) >= np.maximum(UNFAMILIAR * rows, _FEWEST_UNFAMILIAR)
    if not unfamiliar[step]:
        return unfamiliar, None
    column = inputs[counts[step].argmax()]
    gaps = table["unfamiliar_gap", column.name][newest[step, used[step]]].sum()
    strange = "is outside the range of the reference" if column.categories is None else "has a new or rare value"
    faults = {"is missing or unusable": gaps, strange: counts[step].max() - gaps}
    told = [f"{fault} in {percent(count / rows[step])} of rows" for fault, count in faults.items() if count]
    return unfamiliar, f"{column.name} {', and '.join(told)}"


def _trust(calibration: Calibration, parted: bool, estimator: Estimator) -> Trust:
    if not calibration.rows[0]:
        reason = "inputs are within the range of the reference; too few labels have come to test the estimate"
        return Trust(True, reason)
    metric = main_metric(estimator.target.kind)
    name, spell = metric.phrase.removeprefix("the "), percent if metric.unit == "percent" else number
    article = "an" if name[0] in "aeiou" else "a"
    reason = f"{counted(calibration.rows[0], 'label')} show {article} {name} of {spell(calibration.found[0])}"
    reason += f" where {spell(calibration.estimated[0])} was foreseen"
    return Trust(not parted, reason + "; the estimate is corrected by them, and is no fresher than they are" * parted)


def errors_of(recent: WindowSummaries, estimator: Estimator, calibration: Calibration) -> Errors:
    """Today is the rows that the calibration rests on or, without labels, the newest ones."""
    labels, estimated, found, error = (float(values[0]) for values in vars(calibration).values())
    rows, sums = (values.sum(axis=1)[::-1].cumsum() for values in read_cells(recent, "estimate_cell"))
    at = min(int(np.searchsorted(rows, _TODAY_ROWS)), len(rows) - 1)
    size = labels or (rows[at] if len(rows) else 0)
    today = (estimated, found) if labels else (sums[at] / size if size else math.nan, math.nan)
    usual, *errors = (1 - x if estimator.classes else x for x in (estimator.usual, *today))
    noise = estimator.spread / estimator.rows**0.5, estimator.spread / max(size, 1) ** 0.5 / 2
    expected_error, measured = (None if math.isnan(x) else float(x) for x in errors)
    gaps = (noise[0], math.hypot(*noise), math.hypot(noise[0], error) if labels else 0)
    unfamiliar = _unfamiliar(Lookback.of(recent), estimator, 0)[1] if len(recent) else None
    return Errors(usual, expected_error, measured, gaps, bool(estimator.classes), unfamiliar)
