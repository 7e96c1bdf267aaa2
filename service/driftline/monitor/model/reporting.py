"""Says how each of a model's checks stands, and why when it cannot tell."""

import math

from driftline.config import CHECKS
from driftline.monitor.model.lane import Lane, whole
from driftline.monitor.model.learning import FEWEST_ROWS, FULL_DAYS
from driftline.monitor.model.memory import ModelMemory
from driftline.monitor.status import SourceStatus
from driftline.times import DAY, SECOND
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.finding import Finding
from driftline_detectors.norm import MIN_ROWS
from driftline_detectors.target import Target
from driftline_detectors.words import counted, duration

_NEED_LABELS = ("prediction_bias", "performance")


def report(
    memory: ModelMemory, target: Target, pulse: dict[str, Finding], position: int
) -> tuple[dict[str, Finding], SourceStatus]:
    """What each check would say if it were not firing, and what is known of the model."""
    lane = min(whole(memory.lanes), key=lambda lane: lane.idle_windows)
    quiet = pulse | {check: _pooled(check, lane, memory, position) for check in POOLED_CHECKS}
    quiet["novel_class"] = _novelty(lane, target, position)
    quiet["limit"] = memory.limits or quiet["limit"]
    if target.task == "binary" and target.positive is None:
        unclear = Finding("unknown", "it is unclear which class is the positive one; set positive_class")
        only_scores = not lane.recent["classified"].any()
        quiet |= dict.fromkeys(("class_imbalance", *_NEED_LABELS) if only_scores else ("prediction_bias",), unclear)
    status = SourceStatus(
        task=target.task,
        positive_class=target.positive,
        classes=lane.layout.classes or lane.recent.named("predicted"),
        features={name: shape.kind for name, shape in lane.layout.shapes.items()},
        references=[lane.reference for lane in whole(memory.lanes)],
        labels_mature_after=None if memory.mature_after is None else round(memory.mature_after * SECOND),
    )
    return {check: quiet[check] for check in CHECKS}, status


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
            return Finding("unknown", "learning: the reference has no labels, so the first ones set what is usual")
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
    return Finding("ok", f"as in the reference, over the last {counted(rows, 'row')}{still}")


def _novelty(lane: Lane, target: Target, position: int) -> Finding:
    if target.task == "regression":
        return Finding("unknown", "applies to classifiers only")
    if lane.rows is None:
        return _learning(lane, position)
    if (rows := lane.recent["rows"].sum()) < MIN_ROWS:
        return Finding("unknown", f"needs {MIN_ROWS} rows, and has {rows:.0f}")
    return Finding("ok", f"no new class in the last {counted(rows, 'row')}")
