"""What a change in the mix of classes does to the quality of a classifier that is as good as ever."""

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.metrics import METRICS
from driftline_detectors.stats.baseline import BaselineStats
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries

IMBALANCED = 0.8
"""When one class has this share of the labels, the share of right answers says little about the others."""
_BACKGROUND = 2 / 3  # A class with this share of the labels is the background against which the others are found.
_FEWEST_ERRORS = 0.45  # Early labels are taken to stand for at least this share of the usual errors.


def is_imbalanced(total: WindowSummaries) -> bool:
    labels = total.take([("label", name) for name in total.named("label")])
    return bool(labels.any() and labels.max() >= IMBALANCED * labels.sum())


def mix_allowance(
    reference: WindowSummaries, stats: BaselineStats, table: WindowSummaries, usual: WindowSummaries
) -> Floats:
    """By window and signal, how much worse the window's mix of labels makes it than the `usual` mix would.

    Each class is taken to keep its recall. One that is found against a background keeps its precision too.
    """
    following = {metric.columns for metric in METRICS.values() if metric.watch and metric.watch.follows_mix}
    follows = np.array([(signal.sum, signal.count) in following for signal in stats.signals], bool)
    names = reference.named("label")
    labels, hits, guesses = (reference.take([(kind, name) for name in names])[0] for kind in ("label", "hit", "guess"))
    if not (errors := labels - hits).any():
        return np.zeros((len(table), len(follows)))
    wrongly_found = (guesses - hits) * (labels < labels.max()) * (labels > 0)
    if labels.max() >= _BACKGROUND * labels.sum() and wrongly_found.any():
        errors = errors * (labels < labels.max()) + errors[labels.argmax()] * wrongly_found / wrongly_found.sum()
    seen, due = (
        ratio(each.take([("label", name) for name in names]) @ ratio(errors, labels, 0), each["labelled"], 0)
        for each in (table, usual)
    )
    rate = errors.sum() / labels.sum()
    growth = (seen - due) / np.clip(due, _FEWEST_ERRORS * rate, rate)
    return np.outer(growth, follows * np.where(stats.arrays.shares, 1 - stats.level, stats.level))
