"""Whether a KPI moves with one of a model's series, beyond the seasonality that they share.

Each loses its hour-of-week means and then its autocorrelation (prewhitening; Box and Jenkins, 1970), and what is left
is rank-correlated at several lags. This is association: both may follow a third thing.

The detectors' expected values would not do in place of those means. A reference may be too short to have a weekly
pattern, which would then be left in both series and look like a link.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from driftline_detectors.finding import Floats, Ints

_LAGS = 7  # The KPI may follow the model by fewer than so many steps.
_FEWEST_POINTS = 48  # That both series must have.
_WEAKEST = 0.2  # A weaker correlation is no link.
_CHANCE = 0.005  # Of a false link, over all lags and series that are tried.
_MARGIN = 1.25  # On that threshold: subtracting the means of a few weeks leaves fewer independent points.
_WEEKS_NEEDED = 3  # With fewer, the working days share their hourly means, and so do Saturday and Sunday.
_NORMAL_90 = 1.645  # Nine in ten normal values lie within so many deviations.


class LaggedCorrelation(NamedTuple):
    correlation: float
    lag: int
    """In steps, with the model first."""
    points: int


def residuals(values: Floats, hours: Ints, usual: int) -> Floats:
    """Less the first `usual` steps' mean for each of the `hours` of the week, in robust deviations. Gaps are NaN."""
    series = pd.Series(values)
    past = series.where(np.arange(len(values)) < usual)
    weeks = past.groupby(hours).count().median()
    cells = hours if weeks >= _WEEKS_NEEDED else hours % 24 + 24 * (hours >= 5 * 24)
    season = past.groupby(cells).transform("mean").where(past.groupby(cells).transform("count") >= 2)
    left: Floats = (series - season).to_numpy(float)
    seen = np.abs(left[:usual][np.isfinite(left[:usual])])
    return left / max(float(np.quantile(seen, 0.9)) / _NORMAL_90, 1e-12) if len(seen) else left


def _prewhitened(values: Floats) -> Floats:
    ranks = pd.Series(values).rank(pct=True) - 0.5
    autocorrelation = (ranks * ranks.shift()).sum() / max((ranks**2).sum(), 1e-12)
    return np.asarray(ranks - autocorrelation * ranks.shift(), float)


def find_link(kpi: Floats, series: Floats, tried: int = 1) -> LaggedCorrelation | None:
    """Between residuals on one grid. `tried` is how many series are being searched, for Bonferroni's correction.

    >>> model = np.random.default_rng(0).normal(size=(2, 300))
    >>> find_link(np.roll(model[0], 2) + model[1], model[0]).lag
    2
    """
    a, b = _prewhitened(kpi), _prewhitened(series)
    threshold, best = -ndtri(_CHANCE / (2 * _LAGS * tried)) * _MARGIN, None
    for lag in range(min(_LAGS, len(a))):
        x, y = a[lag:], b[: len(b) - lag]
        both = np.isfinite(x) & np.isfinite(y)
        if both.sum() >= _FEWEST_POINTS and np.ptp(x[both]) and np.ptp(y[both]):
            r = float(np.corrcoef(x[both], y[both])[0, 1])
            sure = abs(np.arctanh(0.999 * r)) * np.sqrt(both.sum() - 3) >= threshold
            if sure and abs(r) > (abs(best.correlation) if best else _WEAKEST):
                best = LaggedCorrelation(r, lag, int(both.sum()))
    return best
