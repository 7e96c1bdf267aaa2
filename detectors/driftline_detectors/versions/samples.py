"""What each version predicted, and the rows that both of them scored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from driftline_detectors.finding import Ints
from driftline_detectors.rows import Rows

_SAME_REQUEST = 86400  # Two versions' rows with one id are the same request if they are this many seconds apart,
_SAME_REQUEST_IF_REUSED = 60  # or this many for an id that comes again.


@dataclass(frozen=True)
class Served:
    """What one version predicted."""

    rows: Rows
    units: Ints
    """Equal for rows with the same id, in either version. Such rows are not independent evidence."""

    def __getitem__(self, which: Ints) -> "Served":
        return Served(self.rows[which], self.units[which])


def pair(baseline: Served, candidate: Served) -> tuple[Served, Served] | None:
    """The rows that both versions scored, in one order; None unless that is most of one version's rows."""
    if not len(baseline.rows) or not len(candidate.rows):
        return None
    old, new = (
        pd.DataFrame({"unit": side.units, "time": side.rows.times, "at": np.arange(len(side.rows))})
        .assign(reused=lambda rows: rows["unit"].duplicated(keep=False), own=side.rows.times)
        .sort_values("time")
        for side in (baseline, candidate)
    )
    both = pd.merge_asof(new, old, on="time", by="unit", direction="nearest", suffixes=("", "_old")).dropna()
    patience = np.where(both["reused"] | both["reused_old"].astype(bool), _SAME_REQUEST_IF_REUSED, _SAME_REQUEST)
    both = both[(both["own"] - both["own_old"]).abs() <= patience].drop_duplicates("at_old")
    # A sample holds the lowest units, so only up to the lower of the two ends can a partner be expected.
    end = min(baseline.units.max(), candidate.units.max())
    if not len(both) or 2 * len(both) < min((side.units <= end).sum() for side in (baseline, candidate)):
        return None
    return baseline[both["at_old"].to_numpy(np.int64)], candidate[both["at"].to_numpy(np.int64)]
