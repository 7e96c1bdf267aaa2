"""One evaluation of one source: take in what is new, go back if some of it is late, walk on, and save."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa

from driftline.alerting.lifecycle import Lifecycle
from driftline.episodes import Episode, Episodes
from driftline.monitor import packing
from driftline.monitor.status import SourceStatus
from driftline.monitor.walk import Backlog, Walk
from driftline.store.state import State
from driftline.times import DAY, FOREVER

# Going back costs a walk from there to now. Past this reach, it takes more than a few stray rows to be worth it.
_CHEAP_REACH = 3 * DAY
_WORTH_A_WALK = 0.01
_CHECKPOINT_AGES = (4 * DAY, 16 * DAY, 64 * DAY)


class Evaluation:
    def __init__(self, walk: Walk[Any], lifecycle: Lifecycle, before: SourceStatus) -> None:
        self._walk, self._lifecycle, self._before = walk, lifecycle, before
        self._context, self._progress, self._source = walk.context, walk.context.progress, walk.context.source

    def run(self, new: pa.Table, keep_going: Callable[[], bool], patient: bool) -> int:
        """Gives the time at which the source next needs evaluating, if no new data comes."""
        walk, context, progress = self._walk, self._context, self._progress
        reference = progress.reference
        progress.arrivals.note(new, walk.window)
        fingerprint = self._fingerprint()
        late, rebuilt = walk.late(new), fingerprint != progress.fingerprint
        gaps = progress.gaps
        late = [(time, rows) for time, rows in late if time >= gaps.sealed]
        if late or rebuilt:
            gaps.erased = [hole for hole in gaps.erased if not hole.is_filled(context.events, self._source)]
        until, due = walk.horizon() if progress.arrivals.rows else (-FOREVER, FOREVER)
        if (
            patient
            and walk.windowed
            and until <= progress.position
            and not (late or rebuilt or progress.backlog or self._before.error)
        ):
            progress.cursor = context.upto  # Rows for a window that is still open need only be noted.
            with context.state.write() as state:
                state.sources.set(self._source, progress=progress.stored(), status=self._status(self._before))
            return due
        until = until if rebuilt else max(until, progress.position)
        backlog = progress.backlog = progress.backlog or self._new_backlog()
        backlog.rebuilt |= rebuilt and bool(progress.fingerprint)
        # What the past looks like against another reference is no record of what happened.
        backlog.keep_past &= reference in ("", progress.reference)

        resumed = self._resume(-FOREVER if rebuilt else self._worth_going_back(late))
        backlog.keep_past &= resumed >= gaps.sealed  # Nor is what it looks like without its rows.
        position, saves = self._walk_on(resumed, until, backlog, keep_going)
        judged = (
            walk.finish(position, [time for time, _ in late if time < resumed]) if position > -FOREVER else position
        )
        backlog.closed += self._take_closed()
        progress.cursor, progress.fingerprint, progress.position = context.upto, fingerprint, position
        if caught_up := position >= until:
            progress.backlog, progress.judged_until = None, judged
            gaps.learned_from = walk.learned_from(position)
            still_open = walk.memory.episodes.open
            still_open |= {key: self._explained(episode, judged) for key, episode in still_open.items()}
            episodes = [*(self._explained(episode, judged) for episode in backlog.closed), *still_open.values()]
        status = self._status(self._findings(rebuilt))
        with context.state.write() as state:
            if context.replay_end is None:
                self._save(state, resumed, saves | {position: packing.pack(walk.memory)})
            state.sources.set(self._source, progress=progress.stored(), status=status)
            if caught_up:  # Last, since from here to the commit other replicas wait to change any alert.
                self._lifecycle.reconcile(state, self._source, walk.settings, episodes, backlog, context.now)
        return due if caught_up else context.now

    def _new_backlog(self) -> Backlog:
        context, progress = self._context, self._progress
        arrived = (
            context.events.first_arrival(self._source, progress.cursor) if context.upto > progress.cursor else None
        )
        return Backlog(arrived or context.now, min(progress.judged_until, context.now + DAY))

    def _walk_on(
        self, position: int, until: int, backlog: Backlog, keep_going: Callable[[], bool]
    ) -> tuple[int, dict[int, bytes | None]]:
        """Gives how far it came, and the checkpoints that it made on the way for late data to go back to."""
        walk, context = self._walk, self._context
        backlog.closed = [
            episode
            for episode in backlog.closed
            if (episode.resolved_at or 0) <= position or position >= self._progress.position
        ]
        ages = (walk.window, DAY, *_CHECKPOINT_AGES) if until > position and context.replay_end is None else ()
        pauses = [walk.edge(until - age) for age in ages]
        stops = [*pauses, *(walk.edge(given.position) for given in context.choice.accepted), until]
        saves: dict[int, bytes | None] = {}
        self._accept(position)
        while position < until and keep_going():
            position = walk.advance(position, min(stop for stop in stops if stop > position))
            self._accept(position)
            backlog.closed += self._take_closed()
            if position in pauses:
                saves[position] = packing.pack(walk.memory)
        return position, saves

    def _explained(self, episode: Episode, judged: int) -> Episode:
        """An alert goes out with or without its causes."""
        with self._context.guard("causes"):
            return self._walk.explain(episode, judged)
        return episode

    def _fingerprint(self) -> str:
        unjudged = {
            "owner",
            "grace",
            "columns",
            "inputs",
            "outputs",
            "date_order",
            "kpis",
            "archived",
            "training_error",
        }
        settings = self._walk.settings.model_dump(mode="json", exclude=unjudged)
        parts = [packing.FORMAT, settings, *self._walk.fingerprint()]
        return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()

    def _worth_going_back(self, late: list[tuple[int, int]]) -> int:
        context, position = self._context, self._progress.position
        near = position - max(_CHEAP_REACH, 3 * self._walk.window)
        if far := [(time, rows) for time, rows in late if time < near]:
            oldest = min(far)[0]
            since = context.events.count(self._source, (oldest, position), context.upto)
            if sum(rows for _, rows in far) >= _WORTH_A_WALK * since:
                return oldest
        return min((time for time, _ in late if time >= near), default=position)

    def _resume(self, back: int) -> int:
        walk, context = self._walk, self._context
        with context.state.read() as state:
            time = max((time for time in state.checkpoints.times(self._source) if time <= back), default=-FOREVER)
            saved = state.checkpoints.at(self._source, [time]) if time > -FOREVER else {}
        if saved:
            walk.memory = packing.unpack(saved[time], walk.memory_type)
            return time
        # Summaries are overwritten as the walk goes, so until it is saved no older save may be trusted.
        with context.state.write() as state:
            state.checkpoints.clear(self._source)
        walk.memory = walk.begin()
        return -FOREVER

    def _accept(self, position: int) -> None:
        memory = self._walk.memory
        for acceptance in self._context.choice.accepted[memory.acceptances :]:
            if self._walk.edge(acceptance.position) <= position:
                self._walk.accept(acceptance)
                memory.acceptances += 1

    def _take_closed(self) -> list[Episode]:
        episodes: Episodes = self._walk.memory.episodes
        closed, episodes.closed = episodes.closed, []
        return closed

    def _save(self, state: State, resumed_at: int, saves: dict[int, bytes | None]) -> None:
        """Keeps the last three saves, and ever fewer of the older ones."""
        state.checkpoints.clear(self._source, (resumed_at + 1, FOREVER))
        state.checkpoints.put(self._source, saves)
        times = state.checkpoints.times(self._source)
        kept: dict[tuple[int, int], int] = {}
        for time in times:
            reach = next((age for age in _CHECKPOINT_AGES if times[-1] - time <= age), 0)
            if reach:
                kept.setdefault((reach, time // (reach // 4)), time)
        state.checkpoints.remove(self._source, set(times[:-3]) - set(kept.values()))

    def _findings(self, rebuilt: bool) -> SourceStatus:
        status, failures = self._walk.status(), self._context.failures
        return replace(
            status,
            latest=self._walk.newest_figures({} if rebuilt else self._before.latest),
            error="; ".join(f"{check} {reason}" for check, reason in failures.items()) or None,
            failures=self._before.failures + bool(failures),
        )

    def _status(self, findings: SourceStatus) -> dict[str, Any]:
        progress = self._progress
        return replace(
            findings,
            evaluated_at=self._context.now,
            judged_until=progress.judged_until if progress.judged_until > -FOREVER else None,
            grace=self._walk.grace(),
            live=progress.arrivals.live_since is not None,
        ).stored()
