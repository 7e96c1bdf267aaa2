"""Whether one version of a model is better than another, in a way that may be asked again after every row.

One main metric, chosen to suit the balance of the classes, gives the verdict. Other tests can veto it, since no one
metric notices every harm. Blind to harm among rows that never get a label.

An ordinary 95% interval, looked at every minute, sooner or later parts from zero by chance. These are confidence
sequences (Robbins' normal mixture, with the variance estimated), which hold at all sample sizes at once.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.labels.class_mix import IMBALANCED
from driftline_detectors.labels.problems import LabelProblem, UsualLabels, label_problem, prediction_counts
from driftline_detectors.metrics import METRICS, Metric, main_metric
from driftline_detectors.metrics.influence import WeightedRows
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels
from driftline_detectors.tasks import Target
from driftline_detectors.wording import counted, number

_SAME_REQUEST = 86400  # Two versions' rows with one id are the same request if they are this many seconds apart,
_SAME_REQUEST_IF_REUSED = 60  # or this many for an id that comes again.
_LONGEST_CLASS = 80  # The characters of a class's name that a reason quotes.
_MIXTURE_ROWS = 100  # Makes the bound tightest at about a thousand labels.
Verdict = Literal["better", "worse", "equivalent", "too_early"]
Design = Literal["shadow", "split", "switch"]
"""Both versions scored the same ids; they shared the traffic; or one took over from the other."""
Decision = tuple[Verdict, str, list["Difference"]]
"""The verdict on the candidate, its reason, and the tests behind it, the main one first."""

_FEWEST_LABELS = 100  # Labelled ids that each version needs for any verdict.
_FEWEST_OF_A_CLASS = 10  # A class is compared once each version has this many labelled rows of it.
_MAIN_CHANCE = 0.025  # Of a false verdict by the main metric.
_VETO_CHANCE = 0.01  # The same for a veto. Three can err on one side and ranking on both, which adds up to 0.025.
_MOST_CLASSES = 200  # The commonest so many are compared, which bounds the time taken.
_MOST_RANKED_CLASSES = 20  # The same for the test of ranking, which sorts the rows once for each class.
_OTHER_MIX = 1e-3  # Across a switch, the class mix has changed when chance would part it so less often than this.
_GROSS = 0.1  # A fall in the main metric that is harm whatever became of a rare class.
_CLASS_MARGIN = 0.25  # One class's fall matters from this share of its value,
_LEAST_CLASS_MARGIN = 0.02  # and never below this.
_SUSPECT = 3  # Standard errors by which one class must have fallen to hold a verdict back. Of many, some always dip.
_LOST = 0.5  # A class is called lost when its value is under this share of the baseline's.
_MOST_NAMED = 3  # Classes that a reason names.
_MOST_STRETCHES = 24  # The most parts into which the time of a split is cut, to weight the versions alike.
_STRETCH_ROWS = 20  # Each part holds about this many rows of the smaller version, or more.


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
    sums = prediction_counts(scale * len(outputs.rows), counts)
    sums |= summarise_labels(labelled.rows, Groups.one(len(labelled.rows)), target, Schema())
    return label_problem(WindowSummaries.of(np.zeros(1), sums), usual)


@dataclass(frozen=True)
class Difference:
    metric: str
    baseline: float
    candidate: float
    difference: float
    """The candidate's value less the baseline's."""
    interval: tuple[float, float]
    margin: float
    """A difference smaller than this does not matter."""
    standard_error: float
    classes: tuple[str, ...] = ()
    """The classes that it is about, if not all."""

    @property
    def gains(self) -> tuple[float, float]:
        """The least and the most by which the candidate is better."""
        low, high = self.interval
        return (low, high) if METRICS[self.metric].direction > 0 else (-high, -low)

    def __str__(self) -> str:
        name = METRICS[self.metric].phrase
        if METRICS[self.metric].range != (0, 1):
            candidate, baseline, low, high = map(number, (self.candidate, self.baseline, *self.interval))
            return f"{name} is {candidate} against {baseline} (a difference of {low} to {high})"
        if len(self.classes) == 1:
            name = f"the {name} of class {self.classes[0][:_LONGEST_CLASS]}"
        elif self.classes:
            name = f"the mean {name} of the {len(self.classes)} rarer classes"
        low, high = (f"{100 * min(max(edge, -1), 1):+.1f}" for edge in self.interval)
        return f"{name} is {self.candidate:.1%} against {self.baseline:.1%} (a difference of {low} to {high} points)"


@dataclass(frozen=True)
class Contrast:
    baseline: WeightedRows
    candidate: WeightedRows
    units: Ints
    """For the baseline's rows and then the candidate's: small numbers that are equal for rows with the same id."""
    ids: int
    """Labelled, of the version that has fewer."""

    def test(self, metric: Metric, chance: float, classes: Sequence[str] = (), rows: int | None = None) -> Difference:
        """`chance` is that of a false verdict. `rows` are those that decide the metric, if not all do."""
        old, new = metric.influence(self.baseline, classes), metric.influence(self.candidate, classes)
        # Summed by id before squaring: shadow pairs cancel, and a customer who comes often counts once.
        by_id = np.bincount(self.units, np.r_[-old.by_row, new.by_row])
        error = math.sqrt(np.square(by_id).sum() + 2 * max(old.step, new.step) ** 2)
        share = min(rows or self.ids, self.ids) / _MIXTURE_ROWS
        width = error * math.sqrt((1 + 1 / share) * (math.log1p(share) - 2 * math.log(chance)))
        gap, margin = new.value - old.value, metric.margin(old.value)
        return Difference(metric.name, old.value, new.value, gap, (gap - width, gap + width), margin, error)


def verdict_on(baseline: Served, candidate: Served, design: Design, target: Target) -> Decision:
    """From labelled rows.

    >>> from driftline_detectors.rows import Categorical, Rows
    >>> truth = Categorical.of(["0", "1"] * 200)
    >>> def version(mistakes):
    ...     guesses = Categorical(truth.codes ^ (np.arange(400) < mistakes), truth.names)
    ...     return Served(Rows(np.zeros(400), guesses, truth, np.zeros(400)), np.arange(400))
    >>> verdict_on(version(80), version(40), "shadow", Target())[:2]
    ('better', '... is 90.0% against 80.0% (a difference of +4.8 to +15.2 points)')
    >>> verdict_on(version(80), version(76), "shadow", Target())[0]
    'too_early'
    """
    sides, task = (baseline, candidate), target.kind
    ids = min(len(np.unique(side.units)) for side in sides)
    if ids < _FEWEST_LABELS:
        return "too_early", f"needs {_FEWEST_LABELS} labelled ids of each version, and one has {ids}", []
    arm = np.repeat([0, 1], [len(side.rows) for side in sides])
    times = np.r_[baseline.rows.times, candidate.rows.times]
    weights = _like_for_like(times, arm) if design == "split" else np.ones(len(arm))
    if min(np.count_nonzero(weights[arm == at]) for at in (0, 1)) < _FEWEST_OF_A_CLASS:
        return "too_early", "the labelled rows of the two versions are from different times", []
    error_size = 1.0 if task.has_classes else float(np.concatenate([task.errors(side.rows) for side in sides]).mean())
    old, new = (WeightedRows(side.rows, target, weights[arm == at], error_size) for at, side in enumerate(sides))
    contrast = Contrast(old, new, pd.factorize(np.r_[baseline.units, candidate.units])[0], ids)
    if not task.has_classes:
        return _decide(contrast.test(main_metric(task), _MAIN_CHANCE), [], design, ids)
    decision = _of_classifiers(contrast, design, main_metric(task))
    if design != "switch" or decision[0] not in ("better", "worse") or (alike := _at_mix_of(old, new)) is None:
        return decision
    if _of_classifiers(replace(contrast, baseline=alike), design, main_metric(task))[0] == decision[0]:
        return decision
    return "too_early", f"{decision[1]}, but the mix of classes changed too, which may explain it", decision[2]


def _at_mix_of(sample: WeightedRows, other: WeightedRows) -> WeightedRows | None:
    """Weighted to have the other's share of each class. None if the shares are alike."""
    names = [name for name, rows in sample.class_counts.items() if rows and other.class_counts.get(name)]
    counts = np.array([[side.class_counts[name] for name in names] for side in (sample, other)], float)
    due = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    if len(names) < 2 or chdtrc(len(names) - 1, ((counts - due) ** 2 / due).sum()) > _OTHER_MIX:
        return None
    factors = np.append(counts[1] / counts[0] * counts[0].sum() / counts[1].sum(), 1)
    return replace(sample, weights=sample.weights * factors[sample.rows.classes[1].coded_as(names)])


