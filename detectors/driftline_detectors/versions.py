"""Whether one version of a model is better than another, in a way that may be asked again after every row.

An ordinary 95% interval, looked at every minute, sooner or later parts from zero by chance. These are confidence
sequences (Robbins' normal mixture, with the variance estimated), which hold at all sample sizes at once.
Blind to harm among rows that never get a label, and to scores that worsen behind unchanged decisions.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Rows, Words
from driftline_detectors.words import counted, number

Verdict = Literal["better", "worse", "equivalent", "too_early"]
Design = Literal["shadow", "split", "switch"]
"""Both versions scored the same ids; they shared the traffic; or one took over from the other."""

FEWEST_LABELS = 100
_FEWEST_OF_A_CLASS = 10
_CHANCE = 0.025  # For each of two tests.
_MIXTURE_ROWS = 100  # Makes the bound tightest at about a thousand labels.
_STRETCHES = 24
_HUGE = 1e100  # Larger errors would overflow when squared.


@dataclass(frozen=True)
class Served:
    """What one version predicted."""

    rows: Rows
    units: Ints
    """Equal for rows with the same id, in either version. Such rows are not independent evidence."""

    def __getitem__(self, which: Ints) -> "Served":
        return Served(self.rows[which], self.units[which])


@dataclass(frozen=True)
class Difference:
    metric: str
    baseline: float
    candidate: float
    difference: float
    """The candidate's figure less the baseline's."""
    interval: tuple[float, float]
    margin: float
    """A difference smaller than this does not matter."""

    @property
    def gains(self) -> tuple[float, float, float]:
        """The least, the likeliest and the most by which the candidate is better."""
        low, high = self.interval
        return (-high, -self.difference, -low) if self.metric == "mae" else (low, self.difference, high)

    def __str__(self) -> str:
        if self.metric == "mae":
            low, high = map(number, self.interval)
            figures = f"{number(self.candidate)} against {number(self.baseline)}"
            return f"the mean absolute error is {figures} (a difference of {low} to {high})"
        low, high = (f"{100 * edge:+.1f}" for edge in self.interval)
        figures = f"{self.candidate:.1%} against {self.baseline:.1%}"
        return f"{self.metric.replace('_', ' ')} is {figures} (a difference of {low} to {high} points)"


def pair(baseline: Served, candidate: Served) -> tuple[Served, Served] | None:
    """The rows that both versions scored, in one order; None unless that is most of one version's rows."""
    if not len(baseline.rows) or not len(candidate.rows):
        return None
    old, new = (
        pd.DataFrame({"unit": side.units, "time": side.rows.times, "at": np.arange(len(side.rows))})
        .assign(reused=lambda rows: rows["unit"].duplicated(keep=False), own=side.rows.times)
        .sort_values("time")
        for side in (baseline, candidate)
    )
    both = pd.merge_asof(new, old, on="time", by="unit", direction="nearest", suffixes=("", "_old")).dropna()
    # An id that comes again is the same request only when the two versions met it at about the same moment.
    patience = np.where(both["reused"] | both["reused_old"].astype(bool), 60, 86400)
    both = both[(both["own"] - both["own_old"]).abs() <= patience].drop_duplicates("at_old")
    # A sample holds the lowest units, so only up to the lower of the two ends can a partner be expected.
    end = min(baseline.units.max(), candidate.units.max())
    if not len(both) or 2 * len(both) < min((side.units <= end).sum() for side in (baseline, candidate)):
        return None
    return baseline[both["at_old"].to_numpy(np.int64)], candidate[both["at"].to_numpy(np.int64)]


def judge_versions(baseline: Served, candidate: Served, design: Design) -> tuple[Verdict, str, list[Difference]]:
    """From labelled rows: the verdict on the candidate, its reason, and the tests behind it.

    >>> truth = Words.of(["0", "1"] * 200)
    >>> def version(mistakes):
    ...     guesses = Words(truth.codes ^ (np.arange(400) < mistakes), truth.names)
    ...     return Served(Rows(np.zeros(400), guesses, truth, np.zeros(400)), np.arange(400))
    >>> judge_versions(version(80), version(40), "shadow")[:2]
    ('better', 'accuracy is 90.0% against 80.0% (a difference of +4.8 to +15.2 points)')
    >>> judge_versions(version(80), version(76), "shadow")[0]
    'too_early'
    """
    ids = min(len(np.unique(side.units)) for side in (baseline, candidate))
    if ids < FEWEST_LABELS:
        return "too_early", f"needs {FEWEST_LABELS} labelled ids of each version, and one has {ids}", []
    if not (tests := _tests(baseline, candidate, design, ids)):
        return "too_early", "the labelled rows of the two versions are from different times", []
    main, *guards = tests
    least, _, most = main.gains
    # Across a switch the traffic differs too, so only a difference that clears the margin is put down to the version.
    bar = main.margin if design == "switch" else 0
    # Accuracy hardly notices a rare class that is no longer found.
    doubt = next((guard for guard in guards if guard.difference < -guard.margin), None)
    if -main.margin <= least and most <= main.margin and not doubt:
        return "equivalent", f"{main}, which is too little to matter", tests
    if most < -bar:
        return "worse", str(main), tests
    if doubt:
        return "worse" if doubt.interval[1] < 0 else "too_early", f"{main}, but {doubt}", tests
    if least > bar:
        return "better", str(main), tests
    return "too_early", f"{main}; {counted(ids, 'labelled id')} cannot settle it", tests


