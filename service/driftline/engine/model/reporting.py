"""Says how each of a model's checks stands, and why when it cannot tell."""

import math

from driftline.config import CHECKS
from driftline.domain.times import DAY, SECOND
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.references import FEWEST_ROWS, FULL_DAYS
from driftline.engine.model.segment import Segment, label_problem_of, whole
from driftline.engine.model.state import ModelMemory
from driftline.engine.status import SourceStatus
from driftline_detectors.auxiliary.embedding_index import FEWEST_CLASSES, EmbeddingIndex
from driftline_detectors.auxiliary.estimates import errors_of
from driftline_detectors.auxiliary.estimator import FEWEST_LABELS, Estimator
from driftline_detectors.auxiliary.surrogate import FAITHFUL, Surrogate
from driftline_detectors.auxiliary.surrogate import FEWEST_ROWS as SURROGATE_ROWS
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.finding import Finding
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.tasks.target import Target
from driftline_detectors.wording import counted, duration

_MAPPABLE = f"a reference with embeddings, or with the probabilities of {FEWEST_CLASSES} classes"
_NEED_LABELS = ("prediction_bias", "performance")


def report(
    checkpoint: ModelMemory, auxiliary: AuxiliaryModels, pulse: dict[str, Finding], position: int
) -> tuple[dict[str, Finding], SourceStatus]:
    """What each check would say if it were not firing, and what is known of the model."""
    segment = min(whole(checkpoint.segments), key=lambda segment: segment.idle_windows)
    target, estimator = auxiliary.reader.target, auxiliary.fit_of(segment, Estimator)
    quiet = pulse | {check: _pooled(check, segment, checkpoint, position) for check in POOLED_CHECKS}
    quiet["novel_class"] = _novelty(segment, target, position)
    quiet["estimated_performance"] = _estimate(segment)
    quiet["model_change"] = _agreement(segment, auxiliary.fit_of(segment, Surrogate))
    quiet["fairness"] = checkpoint.fairness or Finding("unknown", "needs rows, and `protected` columns in the settings")
    volume_limited = any(limit.series == "volume" for limit in auxiliary.reader.settings.limits)
    if checkpoint.limits and not (volume_limited and quiet["limit"].status == "unknown"):
        quiet["limit"] = checkpoint.limits
    if target.task == "binary" and target.positive is None:
        unclear = Finding("unknown", "it is unclear which class is the positive one; set positive_class")
        only_scores = not segment.recent["classified"].any()
        quiet |= dict.fromkeys(("class_imbalance", *_NEED_LABELS) if only_scores else ("prediction_bias",), unclear)
    if problem := label_problem_of(checkpoint.segments):
        for check in _NEED_LABELS:
            watched = problem.comparable and quiet[check].status == "ok"
            aside = "; the rows that have labels are as in the reference" if watched else ""
            quiet[check] = Finding("unknown", problem.reason + aside)
        if not problem.comparable and estimator is None:
            quiet["estimated_performance"] = Finding("unknown", problem.reason)
    elif mismatch := _mismatch(segment, target):
        quiet |= dict.fromkeys((*_NEED_LABELS, "estimated_performance"), Finding("unknown", mismatch))
    if empty := [
        other.slice_name
        for other in checkpoint.segments
        if other.slice and len(segment.recent) and not len(other.recent)
    ]:
        quiet["data_quality"] = Finding("unknown", f"no row has met the condition of the slice {empty[0]}")
    status = SourceStatus(
        task=target.task,
        positive_class=target.positive,
        classes=segment.schema.classes or segment.recent.named("predicted"),
        features={
            name: shape.kind for name, shape in segment.schema.specs.items() if name not in ("score", "prediction")
        },
        references=[segment.reference for segment in whole(checkpoint.segments)],
        labels_mature_after=None if checkpoint.mature_after is None else round(checkpoint.mature_after * SECOND),
        usual_labels=segment.usual_labels,
        label_problem=problem,
        estimate=segment.trust,
        errors=errors_of(segment.recent, estimator, segment.calibration) if estimator else None,
        surrogate=study.key if (study := segment.studies.get(Surrogate.__name__)) else None,
    )
    return {check: quiet[check] for check in CHECKS}, status


def _mismatch(segment: Segment, target: Target) -> str | None:
    """Figures that are all zero because of how classes are written must not pass for healthy ones."""
    book = segment.labelled
    if book["labelled"].sum() < MIN_ROWS or target.task == "regression":
        return None
    labels, guesses = ({name for name in book.named(kind) if book[kind, name].any()} for kind in ("label", "guess"))
    if target.positive and len(labels) > 1 and target.positive not in labels | guesses:
        return f"the positive_class {target.positive} occurs in no prediction or label"
    return None


