"""What is predicted parts from what is observed, on the same labelled rows.

A thresholded classifier always under-predicts a rare class, so the alarm is on a move away from the reference's
own bias, and uses mean probability where there is one. Blind to slices whose biases cancel out.
"""

from driftline_detectors.stats.signals import Evidence, PooledCheck, Reference, Signal, class_labels
from driftline_detectors.summaries import Column
from driftline_detectors.wording import figures, percents

MIN_EFFECT = 0.08
MIN_REGRESSION_EFFECT = 0.2
MIN_SHARE_OF_OUTCOME = 0.05


def _signal(subject: str | None, kind: str, count: Column, min_effect: float) -> Signal:
    of = () if subject is None else (subject,)
    total, squares = (kind, "sum", *of), (kind, "squares", *of)
    return Signal("prediction_bias", "", subject, total, count, min_effect, squares, labels=class_labels(subject))


def signals(known: Reference) -> list[Signal]:
    if known.target.task == "regression":
        # A very accurate model's errors are so small that a share of them would be no harm to anyone.
        floor = MIN_SHARE_OF_OUTCOME * known.spread("outcome") / max(known.spread("error"), 1e-12)
        return [_signal(None, "error", ("labelled",), max(MIN_REGRESSION_EFFECT, floor))]
    return [
        _signal(name, "gap", ("gap", "count", name), MIN_EFFECT)
        if known.total("gap", "count", name) >= known.total("labelled") / 2
        else _signal(name, "surplus", ("labelled",), MIN_EFFECT)
        for name in known.classes
        if known.total("label", name) >= 5
    ]


def describe(seen: Evidence) -> str:
    name, extent = seen.signal.subject, seen.extent("labelled row")
    if name is None:
        actual = seen.total("outcome", "sum") / seen.rows
        means = "predictions average {} but outcomes {}".format(*figures(actual + seen.observed, actual))
        gap, usual = figures(seen.observed, seen.expected)
        return f"{means}: the gap is {gap}, where {usual} is usual {extent}"
    predicted = seen.total("chance" if seen.signal.sum[0] == "gap" else "guess", name) / seen.rows
    due, seen_in = percents(predicted, predicted - seen.observed)
    decimals = 1 if abs(seen.observed - seen.expected) >= 0.002 else 3
    gaps = (
        f"the gap is {100 * seen.observed:+z.{decimals}f} points, where {100 * seen.expected:+z.{decimals}f} is usual"
    )
    return f"the model expects class {name} in {due} of cases and it turns out in {seen_in}: {gaps} {extent}"


CHECK = PooledCheck(0.1, describe, of_labels=signals, needs="needs five labels of a class in the reference")
