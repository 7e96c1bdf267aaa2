"""Carries out a plan: resumes from a checkpoint, evaluates the windows after it, and stores the results."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from driftline.alerting.lifecycle import CONNECTOR, Lifecycle
from driftline.domain.episodes import Episode
from driftline.domain.times import DAY, FOREVER, MINUTE
from driftline.engine import checkpoints, packing
from driftline.engine.checkpoints import CachedCheckpoint, CheckpointCache
from driftline.engine.evaluator import Evaluator
from driftline.engine.gaps import Standing
from driftline.engine.plan import Plan, is_short
from driftline.engine.progress import Backlog, Retry
from driftline.engine.state import Checkpoint
from driftline.engine.status import CheckStatus, SourceStatus

# Training that failed is tried again after the first wait, and each further failure doubles it up to the longest.
_FIRST_WAIT, _LONGEST_WAIT = MINUTE, DAY


class _Start(NamedTuple):
    """The checkpoint to resume from. Without one, the evaluation begins before the source's first row."""

    time: int = -FOREVER
    checkpoint: Checkpoint | None = None
    stored_at: int = -FOREVER
    size: int = 0


class Evaluation:
    def __init__(
        self,
        evaluator: Evaluator,
        plan: Plan,
        cached: CachedCheckpoint | None,
        cache: CheckpointCache,
        lifecycle: Lifecycle,
    ) -> None:
        self.evaluator, self._plan, self._before = evaluator, plan, evaluator.context.previous
        self._cached, self._cache, self._lifecycle = cached, cache, lifecycle
        context = self._context = evaluator.context
        progress = self._progress = context.progress
        self._source, self._head = context.source, progress.position
        self._only_new_rows = not (plan.late or plan.rebuild or progress.backlog or progress.live_position)

    @cached_property
    def is_idle(self) -> bool:
        """Whether all that is new is rows for a window that is still open, and a look at it finds nothing new."""
        evaluator, progress, before = self.evaluator, self._progress, self._before
        nothing_closed = evaluator.feed.windowed and self._plan.until <= self._head
        went_live = not before.live and progress.arrivals.live_since is not None
        if not (nothing_closed and self._only_new_rows) or before.error or went_live:
            return False
        if not evaluator.feed.look_horizon.worthwhile or progress.arrivals.last < self._head - evaluator.feed.window:
            return True
        if self._start.checkpoint is None or self._start.time < self._head:
            return False
        evaluator.checkpoint = self._start.checkpoint
        return evaluator.look(self._head) == progress.found_early and not self._context.failures

    @cached_property
    def is_quick(self) -> bool:
        """Whether it covers few windows, and trains nothing."""
        evaluator, start, until = self.evaluator, self._start, self._plan.until
        if start.checkpoint is None:
            return self._source.kind == "kpi" and is_short(evaluator, start.time, until)
        accepting = len(self._context.choice.accepted) > start.checkpoint.acceptances
        trains = accepting or evaluator.feed.learns_by(start.checkpoint, until)
        return not trains and is_short(evaluator, start.time, until)

    def store_arrivals(self) -> int:
        """All that an idle evaluation has to do. Gives the time at which the source is next due."""
        context, progress = self._context, self._progress
        progress.cursor, looks = context.upto, self.evaluator.feed.look_horizon
        progress.looked_until = looks.until if looks.worthwhile else progress.looked_until
        self._store_progress(replace(_stamped(self.evaluator, self._before), progress=None))
        if (self._cached or self.evaluator.ahead) and self._start.checkpoint:
            self._cache.put(self._source, self._entry(self._start.checkpoint), context.now)
        return min(self._plan.due, looks.due)

    def _entry(self, checkpoint: Checkpoint) -> CachedCheckpoint:
        context, start = self._context, self._start
        stored = start.stored_at, start.size
        return CachedCheckpoint(checkpoint, context.artifacts, self._progress, *stored, context.open_window)

    def run(self, keep_going: Callable[[], bool]) -> int:
        """Gives the time at which the source is next due."""
        evaluator, context, progress, plan = self.evaluator, self._context, self._progress, self._plan
        resumed = self._start.time
        routine = self.is_quick and self._only_new_rows and resumed == self._head > -FOREVER
        backlog = progress.backlog = self._backlog()
        evaluator.checkpoint = self._start.checkpoint or self._begin(backlog)
        had_faults = bool(evaluator.checkpoint.episodes.open or progress.standing or progress.found_early)
        if resumed < progress.gaps.sealed:
            backlog.keep_past = False  # What the past looks like without its rows is no record of what happened.
            progress.standing = self._standing() or progress.standing

        position, passed = self._advance(resumed, self._pauses(routine), backlog, keep_going)
        skipped = [time for time in plan.late if time < resumed]
        evaluated_until = evaluator.finish(position, skipped) if position > -FOREVER else position
        backlog.closed += evaluator.take_closed()
        if backlog.artifacts is not None:
            backlog.artifacts = sorted({*backlog.artifacts, *context.artifacts.opened})
        progress.cursor, progress.fingerprint, progress.position = context.upto, plan.fingerprint, position
        self._plan_retry(resumed, caught_up := position >= plan.until)
        if not caught_up:
            self._store(passed, backlog, None)
            return context.now

        progress.backlog, progress.judged_until, progress.basis = None, evaluated_until, plan.basis
        progress.gaps.learned_from = evaluator.feed.learned_from(evaluator.checkpoint, position)
        episodes = collect_episodes(evaluator, backlog.closed)
        progress.live_position = None
        due = min(plan.due, progress.retry.at if progress.retry else FOREVER)
        next_look, entry = evaluator.feed.look_horizon.due, self._entry(evaluator.checkpoint)
        needed_soon = evaluator.feed.window <= checkpoints.STORE_EVERY or next_look < context.now + MINUTE
        cacheable = self.is_quick and needed_soon and self._cache.has_room(entry)
        # A source that is not live may never be visited again, so its checkpoint cannot wait for the next visit.
        can_wait = due < FOREVER and not checkpoints.is_time_to_store(self._source, entry.stored_at, position)
        # With no fault before or after, no alert can change, and evaluating these windows again repeats nothing.
        if routine and not (had_faults or episodes) and ((cacheable and can_wait) or position == entry.stored_at):
            self._store_progress(self._status())
        else:
            entry = replace(entry, stored_at=position, size=self._store(passed, backlog, episodes))
        if cacheable:
            self._cache.put(self._source, entry, context.now)
        return min(due, next_look)

    @cached_property
    def _start(self) -> _Start:
        if (cached := self._cached) and self._plan.start >= self._head:
            return _Start(self._head, cached.checkpoint, cached.stored_at, cached.size)
        with self._context.state.read() as state:
            time, packed = checkpoints.latest(state, self._source, self._plan.start)
        return _Start(time, packing.unpack(packed, Checkpoint), time, packing.size(packed)) if packed else _Start()

    def _backlog(self) -> Backlog:
        context, progress, plan = self._context, self._progress, self._plan
        if not (backlog := progress.backlog):
            has_new = context.upto > progress.cursor
            arrived = context.events.first_arrival(self._source, progress.cursor) if has_new else None
            backlog = Backlog(arrived or context.now, min(progress.seen_until, context.now + DAY))
        backlog.rebuilt |= plan.rebuild and bool(progress.fingerprint)
        # What the past looks like against another reference is no record of what happened.
        backlog.keep_past &= plan.same_reference
        return backlog

    def _begin(self, backlog: Backlog) -> Checkpoint:
        # Summaries are overwritten on the way, so no older checkpoint may be trusted from here on.
        with self._context.state.write() as state:
            state.checkpoints.clear(self._source, (-FOREVER, checkpoints.LIVE))
        self._context.artifacts.opened.clear()
        backlog.artifacts = []
        return self.evaluator.feed.begin()

    def _standing(self) -> Standing | None:
        with self._context.state.read() as state:
            firing = [a for a in state.alerts.find(sources=[self._source], firing=True) if CONNECTOR not in a.labels]
        return Standing.of(firing, self._progress.arrivals.last, self._progress.gaps.sealed)

    def _pauses(self, routine: bool) -> list[int]:
        """Where to make checkpoints on the way, for late data to go back to."""
        feed, until = self.evaluator.feed, self._plan.until
        near_enough = routine and until - self._head <= checkpoints.STORE_EVERY
        if near_enough or until <= self._start.time or self._context.replay_end is not None:
            return []
        return [feed.edge(until - age) for age in (feed.window, DAY, *checkpoints.AGES)]

    def _advance(
        self, position: int, pauses: list[int], backlog: Backlog, keep_going: Callable[[], bool]
    ) -> tuple[int, dict[int, bytes | None]]:
        """Gives how far it came, and the checkpoints of the pauses that it passed."""
        evaluator, until = self.evaluator, self._plan.until
        if position < self._head:  # Those that ended later will be found again.
            backlog.closed = [episode for episode in backlog.closed if (episode.resolved_at or 0) <= position]
        stops = [*pauses, *(evaluator.feed.edge(given.position) for given in self._context.choice.accepted), until]
        passed: dict[int, bytes | None] = {}
        self._accept(position)
        # The stretches before the first row cost nothing, so they do not count towards a turn.
        while position < until and (position < self._progress.arrivals.oldest or keep_going()):
            position = evaluator.advance(position, min(stop for stop in stops if stop > position))
            self._accept(position)
            backlog.closed += evaluator.take_closed()
            if position in pauses:
                passed[position] = packing.pack(evaluator.checkpoint)
        return position, passed

    def _accept(self, position: int) -> None:
        checkpoint = self.evaluator.checkpoint
        for acceptance in self._context.choice.accepted[checkpoint.acceptances :]:
            if self.evaluator.feed.edge(acceptance.position) <= position:
                self.evaluator.accept(acceptance)
                checkpoint.acceptances += 1

    def _plan_retry(self, resumed: int, caught_up: bool) -> None:
        """Training is retried by going back to before it, so the results are as if it had never failed."""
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

    def _store_progress(self, status: SourceStatus) -> None:
        with self._context.state.write(synced=False) as state:
            state.sources.set(self._source, progress=self._progress.stored(), status=status.stored())

    def _store(self, passed: dict[int, bytes | None], backlog: Backlog, episodes: list[Episode] | None) -> int:
        """`episodes` is None until it has caught up. Gives the size of the newest checkpoint."""
        evaluator, context, progress, source = self.evaluator, self._context, self._progress, self._source
        status = self._status()
        newest = packing.pack(evaluator.checkpoint) if context.replay_end is None else b""
        with context.state.write() as state:
            if newest:
                checkpoints.save(state, source, self._start.time, passed | {progress.position: newest})
                state.checkpoints.remove(source, [] if progress.live_position else [checkpoints.LIVE])
            state.sources.set(source, progress=progress.stored(), status=status.stored())
            if episodes is not None:
                if backlog.artifacts is not None:
                    state.artifacts.keep_only(source, backlog.artifacts)
                # Last, since from here to the commit other replicas wait to change any alert.
                self._lifecycle.reconcile(state, source, evaluator.settings, episodes, backlog, context.now)
        return packing.size(newest)

    def _status(self) -> SourceStatus:
        context, progress, before = self._context, self._progress, self._before
        if progress.live_position:  # The live windows tell how the source stands now, and history does not.
            status = _stamped(self.evaluator, before)
        else:
            status = collect_status(self.evaluator, replace(before, latest={}) if self._plan.rebuild else before)
        if not progress.backlog:
            return status
        ends = progress.position, self._plan.until
        done, rows = (context.events.count(self._source, (-FOREVER, end), context.upto) for end in ends)
        return replace(status, progress=done / max(rows, 1))


