"""What is predicted parts from what is observed, on the same labelled rows.

A thresholded classifier always under-predicts a rare class, so the alert is on a move away from the reference's
own bias, and uses mean probability where there is one. Blind to slices whose biases cancel out.
"""

from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.labels.corrections import is_early, labels_behind
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.summaries import Column
from driftline_detectors.wording import numbers, percents

_MIN_EFFECT = 0.08  # For a class, in standard deviations of one row's gap.
_MIN_ERROR_EFFECT = 0.2  # For a number, in standard deviations of the error,
_MIN_OUTCOME_EFFECT = 0.05  # and of the outcome: a part of a very accurate model's error harms nobody.
_FEWEST_LABELS = 5  # A class with fewer labels in the reference is not watched.


@CHECKS.register
class PredictionBias(SignalCheck[SignalState]):
    name, title, rank, budget = "prediction_bias", "Prediction bias", 100, 0.1
    subject_headline, plain_headline = "Predictions of class {subject} are biased", "Predictions are biased"
    family, charts, subject_label = "outcomes", ("bias",), "class"
    needs, needs_labels, needs_positive = "needs five labels of a class in the reference", True, "always"

    def label_signals(self, reference: Reference) -> list[Signal]:
        if not reference.target.kind.has_classes:
            floor = _MIN_OUTCOME_EFFECT * reference.spread("outcome") / max(reference.spread("error"), 1e-12)
            return [_signal(None, "error", ("labelled",), max(_MIN_ERROR_EFFECT, floor))]
        return [
            _signal(name, "gap", ("gap", "count", name), _MIN_EFFECT)
            if reference.total("gap", "count", name) >= reference.total("labelled") / 2
            else _signal(name, "surplus", ("labelled",), _MIN_EFFECT)
            for name in reference.classes
            if reference.total("label", name) >= _FEWEST_LABELS
        ]

    def describe(self, seen: Evidence) -> str:
        if (name := seen.signal.subject) is None:
            actual = seen.total("outcome", "sum") / seen.rows
            levels = "predictions average {} but outcomes {}".format(*numbers(actual + seen.observed, actual))
            (gap, usual), unit = numbers(seen.observed, seen.expected), ""
        else:
            predicted = seen.total("chance" if seen.signal.sum[0] == "gap" else "guess", name) / seen.rows
            due, seen_in = percents(predicted, predicted - seen.observed)
            levels = f"the model expects class {name} in {due} of cases and it turns out in {seen_in}"
            decimals, unit = 1 if abs(seen.observed - seen.expected) >= 0.002 else 3, " points"
            gap, usual = (f"{100 * share:+z.{decimals}f}" for share in (seen.observed, seen.expected))
        if is_early(seen):  # Only the gap is corrected. The rows that have labels so far are not typical of all.
            what = "their outcomes" if name is None else f"the outcomes of class {name}"
            levels = f"predictions have parted from {what}"
        return f"{levels}: the gap is {gap}{unit}, where {usual} is usual {labels_behind(seen)}"


def _signal(subject: str | None, kind: str, count: Column, min_effect: float) -> Signal:
    of = () if subject is None else (subject,)
    return Signal((kind, "sum", *of), count, min_effect, subject, class_labels(subject), squares=(kind, "squares", *of))
