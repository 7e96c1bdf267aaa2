"""A classifier that picks one of three or more classes."""

from driftline_detectors.tasks.base import TASKS, ObservedOutputs
from driftline_detectors.tasks.classifier import Classifier

_TWO_CLASSES = 0.95  # With a single score, and this share of rows in two classes, any other class is a stray value.


@TASKS.register
class Multiclass(Classifier):
    name, title, has_many_classes = "multiclass", "Multiclass classifier", True

    def recognises(self, observed: ObservedOutputs) -> bool:
        counts = sorted(observed.counts.values(), reverse=True)
        strays = observed.probabilities == 1 and sum(counts[:2]) >= _TWO_CLASSES * sum(counts)
        return observed.probabilities > 2 or (len(counts) > 2 and not strays)
