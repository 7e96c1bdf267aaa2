"""One visit to one source: decides between a quick evaluation, live windows alone, and a turn of slow work."""

import itertools
from dataclasses import dataclass, field, replace
from threading import Event
from typing import NamedTuple

import pyarrow as pa

from driftline.alerting.lifecycle import Lifecycle
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, MINUTE, SECOND
from driftline.engine import checkpoints, packing
from driftline.engine.artifacts import ArtifactStore
from driftline.engine.checkpoints import CachedCheckpoint, CheckpointCache
from driftline.engine.context import Context
from driftline.engine.evaluation import Evaluation, collect_episodes, collect_status
from driftline.engine.evaluator import Evaluator
from driftline.engine.open_window import OpenWindow
from driftline.engine.plan import is_short, make_plan
from driftline.engine.progress import HISTORY_AGE, Backlog, Choice, Progress
from driftline.engine.settings import SourceSettings
from driftline.engine.state import Checkpoint
from driftline.engine.status import CheckStatus, SourceStatus
from driftline.engine.uptime import refusals_of
from driftline.store.events import EventStore, Span
from driftline.store.state import StateStore
from driftline_detectors.finding import Finding

# An upload of history is taken to be over after this pause, or after this long in all.
_UPLOAD_PAUSE = 20 * SECOND
_LONGEST_UPLOAD = 15 * MINUTE
# A source's own live windows are evaluated between its turns, so one that has any takes shorter turns.
_STRETCHES_A_TURN = 8
_STRETCHES_BESIDE_LIVE = 2
_ARCHIVED = Finding("ok", "archived by its owner", resolution="archived")


@dataclass(frozen=True)
class Round:
    now: int
    downtime: list[Span]
    replay_end: int | None = None
    scheduled: bool = False
    """Whether nobody is waiting for it. It may then leave work for later."""
    background: bool = False


class Outcome(NamedTuple):
    due: int
    """When the source next needs a visit, even if no row comes."""
    failed: bool = False
    deferred: bool = False
    """Whether slow work is left for the background."""


@dataclass(frozen=True)
class Visitor:
    events: EventStore
    state: StateStore
    lifecycle: Lifecycle
    settings: SourceSettings
    stopping: Event = field(default_factory=Event)
    cache: CheckpointCache = field(default_factory=CheckpointCache)

    def visit(self, source: Source, seq: int, round_: Round, touched: bool) -> Outcome:
        """`touched` says that its settings may have changed since its last visit."""
        evaluator, cached = self._open(source, seq, round_)
        context, progress = evaluator.context, evaluator.context.progress
        if evaluator.settings.archived:
            return self._archive(context)
        new = self.events.arrivals(source, progress.cursor, context.upto, evaluator.feed.grain)
        if not round_.scheduled:
            return self._run(self._evaluation(evaluator, cached, new))
        waiting = _history_is_arriving(new, round_.now)
        if not (round_.background or waiting or progress.backlog or progress.live_position):
            evaluation = self._evaluation(evaluator, cached, new)
            if not touched and evaluation.is_idle:
                return Outcome(evaluation.store_arrivals())
            if evaluation.is_quick:
                return self._run(evaluation)
        # Each step changes the progress that it is given, so each starts from what is stored.
        evaluator, _ = self._open(source, seq, round_, provisional=True)
        with evaluator.context.guard("live windows"):  # If this fails, the slow work must still go on.
            _evaluate_live_windows(evaluator, new, self.lifecycle, touched)
        if waiting or not round_.background:
            return Outcome(round_.now, deferred=not waiting)
        evaluator, _ = self._open(source, seq, round_)
        stretches = _STRETCHES_BESIDE_LIVE if evaluator.context.progress.live_position else _STRETCHES_A_TURN
        return self._run(self._evaluation(evaluator, None, new), stretches)

    def checkpoint_without_rows(self, source: Source, round_: Round) -> tuple[int, bytes] | None:
        evaluator, _ = self._open(source, 0, round_, provisional=True)
        if (position := _resume(evaluator)) is None:
            return None
        evaluator.forget_rows()
        return position, packing.pack(evaluator.checkpoint)

    def store_failure(self, source: Source, error: Exception) -> None:
        reason = f"evaluation failed with {type(error).__name__}; see the log"
        with self.state.write() as state:
            before = SourceStatus.of(state.sources.get(source).status)
            unknown = CheckStatus("unknown", reason)
            checks = {name: check if check.status == "breach" else unknown for name, check in before.checks.items()}
            status = replace(before, checks=checks, error=reason, failures=before.failures + 1)
            state.sources.set(source, status=status.stored())

    def _open(
        self, source: Source, seq: int, round_: Round, provisional: bool = False
    ) -> tuple[Evaluator, CachedCheckpoint | None]:
        with self.state.read() as state:
            record, refused = state.sources.get(source), refusals_of(state, source)
        progress, cached = Progress.of(record.progress), self.cache.pop(source)
        cached = cached if cached and cached.progress == progress else None
        context = Context(
            source=source,
            events=self.events,
            state=self.state,
            artifacts=cached.artifacts if cached else ArtifactStore(self.state, source),
            progress=progress,
            choice=Choice.of(record.choice),
            upto=max(seq, progress.cursor),
            now=round_.now,
            downtime=round_.downtime,
            replay_end=round_.replay_end,
            refused=refused,
            previous=SourceStatus.of(record.status),
            provisional=provisional,
            open_window=cached.open_window if cached else OpenWindow(),
        )
        return Evaluator(context, self.settings.of), cached

    def _evaluation(self, evaluator: Evaluator, cached: CachedCheckpoint | None, new: pa.Table) -> Evaluation:
        return Evaluation(evaluator, make_plan(evaluator, new), cached, self.cache, self.lifecycle)

    def _run(self, evaluation: Evaluation, most_stretches: int = FOREVER) -> Outcome:
        stretches = itertools.count()
        due = evaluation.run(lambda: not self.stopping.is_set() and next(stretches) < most_stretches)
        return Outcome(due, failed=bool(evaluation.evaluator.context.failures))

    def _archive(self, context: Context) -> Outcome:
        before = context.previous
        # When it comes back, its history is rebuilt, and nobody hears of what happened meanwhile.
        progress = replace(context.progress, fingerprint="archived", judged_until=FOREVER, backlog=None)
        progress = replace(progress, basis="", live_position=None, retry=None, standing=None, found_early="")
        checks = {check: CheckStatus("unknown", "archived") for check in before.checks}
        status = replace(before, checks=checks, live=False, latest={}, progress=None, evaluated_at=context.now)
        with self.state.write() as state:
            self.lifecycle.close_all(state, context.source, _ARCHIVED, context.now)
            state.sources.set(context.source, progress=progress.stored(), status=status.stored())
        return Outcome(FOREVER)