def _tests(baseline: Served, candidate: Served, design: Design, ids: int) -> list[Difference]:
    sides = (baseline.rows, candidate.rows)
    arm = np.repeat([0, 1], [len(rows) for rows in sides])
    units = pd.factorize(np.r_[baseline.units, candidate.units])[0]
    weights = _like_for_like(np.r_[sides[0].times, sides[1].times], arm) if design == "split" else np.ones(len(arm))
    if not weights.any():
        return []
    share = ids / _MIXTURE_ROWS
    reach = math.sqrt((1 + 1 / share) * (math.log1p(share) - 2 * math.log(_CHANCE)))

    def contrast(values: Floats, classes: Ints, unseen: float) -> tuple[float, float, float, tuple[float, float]]:
        """Each version's mean of its class means. `unseen` is the size of a difference that may not have come yet."""
        cells = 2 * classes + arm
        totals = np.bincount(cells, weights, 2 * classes.max() + 2)
        counts = np.bincount(cells, weights > 0, len(totals)).reshape(-1, 2)
        kept = np.repeat(counts.min(axis=1) >= _FEWEST_OF_A_CLASS, 2)
        if not kept.any():
            return 0, 0, 0, (-math.inf, math.inf)
        totals[~kept] = math.inf
        means = np.bincount(cells, weights * values, len(totals)) / totals
        pull = weights / totals[cells] / (kept.sum() / 2)
        # Summed by id before squaring: shadow pairs cancel, and a customer who comes often counts once.
        by_id = np.bincount(units, (2 * arm - 1) * pull * (values - means[cells]))
        width = reach * math.sqrt(np.square(by_id).sum() + 2 * (unseen * pull.max()) ** 2)
        old, new = means[kept].reshape(-1, 2).mean(axis=0).tolist()
        return old, new, new - old, (new - old - width, new - old + width)

    values, whole = np.concatenate([_outcomes(rows) for rows in sides]), np.zeros(len(arm), np.int64)
    labels = [rows.label for rows in sides if isinstance(rows.label, Words)]
    overall = contrast(values, whole, 1 if labels else float(values.mean()))
    if math.isinf(overall[3][1]):
        return []
    if not labels:
        return [Difference("mae", *overall, margin=0.05 * overall[0])]
    names = sorted({name for words in labels for name in words.names})
    balanced = contrast(values, np.concatenate([words.coded_as(names) for words in labels]), 1)
    accuracy = Difference("accuracy", *overall, margin=max(0.01, 0.1 * (1 - overall[0])))
    return [accuracy] if math.isinf(balanced[3][1]) else [accuracy, Difference("balanced_accuracy", *balanced, 0.05)]


def _outcomes(rows: Rows) -> Floats:
    """Whether each prediction was right or, for a regression model, by how much it missed."""
    if isinstance(rows.prediction, Words) and isinstance(rows.label, Words):
        return np.asarray(rows.prediction.coded_as(rows.label.names) == rows.label.codes, float)
    predicted, label = (np.clip(np.asarray(side), -_HUGE, _HUGE) for side in (rows.prediction, rows.label))
    return np.asarray(np.abs(predicted - label), float)


def _like_for_like(times: Floats, arm: Ints) -> Floats:
    """Weights that spread both versions alike over time. A canary that grows on a hard day would else look worse."""
    # Stretches of equal rows, and few enough that each holds several of the smaller version's.
    count = int(np.clip(np.bincount(arm).min() // 20, 1, _STRETCHES))
    stretch = np.searchsorted(np.quantile(times, np.arange(1, count) / count), times)
    rows = np.bincount(2 * stretch + arm, minlength=2 * count).reshape(-1, 2)
    return np.asarray(rows[stretch, 1 - arm] / rows.sum(axis=1)[stretch], float)