def _of_classifiers(contrast: Contrast, design: Design, overall: Metric) -> Decision:
    labels = Counter(contrast.baseline.class_counts) + Counter(contrast.candidate.class_counts)
    [(commonest, rows), *rarer] = labels.most_common()
    if not rarer:
        return "too_early", f"every label is {commonest[:_LONGEST_CLASS]}; send the labels of the other classes too", []
    classes = _comparable_classes(contrast)
    main, others = contrast.test(overall, _MAIN_CHANCE), [name for name in classes if name != commonest]
    if rows >= IMBALANCED * labels.total():
        if not others and main.interval[1] < -_GROSS:
            return "worse", str(main), [main]
        if not others:
            rare = rarer[0][0][:_LONGEST_CLASS]
            needed = f"needs {_FEWEST_OF_A_CLASS} labelled rows of class {rare} for each version"
            return "too_early", f"{needed}, since {overall.phrase} says little about a rare class", []
        main = _test_of_classes(contrast, _MAIN_CHANCE, {name: classes[name] for name in others})
    if not others:
        return _decide(main, [], design, contrast.ids)
    fallen, ranking = _fallen_classes(contrast, classes), _test_of_ranking(contrast, classes)
    vetoes = [test for test in fallen if test.classes != main.classes]
    if main.classes and main.difference <= 0:  # Finding more of a rare class may cost other rows, and be worth it.
        vetoes.append(contrast.test(overall, _VETO_CHANCE))
    vetoes += [contrast.test(_metric_for("all_classes"), _VETO_CHANCE, [*classes]), *([ranking] if ranking else [])]
    verdict, reason, tests = _decide(main, vetoes, design, contrast.ids)
    if verdict == "equivalent" and ranking and ranking.interval[0] > ranking.margin:
        return "better", f"{main}, and {ranking}", tests
    lost = [test.classes[0][:_LONGEST_CLASS] for test in fallen if test.candidate < _LOST * test.baseline]
    if verdict == "worse" and lost:
        more = f" and {len(lost) - _MOST_NAMED} more" if len(lost) > _MOST_NAMED else ""
        reason = f"it has lost {'classes' if lost[1:] else 'class'} {', '.join(lost[:_MOST_NAMED])}{more}: {reason}"
    return verdict, reason, tests


