"""The metrics, and ways to find them without their names. To add one, write its module and import it here."""

from collections.abc import Sequence

import numpy as np

from driftline_detectors.finding import Measure

# isort: off
# Pages list the metrics in this order. The estimates come last, since they are derived from the others.
from driftline_detectors.metrics import traffic, decisions, roc_auc, probabilities, by_class, errors  # noqa: F401
from driftline_detectors.metrics import features, estimated  # noqa: F401

# isort: on
from driftline_detectors.metrics.base import METRICS, Basis, Metric, MetricData, MetricValue, Watch
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.tasks import Task

__all__ = ["METRICS", "Metric", "MetricData", "MetricValue", "Watch"]


def series_names() -> list[str]:
    return [name for name, metric in METRICS.items() if metric.is_series]


def family(*families: str) -> list[Metric]:
    """The series of these families."""
    return [metric for name in families for metric in METRICS.values() if metric.family == name and metric.is_series]


def metrics_of(task: Task, basis: Basis | None = None) -> list[Metric]:
    """The series that a model with this task has."""
    return [m for m in METRICS.values() if m.is_series and m.applies_to(task) and basis in (None, m.basis)]


def main_metric(task: Task) -> Metric:
    return next(metric for metric in metrics_of(task) if metric.is_main)


def watched_metrics(task: Task, classes: Sequence[str]) -> list[tuple[Metric, str | None]]:
    """Those that have a `watch`, each with its class: the headline, then those of each class, then the rest.

    >>> from driftline_detectors.tasks import TASKS
    >>> [(metric.watch.min_effect, name) for metric, name in watched_metrics(TASKS["binary"], ["1"])]
    [(0.04, None), (0.2, '1'), (0.2, '1'), (0.2, None), (0.15, None)]
    """
    watched = sorted(((m.watch, m) for m in metrics_of(task, "labels") if m.watch), key=lambda pair: pair[0].rank)
    return [
        *((metric, None) for watch, metric in watched if watch.headline and not metric.subject),
        *((metric, name) for name in classes for _, metric in watched if metric.subject),
        *((metric, None) for watch, metric in watched if not watch.headline and not metric.subject),
    ]


def with_window_sums(windows: WindowSummaries) -> WindowSummaries:
    """With the sums that metrics work out from each whole window's labels."""
    sums = {column: values for metric in METRICS.values() for column, values in metric.window_sums(windows).items()}
    if not sums:
        return windows
    return WindowSummaries(windows.times, [*windows.columns, *sums], np.column_stack([windows.values, *sums.values()]))


def metric_of(measure: Measure) -> tuple[Metric, str | None] | None:
    """The metric that is this quotient, if any, and its subject.

    >>> metric, subject = metric_of((("missing", "income"), ("rows",)))
    >>> metric.title, subject
    ('Missing values', 'income')
    """
    metric = next((metric for metric in METRICS.values() if metric.has_measure(measure)), None)
    return (metric, metric.subject_of(measure)) if metric else None
