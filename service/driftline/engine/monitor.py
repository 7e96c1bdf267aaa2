"""`evaluate(now)`: the one engine behind the scheduler, replays and tests. Nothing under it reads a clock.

A round visits each source that needs it. Only one thread of one replica works on a source at a time, and sources do
not wait for each other: a scheduled round skips one that is busy, and hands slow work to the background.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime

import structlog

from driftline.domain.sources import Source
from driftline.domain.times import SECOND, micros
from driftline.engine.scheduler import LastVisit, Scheduler, is_resting
from driftline.engine.uptime import Uptime
from driftline.engine.visitor import Outcome, Round, Visitor
from driftline.store.state import Membership
from driftline.store.state.leases import Lease, LeaseLost

log = structlog.get_logger()

PAIRING = "pairing"

_RETRY_AFTER = 15 * SECOND


class Monitor:
    def __init__(self, visitor: Visitor, membership: Membership, started: datetime) -> None:
        self._visitor, self._membership = visitor, membership
        self._events, self._state, self._stopping = visitor.events, visitor.state, visitor.stopping
        self.uptime = Uptime(self._events, self._state, micros(started))
        self._visits: dict[Source, LastVisit] = {}
        self._scheduler, self._locks = Scheduler(), _Locks()
        self.one_request = threading.Lock()
        """For requests that may train, since many at once could take any amount of memory. Take it before a source."""

    def evaluate(self, now: datetime, *, replay_end: int | None = None) -> list[Source]:
        """Evaluates every window that has closed, however long that takes. Gives the sources for which it failed."""
        with self.one_request:
            round_ = Round(micros(now), self.uptime.record(micros(now)), replay_end=replay_end)
            return [source for source in self._needy(round_) if self._visit(source, round_).failed]

    def evaluate_one(self, source: Source, now: datetime) -> None:
        with self._holding(source):
            self.touch(source)
            self._visit(source, Round(micros(now), self.uptime.record(micros(now))))

    def tick(self, now: datetime, defer: Callable[[Source], None]) -> list[Source]:
        """The scheduler's round. It evaluates the live windows of this replica's share, and gives those that failed.

        A source that needs slow work, such as training or a pass through its history, goes to `defer`. That should
        have `take_turn` called for it, on another thread.
        """
        round_, failed = Round(micros(now), self.uptime.record(micros(now)), scheduled=True), []
        self._visitor.cache.expire(round_.now)
        for source in self._needy(round_):
            outcome = self._visit(source, round_)
            failed += [source] if outcome.failed else []
            if outcome.deferred:
                defer(source)
        return failed

    def take_turn(self, source: Source, now: datetime) -> bool:
        """Does a bounded part of a source's slow work, and says whether that succeeded. The next tick asks for more."""
        if self._stopping.is_set():
            return True
        with self._state.read() as state:
            round_ = Round(micros(now), state.uptime.gaps(), scheduled=True, background=True)
        return not self._visit(source, round_).failed

    @contextlib.contextmanager
    def holding(self, source: Source, *, pairing: bool = False) -> Iterator[None]:
        """Keeps every replica from evaluating the source. Hold it to change what an evaluation reads, then `touch`.

        With `pairing`, none is making predictions of KServe's events either, so no row is on its way between stores.
        """
        with self._holding(source), self.pairing() if pairing else contextlib.nullcontext(), self._locks.changing():
            yield

    @contextlib.contextmanager
    def pairing(self, wait: bool = True) -> Iterator[bool]:
        """Without `wait`, it may give False, and then holds nothing."""
        with self._exclusive(PAIRING, wait) as lease:
            yield lease is not None

    def between_changes(self) -> contextlib.AbstractContextManager[None]:
        """For a moment in which nobody is `holding` a source. Evaluations go on, as a crash may end them anywhere."""
        return self._locks.between_changes()

    def checkpoint_without_rows(self, source: Source, now: datetime) -> tuple[int, bytes] | None:
        """What live windows can be evaluated from after an erasure, and its time. The caller holds the source."""
        return self._visitor.checkpoint_without_rows(source, Round(micros(now), []))

    def touch(self, source: Source) -> None:
        """Has the source evaluated in the next round, from what is stored."""
        self._visits.pop(source, None)
        self._visitor.cache.pop(source)

    def touch_all(self) -> None:
        self._visits = {}  # Visits that are under way end in the old one, and so do not count.

    def stop(self) -> None:
        self._stopping.set()
        self._membership.leave()

    def close(self) -> None:
        self.stop()
        self._locks.wait_until_free()

    def _needy(self, round_: Round) -> list[Source]:
        """The sources that are worth a visit. Models come first, since they may be the causes of a KPI's alert."""
        newest, visits = self._events.newest(), self._visits
        sources = sorted(newest, key=lambda source: (source.kind == "kpi", source))
        if self._state.shared:
            with self._state.read() as state:
                notes = state.leases.notes()
            visits = {source: LastVisit(*note) for source in sources if (note := notes.get(source.key))}
        mine = set(self._membership.share(sources) if round_.scheduled else sources)
        needy = [
            source
            for source in sources
            if (source in mine and source not in self._visits)
            or not is_resting(visits.get(source), newest[source], round_.now, len(sources) if round_.scheduled else 0)
        ]
        return self._scheduler.turn(needy, mine, visits, round_.now) if round_.scheduled else needy

    def _visit(self, source: Source, round_: Round) -> Outcome:
        now = round_.now
        if self._stopping.is_set():
            return Outcome(now)
        with self._holding(source, wait=not round_.scheduled) as held:
            visits = self._visits
            seq = self._events.newest_seq(source) if held and not self._stopping.is_set() else None
            if seq is None or is_resting(visits.get(source), seq, now):
                return Outcome(now)
            try:
                outcome = self._visitor.visit(source, seq, round_, touched=source not in visits)
            except LeaseLost:
                raise
            except Exception as error:
                if self._state.shared:
                    self._events.ping()  # Ends the round if the store is down, which is no fault of this source's.
                log.exception("evaluation failed", source=source.key)
                visits[source] = LastVisit(seq if round_.scheduled else -1, now, now + _RETRY_AFTER)
                self._visitor.store_failure(source, error)
                return Outcome(now + _RETRY_AFTER, failed=True)
            visits[source] = LastVisit(seq, now, outcome.due)
            return outcome

    @contextlib.contextmanager
    def _holding(self, source: Source, wait: bool = True) -> Iterator[bool]:
        """Replicas pass a source's last visit on with its lease."""
        outermost = self._state.shared and not self._membership.holds(source.key)
        with self._exclusive(source.key, wait) as lease:
            if not (lease and outermost):
                yield lease is not None
                return
            self._visitor.settings.follow()
            visits = self._visits
            # A visit by another replica counts, unless this one's config is new to the source.
            if visits.pop(source, None) and lease.note:
                visits[source] = LastVisit(*lease.note)
            try:
                yield True
            finally:
                lease.note = self._visits.get(source)

    @contextlib.contextmanager
    def _exclusive(self, name: str, wait: bool) -> Iterator[Lease | None]:
        """Keeps other threads out, and then other replicas."""
        with self._locks.holding(name, wait) as held:
            if not held:
                yield None
            else:
                with self._membership.holding(name, wait) as lease:
                    yield lease


