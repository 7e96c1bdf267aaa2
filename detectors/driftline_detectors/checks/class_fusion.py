"""One class is absorbed by another, in predictions or in labels.

It is read from the class mix: one class all but vanishes while one other gains most of what it lost. Blind to a class
that is shared out among several, which shows only as a shift in the mix.
"""

import json

from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.labels.corrections import is_early
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.wording import percent

_MIN_EFFECT = 0.1
_FEWEST_ROWS = 10  # A class with fewer rows in the reference is not watched.
_LEFT = 0.2  # It has vanished when no more than this part of its share is left.
_ABSORBED = (0.65, 2)  # One other class must have gained between these multiples of what it lost,
_SURE = 2  # after taking off this many standard errors.
_EVERY_ROW = 0.98  # If it then has more than this share of the rows, the output has collapsed, which is no merger.


@CHECKS.register
class ClassFusion(SignalCheck[SignalState]):
    name, title, rank, budget = "class_fusion", "Merged classes", 60, 0.02
    subject_headline = "Class {subject} vanished"
    family, charts, subject_label = "outcomes", ("class_mix",), "class"
    needs = "applies to models with three or more classes"

    def row_signals(self, reference: Reference) -> list[Signal]:
        return _signals(reference, "predicted", "classified")

    def label_signals(self, reference: Reference) -> list[Signal]:
        return _signals(reference, "label", "labelled")

    def describe(self, seen: Evidence) -> str | None:
        if is_early(seen):  # The labels still to come may be those that seem to have vanished.
            return None
        (kind, gone), among = seen.signal.sum, seen.signal.count
        rows = max(float(seen.reference[among][0]), 1)
        shares = {
            name: (float(seen.reference[kind, name][0]) / rows, float(seen.sums[kind, name][0]) / seen.rows)
            for name in seen.sums.named(kind)
        }
        heir = max(shares, key=lambda name: shares[name][1] - shares[name][0])
        (before, after), lost = shares[heir], seen.expected - seen.observed
        surely_gained = after - before - _SURE * (after * (1 - after) / seen.rows) ** 0.5
        if after > _EVERY_ROW or not _ABSORBED[0] * lost <= surely_gained <= _ABSORBED[1] * lost:
            return None
        what, noun = ("predictions", "row") if kind == "predicted" else ("labels", "labelled row")
        fell = f"class {gone} fell from {percent(seen.expected)} to {percent(seen.observed)} of {what}"
        rose = f"class {heir} took its place, from {percent(before)} to {percent(after)} {seen.extent(noun)}"
        return f"{fell} and {rose}; if that is intended, set class_map: {json.dumps({gone: heir}, ensure_ascii=False)}"


def _signals(reference: Reference, kind: str, among: str) -> list[Signal]:
    left = _LEFT / max(reference.total(among), 1)
    return [
        Signal((kind, name), (among,), _MIN_EFFECT, name, class_labels(name), (kind, name), side=-1, beyond=left * rows)
        for name in reference.classes
        if reference.target.kind.has_many_classes and (rows := reference.total(kind, name)) >= _FEWEST_ROWS
    ]
