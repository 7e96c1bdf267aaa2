"""How far the rows of one hour share a feature's value, as they share the weather or an exchange rate.

Sixty such rows are one observation and not sixty, also of whether the value is missing or out of range.
"""

import numpy as np

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Feature, Rows
from driftline_detectors.stats.calendar import HOUR

_MOST_PAIRS = 4000  # Of rows from the same hour, that are compared.
_SURE = 3  # The estimate is lowered by this many standard errors,
_LEAST = 0.15  # and counts only above this. A few customers who come straight back are no shared condition.


def intraclass_correlations(rows: Rows) -> dict[str, float]:
    """For the features that have one: 1 if all rows of an hour share their value, and 0 if no more than any two do."""
    random, dated = np.random.default_rng(0), np.flatnonzero(np.isfinite(rows.times))
    hours = rows.times[dated] // HOUR
    order = np.lexsort((random.random(len(dated)), hours))
    pairs = random.permutation(np.flatnonzero(np.diff(hours[order]) == 0))[:_MOST_PAIRS]
    first, near = dated[order[pairs]], dated[order[pairs + 1]]
    far, found = random.permutation(near), {}
    for name, feature in rows.features.items():
        close, apart = (_differing(feature, first, other) for other in (near, far))
        if (correlation := 1 - (close + _SURE * np.sqrt(close + 1)) / max(apart, 1)) > _LEAST:
            found[name] = float(correlation)
    return found


def _differing(feature: Feature, some: Ints, others: Ints) -> int:
    columns: list[Floats | Ints] = [] if feature.numbers is None else [feature.numbers]
    columns += [feature.text.codes] if feature.text else []
    return sum(int(((values[some] < values[others]) | (values[some] > values[others])).sum()) for values in columns)