class _Locks:
    """A lock for each name, between this process's threads. A thread may take one again that it already holds."""

    def __init__(self) -> None:
        self._released = threading.Condition()
        self._holders: dict[str, int] = {}
        self._waiting: Counter[str] = Counter()
        self._changes = 0

    @contextlib.contextmanager
    def holding(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Without `wait`, it gives False if another thread holds the lock or is waiting for it."""
        if self._holders.get(name) == threading.get_ident():
            yield True
        elif not self._acquire(name, wait):
            yield False
        else:
            try:
                yield True
            finally:
                with self._released:
                    del self._holders[name]
                    self._released.notify_all()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Marks a change that spans both stores. Any number may be under way at once."""
        with self._released:
            self._changes += 1
        try:
            yield
        finally:
            with self._released:
                self._changes -= 1
                self._released.notify_all()

    @contextlib.contextmanager
    def between_changes(self) -> Iterator[None]:
        """Waits until no change is under way, which holds nobody up. Then it keeps all locks as they are."""
        with self._released:
            self._released.wait_for(lambda: not self._changes)
            yield

    def wait_until_free(self) -> None:
        with self._released:
            self._released.wait_for(lambda: not self._holders)

    def _acquire(self, name: str, wait: bool) -> bool:
        with self._released:
            if not wait and (name in self._holders or name in self._waiting):
                return False
            self._waiting[name] += 1
            self._released.wait_for(lambda: name not in self._holders)
            self._waiting -= Counter([name])
            self._holders[name] = threading.get_ident()
            return True
