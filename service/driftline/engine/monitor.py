"""`evaluate(now)`: the one engine behind the scheduler, replays and tests. Nothing under it reads a clock."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import pyarrow as pa
import structlog

from driftline.alerting.lifecycle import Lifecycle
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, MINUTE, SECOND, micros
from driftline.engine.artifacts import ArtifactStore
from driftline.engine.context import Context
from driftline.engine.evaluation import Evaluation
from driftline.engine.evaluator import Evaluator
from driftline.engine.live import judge_live_windows
from driftline.engine.progress import HISTORY_AGE, Choice, Progress
from driftline.engine.scheduler import Scheduler, Visit, is_resting
from driftline.engine.settings import SourceSettings
from driftline.engine.status import CheckStatus, SourceStatus
from driftline.engine.uptime import Uptime, refusals_of
from driftline.store.events import EventStore, Span
from driftline.store.state import Membership, StateStore
from driftline.store.state.leases import LeaseLost
from driftline_detectors.finding import Finding

log = structlog.get_logger()

PAIRING = "pairing"

_RETRY_AFTER = 15 * SECOND
_UPLOAD_PAUSE = 20 * SECOND
_LONGEST_UPLOAD = 15 * MINUTE
_STRETCHES_A_TURN = 8
_STRETCHES_BESIDE_LIVE = 2  # Live windows are judged between turns, so a source that has them takes shorter turns.
_ARCHIVED = Finding("ok", "archived by its owner", resolution="archived")


class Monitor:
    def __init__(
        self,
        events: EventStore,
        state: StateStore,
        membership: Membership,
        lifecycle: Lifecycle,
        settings: SourceSettings,
        started: datetime,
    ) -> None:
        self._events, self._state, self._membership, self._lifecycle = events, state, membership, lifecycle
        self._book, self._settings = settings, settings.of
        self.uptime = Uptime(events, state, micros(started))
        self._visits: dict[Source, Visit] = {}
        self._scheduler = Scheduler()
        self._stopping = threading.Event()
        self.lock = threading.RLock()
        """Held while this process evaluates any source. It is taken after every lease, never before one."""

    def evaluate(self, now: datetime, *, patient: bool = False, replay_end: int | None = None) -> list[Source]:
        """Judges every window that has closed, and gives the sources for which that failed.

        When `patient`, it waits for an upload of history to end, takes a long backlog a turn at a time so that other
        sources are not kept waiting, and leaves other replicas their share. Live windows wait for neither.
        """
        downtime, newest = self.uptime.note(micros(now)), self._events.newest()
        sources = sorted(newest, key=lambda source: (source.kind == "kpi", source))  # KPIs ask about models.
        if self._state.shared:
            sources = self._turn(sources, newest, micros(now), patient)
        return [source for source in sources if not self._visit(source, micros(now), patient, downtime, replay_end)]

    def evaluate_one(self, source: Source, now: datetime) -> None:
        self.touch(source)
        self._visit(source, micros(now), False, self.uptime.note(micros(now)), None)

    @contextlib.contextmanager
    def holding(self, source: Source, *, pairing: bool = False, wait: bool = True) -> Iterator[bool]:
        """Keeps every replica from evaluating the source. Hold it to change what an evaluation reads, then `touch`.

        With `pairing`, none is making predictions of KServe's events either, so no row is on its way between stores.
        Without `wait`, it may give False, and then holds nothing.
        """
        if not self._state.shared or self._membership.holds(source.key):
            with self.lock:
                yield True
            return
        with self._membership.holding(source.key, wait) as lease:
            if lease is None:
                yield False
                return
            with self.pairing() if pairing else self.lock:
                self._book.follow()
                # A visit by another replica counts, unless this one's config is new to the source.
                if self._visits.pop(source, None) and lease.note:
                    self._visits[source] = Visit(*lease.note)
                try:
                    yield True
                finally:
                    lease.note = self._visits.get(source)

    @contextlib.contextmanager
    def pairing(self) -> Iterator[None]:
        with self._membership.holding(PAIRING), self.lock:
            yield

    def touch(self, source: Source) -> None:
        self._visits.pop(source, None)

    def touch_all(self) -> None:
        with self.lock:
            self._visits.clear()

    def stop(self) -> None:
        self._stopping.set()
        self._membership.leave()

    def _turn(self, sources: list[Source], newest: dict[Source, int], now: int, patient: bool) -> list[Source]:
        """Those worth taking a lease for."""
        with self._state.read() as state:
            notes = state.leases.notes()
        visits = {source: Visit(*note) for source in sources if (note := notes.get(source.key))}
        mine = set(self._membership.share(sources) if patient else sources)
        needy = [
            source
            for source in sources
            if (source in mine and source not in self._visits)
            or not is_resting(visits.get(source), newest[source], now, patient, len(sources))
        ]
        return self._scheduler.turn(needy, mine, visits, now) if patient else needy

    def _visit(self, source: Source, now: int, patient: bool, downtime: list[Span], replay_end: int | None) -> bool:
        if self._stopping.is_set():
            return True
        with self.holding(source, wait=not patient) as held:
            if not held or self._stopping.is_set():
                return True
            newest = self._events.newest()
            seq = newest.get(source)
            if seq is None or is_resting(self._visits.get(source), seq, now, patient, len(newest)):
                return True
            try:
                context = self._context(source, seq, now, downtime, replay_end)
                self._visits[source] = Visit(seq, now, self._evaluate(context, patient))
            except LeaseLost:
                raise
            except Exception as error:
                if self._state.shared:
                    self._events.ping()  # Ends the round if the store is down, which is no fault of this source's.
                log.exception("evaluation failed", source=source.key)
                self._visits[source] = Visit(seq if patient else -1, now, now + _RETRY_AFTER)
                self._note_failure(source, error)
                return False
            return not context.failures

    def _context(self, source: Source, seq: int, now: int, downtime: list[Span], replay_end: int | None) -> Context:
        with self._state.read() as state:
            record, refused = state.sources.get(source), refusals_of(state, source)
        progress, choice = Progress.of(record.progress), Choice.of(record.choice)
        upto = max(seq, progress.cursor)
        stores = self._events, self._state, ArtifactStore(self._state, source)
        previous = SourceStatus.of(record.status)
        return Context(source, *stores, progress, choice, upto, now, downtime, replay_end, refused, previous)

    def _evaluate(self, context: Context, patient: bool) -> int:
        source, progress, evaluator = context.source, context.progress, self._evaluator(context)
        with self._state.read() as state:
            before = SourceStatus.of(state.sources.get(source).status)
        if evaluator.settings.archived:
            return self._archive(context, before)
        new = self._events.arrivals(source, context.progress.cursor, context.upto, evaluator.feed.grain)
        waiting = patient and _history_is_arriving(new, context.now)
        if waiting and before.progress is None:
            before = replace(before, progress=0.0)
            with self._state.write() as state:
                state.sources.set(source, status=before.stored())
        if waiting or (patient and progress.backlog):
            own = replace(context, progress=Progress.of(progress.stored()), failures={}, untrained={})
            with own.guard("live windows"):  # If this fails, the walk through history must still go on.
                before = judge_live_windows(self._evaluator(own), progress, new, self._lifecycle, before)
        if waiting:
            return context.now
        turns = itertools.count()
        most = _STRETCHES_BESIDE_LIVE if progress.live_position else _STRETCHES_A_TURN

        def keep_going() -> bool:
            return not self._stopping.is_set() and not (patient and next(turns) >= most)

        return Evaluation(evaluator, self._lifecycle, before).run(new, keep_going, patient)

    def _evaluator(self, context: Context) -> Evaluator:
        return Evaluator(context, self._settings)

    def _archive(self, context: Context, before: SourceStatus) -> int:
        # When it comes back, it is judged afresh, and nobody hears of what happened meanwhile.
        progress = replace(context.progress, fingerprint="archived", judged_until=FOREVER, backlog=None)
        progress = replace(progress, basis="", live_position=None, retry=None, standing=None)
        checks = {check: CheckStatus("unknown", "archived") for check in before.checks}
        status = replace(before, checks=checks, live=False, latest={}, progress=None, evaluated_at=context.now)
        with self._state.write() as state:
            self._lifecycle.close_all(state, context.source, _ARCHIVED, context.now)
            state.sources.set(context.source, progress=progress.stored(), status=status.stored())
        return FOREVER

    def _note_failure(self, source: Source, error: Exception) -> None:
        reason = f"evaluation failed with {type(error).__name__}; see the log"
        with self._state.write() as state:
            before = SourceStatus.of(state.sources.get(source).status)
            checks = {
                c: s if s.status == "breach" else CheckStatus("unknown", reason) for c, s in before.checks.items()
            }
            status = replace(before, checks=checks, error=reason, failures=before.failures + 1)
            state.sources.set(source, status=status.stored())


def _history_is_arriving(new: pa.Table, now: int) -> bool:
    """A fault at the end of one part of an upload may be long over in the next, and should then page nobody."""
    arrived, last, rows = (new[name].to_numpy() for name in ("arrived", "last", "rows"))
    old = last < arrived - HISTORY_AGE
    if rows[old].sum() <= rows.sum() / 2:
        return False
    return bool(now - arrived[old].max() < _UPLOAD_PAUSE and now - arrived.min() < _LONGEST_UPLOAD)