def _history_is_arriving(new: pa.Table, now: int) -> bool:
    """A fault at the end of one part of an upload may be long over in the next, and should then page nobody."""
    arrived, last, rows = (new[name].to_numpy() for name in ("arrived", "last", "rows"))
    old = last < arrived - HISTORY_AGE
    if rows[old].sum() <= rows.sum() / 2:
        return False
    return bool(now - arrived[old].max() < _UPLOAD_PAUSE and now - arrived.min() < _LONGEST_UPLOAD)


def _resume(evaluator: Evaluator) -> int | None:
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


def _evaluate_live_windows(evaluator: Evaluator, new: pa.Table, lifecycle: Lifecycle, touched: bool) -> None:
    """Evaluates the newest windows provisionally, while the source waits for slow work such as a rebuild.

    It goes on from the last checkpoint that had caught up, and learns nothing, so an old reference stays in force.
    When the slow work catches up it takes over, and its episodes are matched with the alerts from here.
    The evaluator's own progress is thrown away, so that the slow work still finds the `new` rows new.
    """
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
        nothing_closed = evaluator.feed.windowed and until <= own.live_position
        if nothing_closed and not (touched or evaluator.feed.look_horizon.worthwhile):
            return
    elif not is_short(evaluator, own.position, until):
        return
    head = own.live_position or own.position
    if (start := _resume(evaluator)) is None:
        return

    own.position = own.summarised_until = start
    while own.position < (end := max(until, head)):
        own.position = evaluator.advance(own.position, end)
    own.judged_until = evaluator.finish(own.position, [])
    episodes = collect_episodes(evaluator, evaluator.take_closed())
    status = replace(collect_status(evaluator, before), progress=before.progress)

    run = Backlog(context.now, progress.seen_until)
    progress.looked_until, progress.found_early = own.looked_until, own.found_early
    progress.live_position, progress.judged_until, progress.standing = own.position, own.judged_until, own.standing
    if progress.backlog:
        progress.backlog.seen_until = own.seen_until
    packed = packing.pack(evaluator.checkpoint)
    with context.state.write() as state:
        state.checkpoints.put(source, {checkpoints.LIVE: packed})
        state.sources.set(source, progress=progress.stored(), status=status.stored())
        lifecycle.reconcile(state, source, evaluator.settings, episodes, run, context.now)


def _may_go_on(evaluator: Evaluator) -> bool:
    progress = evaluator.context.progress
    caught_up = not progress.backlog and progress.is_current(evaluator.context.now)
    return bool(progress.live_position or caught_up) and evaluator.basis() == progress.basis
