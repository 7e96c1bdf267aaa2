"""`evaluate(now)`: the one engine behind the scheduler, replays and tests. Nothing under it reads a clock."""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, cast

import pyarrow as pa
import structlog

from driftline.alerting.lifecycle import Lifecycle
from driftline.config import KpiConfig, ModelConfig
from driftline.monitor.evaluation import Evaluation
from driftline.monitor.kpi import KpiWalk
from driftline.monitor.model.walk import ModelWalk
from driftline.monitor.status import CheckStatus, SourceStatus
from driftline.monitor.walk import Choice, Context, Progress, Walk
from driftline.sources import Source
from driftline.store.events import EventStore, Span
from driftline.store.state import StateStore
from driftline.times import DAY, FOREVER, MINUTE, SECOND, micros
from driftline_detectors.finding import Finding

log = structlog.get_logger()

_RETRY_AFTER = 15 * SECOND
_PAUSE_PER_SOURCE = SECOND // 10
_UPLOAD_PAUSE = 20 * SECOND
_LONGEST_UPLOAD = 15 * MINUTE
_STRETCHES_A_TURN = 8
_ARCHIVED = Finding("ok", "archived by its owner", resolution="archived")


@dataclass(frozen=True)
class _Visit:
    seq: int
    at: int
    due: int


class Monitor:
    def __init__(
        self,
        events: EventStore,
        state: StateStore,
        lifecycle: Lifecycle,
        settings: Callable[[Source], ModelConfig | KpiConfig],
        started: datetime,
    ) -> None:
        self._events, self._state, self._lifecycle, self._settings = events, state, lifecycle, settings
        self._up_since: int | None = micros(started)
        self._visits: dict[Source, _Visit] = {}
        self._stopping = threading.Event()
        self.lock = threading.RLock()
        """Held while a source is evaluated. Hold it to change what an evaluation reads, then call `touch`."""

    def evaluate(self, now: datetime, *, patient: bool = False, replay_end: int | None = None) -> list[Source]:
        """Judges every window that has closed, and gives the sources for which that failed.

        When `patient`, it waits for an upload of history to end, and takes a long backlog a turn at a time so that
        other sources are not kept waiting.
        """
        downtime = self.heartbeat(now)
        sources = sorted(
            self._events.newest(), key=lambda source: (source.kind == "kpi", source)
        )  # KPIs ask about models.
        return [source for source in sources if not self._visit(source, micros(now), patient, downtime, replay_end)]

    def evaluate_one(self, source: Source, now: datetime) -> None:
        self.touch(source)
        self._visit(source, micros(now), False, self.heartbeat(now), None)

    def touch(self, source: Source) -> None:
        self._visits.pop(source, None)

    def stop(self) -> None:
        self._stopping.set()

    def heartbeat(self, now: datetime) -> list[Span]:
        """Records that Driftline is up, and gives the spans in which it was not."""
        since, self._up_since = self._up_since, None  # If it cannot write now, this is downtime too.
        since = micros(now) if since is None else since
        with self._state.write() as state:
            state.uptime.extend(since, max(since, micros(now)))
            gaps = state.uptime.gaps()
        self._up_since = since
        return gaps

    def _visit(self, source: Source, now: int, patient: bool, downtime: list[Span], replay_end: int | None) -> bool:
        with self.lock:
            seq, last = self._events.newest().get(source), self._visits.get(source)
            if seq is None or self._stopping.is_set():
                return True
            # A visit that left work undone counts for nothing, even if it began after this evaluation did.
            resting = last is not None and max(now, last.at) < last.due
            # The more sources there are, the less often each is looked at between the closings of its windows.
            pause = _PAUSE_PER_SOURCE * len(self._events.newest())
            if last and resting and (seq == last.seq or (patient and now < last.at + pause)):
                return True
            try:
                context = self._context(source, seq, now, downtime, replay_end)
                self._visits[source] = _Visit(seq, now, self._evaluate(context, patient))
            except Exception as error:
                log.exception("evaluation failed", source=source.key)
                self._visits[source] = _Visit(seq if patient else -1, now, now + _RETRY_AFTER)
                self._note_failure(source, error)
                return False
            return not context.failures

    def _context(self, source: Source, seq: int, now: int, downtime: list[Span], replay_end: int | None) -> Context:
        with self._state.read() as state:
            record = state.sources.get(source)
        progress, choice = Progress.of(record.progress), Choice.of(record.choice)
        upto = max(seq, progress.cursor)
        return Context(source, self._events, self._state, progress, choice, upto, now, downtime, replay_end)

    def _evaluate(self, context: Context, patient: bool) -> int:
        source, settings = context.source, self._settings(context.source)
        walk: Walk[Any]
        if isinstance(settings, ModelConfig):
            walk = ModelWalk(context, settings)
        else:
            walk = KpiWalk(context, settings, lambda name: cast(ModelConfig, self._settings(Source("model", name))))
        with self._state.read() as state:
            before = SourceStatus.of(state.sources.get(source).status)
        if settings.archived:
            return self._archive(context, before)
        new = self._events.arrivals(source, context.progress.cursor, context.upto, walk.grain)
        if patient and _history_is_arriving(new, context.now):
            return context.now
        turns = itertools.count()

        def keep_going() -> bool:
            return not self._stopping.is_set() and not (patient and next(turns) >= _STRETCHES_A_TURN)

        return Evaluation(walk, self._lifecycle, before).run(new, keep_going, patient)

    def _archive(self, context: Context, before: SourceStatus) -> int:
        # When it comes back, it is judged afresh, and nobody hears of what happened meanwhile.
        progress = replace(context.progress, fingerprint="archived", judged_until=FOREVER, backlog=None)
        checks = {check: CheckStatus("unknown", "archived") for check in before.checks}
        status = replace(before, checks=checks, live=False, latest={}, evaluated_at=context.now)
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
    old = last < arrived - 2 * DAY
    if rows[old].sum() <= rows.sum() / 2:
        return False
    return bool(now - arrived[old].max() < _UPLOAD_PAUSE and now - arrived.min() < _LONGEST_UPLOAD)
