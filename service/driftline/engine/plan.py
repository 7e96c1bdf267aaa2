"""Which part of a source's time an evaluation has to cover, given its new rows and its settings."""

from dataclasses import dataclass

import pyarrow as pa

from driftline.domain.times import DAY, FOREVER, HOUR
from driftline.engine.evaluator import Evaluator

# Late rows cost an evaluation from their time to now. Within this time, or this many windows, that is always done.
_NEAR, _NEAR_WINDOWS = 3 * DAY, 3
# Further back, they must be this share of all the rows since.
_WORTH_GOING_BACK = 0.01
# So many windows, or points of a KPI that has none, take well under a second.
_QUICK_WINDOWS, _QUICK_POINTS = 50, 5000


@dataclass(frozen=True)
class Plan:
    fingerprint: str
    basis: str
    rebuild: bool
    """Whether something besides the rows has changed, so that all history is to be evaluated again."""
    same_reference: bool
    late: list[int]
    """The times of new rows that belong to what was already evaluated."""
    start: int
    """The evaluation resumes from a checkpoint that is no later than this."""
    until: int
    due: int
    """When `until` will next move, even if no row comes."""


def make_plan(evaluator: Evaluator, new: pa.Table) -> Plan:
    """Notes the event store's `new` arrivals in the progress as well."""
    context, progress, feed = evaluator.context, evaluator.context.progress, evaluator.feed
    same_reference, gaps = progress.reference in ("", feed.reference_id), progress.gaps
    progress.reference = feed.reference_id
    progress.arrivals.note(new, feed.window)
    fingerprint, basis = evaluator.digest(), evaluator.basis()
    rebuild = fingerprint != progress.fingerprint
    late = [(time, rows) for time, rows in feed.take_in(new) if time >= gaps.sealed]
    if late or rebuild:
        gaps.erased = [hole for hole in gaps.erased if not hole.is_filled(context.events, context.source)]
    if basis != progress.basis:
        progress.live_position = None
    until, due = feed.horizon() if progress.arrivals.rows else (-FOREVER, FOREVER)
    until = max(until, progress.live_position or (-FOREVER if rebuild else progress.position))
    start = -FOREVER if rebuild else _start_for_late_rows(evaluator, late)
    if progress.retry and progress.retry.at <= context.now and not progress.backlog:
        start = min(start, progress.retry.position)
    return Plan(fingerprint, basis, rebuild, same_reference, [time for time, _ in late], start, until, due)


def is_short(evaluator: Evaluator, start: int, until: int) -> bool:
    """Whether evaluating this span would hold other sources up for only a moment."""
    context, feed = evaluator.context, evaluator.feed
    length = until - max(start, context.progress.arrivals.oldest)
    if feed.windowed:
        return length <= _QUICK_WINDOWS * feed.window
    return length <= HOUR or context.events.count(context.source, (start, until), context.upto) <= _QUICK_POINTS


def _start_for_late_rows(evaluator: Evaluator, late: list[tuple[int, int]]) -> int:
    context, position = evaluator.context, evaluator.context.progress.position
    near = position - max(_NEAR, _NEAR_WINDOWS * evaluator.feed.window)
    if far := [(time, rows) for time, rows in late if time < near]:
        oldest = min(far)[0]
        since = context.events.count(context.source, (oldest, position), context.upto)
        if sum(rows for _, rows in far) >= _WORTH_GOING_BACK * since:
            return oldest
    return min((time for time, _ in late if time >= near), default=position)
