"""Makes predictions of KServe's requests and responses, which wait in the state store until they are paired.

An event is durable before it is acknowledged, and is removed only once its prediction is. After a crash in between,
the same rows are made again, and the event store knows them for duplicates.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from driftline.core import Driftline
from driftline.domain.times import MINUTE, micros
from driftline.engine.monitor import PAIRING
from driftline.ingest import BadInput
from driftline.ingest.connectors.kserve import KServeEvent, evaluate_responses, newest_calls, pair_up, prediction_rows
from driftline.ingest.connectors.payloads import Row
from driftline.ingest.tables import interpret
from driftline.ingest.types import Chunk
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.events import Write
from driftline_detectors.checks import ranked_checks

log = structlog.get_logger()

EVENTS = "kserve"  # the `kind` under which the logger's events are counted
RESPONSE_WAITS = MINUTE  # Its request was logged before it.
REQUEST_WAITS = 15 * MINUTE  # Knative lets a call take ten.
MAX_WAITING_BYTES = 256 << 20
_MOST_MODELS_LOGGED = 100  # in a minute, since any sender can make up names


class Pairing:
    def __init__(self, core: Driftline, count: Callable[..., None]) -> None:
        self._core, self._count = core, count
        self._started = micros(core.clock())
        self._incoming: list[KServeEvent] = []
        self._next_commit: Future[None] = Future()  # of the incoming events
        self._incoming_lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "kserve")
        self._waiting_bytes = 0
        self._evaluated_until = 0
        self._logged_at: dict[str | None, int] = {}

    def hold(self, event: KServeEvent) -> Future[None]:
        """The future is done once the event is durable. Other events share it, so it must not be cancelled."""
        with self._incoming_lock:
            if not self._incoming:
                self._next_commit = self._writer.submit(self._store)
            self._incoming.append(event)
            return self._next_commit

    def settle(self, scheduled: bool = False) -> None:
        """Stores the predictions of whole calls and of overdue responses, and drops overdue requests."""
        now = micros(self._core.clock())
        # Nothing could come while Driftline was down, so waits begin anew when it starts.
        responses = now - RESPONSE_WAITS if now - RESPONSE_WAITS >= self._started else 0
        requests = now - REQUEST_WAITS if now - REQUEST_WAITS >= self._started else 0
        try:
            if scheduled and not self._core.membership.is_mine(PAIRING):
                self._update_size()
            else:
                self._settle(now, responses, requests, wait=not scheduled)
                self._report_missing_responses(requests // MINUTE * MINUTE)
        except StoreUnavailable as error:
            if self._waiting_bytes:
                log.warning("KServe's events are left waiting", reason=str(error))
        except Exception:  # Evaluation comes next, and must not depend on this.
            log.exception("KServe's events are left waiting")

    def log_refusal(self, model: str | None, reason: str) -> None:
        """KServe shows nobody our answer. At most once a minute for a model, as every call is likely to fail alike."""
        now = micros(self._core.clock())
        self._logged_at = {name: time for name, time in self._logged_at.copy().items() if now - time < MINUTE}
        if model not in self._logged_at and len(self._logged_at) < _MOST_MODELS_LOGGED:
            self._logged_at[model] = now
            log.warning("refused an event from KServe", model=model, reason=reason)

    def _store(self) -> None:
        """Commits every event that is waiting in one transaction."""
        with self._incoming_lock:
            events, self._incoming = self._incoming, []
        self._make_room()
        with self._core.state.write() as state:
            self._waiting_bytes += state.kserve_events.add(events)

    def _make_room(self) -> None:
        """Past the bound, the oldest stop waiting early."""
        if self._waiting_bytes < MAX_WAITING_BYTES:
            return
        now = micros(self._core.clock())
        self._settle(now, 0, 0)
        while self._waiting_bytes > MAX_WAITING_BYTES * 3 // 4:
            with self._core.state.read() as state:
                oldest = state.kserve_events.oldest() or now
            overdue = max(oldest, (oldest + now) // 2)
            self._settle(max(now, overdue), overdue, overdue)

    def _update_size(self) -> None:
        with self._core.state.read() as state:
            self._waiting_bytes = state.kserve_events.size()

    def _settle(self, now: int, responses_by: int, requests_by: int, wait: bool = True) -> None:
        self._update_size()
        if not self._waiting_bytes:
            return
        # Deleting and erasing hold it too, and so never miss rows on their way. A tick does not wait for them.
        with self._core.monitor.pairing(wait) as held:
            if not held:
                return
            while calls := self._ready(now, responses_by):
                self._predict(calls)
            with self._core.state.write() as state:
                dropped = state.kserve_events.drop_requests(requests_by)
                self._waiting_bytes = state.kserve_events.size()
        for source, count in dropped.items():
            self._count(source.name, EVENTS, no_response=count)

    def _report_missing_responses(self, until: int) -> None:
        """Evaluates the minutes before `until`, in which no request is waiting any more."""
        if until <= self._evaluated_until:
            return
        with self._core.state.read() as state:
            counts = state.kserve_events.call_counts(until)
        outage = next(check.name for check in ranked_checks() if check.outage)
        for source, minutes in counts.items():
            if minutes[-1].minute >= self._evaluated_until and (newest := newest_calls(minutes)):
                with suppress(LimitReached):  # There is no room for one more model, and so none for its alert.
                    self._core.report(source, outage, "responses", EVENTS, evaluate_responses(newest))
                with self._core.state.write() as state:
                    state.kserve_events.forget_counts(source, newest[0].minute)
        self._evaluated_until = until

    def _ready(self, now: int, responses_by: int) -> list[list[KServeEvent]]:
        with self._core.state.read() as state:
            return state.kserve_events.ready(now, responses_by)

    def _predict(self, calls: list[list[KServeEvent]]) -> None:
        pairs: defaultdict[str, list[tuple[KServeEvent | None, KServeEvent]]] = defaultdict(list)
        for events in calls:
            pairs[events[0].source.name] += pair_up(events)
        used = [event for some in pairs.values() for pair in some for event in pair if event]
        for model, some in pairs.items():
            self._write(model, some)
        with self._core.state.write() as state:
            state.kserve_events.remove(used)
            state.kserve_events.count_answered([event for event in used if event.side == "response"])

    def _write(self, model: str, pairs: list[tuple[KServeEvent | None, KServeEvent]]) -> None:
        rows: list[list[Row]] = []
        unmatched = 0
        for request, response in pairs:
            try:
                rows.append(prediction_rows(request, response))
            except BadInput as error:
                unmatched += len(response.rows)
                self.log_refusal(model, str(error))
        self._insert(model, rows)
        self._count(model, "predictions", refused=unmatched)
        self._count(model, EVENTS, no_request=sum(request is None for request, _ in pairs))

    def _insert(self, model: str, calls: list[list[Row]]) -> None:
        rows, now = [row for call in calls for row in call], self._core.clock()
        dialect = replace(self._core.settings(model).dialect, columns={})
        count = partial(self._count, model, "predictions")
        try:
            batch = interpret(Chunk(rows, range(1, len(rows) + 1)), "predictions", dialect, now)
            write = Write("predictions", model, batch.table, micros(now), refused=batch.refused_fields)
            receipt = self._core.events.write(write).result()
        except StoreUnavailable:
            raise
        except Exception as error:
            if len(calls) > 1:  # One call that cannot be stored, as past a limit, must not hold up the others.
                self._insert(model, calls[: len(calls) // 2])
                self._insert(model, calls[len(calls) // 2 :])
            else:
                count(refused=len(rows))
                self.log_refusal(model, str(error))
            return
        count(accepted=receipt.accepted, duplicate=receipt.duplicates, refused=batch.rejected)
        if batch.errors:
            self.log_refusal(model, batch.errors[0].detail)
