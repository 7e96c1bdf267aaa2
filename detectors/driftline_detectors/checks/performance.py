"""Quality falls, as measured from labels.

One metric alone would miss a rare class that is no longer found, and scores that turn to noise behind unchanged
decisions, so it tests every metric that has a `watch`. One fall is one alert, named for the headline metric when that
fell too. Blind to harm among rows that never get a label.
"""

from dataclasses import replace

from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.severity import outlasts_a_dip
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.labels.problems import label_problem
from driftline_detectors.metrics import METRICS, watched_metrics
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.wording import numbers, percent, percents


@CHECKS.register
class Performance(SignalCheck[SignalState]):
    name, title, rank, budget = "performance", "Performance", 80, 0.1
    subject_headline = "{what} got worse"
    family, charts = "outcomes", ("quality",)
    needs, needs_labels, needs_positive = "needs labels", True, "if_only_scores"

    def label_signals(self, reference: Reference) -> list[Signal]:
        chosen = []
        for metric, name in watched_metrics(reference.target.kind, reference.classes):
            if (watch := metric.watch) and (measure := metric.measure(name or "")):
                signal = Signal(*measure, watch.min_effect, metric.name, class_labels(name), side=-metric.direction)
                chosen.append(replace(signal, squares=metric.squares(name or ""), headline=watch.headline))
        return chosen

    def is_critical(self, seen: Evidence, batch: Batch) -> bool:
        return outlasts_a_dip(seen)

    def describe(self, seen: Evidence) -> str:
        metric, of_class = METRICS[seen.signal.subject or ""], dict(seen.signal.labels).get("class")
        name = metric.phrase if of_class is None else metric.phrase.format(of_class).removeprefix("the ")
        if of_class is None and label_problem(seen.sums):
            name += " among the decisions that get labels"
        before, after = (numbers if seen.signal.squares else percents)(seen.expected, seen.observed)
        coverage = percent(min(1, seen.total("labelled") / max(seen.total("rows"), 1)))
        extent = f"{seen.extent('labelled row')[:-1]}; {coverage} of predictions have a label)"
        return f"{name} {seen.verb} from {before} to {after} {extent}"
