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

    def run(self, new: pa.Table, keep_going: Callable[[], bool]) -> int:
        """Gives the time at which the source next needs evaluating, if no new data comes."""
        walk, context, progress = self._walk, self._context, self._progress
        reference = progress.reference
        progress.arrivals.note(new, walk.window)
        fingerprint = self._fingerprint()
        late, rebuilt = walk.late(new), fingerprint != progress.fingerprint
        until, due = walk.horizon() if progress.arrivals.rows else (-FOREVER, FOREVER)
        until = max(until, progress.position if not rebuilt else -FOREVER)
        back = -FOREVER if rebuilt else self._worth_going_back(late)
        if progress.backlog is None:
            fresh = context.upto > progress.cursor
            arrived = context.events.arrived_between(self._source, progress.cursor)[0] if fresh else 0
            progress.backlog = Backlog(arrived or context.now, min(progress.judged_until, context.now + DAY))
        backlog = progress.backlog
        backlog.rebuilt |= rebuilt and bool(progress.fingerprint)
        # What the past looks like against another reference is no record of what happened.
        backlog.keep_past &= reference in ("", progress.reference)

        position = self._resume(back)
        backlog.closed = [episode for episode in backlog.closed if (episode.resolved_at or 0) <= position]
        saves: dict[int, bytes | None] = {}
        unwalked = [time for time, _ in late if time < position]
        pauses = [walk.edge(until - age) for age in (walk.window, DAY, *_CHECKPOINT_AGES)] if until > position else []
        pauses = pauses if context.replay_end is None else []
        self._accept(position)
        while position < until and keep_going():
            stops = [*pauses, *(walk.edge(time) for _, time in context.choice.accepted), until]
            position = walk.advance(position, min(stop for stop in stops if stop > position))
            self._accept(position)
            backlog.closed += self._take_closed()
            if position in pauses:
                saves[position] = packing.pack(walk.memory)
        judged = walk.finish(position, unwalked) if position > -FOREVER else position
        backlog.closed += self._take_closed()

        caught_up = position >= until
        progress.cursor, progress.fingerprint, progress.position = context.upto, fingerprint, position
        if caught_up:
            progress.backlog, progress.judged_until = None, judged
            still_open = walk.memory.episodes.open
            still_open |= {key: self._explained(episode, judged) for key, episode in still_open.items()}
            episodes = [*(self._explained(episode, judged) for episode in backlog.closed), *still_open.values()]
        status = msgspec.to_builtins(self._status(rebuilt))
        with context.state.write() as state:
            if caught_up:
                self._lifecycle.reconcile(state, self._source, walk.settings, episodes, backlog, context.now)
            if context.replay_end is None:
                self._save(state, self._resumed_at, saves | {position: packing.pack(walk.memory)})
            bookmark = msgspec.to_builtins(progress, str_keys=True, enc_hook=float)
            state.sources.set(self._source, progress=bookmark, status=status)
        return due if caught_up else context.now

    def _explained(self, episode: Episode, judged: int) -> Episode:
        """An alert goes out with or without its causes."""
        with self._context.guard("causes"):
            return self._walk.explain(episode, judged)
        return episode

    def _fingerprint(self) -> str:
        unjudged = {"owner", "grace", "columns", "date_order", "kpis", "archived"}
        settings = self._walk.settings.model_dump(mode="json", exclude=unjudged)
        parts = [packing.FORMAT, settings, *self._walk.fingerprint()]
        return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()

    def _worth_going_back(self, late: list[tuple[int, int]]) -> int:
        context, position = self._context, self._progress.position
        near = position - max(_CHEAP_REACH, 3 * self._walk.window)
        if far := [(time, rows) for time, rows in late if time < near]:
            oldest = min(far)[0]
            since = context.events.activity(self._source, (oldest, position), context.upto, 365 * DAY)
            if sum(rows for _, rows in far) >= _WORTH_A_WALK * sum(since["rows"].to_pylist()):
                return oldest
        return min((time for time, _ in late if time >= near), default=position)

    def _resume(self, back: int) -> int:
        walk, context = self._walk, self._context
        with context.state.read() as state:
            time = max((time for time in state.checkpoints.times(self._source) if time <= back), default=-FOREVER)
            saved = state.checkpoints.at(self._source, [time]) if time > -FOREVER else {}
        self._resumed_at = time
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
        for since, time in self._context.choice.accepted[memory.acceptances :]:
            if self._walk.edge(time) <= position:
                self._walk.accept(since, time)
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

    def _status(self, rebuilt: bool) -> SourceStatus:
        walk, context, progress = self._walk, self._context, self._progress
        return replace(
            walk.status(),
            evaluated_at=context.now,
            judged_until=progress.judged_until if progress.judged_until > -FOREVER else None,
            grace=walk.grace(),
            live=progress.arrivals.live_since is not None,
            latest=walk.newest_figures({} if rebuilt else self._before.latest),
            error="; ".join(f"{check} {reason}" for check, reason in context.failures.items()) or None,
            failures=self._before.failures + bool(context.failures),
        )
