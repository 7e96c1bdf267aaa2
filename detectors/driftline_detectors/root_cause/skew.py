"""Tells a slice that holds a change from one that only shows it.

When every score moves, or the threshold does, decisions change only near the threshold, and so in one range of whatever
feature drives the model. To see that, the rows from before are given today's outputs, rank for rank. If they then
behave as today's rows do, the slice is not the cause. Blind where no scores are logged.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.rows import Categorical, Rows

_SUREST = 1e-6  # A score of exactly 0 or 1 has no log odds, and counts as this far from it.


def raw_outputs(rows: Rows, measure: Measure) -> Floats:
    """The output behind a measure, on the scale on which an even skew moves all rows alike. NaN where there is none."""
    if not isinstance(rows.prediction, Categorical):
        return np.log(rows.prediction) if not (rows.prediction <= 0).any() else rows.prediction
    chances = rows.proba.get(measure[0][-1], rows.score)
    return np.asarray(logit(np.clip(chances, _SUREST, 1 - _SUREST)), float)


def evenly_skewed(rows: Rows, after: Flags, outputs: Floats) -> Rows:
    """Each row from before takes the outputs of the row since that has the same rank among the raw `outputs`."""
    old, new = (np.flatnonzero(side & ~np.isnan(outputs)) for side in (~after, after))
    donors = np.arange(len(rows))
    if len(old) and len(new):
        old, new = (side[np.argsort(outputs[side], kind="stable")] for side in (old, new))
        donors[old] = new[((np.arange(len(old)) + 0.5) * len(new) / len(old)).astype(np.int64)]
    proba = {name: chances[donors] for name, chances in rows.proba.items()}
    return replace(rows, prediction=rows.prediction[donors], score=rows.score[donors], proba=proba)