def _learning(segment: Segment, position: int) -> Finding:
    learning = segment.learning
    wait = (
        f"in {duration(max(learning.due - position, SECOND) / SECOND)}" if learning.due else "after the first windows"
    )
    reason = f"learning: no reference was uploaded, so the first {FULL_DAYS} days become one"
    return Finding("unknown", f"{reason}; checks start {wait}, given {FEWEST_ROWS} rows")


def _pooled(check: str, segment: Segment, checkpoint: ModelMemory, position: int) -> Finding:
    if segment.rows is None:
        return _learning(segment, position)
    if check in _NEED_LABELS:
        if not len(segment.labelled):
            return Finding("unknown", "needs labels, and none has come")
        if segment.labels is None:
            return Finding("unknown", "learning: the reference has too few labels, so the first ones set what is usual")
    halves = [half for half in (segment.rows, segment.labels) if half]
    if not any(signal.check == check for half in halves for signal in half.stats.signals):
        small = segment.rows.sums["rows"].sum() < MIN_ROWS
        return Finding("unknown", f"needs a reference of {MIN_ROWS} rows" if small else POOLED_CHECKS[check].needs)
    rows = max(segment.evidence.get(f"{check}/{side}", 0) for side in ("rows", "labels"))
    accepted = [topic for topic, floor in segment.watch.floors.items() if floor == math.inf and topic.startswith(check)]
    if accepted:
        left = duration(max((segment.learning.origin or 0) + 7 * DAY - position, DAY) / SECOND)
        return Finding("unknown", f"learning what was accepted as normal, for about {left} more; the rest is watched")
    if rows < MIN_ROWS and check in _NEED_LABELS and checkpoint.mature_after != 0:
        return Finding(
            "unknown", "waiting for labels to be a fair sample; labels_mature_after says how long that takes"
        )
    if rows < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows to compare, and has {rows:.0f}")
    still = "; the reference is still being learned" if segment.learning.reference else ""
    if segment.rows.stats.days < 6.5 and check != "data_quality":
        still += "; until the pattern of a whole week is known, only gross changes show"
    return Finding("ok", f"as in the reference, over the last {counted(rows, 'row')}{still}")


def _novelty(segment: Segment, target: Target, position: int) -> Finding:
    if target.task == "regression":
        return Finding("unknown", "applies to classifiers only")
    if segment.rows is None:
        return _learning(segment, position)
    if (rows := segment.recent["rows"].sum()) < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows, and has {rows:.0f}")
    unnamed = (
        ""
        if EmbeddingIndex.__name__ in segment.studies
        else f"; one without a name would not show, for want of {_MAPPABLE}"
    )
    return Finding("ok", f"no new class in the last {counted(rows, 'row')}{unnamed}")


def _estimate(segment: Segment) -> Finding:
    if Estimator.__name__ not in segment.studies:
        return Finding(
            "unknown", f"needs {FEWEST_LABELS} labels with errors among them: in the reference, or over a week"
        )
    if segment.trust and not segment.trust.trusted:
        return Finding("unknown", f"the estimate is not to be trusted: {segment.trust.reason}")
    return _compared(segment, "estimated_performance", Estimator, "estimated quality is as in the reference")


def _agreement(segment: Segment, surrogate: Surrogate | None) -> Finding:
    if surrogate is None:
        return Finding(
            "unknown",
            f"needs {SURROGATE_ROWS} rows with features and outputs that vary, in the reference or over a week",
        )
    if surrogate.fidelity < FAITHFUL:
        fidelity = f"its surrogate's fidelity is {surrogate.fidelity:.2f}, and {FAITHFUL} is needed"
        return Finding("unknown", f"the logged features say too little of what the model does: {fidelity}")
    return _compared(segment, "model_change", Surrogate, "the model agrees with its surrogate")


def _compared(segment: Segment, check: str, kind: type, calm: str) -> Finding:
    if segment.watch.floors.get(f"{check}/") == math.inf:
        return Finding("unknown", "learning what was accepted as normal, which takes about a week")
    if (rows := segment.evidence.get(f"{check}/{kind.__name__}", 0)) < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows with familiar inputs, and has {rows:.0f}")
    return Finding("ok", f"{calm}, over the last {counted(rows, 'row')}")
