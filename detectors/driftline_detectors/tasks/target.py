"""What a model predicts: its task and, if it is binary, which class is the positive one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

Task = Literal["binary", "multiclass", "regression"]

_OPPOSITES = [("1", "0"), ("true", "false"), ("yes", "no"), ("y", "n"), ("positive", "negative"), ("1", "-1")]


@dataclass(frozen=True)
class Target:
    task: Task = "binary"
    positive: str | None = None
    negative: str | None = None
    booleans_as_numbers: bool = False
    """Whether `true` is the class `1`, as when predictions come from Python and labels from SQL."""
    coded: bool = False
    """Whether classes are numbers or booleans, among which a label `NA` can only be a gap."""


def infer_target(
    counts: Mapping[str, float],
    scores: Mapping[str, float],
    probabilities: int = 0,
    task: Task | None = None,
    positive: str | None = None,
    closeness: float = 0,
) -> Target:
    """From how often each value was predicted or labelled, and the mean score where each was predicted.

    `probabilities` is how many classes have one: 1 for a score. `task` and `positive` are the owner's word.
    `closeness` is the correlation of prediction and label among the rows where they differ.

    >>> infer_target({"0": 90, "1": 10}, {}).positive
    '1'
    >>> infer_target({"ham": 90, "spam": 10}, {"ham": 0.1, "spam": 0.8}, 1).positive
    'spam'
    >>> infer_target({"cat": 90, "dog": 10}, {}).positive is None
    True
    >>> infer_target({"12.5": 1, "7": 1}, {}).task
    'regression'
    """
    classes = sorted(counts, key=lambda name: (-counts[name], name))
    task = task or _task(classes, np.array([counts[name] for name in classes]), probabilities, closeness)
    if task != "binary":
        return Target(task)
    pair = classes[:2]
    if positive is None and len(pair) == 2 and all(name in scores for name in pair):
        positive = max(pair, key=lambda name: scores[name])
        if {name.lower() for name in pair} in map(set, _OPPOSITES):
            positive = None  # A usual spelling outranks the scores, which may be the very thing that is broken.
    spelling = {name.lower(): name for name in pair}
    usual = next((names for names in _OPPOSITES if set(spelling) | {(positive or names[0]).lower()} <= set(names)), ())
    pair = [spelling.get(name, name) for name in usual] or pair
    positive = positive or (pair[0] if usual else None)
    return Target(task, positive, next((name for name in pair if name != positive), None) if positive else None)


def _task(classes: list[str], counts: np.ndarray, probabilities: int, closeness: float) -> Task:
    numbers = pd.to_numeric(pd.Series(classes, dtype=object), errors="coerce").to_numpy(float)
    numeric = np.isfinite(numbers)
    if not probabilities and classes and counts[numeric].sum() >= 0.98 * counts.sum():
        numbers = numbers[numeric]
        # Whole numbers are classes when they are few, or run on without gaps as class indexes do.
        scattered = np.ptp(numbers) + 1 > 1.5 * len(numbers)
        varied = len(numbers) > 20 or (len(numbers) > 2 and len(numbers) > 0.8 * counts.sum())
        # Amounts, unlike classes, miss by a little, and grow steadily rarer on either side of a peak.
        shape = counts[numeric][np.argsort(numbers)]
        peaked = 0.1 < shape.argmax() / len(shape) < 0.9 and np.abs(np.diff(shape)).sum() < 3 * np.ptp(shape)
        amounts = len(numbers) > 10 and (closeness > 0.5 or (peaked and shape.max() > 10 * shape.min()))
        if (numbers % 1).any() or len(numbers) > 200 or (scattered and varied) or amounts:
            return "regression"
    stray_third = probabilities == 1 and counts[:2].sum() >= 0.95 * counts.sum()
    return "binary" if probabilities <= 2 and (len(classes) <= 2 or stray_third) else "multiclass"
