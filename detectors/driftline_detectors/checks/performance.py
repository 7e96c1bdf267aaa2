"""Quality falls, as measured from labels.

One metric alone would miss a rare class that is no longer found, and scores that turn to noise behind unchanged
decisions, so it tests every metric that has a `watch`. One fall is one alert, named for a headline metric when that
fell too. Which those are follows the balance of the classes. Blind to harm among rows that never get a label.
"""

from dataclasses import replace

from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.severity import outlasts_a_dip
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.labels.class_mix import is_imbalanced
from driftline_detectors.labels.corrections import labels_behind
from driftline_detectors.labels.problems import label_problem
from driftline_detectors.metrics import METRICS, watched_metrics
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.wording import numbers, percent, percents

_BORNE_OUT = 0.75  # When its `sign` raises an alert, a metric must have moved by this share of its own least effect.


@CHECKS.register
class Performance(SignalCheck[SignalState]):
    name, title, rank, budget = "performance", "Performance", 80, 0.1
    subject_headline = "{what} got worse"
    family, charts = "outcomes", ("quality",)
    needs, needs_labels, needs_positive = "needs labels", True, "if_only_scores"

    def label_signals(self, reference: Reference) -> list[Signal]:
        chosen, imbalanced = [], is_imbalanced(reference.sums)
        for metric, name in watched_metrics(reference.target.kind, reference.classes):
            if (watch := metric.watch) and (measure := metric.measure(name or "")):
                signal = Signal(*measure, watch.min_effect, metric.name, class_labels(name), side=-metric.direction)
                if watch.least_change:
                    usual = reference.total(*signal.sum) / max(reference.total(*signal.count), 1)
                    signal = replace(signal, beyond=usual + signal.side * watch.least_change)
                headline = watch.rare_headline if imbalanced else watch.headline
                chosen.append(replace(signal, squares=metric.squares(name or ""), headline=headline))
                if watch.sign:
                    total, count, squares = ((watch.sign, part) for part in ("sum", "count", "squares"))
                    chosen.append(replace(signal, sum=total, count=count, squares=squares, leads=False))
        return chosen

    def is_critical(self, seen: Evidence, batch: Batch) -> bool:
        return outlasts_a_dip(seen)

    def describe(self, seen: Evidence) -> str | None:
        metric, of_class = METRICS[seen.signal.subject or ""], dict(seen.signal.labels).get("class")
        if metric.watch and metric.watch.sign and seen.signal.side * seen.effect < _BORNE_OUT * seen.signal.min_effect:
            return None
        if not metric.confirms(seen.table.select(seen.windows), seen.expected):
            return None
        name = metric.phrase if of_class is None else metric.phrase.format(of_class).removeprefix("the ")
        if of_class is None and (problem := label_problem(seen.sums)) and problem.comparable:
            name += " among the decisions that get labels"
        before, after = (numbers if seen.signal.squares else percents)(seen.expected, seen.observed)
        coverage = percent(min(1, seen.total("labelled") / max(seen.total("rows"), 1)))
        extent = labels_behind(
            seen, f"{coverage} of predictions have a label", *metric.remarks(seen.sums, seen.reference)
        )
        return f"{name} {seen.verb} from {before} to {after} {extent}"
