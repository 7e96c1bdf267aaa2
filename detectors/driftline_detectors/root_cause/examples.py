"""Picks rows that show a change."""

import numpy as np

from driftline_detectors.finding import Flags, Ints
from driftline_detectors.root_cause.change import Change, Division

MOST_EXAMPLES = 20


def pick_examples(change: Change, divisions: list[Division], among: Flags) -> Ints:
    """Rows since the change that are on its side of the old figure, those most like each other first."""
    showing = among & change.after
    if change.kind != "count":
        showing &= change.direction * (change.values - change.figures[change.kind == "mean"]) > 0
    elif change.direction < 0:
        return np.zeros(0, np.int64)  # The rows that would show it never came.
    rows = np.flatnonzero(showing)
    typical = np.zeros(len(rows))
    for division in divisions:
        typical += np.log(np.bincount(division.codes[rows], minlength=division.size)[division.codes[rows]])
    return rows[np.argsort(-typical, kind="stable")[:MOST_EXAMPLES]]
