"""Whether a model's labels can measure its quality at all.

They cannot when they may have been joined to the wrong predictions, when they spell the classes differently, when only
one outcome is ever reported, or when one decision hides its outcome, as a declined payment does. Blind to labels whose
arrival depends on a feature.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from driftline_detectors.finding import Flags
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.stats.change_test import spans_of
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, percent

_CHANCE = 1e-6  # A fair sample of labels looks this unfair less often than this.
_FEWEST_AMBIGUOUS = 20  # Fewer labels than this with an ambiguous id are taken for accidents,
_AMBIGUOUS_SHARE = 0.1  # and so is a smaller share, which moves no figure far enough to alert.
_DOMINANT = 2 / 3  # A class with this share of the labels has taken them over,
_MINORITY = 1 / 3  # if it usually has no more than this.
_LEAST_USUAL_SHARE = 0.25  # However rare a class is, it takes ten of its labels in a row to say that no other comes.
_FEWER_CHANCE = 0.01  # Labels are fewer than usual when chance would leave so few less often than this.
_UNEVEN = 0.5  # A decision is short of labels when they come at less than this share of the others' rate.
_SKEWED = 0.8  # Already at this share, recall is off by enough to alert.
_SKEW_CHANCE = 1e-3  # That only holds an alert back, and has to be seen before the alert is.
_BOTH_OUTCOMES = 10  # With this many labels outside the commonest class, the others are known to be reported.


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

    def allows(self, figure: str) -> bool:
        """Precision is measured within one decision, so it does not matter how often the others are labelled."""
        return figure == "label_coverage" or (self.comparable and figure == "precision")

    def blank(self, quality: dict[str, Any]) -> dict[str, Any]:
        """A summary with None in place of what the labels cannot measure, and the reason under `unknown`."""

        def kept(figures: dict[str, Any]) -> dict[str, Any]:
            return {name: value if self.allows(name) else None for name, value in figures.items()}

        def of_class(figures: dict[str, Any]) -> dict[str, Any]:
            counts = {name: figures[name] for name in ("predicted", "labelled") if name in figures}
            return kept(figures) | counts | {"intervals": kept(figures.get("intervals") or {})}

        quality = quality | {part: kept(quality[part]) for part in ("metrics", "intervals") if part in quality}
        quality["classes"] = {name: of_class(figures) for name, figures in quality.get("classes", {}).items()}
        if "calibration" in quality and not self.comparable:
            quality["calibration"] = []
        if "fairness" in quality:
            quality["fairness"] = {
                column: {group: {"selection": r["selection"]} for group, r in groups.items() if "selection" in r}
                for column, groups in quality["fairness"].items()
            }
        return quality | {"unknown": self.reason}


_NOTHING_KNOWN = UsualLabels()


def label_problem(book: WindowSummaries, usual: UsualLabels = _NOTHING_KNOWN) -> LabelProblem | None:
    """From the sums of some windows' labels, together with the counts of all their predictions.

    >>> rows = {("rows",): 9000, ("classified",): 9000, ("predicted", "0"): 8900, ("predicted", "1"): 100}
    >>> chargebacks = {("labelled",): 30, ("label", "1"): 30, ("guess", "0"): 30}
    >>> book = WindowSummaries.of(np.zeros(1), {column: np.array([n]) for column, n in (rows | chargebacks).items()})
    >>> label_problem(book).reason.partition(";")[0]
    '100% of 30 labels are class 1, and 99.7% of predictions have none, so the other outcomes seem to go unreported'
    """
    if not book["labelled"].any():
        return None
    pooled = _pooled(book)
    return (
        _ambiguous(pooled, usual) or _unmatched(pooled, usual) or _one_outcome(pooled, usual) or _hidden_outcome(pooled)
    )


def recall_is_skewed(book: WindowSummaries) -> bool:
    """Whether, over some span up to now, one decision was labelled less often than the others."""
    return bool(len(book)) and bool(_short_of_labels(_pooled(book), _SKEWED, _SKEW_CHANCE).any())


def updated(usual: UsualLabels, book: WindowSummaries, problem: LabelProblem | None) -> UsualLabels:
    """With what these windows add."""
    labelled, rows = book["labelled"].sum(), book["rows"].sum()
    commonest = max((book["label", name].sum() for name in book.named("label")), default=labelled)
    if (problem is None or problem.comparable) and labelled - commonest >= _BOTH_OUTCOMES:
        usual = replace(usual, coverage=float(labelled / max(rows, labelled)))
    return replace(usual, ambiguous_ids=bool(len(book) and _ambiguous(_pooled(book), usual)))


def _pooled(book: WindowSummaries) -> WindowSummaries:
    """One line for each span up to now, the last of which is the whole book."""
    counts = book.only(("rows", "classified", "predicted", "labelled", "label", "guess", "reused", "ambiguous"))
    return counts.pooled(np.unique([*spans_of(len(book)), len(book)]))


def _ambiguous(pooled: WindowSummaries, usual: UsualLabels) -> LabelProblem | None:
    count, labelled = pooled["reused" if usual.ambiguous_ids else "ambiguous"], pooled["labelled"]
    if not (lines := np.flatnonzero(count >= np.maximum(_FEWEST_AMBIGUOUS, _AMBIGUOUS_SHARE * labelled))).size:
        return None
    line = lines[-1]
    reason = (
        f"{percent(count[line] / labelled[line])} of labels could belong to several predictions with the same id; give"
        " each prediction its own id, or send each label with its prediction's timestamp, or, if labels always come"
        " before an id is used again, set labels_mature_after to less than the time between its uses"
    )
    return LabelProblem(reason, float(pooled.times[line]))


def _unmatched(pooled: WindowSummaries, usual: UsualLabels) -> LabelProblem | None:
    """If they used to match, it is the model or the labels that broke, which is for the checks to say."""
    labels, predicted = ({n for n in pooled.named(kind) if pooled[kind, n][-1]} for kind in ("label", "predicted"))
    if usual.coverage or pooled["labelled"][-1] < MIN_ROWS or len(labels) < 2 or not predicted or labels & predicted:
        return None
    examples = f"predictions such as {min(predicted)[:40]} never match labels such as {min(labels)[:40]}"
    advice = "send a probability as score, or match the classes with class_map"
    return LabelProblem(f"{examples}; {advice}", float(pooled.times[-1]))


def _one_outcome(pooled: WindowSummaries, usual: UsualLabels) -> LabelProblem | None:
    if not (names := pooled.named("label")):
        return None
    counts, labelled = pooled.take([("label", name) for name in names]), pooled["labelled"]
    predicted = ratio(pooled.take([("predicted", name) for name in names]), pooled["classified"][:, None], 0)
    commonest = np.arange(len(pooled)), counts.argmax(axis=1)
    count, due = counts[commonest], np.maximum(predicted, [usual.shares.get(name, 0) for name in names])[commonest]
    taken_over = (count == labelled) | ((count >= _DOMINANT * labelled) & (due <= _MINORITY))
    unlikely = bdtrc(count - 1, labelled.astype(int), np.clip(due, _LEAST_USUAL_SHARE, 1)) < _CHANCE
    # If the outcomes had really changed, there would be as many labels as ever.
    coverage, usual_coverage = ratio(labelled, pooled["rows"], 1), usual.coverage or 1
    missing = coverage <= usual_coverage * (1 + due) / 2
    missing &= bdtr(labelled, np.ceil(pooled["rows"]).astype(int), usual_coverage) < _FEWER_CHANCE
    if not (lines := np.flatnonzero(taken_over & unlikely & missing)).size:
        return None
    line = lines[-1]
    reason = (
        f"{percent(count[line] / labelled[line])} of {counted(labelled[line], 'label')} are class"
        f" {names[commonest[1][line]][:80]}, and {percent(1 - coverage[line])} of predictions have none, so the other"
        " outcomes seem to go unreported; send a label for those too, once they are certain"
    )
    return LabelProblem(reason, float(pooled.times[line]))


def _hidden_outcome(pooled: WindowSummaries) -> LabelProblem | None:
    whole = pooled.lines(slice(-1, None))
    if not (short := np.flatnonzero(_short_of_labels(whole, _UNEVEN, _CHANCE)[0])).size:
        return None
    name = whole.named("predicted")[short[0]]
    labelled, made = whole["guess", name][0], whole["predicted", name][0]
    others = (whole["labelled"][0] - labelled) / max(whole["classified"][0] - made, 1)
    reason = (
        f"{percent(labelled / made)} of predictions of class {name[:80]} have a label, against"
        f" {percent(min(others, 1))} of the others, so the labels are no fair sample; to measure quality, label the"
        " same share of every decision"
    )
    return LabelProblem(reason, float(whole.times[0]), comparable=True)


def _short_of_labels(pooled: WindowSummaries, share: float, chance: float) -> Flags:
    """For each line and predicted class, whether it is surely labelled at less than `share` of the others' rate."""
    names = pooled.named("predicted")
    made, labelled = (pooled.take([(kind, name) for name in names]) for kind in ("predicted", "guess"))
    others = np.maximum(pooled["classified"][:, None] - made, 0)
    at_that_rate = ratio(share * made, share * made + others, 0)
    unlikely = bdtr(labelled, pooled["labelled"][:, None].astype(int), at_that_rate) < chance
    return np.asarray(unlikely & (others > 0))
