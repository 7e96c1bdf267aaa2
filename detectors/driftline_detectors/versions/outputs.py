"""What versions predict, which can be compared before any label has come. Intervals are the ordinary 95% ones."""

from typing import Any

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Rows, present
from driftline_detectors.summaries import commonest

_MOST_CLASSES = 100
_HUGE = 1e100  # Larger values would overflow when squared.


def measure_outputs(rows: Rows) -> dict[str, Any]:
    """
    >>> words = Categorical.of(["no", "no", "no", "yes"])
    >>> measure_outputs(Rows(np.zeros(4), words, words, np.full(4, np.nan)))["predicted_share"]["yes"]["value"]
    0.25
    """
    if not isinstance(words := rows.prediction, Categorical):
        return {"mean_prediction": _mean(words)}
    total, names = int(present(words).sum()), sorted(commonest(words, _MOST_CLASSES))
    shares = {name: _share(int(words.equals(name).sum()), total) for name in names}
    return {"predicted_share": shares, "mean_score": _mean(rows.score)}


def measure_agreement(baseline: Rows, candidate: Rows) -> dict[str, Any]:
    """Over the same requests in the same order. A gap is the mean absolute difference."""
    old, new, pairs = baseline.prediction, candidate.prediction, len(baseline)
    if not isinstance(old, Categorical) or not isinstance(new, Categorical):
        return {"pairs": pairs, "prediction_gap": _mean(np.abs(np.asarray(new) - np.asarray(old)))}
    same = int((present(old) & (new.coded_as(old.names) == old.codes)).sum())
    gap = _mean(np.abs(candidate.score - baseline.score))
    return {"pairs": pairs, "same_prediction": _share(same, int((present(old) & present(new)).sum())), "score_gap": gap}


def _share(count: int, total: int) -> dict[str, Any] | None:
    from statsmodels.stats.proportion import proportion_confint  # Slow to import, and no evaluation needs it.

    if not total:
        return None
    return {"value": count / total, "interval": [float(x) for x in proportion_confint(count, total, method="wilson")]}


def _mean(values: Floats) -> dict[str, Any] | None:
    from scipy.stats import t

    values = np.clip(values[np.isfinite(values)], -_HUGE, _HUGE)
    if len(values) < 2:
        return None
    mean, margin = float(values.mean()), float(t.ppf(0.975, len(values) - 1) * values.std() / np.sqrt(len(values) - 1))
    return {"value": mean, "interval": [mean - margin, mean + margin]}
