"""Quality falls, as measured from labels.

One metric alone would miss a rare class that is no longer found, and scores that turn to noise behind unchanged
decisions, so it tests every metric that has a `watch`. One fall is one alert, named for the headline metric when that
fell too. Blind to harm among rows that never get a label.
"""

from driftline_detectors.checks.base import CHECKS, About
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.signal_check import SignalCheck, unclear_positive
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.labels.problems import label_problem
from driftline_detectors.metrics import METRICS, watched_metrics
from driftline_detectors.stats.signals import Evidence, Reference, Signal, class_labels
from driftline_detectors.wording import figures, percent, percents


@CHECKS.register
class Performance(SignalCheck[SignalState]):
    name, title, rank, budget = "performance", "Performance", 80, 0.1
    family, charts, critical = "outcomes", ("quality",), True
    needs, needs_labels = "needs labels", True

    def label_signals(self, reference: Reference) -> list[Signal]:
        return [
            Signal(
                *measure,
                metric.watch.min_effect,
                metric.name,
                class_labels(name),
                squares=metric.squares(name or ""),
                side=-metric.direction,
                headline=metric.watch.headline,
            )
            for metric, name in watched_metrics(reference.target.kind, reference.classes)
            if metric.watch and (measure := metric.measure(name or ""))
        ]

    def describe(self, seen: Evidence) -> str:
        metric, of_class = METRICS[seen.signal.subject or ""], dict(seen.signal.labels).get("class")
        name = metric.phrase if of_class is None else metric.phrase.format(of_class).removeprefix("the ")
        if of_class is None and label_problem(seen.sums):
            name += " among the decisions that get labels"
        before, after = (figures if seen.signal.squares else percents)(seen.expected, seen.observed)
        coverage = percent(min(1, seen.total("labelled") / max(seen.total("rows"), 1)))
        extent = f"{seen.extent('labelled row')[:-1]}; {coverage} of predictions have a label)"
        return f"{name} {seen.verb} from {before} to {after} {extent}"

    def unknown_because(self, batch: Batch) -> str | None:
        return unclear_positive(batch, needs_scores=False)

    def headline(self, alert: About) -> str:
        return self.title if alert.subject is None else f"{alert.what} got worse"
