"""The metrics, each worked out from window summaries. To add one, write its module and import it here."""

# Pages list the metrics in this order. The estimates come last, since they are derived from the others.
from driftline_detectors.metrics import (  # noqa: F401, I001
    traffic,
    outputs,
    accuracy,
    f1,
    roc_auc,
    log_loss,
    by_class,
    error_size,
    bias,
    calibration,
    features,
    groups,
    estimated,
)
from driftline_detectors.metrics.base import METRICS, Metric, MetricData, MetricValue, Watch
from driftline_detectors.metrics.lookup import family, main_metric, metric_of, metrics_of, series_names, watched_metrics

__all__ = [
    "METRICS",
    "Metric",
    "MetricData",
    "MetricValue",
    "Watch",
    "family",
    "main_metric",
    "metric_of",
    "metrics_of",
    "series_names",
    "watched_metrics",
]
