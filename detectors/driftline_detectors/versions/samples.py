"""What each version predicted: the rows that both scored, and whether its labels can measure its quality."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.labels.problems import LabelProblem, UsualLabels, label_problem
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels
from driftline_detectors.tasks import Target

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


def problem_of_labels(outputs: Served, labelled: Served, target: Target, usual: UsualLabels) -> LabelProblem | None:
    """From a sample of a classifier's predictions, and one of those that have a label."""
    prediction = outputs.rows.prediction
    if not isinstance(prediction, Categorical) or not len(outputs.rows) or not len(labelled.rows):
        return None
    # Each sample holds the lowest units, so the labelled one reaches further, and stands for more predictions.
    scale = len(labelled.rows) / max(int((labelled.units <= outputs.units.max()).sum()), 1)
    counts = dict(zip(prediction.names, scale * prediction.counts(), strict=True))
    sums: dict[Column, Floats] = {("predicted", name): np.array([count]) for name, count in counts.items()}
    sums |= {("rows",): np.array([scale * len(outputs.rows)]), ("classified",): np.array([sum(counts.values())])}
    sums |= summarise_labels(labelled.rows, Groups.one(len(labelled.rows)), target, Schema())
    return label_problem(WindowSummaries.of(np.zeros(1), sums), usual)
