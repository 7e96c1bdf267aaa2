"""The mix of predicted, or of labelled, classes shifts.

Blind to errors that cancel out: a model that swaps two equally common classes keeps its mix.
"""

from dataclasses import replace

from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.labels.corrections import labels_behind
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.wording import percents

_MIN_EFFECT = 0.1  # 20% becoming 24%. A rare class is watched by its ratio instead.
_COLLAPSE = 0.98  # One class for every row alerts before its window closes: once the others have lost this share.


@CHECKS.register
class ClassImbalance(SignalCheck[SignalState]):
    name, title, rank, budget = "class_imbalance", "Class mix", 70, 0.08
    plain_headline = "The class mix shifted"
    family, charts, subject_label = "outcomes", ("class_mix",), "class"
    needs, needs_positive = "applies to classifiers only", "if_only_scores"

    def row_signals(self, reference: Reference) -> list[Signal]:
        gross = (_COLLAPSE, -_COLLAPSE) if len(reference.classes) == 1 else (_COLLAPSE,)  # A binary model watches one.
        return [replace(signal, gross=gross) for signal in _signals(reference, "predicted", "classified")]

    def label_signals(self, reference: Reference) -> list[Signal]:
        return _signals(reference, "label", "labelled")

    def describe(self, seen: Evidence) -> str:
        of = f"predictions {seen.extent()}" if seen.signal.sum[0] == "predicted" else f"labels {labels_behind(seen)}"
        change = "{} from {} to {}".format(seen.verb, *percents(seen.expected, seen.observed))
        return f"class {seen.signal.subject} {change} of {of}"


def _signals(reference: Reference, kind: str, among: str) -> list[Signal]:
    return [
        Signal((kind, name), (among,), _MIN_EFFECT, name, class_labels(name), (kind,), rare=True)
        for name in reference.classes
    ]
