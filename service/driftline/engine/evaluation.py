"""One evaluation of one source: take in what is new, go back if some of it is late, walk on, and save."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from driftline.alerting.lifecycle import CONNECTOR, Lifecycle
from driftline.domain.times import DAY, FOREVER, MINUTE
from driftline.engine import checkpoints, packing
from driftline.engine.evaluator import Evaluator
from driftline.engine.expired import Standing
from driftline.engine.progress import Backlog, Retry
from driftline.engine.results import episodes_of, stamped, status_of
from driftline.engine.state import Checkpoint
from driftline.engine.status import SourceStatus

# Going back costs a walk from there to now. Past this reach, it takes more than a few stray rows to be worth it.
_CHEAP_REACH = 3 * DAY
_WORTH_A_WALK = 0.01
# Training that failed is tried again after the first wait, and each further failure doubles it up to the longest.
_FIRST_WAIT, _LONGEST_WAIT = MINUTE, DAY


class Evaluation:
    def __init__(self, evaluator: Evaluator, lifecycle: Lifecycle, before: SourceStatus) -> None:
        self._evaluator, self._lifecycle, self._before = evaluator, lifecycle, before
        self._context, self._progress, self._source = (
            evaluator.context,
            evaluator.context.progress,
            evaluator.context.source,
        )

    def run(self, new: pa.Table, keep_going: Callable[[], bool], patient: bool) -> int:
        """Gives the time at which the source next needs evaluating, if no new data comes."""
        evaluator, context, progress = self._evaluator, self._context, self._progress
        reference, head = progress.reference, progress.position
        progress.arrivals.note(new, evaluator.feed.window)
        fingerprint, progress.reference = evaluator.digest(), evaluator.feed.reference_id
        late, rebuilt = evaluator.feed.take_in(new), fingerprint != progress.fingerprint
        gaps = progress.gaps
        late = [(time, rows) for time, rows in late if time >= gaps.sealed]
        if late or rebuilt:
            gaps.erased = [hole for hole in gaps.erased if not hole.is_filled(context.events, self._source)]
        until, due = evaluator.feed.horizon() if progress.arrivals.rows else (-FOREVER, FOREVER)
        if (
            patient
            and evaluator.feed.windowed
            and until <= head
            and not (late or rebuilt or progress.backlog or progress.live_position or self._before.error)
        ):
            progress.cursor = context.upto  # Rows for a window that is still open need only be noted.
            with context.state.write() as state:
                status = replace(stamped(evaluator, self._before), progress=None)
                state.sources.set(self._source, progress=progress.stored(), status=status.stored())
            return due
        if evaluator.basis() != progress.basis:
            progress.live_position = None
        until = max(until, progress.live_position or (-FOREVER if rebuilt else head))
        back = -FOREVER if rebuilt else self._worth_going_back(late)
        if progress.retry and progress.retry.at <= context.now and not progress.backlog:
            back = min(back, progress.retry.position)
        live = self._live_save() if patient and back < head else None
        backlog = progress.backlog = progress.backlog or self._new_backlog()
        backlog.rebuilt |= rebuilt and bool(progress.fingerprint)
        # What the past looks like against another reference is no record of what happened.
        backlog.keep_past &= reference in ("", progress.reference)

        resumed = self._resume(back)
        if resumed < gaps.sealed:
            backlog.keep_past = False  # Nor is what it looks like without its rows.
            progress.standing = self._standing() or progress.standing
        position, saves = self._walk_on(resumed, until, backlog, keep_going)
        judged = (
            evaluator.finish(position, [time for time, _ in late if time < resumed])
            if position > -FOREVER
            else position
        )
        backlog.closed += evaluator.take_closed()
        progress.cursor, progress.fingerprint, progress.position = context.upto, fingerprint, position
        self._plan_retry(resumed, position >= until)
        if caught_up := position >= until:
            progress.backlog, progress.judged_until, progress.basis = None, judged, evaluator.basis()
            gaps.learned_from = evaluator.feed.learned_from(evaluator.checkpoint, position)
            episodes = episodes_of(evaluator, backlog.closed)
            progress.live_position = None
        elif live and position < head:
            progress.live_position, saves[checkpoints.LIVE] = head, live
        status = self._status(rebuilt, until)
        with context.state.write() as state:
            if context.replay_end is None:
                checkpoints.save(state, self._source, resumed, saves | {position: packing.pack(evaluator.checkpoint)})
                state.checkpoints.remove(self._source, [] if progress.live_position else [checkpoints.LIVE])
            state.sources.set(self._source, progress=progress.stored(), status=status.stored())
            if caught_up:  # Last, since from here to the commit other replicas wait to change any alert.
                self._lifecycle.reconcile(state, self._source, evaluator.settings, episodes, backlog, context.now)
        return min(due, progress.retry.at if progress.retry else due) if caught_up else context.now

    def _new_backlog(self) -> Backlog:
        context, progress = self._context, self._progress
        arrived = (
            context.events.first_arrival(self._source, progress.cursor) if context.upto > progress.cursor else None
        )
        return Backlog(arrived or context.now, min(progress.judged_until, context.now + DAY))

    def _live_save(self) -> bytes | None:
        """The save that has caught up, for live windows to be judged from if going back takes more than one turn."""
        context, progress = self._context, self._progress
        if progress.backlog or progress.live_position or not progress.is_current(context.now):
            return None
        with context.state.read() as state:
            return checkpoints.load(state, self._source, progress.position)

    def _standing(self) -> Standing | None:
        with self._context.state.read() as state:
            firing = [a for a in state.alerts.find(sources=[self._source], firing=True) if CONNECTOR not in a.labels]
        return Standing.of(firing, self._progress.arrivals.last, self._progress.gaps.sealed)

    def _walk_on(
        self, position: int, until: int, backlog: Backlog, keep_going: Callable[[], bool]
    ) -> tuple[int, dict[int, bytes | None]]:
        """Gives how far it came, and the checkpoints that it made on the way for late data to go back to."""
        evaluator, context = self._evaluator, self._context
        backlog.closed = [
            episode
            for episode in backlog.closed
            if (episode.resolved_at or 0) <= position or position >= self._progress.position
        ]
        ages = (
            (evaluator.feed.window, DAY, *checkpoints.AGES) if until > position and context.replay_end is None else ()
        )
        pauses = [evaluator.feed.edge(until - age) for age in ages]
        stops = [*pauses, *(evaluator.feed.edge(given.position) for given in context.choice.accepted), until]
        saves: dict[int, bytes | None] = {}
        self._accept(position)
        while position < until and keep_going():
            position = evaluator.advance(position, min(stop for stop in stops if stop > position))
            self._accept(position)
            backlog.closed += evaluator.take_closed()
            if position in pauses:
                saves[position] = packing.pack(evaluator.checkpoint)
        return position, saves

    def _worth_going_back(self, late: list[tuple[int, int]]) -> int:
        context, position = self._context, self._progress.position
        near = position - max(_CHEAP_REACH, 3 * self._evaluator.feed.window)
        if far := [(time, rows) for time, rows in late if time < near]:
            oldest = min(far)[0]
            since = context.events.count(self._source, (oldest, position), context.upto)
            if sum(rows for _, rows in far) >= _WORTH_A_WALK * since:
                return oldest
        return min((time for time, _ in late if time >= near), default=position)

    def _resume(self, back: int) -> int:
        evaluator, context = self._evaluator, self._context
        with context.state.read() as state:
            time = checkpoints.latest(state, self._source, back)
            saved = checkpoints.load(state, self._source, time) if time > -FOREVER else None
        if saved:
            evaluator.checkpoint = packing.unpack(saved, Checkpoint)
            return time
        # Summaries are overwritten as the walk goes, so until it is saved no older save may be trusted.
        with context.state.write() as state:
            state.checkpoints.clear(self._source, (-FOREVER, checkpoints.LIVE))
        evaluator.checkpoint = evaluator.feed.begin()
        return -FOREVER

    def _accept(self, position: int) -> None:
        checkpoint = self._evaluator.checkpoint
        for acceptance in self._context.choice.accepted[checkpoint.acceptances :]:
            if self._evaluator.feed.edge(acceptance.position) <= position:
                self._evaluator.accept(acceptance)
                checkpoint.acceptances += 1

    def _plan_retry(self, resumed: int, caught_up: bool) -> None:
        """Training is retried by going back to before it, so the results are those of a walk in which it worked."""
        context, progress = self._context, self._progress
        retry = progress.retry
        if retry and resumed <= retry.position:
            retry.failures, retry.at = {}, FOREVER
        if context.untrained and context.replay_end is None:
            retry = retry or Retry(max(resumed - 1, -FOREVER))
            if not retry.failures:
                retry.wait = min(max(2 * retry.wait, _FIRST_WAIT), _LONGEST_WAIT)
                retry.at = context.now + retry.wait
            retry.failures |= {check: f"{why}; it will be tried again" for check, why in context.untrained.items()}
        progress.retry = None if caught_up and retry and not retry.failures else retry

    def _status(self, rebuilt: bool, until: int) -> SourceStatus:
        evaluator, context, progress = self._evaluator, self._context, self._progress
        if progress.live_position:  # The live windows tell how the source stands now, and history does not.
            status = stamped(evaluator, self._before)
        else:
            status = status_of(evaluator, replace(self._before, latest={}) if rebuilt else self._before)
        if not progress.backlog:
            return status
        done, rows = (
            context.events.count(self._source, (-FOREVER, end), context.upto) for end in (progress.position, until)
        )
        return replace(status, progress=done / max(rows, 1))
