"""Whether a KPI moves with one of a model's series, beyond the rhythm that they share.

Each loses its hour-of-week pattern and then its own inertia (prewhitening; Box and Jenkins, 1970), and what is left is
rank-correlated at several lags. This is association: both may follow a third thing.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from driftline_detectors.finding import Floats, Ints

LAGS = 7
_FEWEST_POINTS = 48
_WEAKEST = 0.2
_CHANCE = 0.005


@dataclass(frozen=True)
class Link:
    correlation: float
    lag: int
    """In steps, with the model first."""
    points: int


def residuals(values: Floats, hours: Ints, usual: int) -> Floats:
    """Less the season of the first `usual` steps, in robust deviations. `hours` are hours of the week; gaps are NaN."""
    series = pd.Series(values)
    past = series.where(np.arange(len(values)) < usual)
    weeks = past.groupby(hours).count().median()
    cells = hours if weeks >= 3 else hours % 24 + 24 * (hours >= 120)
    season = past.groupby(cells).transform("mean").where(past.groupby(cells).transform("count") >= 2)
    left: Floats = (series - season).to_numpy(float)
    seen = np.abs(left[:usual][np.isfinite(left[:usual])])
    return left / max(float(np.quantile(seen, 0.9)) / 1.645, 1e-12) if len(seen) else left


def _surprises(values: Floats) -> Floats:
    ranks = pd.Series(values).rank(pct=True) - 0.5
    pairs = (ranks * ranks.shift()).sum() / max((ranks**2).sum(), 1e-12)
    surprises: Floats = (ranks - pairs * ranks.shift()).to_numpy(float)
    return surprises


def find_link(kpi: Floats, series: Floats, tried: int = 1) -> Link | None:
    """Between residuals on one grid. `tried` is how many series are being searched, for Bonferroni's correction.

    >>> model = np.random.default_rng(0).normal(size=(2, 300))
    >>> find_link(np.roll(model[0], 2) + model[1], model[0]).lag
    2
    """
    a, b = _surprises(kpi), _surprises(series)
    # Taking a season out of few weeks ties points together, which leaves fewer than were counted.
    bar, best = -ndtri(_CHANCE / (2 * LAGS * tried)) * 1.25, None
    for lag in range(min(LAGS, len(a))):
        x, y = a[lag:], b[: len(b) - lag]
        both = np.isfinite(x) & np.isfinite(y)
        if both.sum() >= _FEWEST_POINTS and np.ptp(x[both]) and np.ptp(y[both]):
            r = float(np.corrcoef(x[both], y[both])[0, 1])
            sure = abs(np.arctanh(0.999 * r)) * np.sqrt(both.sum() - 3) >= bar
            if sure and abs(r) > (abs(best.correlation) if best else _WEAKEST):
                best = Link(r, lag, int(both.sum()))
    return best
