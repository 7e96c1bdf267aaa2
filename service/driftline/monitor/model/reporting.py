"""Says how each of a model's checks stands, and why when it cannot tell."""

import math

from driftline.config import CHECKS
from driftline.monitor.model.lane import Lane, label_problem_of, whole
from driftline.monitor.model.learning import FEWEST_ROWS, FULL_DAYS
from driftline.monitor.model.memory import ModelMemory
from driftline.monitor.model.studying import Studying
from driftline.monitor.status import SourceStatus
from driftline.times import DAY, SECOND
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.finding import Finding
from driftline_detectors.learned.atlas import FEWEST_CLASSES, Atlas
from driftline_detectors.learned.estimates import errors_of
from driftline_detectors.learned.estimator import FEWEST_LABELS, Estimator
from driftline_detectors.learned.surrogate import FAITHFUL, Surrogate
from driftline_detectors.learned.surrogate import FEWEST_ROWS as SURROGATE_ROWS
from driftline_detectors.norm import MIN_ROWS
from driftline_detectors.target import Target
from driftline_detectors.words import counted, duration

_MAPPABLE = f"a reference with embeddings, or with the probabilities of {FEWEST_CLASSES} classes"
_NEED_LABELS = ("prediction_bias", "performance")


def report(
    memory: ModelMemory, studying: Studying, pulse: dict[str, Finding], position: int
) -> tuple[dict[str, Finding], SourceStatus]:
    """What each check would say if it were not firing, and what is known of the model."""
    lane = min(whole(memory.lanes), key=lambda lane: lane.idle_windows)
    target, estimator = studying.reader.target, studying.fit_of(lane, Estimator)
    quiet = pulse | {check: _pooled(check, lane, memory, position) for check in POOLED_CHECKS}
    quiet["novel_class"] = _novelty(lane, target, position)
    quiet["estimated_performance"] = _estimate(lane)
    quiet["model_change"] = _agreement(lane, studying.fit_of(lane, Surrogate))
    quiet["fairness"] = memory.fairness or Finding("unknown", "needs rows, and `protected` columns in the settings")
    volume_limited = any(limit.series == "volume" for limit in studying.reader.settings.limits)
    if memory.limits and not (volume_limited and quiet["limit"].status == "unknown"):
        quiet["limit"] = memory.limits
    if target.task == "binary" and target.positive is None:
        unclear = Finding("unknown", "it is unclear which class is the positive one; set positive_class")
        only_scores = not lane.recent["classified"].any()
        quiet |= dict.fromkeys(("class_imbalance", *_NEED_LABELS) if only_scores else ("prediction_bias",), unclear)
    if problem := label_problem_of(memory.lanes):
        for check in _NEED_LABELS:
            watched = problem.comparable and quiet[check].status == "ok"
            aside = "; the rows that have labels are as in the reference" if watched else ""
            quiet[check] = Finding("unknown", problem.reason + aside)
        if not problem.comparable and estimator is None:
            quiet["estimated_performance"] = Finding("unknown", problem.reason)
    elif mismatch := _mismatch(lane, target):
        quiet |= dict.fromkeys((*_NEED_LABELS, "estimated_performance"), Finding("unknown", mismatch))
    if empty := [
        other.slice_name for other in memory.lanes if other.slice and len(lane.recent) and not len(other.recent)
    ]:
        quiet["data_quality"] = Finding("unknown", f"no row has met the condition of the slice {empty[0]}")
    status = SourceStatus(
        task=target.task,
        positive_class=target.positive,
        classes=lane.layout.classes or lane.recent.named("predicted"),
        features={
            name: shape.kind for name, shape in lane.layout.shapes.items() if name not in ("score", "prediction")
        },
        references=[lane.reference for lane in whole(memory.lanes)],
        labels_mature_after=None if memory.mature_after is None else round(memory.mature_after * SECOND),
        usual_labels=lane.usual_labels,
        label_problem=problem,
        estimate=lane.trust,
        errors=errors_of(lane.recent, estimator, lane.calibration) if estimator else None,
        surrogate=study.key if (study := lane.studies.get(Surrogate.__name__)) else None,
    )
    return {check: quiet[check] for check in CHECKS}, status


def _mismatch(lane: Lane, target: Target) -> str | None:
    """Figures that are all zero because of how classes are written must not pass for healthy ones."""
    book = lane.labelled
    if book["labelled"].sum() < MIN_ROWS or target.task == "regression":
        return None
    labels, guesses = ({name for name in book.named(kind) if book[kind, name].any()} for kind in ("label", "guess"))
    if target.positive and len(labels) > 1 and target.positive not in labels | guesses:
        return f"the positive_class {target.positive} occurs in no prediction or label"
    return None


