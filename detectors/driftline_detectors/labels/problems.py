"""Whether a model's labels can measure its quality at all.

They cannot when they may have been joined to the wrong predictions, when they spell the classes differently, when only
one outcome is ever reported, or when one decision hides its outcome, as a declined payment does. Blind to labels whose
arrival depends on a feature.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.metrics import METRICS
from driftline_detectors.stats.lookback import Lookback
from driftline_detectors.stats.signals import MIN_ROWS, ratio
from driftline_detectors.summaries import Column, WindowSummaries
from driftline_detectors.wording import counted, percent

_CHANCE = 1e-6  # A fair sample of labels looks this unfair less often than this.
_FEWEST_AMBIGUOUS = 20  # Fewer labels than this with an ambiguous id are taken for accidents,
_AMBIGUOUS_SHARE = 0.1  # and so is a smaller share, which moves no metric far enough to alert.
_DOMINANT = 2 / 3  # A class with this share of the labels has taken them over,
_MINORITY = 1 / 3  # if it usually has no more than this.
_LEAST_USUAL_SHARE = 0.25  # However rare a class is, it takes ten of its labels in a row to say that no other comes.
_FEWER_CHANCE = 0.01  # Labels are fewer than usual when chance would leave so few less often than this.
_UNEVEN = 0.5  # A decision is short of labels when they come at less than this share of the others' rate.
_SKEWED = 0.8  # Already at this share, recall is off by enough to alert.
_SKEW_CHANCE = 1e-3  # That only holds an alert back, and has to be seen before the alert is.
_BOTH_OUTCOMES = 10  # With this many labels outside the commonest class, the others are known to be reported.
_BY_CLASS = ("label", "predicted", "guess")


@dataclass(frozen=True)
class UsualLabels:
    """What is known of a model's labels from its reference and its past."""

    shares: dict[str, float] = field(default_factory=dict)
    coverage: float | None = None
    """The share of predictions that had a label, when labels of several classes last came."""
    ambiguous_ids: bool = False
    """Once labels fell behind an id's predictions they stay behind, even after retention removes the proof."""


@dataclass(frozen=True)
class LabelProblem:
    reason: str
    since: float
    """The start of the first window that is known to have it, in Unix seconds."""
    comparable: bool = False
    """Whether the rows that have labels can still be compared with the same kind of rows in the reference."""

    def allows(self, name: str) -> bool:
        """Whether this metric can still be measured."""
        metric = METRICS.get(name)
        return metric is not None and (metric.is_count or (self.comparable and metric.survives_uneven_labels))

    def blank(self, quality: dict[str, Any]) -> dict[str, Any]:
        """A summary with None in place of what the labels cannot measure, and the reason under `unknown`."""

        def kept(values: dict[str, Any]) -> dict[str, Any]:
            return {name: value if self.allows(name) else None for name, value in values.items()}

        def of_class(values: dict[str, Any]) -> dict[str, Any]:
            counts = {name: values[name] for name in ("predicted", "labelled") if name in values}
            return kept(values) | counts | {"intervals": kept(values.get("intervals") or {})}

        quality = quality | {part: kept(quality[part]) for part in ("metrics", "intervals") if part in quality}
        quality["classes"] = {name: of_class(values) for name, values in quality.get("classes", {}).items()}
        if "calibration" in quality and not self.comparable:
            quality["calibration"] = []
        if "fairness" in quality:
            quality["fairness"] = {
                column: {group: {"selection": r["selection"]} for group, r in groups.items() if "selection" in r}
                for column, groups in quality["fairness"].items()
            }
        return quality | {"unknown": self.reason}


_NOTHING_KNOWN = UsualLabels()


def label_problem(windows: WindowSummaries, usual: UsualLabels = _NOTHING_KNOWN) -> LabelProblem | None:
    """From the sums of some windows' labels, together with the counts of all their predictions.

    >>> chargebacks = {("labelled",): np.array([30]), ("label", "1"): np.array([30]), ("guess", "0"): np.array([30])}
    >>> sums = WindowSummaries.of(np.zeros(1), chargebacks | prediction_counts(9000, {"0": 8900, "1": 100}))
    >>> label_problem(sums).reason.partition(";")[0]
    '100% of 30 labels are class 1, and 99.7% of predictions have none, so the other outcomes seem to go unreported'
    """
    return LabelSample(Lookback.of(windows)).problem(0, usual) if windows["labelled"].any() else None


