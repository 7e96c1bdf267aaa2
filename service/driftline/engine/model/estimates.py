"""The series of a model's estimated metrics."""

from collections.abc import Sequence

import numpy as np

from driftline.domain.times import SECOND
from driftline.engine.series import figures_of
from driftline.store.state.timelines import Points
from driftline_detectors.checks.batch import Batch
from driftline_detectors.metrics import family
from driftline_detectors.stats.signals import ratio

_INTERVAL = 1.96  # Standard errors on each side, for 95%.


def estimated_points(segments: Sequence[Batch]) -> dict[int, Points]:
    """Each window's estimates, with their intervals. Versions count by their rows."""
    series = {}
    for metric in family("estimate"):
        parts = [
            (batch.rows.table["rows"][batch.rows.visible[:, 0]] * batch.rows.changed, *found)
            for batch in segments
            if batch.estimates and metric.estimates and (found := batch.estimates.values.get(metric.estimates.name))
        ]
        if parts:
            rows, values, errors = np.moveaxis(np.array(parts), 1, 0)
            rows, values, errors = (np.where(np.isnan(values), 0, each) for each in (rows, values, errors))
            value = ratio((rows * values).sum(axis=0), rows.sum(axis=0))
            reach = _INTERVAL * ratio(np.linalg.norm(rows * errors, axis=0), rows.sum(axis=0))
            series[metric.name] = np.vstack([value, *np.clip([value - reach, value + reach], *metric.range)])
    times = np.round(segments[0].starts * SECOND).astype(np.int64)
    return {time: points for time, points in figures_of(times, series).items() if points}
