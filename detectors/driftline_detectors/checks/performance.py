"""Quality falls, as measured from labels.

Accuracy alone would miss a rare class that is no longer found, and scores that turn to noise behind unchanged
decisions, so each class's recall and precision, and log loss, are watched beside it. One fall is one alert, named
for accuracy when that fell too. Blind to harm among rows that never get a label.
"""

from driftline_detectors.labels.problems import label_problem
from driftline_detectors.stats.signals import Evidence, PooledCheck, Reference, Signal, class_labels
from driftline_detectors.wording import figures, percent, percents

MIN_EFFECT = 0.04  # 83% accuracy becoming 81.5%
MIN_CLASS_EFFECT = 0.2  # 70% recall becoming 60%
MIN_ERROR_EFFECT = 0.15


def _mean(metric: str, kind: str) -> Signal:
    return Signal("performance", "", metric, (kind, "sum"), (kind, "count"), MIN_ERROR_EFFECT, (kind, "squares"), 1)


def signals(known: Reference) -> list[Signal]:
    if known.target.task == "regression":
        return [_mean("mae", "miss")]
    accuracy = Signal("performance", "", "accuracy", ("right",), ("labelled",), MIN_EFFECT, side=-1, headline=True)
    by_class = [
        Signal(
            "performance",
            "",
            metric,
            ("hit", name),
            (among, name),
            MIN_CLASS_EFFECT,
            side=-1,
            labels=class_labels(name),
        )
        for name in known.classes
        for metric, among in (("recall", "label"), ("precision", "guess"))
    ]
    return [accuracy, *by_class, _mean("log_loss", "loss")]


def describe(seen: Evidence) -> str:
    metric = seen.signal.subject or ""
    name = {"mae": "the mean absolute error", "log_loss": "log loss"}.get(metric, metric)
    if seen.signal.sum[0] == "hit":
        name += f" of class {seen.signal.sum[1]}"
    elif label_problem(seen.sums):
        name += " among the decisions that get labels"
    before, after = (figures if seen.signal.squares else percents)(seen.expected, seen.observed)
    coverage = percent(min(1, seen.total("labelled") / max(seen.total("rows"), 1)))
    extent = f"{seen.extent('labelled row')[:-1]}; {coverage} of predictions have a label)"
    return f"{name} {seen.verb} from {before} to {after} {extent}"


CHECK = PooledCheck(0.1, describe, of_labels=signals, needs="needs labels")
