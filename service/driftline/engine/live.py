"""Judges a source's newest windows while its history is being uploaded, or judged again.

It walks on from the last save that had caught up, by what that save had learned. When the walk through history has
caught up too, that one takes over, and the lifecycle matches what it found with the alerts that were raised here.
"""

from dataclasses import replace

import pyarrow as pa

from driftline.alerting.lifecycle import Lifecycle
from driftline.engine import checkpoints, packing
from driftline.engine.evaluator import Evaluator
from driftline.engine.progress import Backlog, Progress
from driftline.engine.results import episodes_of, status_of
from driftline.engine.state import Checkpoint
from driftline.engine.status import SourceStatus


def judge_live_windows(
    evaluator: Evaluator, progress: Progress, new: pa.Table, lifecycle: Lifecycle, before: SourceStatus
) -> SourceStatus:
    """Gives the source's status. `walk` has its own copy of `progress`, which it may change as it likes."""
    context, own = evaluator.context, evaluator.context.progress
    start, source = progress.live_position or progress.position, context.source
    if not progress.live_position and (progress.backlog or not progress.is_current(context.now)):
        return before
    if evaluator.basis() != progress.basis:
        return before
    own.arrivals.note(new, evaluator.feed.window)
    until, _ = evaluator.feed.horizon()
    if evaluator.feed.windowed and until <= start:
        return before
    with context.state.read() as state:
        saved = checkpoints.load(state, source, checkpoints.LIVE if progress.live_position else start)
    if not saved:
        return before

    evaluator.checkpoint = packing.unpack(saved, Checkpoint)
    own.position = own.summarised_until = start
    while own.position < until:
        own.position = evaluator.advance(own.position, until)
    own.judged_until = evaluator.finish(own.position, [])
    episodes = episodes_of(evaluator, evaluator.take_closed())
    status = replace(status_of(evaluator, before), progress=before.progress)

    seen = Backlog(context.now, progress.judged_until)
    progress.live_position, progress.judged_until, progress.standing = own.position, own.judged_until, own.standing
    if progress.backlog:
        progress.backlog.seen_until = own.judged_until
    with context.state.write() as state:
        state.checkpoints.put(source, {checkpoints.LIVE: packing.pack(evaluator.checkpoint)})
        state.sources.set(source, progress=progress.stored(), status=status.stored())
        lifecycle.reconcile(state, source, evaluator.settings, episodes, seen, context.now)
    return status
