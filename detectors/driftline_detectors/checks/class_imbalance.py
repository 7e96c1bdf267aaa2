"""The mix of predicted, or of labelled, classes shifts.

Blind to errors that cancel out: a model that swaps two equally common classes keeps its mix.
"""

from driftline_detectors.stats.signals import Evidence, PooledCheck, Reference, Signal, class_labels
from driftline_detectors.wording import percents

MIN_EFFECT = 0.1  # 20% becoming 24%


def _signals(known: Reference, kind: str, among: str) -> list[Signal]:
    return [
        Signal(
            "class_imbalance", kind, name, (kind, name), (among,), MIN_EFFECT, doubling=True, labels=class_labels(name)
        )
        for name in known.classes
    ]


def describe(seen: Evidence) -> str:
    what, noun = ("predictions", "row") if seen.signal.topic == "predicted" else ("labels", "labelled row")
    change = "{} from {} to {}".format(seen.verb, *percents(seen.expected, seen.observed))
    return f"class {seen.signal.subject} {change} of {what} {seen.extent(noun)}"


CHECK = PooledCheck(
    0.08,
    describe,
    of_rows=lambda known: _signals(known, "predicted", "classified"),
    of_labels=lambda known: _signals(known, "label", "labelled"),
    needs="applies to classifiers only",
)
