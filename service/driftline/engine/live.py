"""Evaluates a source's newest windows provisionally, while it waits for slow work such as a rebuild of its history.

It goes on from the last checkpoint that had caught up, and learns nothing. So after a new reference, the old one stays
in force meanwhile. When the slow work catches up it takes over, and its episodes are matched with the alerts from here.
"""

from dataclasses import replace

import pyarrow as pa

from driftline.alerting.lifecycle import Lifecycle
from driftline.engine import checkpoints, packing
from driftline.engine.evaluator import Evaluator
from driftline.engine.plan import is_short
from driftline.engine.progress import Backlog, Progress
from driftline.engine.results import collect_episodes, collect_status
from driftline.engine.state import Checkpoint


def resume(evaluator: Evaluator) -> int | None:
    """Gives the evaluator the checkpoint to go on from, if there is one, and says its time."""
    context, progress = evaluator.context, evaluator.context.progress
    if not _may_go_on(evaluator):
        return None
    with context.state.read() as state:
        if progress.live_position:
            time, packed = progress.live_position, checkpoints.load(state, context.source, checkpoints.LIVE)
        else:
            time, packed = checkpoints.latest(state, context.source, progress.position)
    if not packed:
        return None
    evaluator.checkpoint = packing.unpack(packed, Checkpoint)
    return time


def evaluate_live_windows(evaluator: Evaluator, new: pa.Table, lifecycle: Lifecycle, touched: bool) -> None:
    """The evaluator's own progress is thrown away, so that the slow work still finds the `new` rows new."""
    context, own, source = evaluator.context, evaluator.context.progress, evaluator.context.source
    with context.state.read() as state:
        progress = Progress.of(state.sources.get(source).progress)
    if (before := context.previous).progress is None:
        before = replace(before, progress=0.0)
        with context.state.write() as state:
            state.sources.set(source, status=before.stored())
    if not _may_go_on(evaluator):
        return
    own.arrivals.note(new, evaluator.feed.window)
    until, _ = evaluator.feed.horizon()
    if own.live_position:
        if evaluator.feed.windowed and until <= own.live_position and not touched:
            return
    elif not is_short(evaluator, own.position, until):
        return
    head = own.live_position or own.position
    if (start := resume(evaluator)) is None:
        return

    own.position = own.summarised_until = start
    while own.position < (end := max(until, head)):
        own.position = evaluator.advance(own.position, end)
    own.judged_until = evaluator.finish(own.position, [])
    episodes = collect_episodes(evaluator, evaluator.take_closed())
    status = replace(collect_status(evaluator, before), progress=before.progress)

    run = Backlog(context.now, progress.judged_until)
    progress.live_position, progress.judged_until, progress.standing = own.position, own.judged_until, own.standing
    if progress.backlog:
        progress.backlog.seen_until = own.judged_until
    packed = packing.pack(evaluator.checkpoint)
    with context.state.write() as state:
        state.checkpoints.put(source, {checkpoints.LIVE: packed})
        state.sources.set(source, progress=progress.stored(), status=status.stored())
        lifecycle.reconcile(state, source, evaluator.settings, episodes, run, context.now)


def _may_go_on(evaluator: Evaluator) -> bool:
    progress = evaluator.context.progress
    caught_up = not progress.backlog and progress.is_current(evaluator.context.now)
    return bool(progress.live_position or caught_up) and evaluator.basis() == progress.basis
