"""Picks rows that show a change."""

import numpy as np

from driftline_detectors.finding import Flags, Ints
from driftline_detectors.root_cause.bins import BinnedFeature
from driftline_detectors.root_cause.change import MetricChange

MOST_EXAMPLES = 20


def pick_examples(change: MetricChange, features: list[BinnedFeature], among: Flags) -> Ints:
    """Rows since the change that pull the metric in its direction, those most like each other first."""
    showing = among & change.after
    if change.kind != "count":
        showing &= change.direction * (change.values - change.overall[change.kind == "mean"]) > 0
    elif change.direction < 0:
        return np.zeros(0, np.int64)  # The rows that would show it never came.
    rows = np.flatnonzero(showing)
    typical = np.zeros(len(rows))
    for codes in (feature.codes[rows] for feature in features):
        typical += np.log(np.maximum(np.bincount(codes), 1))[codes]
    return rows[np.argsort(-typical, kind="stable")[:MOST_EXAMPLES]]
