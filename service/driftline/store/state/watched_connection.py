"""A connection to PostgreSQL that stops waiting for a server that hangs.

libpq waits for as long as the server's host acknowledges its packets, and the server's own timeouts need a server that
runs. A fixed deadline would cut short a migration or a wait for a lock. So after a short silence, a second connection
asks whether the first one's statement is being worked on.
"""

import time
from collections.abc import Generator
from typing import Any, TypeVar

import psycopg
from psycopg.errors import ConnectionTimeout

from driftline.store.watchdog import Watchdog

T = TypeVar("T")

_ASK_AFTER_SECONDS = 2
_HANGS = "PostgreSQL does not answer"
# A commit waits only for the disk and for a standby, and no timeout of the server covers it.
_AT_WORK = """SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event_type IS DISTINCT FROM 'Client'
    AND (query <> 'COMMIT' OR query_start > clock_timestamp() - interval '15 seconds')"""


class _Hung(psycopg.OperationalError):
    pass


class Connector:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self.watchdog = Watchdog(self._times_out)

    def connect(self) -> "WatchedConnection":
        if self.watchdog.is_hung():
            raise _Hung(_HANGS)
        try:
            connection = WatchedConnection.connect(**self._parameters)
        except ConnectionTimeout:
            self.watchdog.note_hung()
            raise
        connection.connector = self
        return connection

    def is_at_work(self, backend: int) -> bool:
        try:
            with self.connect() as connection:
                return bool(connection.execute(_AT_WORK, [backend]).fetchall())
        except (ConnectionTimeout, _Hung):
            return False
        except psycopg.Error:  # It answers, as with "too many clients", so the statement may still end.
            return True

    def _times_out(self) -> bool:
        try:
            psycopg.connect(**self._parameters).close()
        except psycopg.Error as error:
            return isinstance(error, ConnectionTimeout)
        return False


class WatchedConnection(psycopg.Connection[Any]):
    connector: Connector
    backend: int | None = None
    """The id of its process on the server. Without it, only a short silence is allowed."""

    def wait(self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._watched(gen), *arguments, **options)
        except _Hung:
            self.pgconn.finish()
            raise

    def _watched(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """psycopg resumes a generator several times a second, and tells it whether the socket is ready."""
        heard, doubts = time.monotonic(), 0
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard, doubts = time.monotonic(), 0
                elif self.connector.watchdog.is_hung():
                    raise _Hung(_HANGS)
                elif time.monotonic() > heard + _ASK_AFTER_SECONDS:
                    doubts = 0 if self.backend and self.connector.is_at_work(self.backend) else doubts + 1
                    if doubts > 1:  # The first time, its answer may have been on the way.
                        raise _Hung(_HANGS)
                    heard = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result
