"""Whether one version of a model is better than another, in a way that may be asked again after every row.

One main metric, chosen to suit the balance of the classes, gives the verdict. Other tests can veto it, since no one
metric notices every harm. Blind to harm among rows that never get a label.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.tasks.target import Target
from driftline_detectors.versions.differences import FEWEST_OF_A_CLASS, Arm, Contrast, Difference
from driftline_detectors.wording import counted

Verdict = Literal["better", "worse", "equivalent", "too_early"]
Design = Literal["shadow", "split", "switch"]
"""Both versions scored the same ids; they shared the traffic; or one took over from the other."""
Judgement = tuple[Verdict, str, list[Difference]]
"""The verdict on the candidate, its reason, and the tests behind it, the main one first."""

FEWEST_LABELS = 100
_DOMINANT = 0.8  # When one class has this share of the labels, accuracy says little about the others.
_GROSS = 0.1  # A fall in accuracy that is harm whatever became of a rare class.
_SUSPECT = 3  # Standard errors by which one class must have fallen to hold a verdict back. Of many, some always dip.
_LOST = 0.5  # A class is called lost when its F1 is under this share of the baseline's.
_MOST_NAMED = 3  # Classes that a reason names.
_STRETCHES = 24  # The most parts into which the time of a split is cut, to weight the versions alike.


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
    # An id that comes again is the same request only when the two versions met it at about the same moment.
    patience = np.where(both["reused"] | both["reused_old"].astype(bool), 60, 86400)
    both = both[(both["own"] - both["own_old"]).abs() <= patience].drop_duplicates("at_old")
    # A sample holds the lowest units, so only up to the lower of the two ends can a partner be expected.
    end = min(baseline.units.max(), candidate.units.max())
    if not len(both) or 2 * len(both) < min((side.units <= end).sum() for side in (baseline, candidate)):
        return None
    return baseline[both["at_old"].to_numpy(np.int64)], candidate[both["at"].to_numpy(np.int64)]


def judge_versions(baseline: Served, candidate: Served, design: Design, target: Target | None = None) -> Judgement:
    """From labelled rows. `target` says which class a binary model's score is for.

    >>> truth = Categorical.of(["0", "1"] * 200)
    >>> def version(mistakes):
    ...     guesses = Categorical(truth.codes ^ (np.arange(400) < mistakes), truth.names)
    ...     return Served(Rows(np.zeros(400), guesses, truth, np.zeros(400)), np.arange(400))
    >>> judge_versions(version(80), version(40), "shadow")[:2]
    ('better', 'accuracy is 90.0% against 80.0% (a difference of +4.8 to +15.2 points)')
    >>> judge_versions(version(80), version(76), "shadow")[0]
    'too_early'
    """
    ids = min(len(np.unique(side.units)) for side in (baseline, candidate))
    if ids < FEWEST_LABELS:
        return "too_early", f"needs {FEWEST_LABELS} labelled ids of each version, and one has {ids}", []
    arm = np.repeat([0, 1], [len(baseline.rows), len(candidate.rows)])
    times = np.r_[baseline.rows.times, candidate.rows.times]
    weights = _like_for_like(times, arm) if design == "split" else np.ones(len(arm))
    if min(np.count_nonzero(weights[arm == at]) for at in (0, 1)) < FEWEST_OF_A_CLASS:
        return "too_early", "the labelled rows of the two versions are from different times", []
    old, new = (Arm(side.rows, side.units, weights[arm == at]) for at, side in enumerate((baseline, candidate)))
    contrast = Contrast(old, new, ids)
    if isinstance(baseline.rows.label, Categorical):
        return _judge_classifiers(contrast, design, target or Target())
    return _decide(contrast.mae(), [], design, ids)


def _judge_classifiers(contrast: Contrast, design: Design, target: Target) -> Judgement:
    labels = Counter(contrast.baseline.counts) + Counter(contrast.candidate.counts)
    [(commonest, rows), *rarer] = labels.most_common()
    if not rarer:
        return "too_early", f"every label is {commonest[:80]}; send the labels of the other classes too", []
    main, others = contrast.accuracy(), [name for name in contrast.classes if name != commonest]
    if rows >= _DOMINANT * labels.total():
        if not others and main.interval[1] < -_GROSS:
            return "worse", str(main), [main]
        if not others:
            needed = f"{FEWEST_OF_A_CLASS} labelled rows of class {rarer[0][0][:80]}"
            return "too_early", f"needs {needed} for each version, since accuracy says little about a rare class", []
        main = contrast.mean_f1(others)
    if not others:
        return _decide(main, [], design, contrast.ids)
    by_class = sorted(map(contrast.class_f1, contrast.classes), key=lambda test: test.interval[1])
    fallen = [test for test in by_class if test.difference < -max(test.margin, _SUSPECT * test.standard_error)]
    scores = contrast.roc_auc(target)
    vetoes = [test for test in fallen if test.classes != main.classes]
    if main.classes and main.difference <= 0:  # Finding more of a rare class may cost accuracy, and be worth it.
        vetoes.append(contrast.accuracy(as_veto=True))
    vetoes += [contrast.balanced_accuracy(), *([scores] if scores else [])]
    verdict, reason, tests = _decide(main, vetoes, design, contrast.ids)
    if verdict == "equivalent" and scores and scores.interval[0] > scores.margin:
        return "better", f"{main}, and {scores}", tests
    lost = [test.classes[0][:80] for test in fallen if test.candidate < _LOST * test.baseline]
    if verdict == "worse" and lost:
        more = f" and {len(lost) - _MOST_NAMED} more" if len(lost) > _MOST_NAMED else ""
        reason = f"it has lost {'classes' if lost[1:] else 'class'} {', '.join(lost[:_MOST_NAMED])}{more}: {reason}"
    return verdict, reason, tests


def _decide(main: Difference, vetoes: list[Difference], design: Design, ids: int) -> Judgement:
    def is_worse(test: Difference) -> bool:
        return test.gains[2] < -bar(test)

    def bar(test: Difference) -> float:
        """Across a switch the traffic differs too, so only what clears the margin is put down to the version."""
        return test.margin if design == "switch" else 0

    tests, (least, _, most) = [main, *vetoes], main.gains
    doubts = [veto for veto in vetoes if veto.difference < -veto.margin]
    if -main.margin <= least and most <= main.margin and not doubts:
        return "equivalent", f"{main}, which is too little to matter", tests
    certain = next(filter(is_worse, doubts), None)
    if is_worse(main):
        return "worse", f"{main}, and {certain}" if certain and certain.classes else str(main), tests
    if doubts:
        return "worse" if certain else "too_early", f"{main}, but {certain or doubts[0]}", tests
    if least > bar(main):
        return "better", str(main), tests
    return "too_early", f"{main}; {counted(ids, 'labelled id')} cannot settle it", tests


def _like_for_like(times: Floats, arm: Ints) -> Floats:
    """Weights that spread both versions alike over time. A canary that grows on a hard day would else look worse."""
    # Stretches of equal rows, and few enough that each holds several of the smaller version's.
    count = int(np.clip(np.bincount(arm).min() // 20, 1, _STRETCHES))
    stretch = np.searchsorted(np.quantile(times, np.arange(1, count) / count), times)
    rows = np.bincount(2 * stretch + arm, minlength=2 * count).reshape(-1, 2)
    return np.asarray(rows[stretch, 1 - arm] / rows.sum(axis=1)[stretch], float)
