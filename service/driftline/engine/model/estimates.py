"""The series of a model's estimated metrics."""

import numpy as np

from driftline.domain.series import SeriesBatch, SeriesKey
from driftline.domain.sources import Source
from driftline.domain.times import SECOND
from driftline_detectors.checks.batch import Batch
from driftline_detectors.metrics import family
from driftline_detectors.stats.signals import ratio

_INTERVAL = 1.96  # Standard errors on each side, for 95%.


def estimated_points(source: Source, model: Batch) -> SeriesBatch:
    """Each window's estimates, with their intervals. Versions count by their rows."""
    series, starts = {}, np.round(model.starts * SECOND).astype(np.int64)
    for metric in family("estimate"):
        parts = [
            (batch.rows.table["rows"][batch.rows.visible[:, 0]] * batch.rows.changed, *found)
            for batch in model.segments
            if batch.estimates and metric.estimates and (found := batch.estimates.values.get(metric.estimates.name))
        ]
        if parts:
            rows, values, errors = np.moveaxis(np.array(parts), 1, 0)
            rows, values, errors = (np.where(np.isnan(values), 0, each) for each in (rows, values, errors))
            value = ratio((rows * values).sum(axis=0), rows.sum(axis=0))
            reach = _INTERVAL * ratio(np.linalg.norm(rows * errors, axis=0), rows.sum(axis=0))
            interval = np.clip([value - reach, value + reach], *metric.range)
            series[SeriesKey(source, metric.name)] = np.vstack([value, *interval])
    points = SeriesBatch.of(starts, series)
    known = np.isfinite(points.values[..., 0]).any(axis=1)
    return SeriesBatch(starts[known], points.keys, points.values[known])