def is_ambiguous(windows: WindowSummaries) -> Flags:
    """Whether many of each window's labels may be meant for other predictions."""
    return windows["ambiguous"] > _AMBIGUOUS_SHARE * windows["labelled"]


def prediction_counts(rows: float, by_class: Mapping[str, float]) -> dict[Column, Floats]:
    """What `label_problem` needs of all predictions, as the sums of one window."""
    counts = {("rows",): rows, ("classified",): sum(by_class.values())}
    by_column = counts | {("predicted", name): count for name, count in by_class.items()}
    return {column: np.array([count], float) for column, count in by_column.items()}


class LabelSample:
    """Counts of labels and predictions: for each step, each span up to it, and each class."""

    def __init__(self, lookback: Lookback, arrived: Floats | float = 1) -> None:
        """`arrived` is the share of its labels that each visible window should have. The rest are not missing."""
        table, self._lookback, self._arrived = lookback.table, lookback, arrived
        self._classes = names = list(dict.fromkeys(table.named("label") + table.named("predicted")))
        totals = [(kind,) for kind in ("labelled", "classified", "reused", "ambiguous")]
        pooled = lookback.pool(table.take(totals + [(kind, name) for kind in _BY_CLASS for name in names]))
        self._labelled, self._classified, self._reused, self._ambiguous = np.moveaxis(pooled[..., :4], 2, 0)
        self._labels, self._predicted, self._guesses = np.split(pooled[..., 4:], 3, axis=2)
        self._any_reused = bool(self._reused.any())
        self._one_sided: dict[tuple[float, ...], tuple[Flags, Floats]] = {}

    def problem(self, step: int, usual: UsualLabels) -> LabelProblem | None:
        if not self._labelled[step, -1]:
            return None
        rules = (self._ambiguous_ids, self._unmatched, self._one_outcome, self._hidden_outcome)
        return next(filter(None, (rule(step, usual) for rule in rules)), None)

    def updated(self, step: int, usual: UsualLabels, problem: LabelProblem | None) -> UsualLabels:
        """With what this step adds."""
        labelled, coverage = self._labelled[step, -1], usual.coverage
        commonest = self._labels[step, -1].max() if self._classes else labelled
        if (problem is None or problem.comparable) and labelled - commonest >= _BOTH_OUTCOMES:
            coverage = float(labelled / max(self._rows[step, -1], labelled))
        return UsualLabels(usual.shares, coverage, self._ambiguous_ids(step, usual) is not None)

    def short_of_labels(self) -> Flags:
        """For each step, span and decision, whether it was labelled less often than the others."""
        return self._short_of_labels(slice(None), _SKEWED, _SKEW_CHANCE)

    @cached_property
    def _rows(self) -> Floats:
        lookback = self._lookback
        return lookback.pool_visible(np.append(lookback.table["rows"], 0)[lookback.visible] * self._arrived)

    @cached_property
    def _hidden(self) -> Flags:
        return self._short_of_labels(slice(-1, None), _UNEVEN, _CHANCE)[:, 0]

    def _since(self, step: int, span: int = -1) -> float:
        return float(self._lookback.starts[step, span])

    def _ambiguous_ids(self, step: int, usual: UsualLabels) -> LabelProblem | None:
        if not self._any_reused:
            return None
        count, labelled = (self._reused if usual.ambiguous_ids else self._ambiguous)[step], self._labelled[step]
        if not (spans := np.flatnonzero(count >= np.maximum(_FEWEST_AMBIGUOUS, _AMBIGUOUS_SHARE * labelled))).size:
            return None
        reason = (
            f"{percent(count[spans[-1]] / labelled[spans[-1]])} of labels could belong to several predictions with the"
            " same id; give each prediction its own id, or send each label with its prediction's timestamp, or, if"
            " labels always come before an id is used again, set labels_mature_after to less than the time between its"
            " uses"
        )
        return LabelProblem(reason, self._since(step, spans[-1]))

    def _unmatched(self, step: int, usual: UsualLabels) -> LabelProblem | None:
        """If they used to match, it is the model or the labels that broke, which is for the checks to say."""
        if usual.coverage or self._labelled[step, -1] < MIN_ROWS:
            return None
        labels, predicted = (set(compress(self._classes, n[step, -1])) for n in (self._labels, self._predicted))
        if len(labels) < 2 or not predicted or labels & predicted:
            return None
        examples = f"predictions such as {min(predicted)[:40]} never match labels such as {min(labels)[:40]}"
        advice = "send a probability as score, or match the classes with class_map"
        return LabelProblem(f"{examples}; {advice}", self._since(step))

    def _taken_over(self, usual: UsualLabels) -> tuple[Flags, Floats]:
        """Whether one class has more of the labels than chance allows, and the share that it should have."""
        shares = tuple(usual.shares.get(name, 0) for name in self._classes)
        if shares not in self._one_sided:
            count, labelled = self._labels.max(axis=2), self._labelled
            due = np.maximum(ratio(self._predicted, self._classified[..., None], 0), shares)
            due = np.take_along_axis(due, self._labels.argmax(axis=2)[..., None], axis=2)[..., 0]
            taken = (count == labelled) | ((count >= _DOMINANT * labelled) & (due <= _MINORITY))
            chance = bdtrc(count[taken] - 1, labelled[taken].astype(int), np.clip(due[taken], _LEAST_USUAL_SHARE, 1))
            taken[taken] = chance < _CHANCE
            self._one_sided[shares] = taken, due
        return self._one_sided[shares]

    def _one_outcome(self, step: int, usual: UsualLabels) -> LabelProblem | None:
        if not self._classes:
            return None
        taken, due = (values[step] for values in self._taken_over(usual))
        if not taken.any():
            return None
        # If the outcomes had really changed, there would be as many labels as ever.
        labelled, rows = self._labelled[step], self._rows[step]
        coverage, usual_coverage = ratio(labelled, rows, 1), usual.coverage or 1
        missing = coverage <= usual_coverage * (1 + due) / 2
        missing &= bdtr(labelled, np.ceil(rows).astype(int), usual_coverage) < _FEWER_CHANCE
        if not (spans := np.flatnonzero(taken & missing)).size:
            return None
        at, counts = spans[-1], self._labels[step, spans[-1]]
        reason = (
            f"{percent(counts.max() / labelled[at])} of {counted(labelled[at], 'label')} are class"
            f" {self._classes[counts.argmax()][:80]}, and {percent(1 - coverage[at])} of predictions have none, so the"
            " other outcomes seem to go unreported; send a label for those too, once they are certain"
        )
        return LabelProblem(reason, self._since(step, at))

    def _hidden_outcome(self, step: int, _: UsualLabels) -> LabelProblem | None:
        if not self._hidden[step].any():
            return None
        short = self._hidden[step].argmax()
        labelled, made = self._guesses[step, -1, short], self._predicted[step, -1, short]
        others = (self._labelled[step, -1] - labelled) / max(self._classified[step, -1] - made, 1)
        reason = (
            f"{percent(labelled / made)} of predictions of class {self._classes[short][:80]} have a label, against"
            f" {percent(min(others, 1))} of the others, so the labels are no fair sample; to measure quality, label the"
            " same share of every decision"
        )
        return LabelProblem(reason, self._since(step), comparable=True)

    def _short_of_labels(self, spans: slice, share: float, chance: float) -> Flags:
        """Whether each predicted class is surely labelled at less than `share` of the others' rate."""
        made, labelled = self._predicted[:, spans], self._labelled[:, spans, None]
        others = np.maximum(self._classified[:, spans, None] - made, 0)
        at_that_rate = ratio(share * made, share * made + others, 0)
        return np.asarray((bdtr(self._guesses[:, spans], labelled.astype(int), at_that_rate) < chance) & (others > 0))