def collect_episodes(evaluator: Evaluator, closed: list[Episode]) -> list[Episode]:
    """Explains the `closed` episodes, the open ones and those of the open window. Adds any that outlive their rows."""
    context, progress = evaluator.context, evaluator.context.progress
    still_open = evaluator.checkpoint.episodes.open
    still_open |= {key: _explained(evaluator, episode) for key, episode in still_open.items()}
    progress.found_early, looks = evaluator.look(progress.position), evaluator.feed.look_horizon
    progress.looked_until = looks.until if looks.until < FOREVER else progress.looked_until
    newest = (evaluator.ahead or evaluator.checkpoint).episodes
    found = [
        _with_caveat(evaluator, _explained(evaluator, e)) for e in (*closed, *newest.closed, *newest.open.values())
    ]
    if not (standing := progress.standing):
        return found
    standing = replace(standing, episodes=[e for e in standing.episodes if evaluator.settings.check(e.check).enabled])
    if context.events.count(context.source, (standing.last_row + 1, progress.position), context.upto):
        progress.standing = None
        return standing.handed_over(found, progress.judged_until)
    progress.standing = standing
    return standing.instead_of(found)


def collect_status(evaluator: Evaluator, before: SourceStatus) -> SourceStatus:
    context, progress = evaluator.context, evaluator.context.progress
    failures, failed_now = context.failures, set(context.failures)
    failures |= progress.retry.failures if progress.retry else {}
    known = set(failures)
    status = evaluator.status()
    standing = progress.standing.episodes if progress.standing else []
    status = replace(
        status,
        checks=status.checks | {episode.check: CheckStatus("breach", episode.finding.summary) for episode in standing},
        latest=evaluator.feed.latest_points(evaluator.checkpoint, before.latest),
        error="; ".join(f"{check} {reason}" for check, reason in failures.items()) or None,
        failures=before.failures + bool(failed_now or failures.keys() - known),
    )
    return _stamped(evaluator, status)


def _stamped(evaluator: Evaluator, status: SourceStatus) -> SourceStatus:
    """With the times of this evaluation."""
    progress = evaluator.context.progress
    return replace(
        status,
        evaluated_at=evaluator.context.now,
        judged_until=progress.judged_until if progress.judged_until > -FOREVER else None,
        grace=evaluator.feed.watermarks.grace(),
        live=progress.arrivals.live_since is not None,
    )


def _explained(evaluator: Evaluator, episode: Episode) -> Episode:
    """An alert goes out with or without its causes."""
    with evaluator.context.guard("causes"):
        return evaluator.feed.explain(evaluator.checkpoint, episode, evaluator.context.progress.judged_until)
    return episode


def _with_caveat(evaluator: Evaluator, episode: Episode) -> Episode:
    if not (caveat := evaluator.feed.series.caveat(episode)):
        return episode
    return replace(episode, finding=replace(episode.finding, summary=f"{episode.finding.summary}; {caveat}"))
