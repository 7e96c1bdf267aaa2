"""Every metric of quality over any number of rows, with its interval, as a summary of a range shows it."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from driftline_detectors.metrics import METRICS, Metric, MetricData, MetricValue, family
from driftline_detectors.metrics.probabilities import calibration_curve
from driftline_detectors.rows import Rows
from driftline_detectors.schema import MAX_CLASSES, Schema
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels
from driftline_detectors.tasks import Target

_CONFUSED_CLASSES = 200  # The most on each side of a confusion matrix.
_UPPER = 0.975  # Intervals are the ordinary 95% ones.


def measure_quality(rows: Rows, target: Target) -> dict[str, Any]:
    """What is undefined is None."""
    sums = QualitySums(target)
    sums.add(rows)
    return sums.report(lambda: [rows])


def class_metrics() -> list[Metric]:
    """Those that a report gives for each class."""
    return [metric for metric in family("quality") if metric.subject]


class QualitySums:
    """What `measure_quality` needs, added up batch by batch, so that its memory does not grow with the rows."""

    def __init__(self, target: Target) -> None:
        self._target, task = target, target.kind
        self._metrics = [m for m in METRICS.values() if m.family in ("quality", "bias") and m.applies_to(task)]
        self._metrics.sort(key=lambda metric: not metric.is_series)
        self._exact = {m.name: counter for m in self._metrics if (counter := m.accumulator(target))}
        self.total = WindowSummaries.of(np.zeros(1), {("labelled",): np.zeros(1)})
        self._confusion = np.zeros((0, 0), np.int64)
        """By label and then by prediction, in the order in which `total` has the classes."""

    def add(self, rows: Rows) -> None:
        rows = rows[rows.labelled]
        # Once there are very many classes, as when they have turned into ids, a batch may add only a few more.
        known = self.total.named("label")
        schema = Schema(known if len(known) > MAX_CLASSES else [])
        demanded = [metric.name for metric in self._metrics if metric.name not in self._exact]
        sums = summarise_labels(rows, Groups.one(len(rows)), self._target, schema, demanded)
        self.total = WindowSummaries.total([self.total, WindowSummaries.of(np.zeros(1), sums)])
        for counter in self._exact.values():
            counter.add(rows)
        if self._target.kind.has_classes:
            self._add_confusion(rows)

    def report(self, read_again: Callable[[], Iterable[Rows]]) -> dict[str, Any]:
        """`read_again` gives all that was added, for a metric that could not keep what it needs."""
        data, has_classes = MetricData(self.total, self._target), self._target.kind.has_classes
        # A metric of one class stands for the whole model only if there is a positive class.
        whole = [m.name for m in self._metrics if not (m.subject and has_classes) or self._target.positive]
        exact = {name: counter.value(data, read_again) for name, counter in self._exact.items() if name in whole}
        metrics = _with_intervals({name: exact.get(name) or data.get(name) for name in whole})
        classes = {
            name: {"labelled": int(self.total["label", name][0])}
            | _with_intervals({metric.name: data.get(metric.name, name) for metric in class_metrics()})
            for name in self.total.named("label")
        }
        report = {"classes": classes, "intervals": metrics.pop("intervals"), "metrics": metrics}
        if has_classes:
            report |= {"confusion": self._commonest_confusion(), "calibration": calibration_curve(self.total)}
        return report

    def _add_confusion(self, rows: Rows) -> None:
        classes = self.total.named("label")[: 2 * MAX_CLASSES]
        if more := len(classes) - len(self._confusion):
            self._confusion = np.pad(self._confusion, (0, more))
        guess, label = (values.coded_as(classes) for values in rows.classes)
        both = (label >= 0) & (guess >= 0)
        np.add.at(self._confusion, (label[both], guess[both]), 1)

    def _commonest_confusion(self) -> dict[str, dict[str, int]]:
        """Counts by label, and then by prediction, for the commonest classes."""
        classes = self.total.named("label")[: len(self._confusion)]

        def commonest(kind: str) -> list[int]:
            counts = self.total.take([(kind, name) for name in classes])[0]
            places = np.argsort(-counts, kind="stable")[:_CONFUSED_CLASSES].tolist()
            return sorted((at for at in places if counts[at]), key=lambda at: classes[at])

        guesses = commonest("guess")
        return {
            classes[label]: {classes[at]: count for at in guesses if (count := int(self._confusion[label, at]))}
            for label in commonest("label")
        }


def _with_intervals(found: dict[str, MetricValue]) -> dict[str, Any]:
    values = {name: None if np.isnan(each.value[0]) else float(each.value[0]) for name, each in found.items()}
    return values | {"intervals": {n: interval_of(each) for n, each in found.items() if METRICS[n].has_interval}}


def interval_of(found: MetricValue) -> list[float] | None:
    """Student's for a mean. Any other metric counts as a share of the rows that decide it, and gets Wilson's.

    >>> [round(edge, 4) for edge in interval_of(MetricValue(np.array([0.8]), np.array([100])))]
    [0.7112, 0.8666]
    """
    value, rows = float(found.value[0]), float(found.rows[0])
    if math.isnan(value) or rows < (1 if found.spread is None else 2):
        return None
    if found.spread is not None:
        margin = float(stdtrit(rows - 1, _UPPER) * found.spread[0]) / math.sqrt(rows - 1)
        return [value - margin, value + margin]
    prior = float(ndtri(_UPPER)) ** 2 / rows
    centre, margin = value + prior / 2, math.sqrt(prior * (value * (1 - value) + prior / 4))
    return [max((centre - margin) / (1 + prior), 0.0), min((centre + margin) / (1 + prior), 1.0)]
