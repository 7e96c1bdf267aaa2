"""Whether the labels of one version can measure its quality."""

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.labels.problems import LabelProblem, UsualLabels, label_problem
from driftline_detectors.rows import Categorical
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels
from driftline_detectors.tasks.target import Target
from driftline_detectors.versions.samples import Served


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