def _metric_for(role: str) -> Metric:
    return next(metric for metric in METRICS.values() if metric.verdict_role == role)


def _comparable_classes(contrast: Contrast) -> dict[str, int]:
    """The commonest first, each with the labelled rows of the version that has fewer."""
    counts = Counter(contrast.baseline.class_counts) & Counter(contrast.candidate.class_counts)
    names = sorted((name for name in counts if counts[name] >= _FEWEST_OF_A_CLASS), key=lambda n: (-counts[n], n))
    return {name: counts[name] for name in names[:_MOST_CLASSES]}


def _test_of_classes(contrast: Contrast, chance: float, classes: dict[str, int]) -> Difference:
    test = contrast.test(_metric_for("rare_classes"), chance, [*classes], sum(classes.values()))
    return replace(test, classes=tuple(classes))


def _fallen_classes(contrast: Contrast, classes: dict[str, int]) -> list[Difference]:
    """The surest fall first."""
    tests = (_test_of_classes(contrast, _VETO_CHANCE / len(classes), {name: rows}) for name, rows in classes.items())
    tests = (replace(test, margin=max(_LEAST_CLASS_MARGIN, _CLASS_MARGIN * test.baseline)) for test in tests)
    fallen = (test for test in tests if test.difference < -max(test.margin, _SUSPECT * test.standard_error))
    return sorted(fallen, key=lambda test: test.interval[1])


def _test_of_ranking(contrast: Contrast, classes: dict[str, int]) -> Difference | None:
    """None without scores. Only their order counts, so a version that is calibrated differently is not worse."""
    scored = contrast.baseline.probabilities.keys() & contrast.candidate.probabilities.keys()
    names = [name for name in classes if name in scored][:_MOST_RANKED_CLASSES]
    return contrast.test(_metric_for("ranking"), _VETO_CHANCE, names, sum(classes[n] for n in names)) if names else None


def _decide(main: Difference, vetoes: list[Difference], design: Design, ids: int) -> Decision:
    def threshold(test: Difference) -> float:
        """Across a switch the traffic differs too, so only what clears the margin is put down to the version."""
        return test.margin if design == "switch" else 0

    tests, (least, most) = [main, *vetoes], main.gains
    doubts = [veto for veto in vetoes if veto.difference < -veto.margin]
    if -main.margin <= least and most <= main.margin and not doubts:
        return "equivalent", f"{main}, which is too little to matter", tests
    certain = next((doubt for doubt in doubts if doubt.gains[1] < -threshold(doubt)), None)
    if most < -threshold(main):
        return "worse", f"{main}, and {certain}" if certain and certain.classes else str(main), tests
    if doubts:
        return "worse" if certain else "too_early", f"{main}, but {certain or doubts[0]}", tests
    if least > threshold(main):
        return "better", str(main), tests
    return "too_early", f"{main}; {counted(ids, 'labelled id')} cannot settle it", tests


def _like_for_like(times: Floats, arm: Ints) -> Floats:
    """Weights that spread both versions alike over time. A canary that grows on a hard day would else look worse."""
    count = int(np.clip(np.bincount(arm).min() // _STRETCH_ROWS, 1, _MOST_STRETCHES))
    stretch = np.searchsorted(np.quantile(times, np.arange(1, count) / count), times)
    rows = np.bincount(2 * stretch + arm, minlength=2 * count).reshape(-1, 2)
    return np.asarray(rows[stretch, 1 - arm] / rows.sum(axis=1)[stretch], float)
