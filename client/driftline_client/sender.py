"""One process's buffer, and the thread that empties it."""

import logging
import random
import threading
import time
import uuid
from collections import Counter, deque
from dataclasses import dataclass
from multiprocessing.util import Finalize

from driftline_client.connection import Connection, DriftlineError

log = logging.getLogger("driftline_client")

_BATCH_BYTES = 1 << 20
_LONGEST_ROW = 8 << 20  # The service would refuse its whole batch.
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED = 0.25, 10, 300
_PASSING = (None, 408, 429, 502, 503, 504)
_TRIES_AFTER_A_FAULT = 5  # A 500 may be this very batch's doing, and must not hold up the rest for good.
_WARN_EVERY = 60


@dataclass(frozen=True)
class Counts:
    """What became of the rows that this process logged. Each is in exactly one count."""

    sent: int = 0
    """Stored by the service, now or before."""
    waiting: int = 0
    dropped: int = 0
    """The buffer was full, or the client was closed before they could be sent."""
    rejected: int = 0
    """The service refused them, or the request that they were in."""
    invalid: int = 0
    """They could not be written as JSON. A call of `log_batch` counts once."""


class Sender:
    def __init__(self, connection: Connection, buffer_bytes: int, interval: float, exit_timeout: float) -> None:
        self._connection, self._room, self._interval = connection, buffer_bytes, interval
        self._exit_timeout = exit_timeout
        self._hurry_at = min(_BATCH_BYTES, buffer_bytes // 4)
        # Never held during I/O. Re-entrant, as a signal handler may log while its thread is doing the same.
        self._lock = threading.RLock()
        self._settled = threading.Condition(self._lock)
        self._due, self._flushing = threading.Event(), threading.Event()
        self._lines: deque[tuple[str, bytes]] = deque()
        self._bytes = self._taken = self._done = 0
        self._counts: Counter[str] = Counter()
        self._warned: dict[str, float] = {}
        self._thread: threading.Thread | None = None
        self._closed = False

    def add(self, path: str, line: bytes) -> None:
        if len(line) > _LONGEST_ROW:
            raise ValueError(f"a row of {len(line):,} bytes is past the limit of {_LONGEST_ROW:,}")
        with self._lock:
            if fits := not self._closed and self._bytes + len(line) <= self._room:
                if self._thread is None:
                    self._start()
                self._lines.append((path, line))
                self._bytes += len(line)
                self._taken += 1
        if not fits:
            self.lose("dropped", 1, "the client is closed" if self._closed else "the buffer is full")
        elif self._bytes >= self._hurry_at and not self._due.is_set():
            self._due.set()

    def lose(self, outcome: str, rows: int, reason: object) -> None:
        with self._lock:
            self._counts[outcome] += rows
        self._warn(outcome, "%s rows, %d so far: %s", outcome, self._counts[outcome], reason)

    def counts(self) -> Counts:
        with self._lock:
            return Counts(waiting=self._taken - self._done, **self._counts)

    def flush(self, timeout: float) -> bool:
        with self._lock:
            last = self._taken
            if self._done < last:
                self._flushing.set()
                self._due.set()
            return self._settled.wait_for(lambda: self._done >= last, timeout)

    def close(self, timeout: float | None = None) -> None:
        self.flush(self._exit_timeout if timeout is None else timeout)
        with self._lock:
            self._closed, left, self._done = True, self._taken - self._done, self._taken
            self._lines.clear()
            self._settled.notify_all()
        self._flushing.set()
        self._due.set()
        if left:
            self._warned.pop("dropped", None)
            self.lose("dropped", left, "they could not be sent before the client closed")

    def _start(self) -> None:
        thread = threading.Thread(target=self._run, name="driftline-client", daemon=True)
        thread.start()
        self._thread = thread
        # Unlike atexit, this also runs as a multiprocessing worker ends, and never in a process forked from this one.
        Finalize(None, self.close, exitpriority=0)

    def _run(self) -> None:
        while not self._closed:
            self._due.wait(self._interval)
            self._due.clear()
            self._flushing.clear()
            # Only what is here now: rows that come meanwhile wait for the next batch.
            last = self._taken
            while self._done < last and not self._closed:
                self._send_some()

    def _send_some(self) -> None:
        batches: dict[str, list[bytes]] = {}
        size = 0
        while size < _BATCH_BYTES:
            try:
                path, line = self._lines.popleft()
            except IndexError:
                break
            batches.setdefault(path, []).append(line)
            size += len(line)
        outcomes: Counter[str] = Counter()
        for path, lines in batches.items():
            try:
                refused, reason = self._deliver(path, b"\n".join(lines))
            except Exception as error:
                refused, reason = len(lines), str(error)
            outcomes.update(sent=len(lines) - refused, rejected=refused)
            if refused and not self._closed:
                self._warn("rejected", "%d of %d rows for %s were rejected: %s", refused, len(lines), path, reason)
        with self._lock:
            if not self._closed:
                self._counts.update(outcomes)
                self._bytes -= size
                self._done += sum(outcomes.values())
            self._settled.notify_all()

    def _deliver(self, path: str, body: bytes) -> tuple[int, str]:
        """Gives how many rows were refused, and why the first was. Every try has the same key, so they count once."""
        headers = {"Content-Type": "application/x-ndjson", "Idempotency-Key": uuid.uuid4().hex}
        wait, faults = _FIRST_WAIT, 0
        while True:
            try:
                answer = self._connection.request(path, body, headers)
                return int(answer["rejected"]), next((error["detail"] for error in answer["errors"]), "")
            except DriftlineError as error:
                faults += error.status == 500
                if self._closed or not (
                    error.status in _PASSING or (error.status == 500 and faults < _TRIES_AFTER_A_FAULT)
                ):
                    raise
                self._warn("retry", "%s; trying again", error)
                time.sleep(min(error.retry_after, _LONGEST_ASKED))
            # A flush cuts short our own wait, though not the one that the service asked for.
            self._flushing.wait(wait * _jitter.uniform(0.5, 1))
            wait = _FIRST_WAIT if self._flushing.is_set() else min(2 * wait, _LONGEST_WAIT)
            self._flushing.clear()

    def _warn(self, topic: str, message: str, *values: object) -> None:
        now = time.monotonic()
        if now - self._warned.get(topic, -_WARN_EVERY) >= _WARN_EVERY:
            self._warned[topic] = now
            log.warning("Driftline: " + message, *values)


_jitter = random.SystemRandom()  # The shared generator may be one that the caller has seeded.