def _learning(lane: Lane, position: int) -> Finding:
    learning = lane.learning
    wait = (
        f"in {duration(max(learning.due - position, SECOND) / SECOND)}" if learning.due else "after the first windows"
    )
    reason = f"learning: no reference was uploaded, so the first {FULL_DAYS} days become one"
    return Finding("unknown", f"{reason}; checks start {wait}, given {FEWEST_ROWS} rows")


def _pooled(check: str, lane: Lane, memory: ModelMemory, position: int) -> Finding:
    if lane.rows is None:
        return _learning(lane, position)
    if check in _NEED_LABELS:
        if not len(lane.labelled):
            return Finding("unknown", "needs labels, and none has come")
        if lane.labels is None:
            return Finding("unknown", "learning: the reference has too few labels, so the first ones set what is usual")
    halves = [half for half in (lane.rows, lane.labels) if half]
    if not any(signal.check == check for half in halves for signal in half.norm.signals):
        small = lane.rows.sums["rows"].sum() < MIN_ROWS
        return Finding("unknown", f"needs a reference of {MIN_ROWS} rows" if small else POOLED_CHECKS[check].needs)
    rows = max(lane.evidence.get(f"{check}/{side}", 0) for side in ("rows", "labels"))
    accepted = [topic for topic, floor in lane.watch.floors.items() if floor == math.inf and topic.startswith(check)]
    if accepted:
        left = duration(max((lane.learning.origin or 0) + 7 * DAY - position, DAY) / SECOND)
        return Finding("unknown", f"learning what was accepted as normal, for about {left} more; the rest is watched")
    if rows < MIN_ROWS and check in _NEED_LABELS and memory.mature_after != 0:
        return Finding(
            "unknown", "waiting for labels to be a fair sample; labels_mature_after says how long that takes"
        )
    if rows < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows to compare, and has {rows:.0f}")
    still = "; the reference is still being learned" if lane.learning.reference else ""
    if lane.rows.norm.days < 6.5 and check != "data_quality":
        still += "; until the pattern of a whole week is known, only gross changes show"
    return Finding("ok", f"as in the reference, over the last {counted(rows, 'row')}{still}")


def _novelty(lane: Lane, target: Target, position: int) -> Finding:
    if target.task == "regression":
        return Finding("unknown", "applies to classifiers only")
    if lane.rows is None:
        return _learning(lane, position)
    if (rows := lane.recent["rows"].sum()) < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows, and has {rows:.0f}")
    unnamed = "" if Atlas.__name__ in lane.studies else f"; one without a name would not show, for want of {_MAPPABLE}"
    return Finding("ok", f"no new class in the last {counted(rows, 'row')}{unnamed}")


def _estimate(lane: Lane) -> Finding:
    if Estimator.__name__ not in lane.studies:
        return Finding(
            "unknown", f"needs {FEWEST_LABELS} labels with errors among them: in the reference, or over a week"
        )
    if lane.trust and not lane.trust.trusted:
        return Finding("unknown", f"the estimate is not to be trusted: {lane.trust.reason}")
    return _compared(lane, "estimated_performance", Estimator, "estimated quality is as in the reference")


def _agreement(lane: Lane, surrogate: Surrogate | None) -> Finding:
    if surrogate is None:
        return Finding(
            "unknown",
            f"needs {SURROGATE_ROWS} rows with features and outputs that vary, in the reference or over a week",
        )
    if surrogate.fidelity < FAITHFUL:
        fidelity = f"its surrogate's fidelity is {surrogate.fidelity:.2f}, and {FAITHFUL} is needed"
        return Finding("unknown", f"the logged features say too little of what the model does: {fidelity}")
    return _compared(lane, "model_change", Surrogate, "the model agrees with its surrogate")


def _compared(lane: Lane, check: str, kind: type, calm: str) -> Finding:
    if lane.watch.floors.get(f"{check}/") == math.inf:
        return Finding("unknown", "learning what was accepted as normal, which takes about a week")
    if (rows := lane.evidence.get(f"{check}/{kind.__name__}", 0)) < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows with familiar inputs, and has {rows:.0f}")
    return Finding("ok", f"{calm}, over the last {counted(rows, 'row')}")
