"""The mix of predicted, or of labelled, classes shifts.

Blind to errors that cancel out: a model that swaps two equally common classes keeps its mix.
"""

from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.wording import percents

_MIN_EFFECT = 0.1  # 20% becoming 24%


@CHECKS.register
class ClassImbalance(SignalCheck[SignalState]):
    name, title, rank, budget = "class_imbalance", "Class mix", 70, 0.08
    plain_headline = "The class mix shifted"
    family, charts, subject_label = "outcomes", ("class_mix",), "class"
    needs, needs_positive = "applies to classifiers only", "if_only_scores"

    def row_signals(self, reference: Reference) -> list[Signal]:
        return _signals(reference, "predicted", "classified")

    def label_signals(self, reference: Reference) -> list[Signal]:
        return _signals(reference, "label", "labelled")

    def describe(self, seen: Evidence) -> str:
        what, noun = ("predictions", "row") if seen.signal.sum[0] == "predicted" else ("labels", "labelled row")
        change = "{} from {} to {}".format(seen.verb, *percents(seen.expected, seen.observed))
        return f"class {seen.signal.subject} {change} of {what} {seen.extent(noun)}"


def _signals(reference: Reference, kind: str, among: str) -> list[Signal]:
    return [
        Signal((kind, name), (among,), _MIN_EFFECT, name, class_labels(name), (kind,), rare=True)
        for name in reference.classes
    ]
