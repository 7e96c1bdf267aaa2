"""Says where a model's error comes from, by the gaps between four measures of it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from driftline_detectors.wording import number, percent

Verdict = Literal["bias", "variance", "input_shift", "concept_shift", "unchanged", "unknown"]

# For the gap between each error and the next: what it means, and what usually helps.
_GAPS: dict[Verdict, tuple[str, str]] = {
    "variance": (
        "the model does worse on the reference than on its training data",
        "More training data, more regularisation or a simpler model.",
    ),
    "input_shift": (
        "today's inputs are harder than the reference's",
        "Label rows like today's and train on them too, or weight the training data towards them.",
    ),
    "concept_shift": (
        "the same inputs now have other outcomes",
        "Rule out a broken feature or label feed, and then retrain on recent labels alone.",
    ),
}
_MATTERS = 0.1  # A gap must be this share of the reference's error,
_SURE = 3  # and this many standard errors.


@dataclass(frozen=True)
class Errors:
    """Error rates, or mean absolute errors."""

    reference: float
    expected: float | None
    """On today's inputs, had nothing else changed."""
    measured: float | None
    noise: tuple[float, float, float]
    """The standard error of each of the three gaps."""
    rates: bool
    unfamiliar: str | None = None
    """Which input has left its range, if one has. The expected error is then a guess."""


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    summary: str
    advice: str | None
    errors: dict[str, float | None]


def diagnose(errors: Errors | None, training: float | None) -> Diagnosis:
    """Names the largest gap that is both large and significant.

    >>> diagnose(Errors(0.10, 0.11, 0.25, (0.003, 0.003, 0.01), rates=True), training=0.09).summary
    'the same inputs now have other outcomes: the expected error is 11%, and the measured error 25%'
    """
    found = {"training": training} | {n: getattr(errors, n, None) for n in ("reference", "expected", "measured")}
    if errors is None:
        return Diagnosis("unknown", "needs an estimate of performance, and so a labelled reference", None, found)
    if errors.unfamiliar:
        return Diagnosis("input_shift", errors.unfamiliar, "Mend that input, or train on rows like today's.", found)
    spell, gaps = percent if errors.rates else number, dict[float, Diagnosis]()
    unseen = "" if errors.measured is not None else "; without recent labels, concept shift would not show"
    for verdict, (first, second), noise in zip(_GAPS, pairwise(found), errors.noise, strict=True):
        low, high = found[first], found[second]
        if low is not None and high is not None and high - low > max(_MATTERS * errors.reference, _SURE * noise):
            meaning, advice = _GAPS[verdict]
            summary = f"{meaning}: the {first} error is {spell(low)}, and the {second} error {spell(high)}{unseen}"
            gaps.setdefault(high - low, Diagnosis(verdict, summary, advice, found))
    if gaps:
        return gaps[max(gaps)]
    if training is None:
        summary = f"the error is not clearly higher than the reference's {spell(errors.reference)}{unseen}"
        return Diagnosis("unchanged", summary, "Set training_error to tell bias from variance.", found)
    summary = f"the error was there in training already, at {spell(training)}{unseen}"
    return Diagnosis("bias", summary, "Better features or a larger model, unless the outcomes are this noisy.", found)
