"""Connections to PostgreSQL, made so that neither side can keep the other waiting for ever.

libpq waits for as long as the server's host acknowledges its packets, and the server's own timeouts need a server that
runs. A fixed deadline would cut short a migration or a wait for a lock. So after a short silence, a second connection
asks whether the first one's statement is being worked on.
"""

import time
from collections.abc import Generator
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout
from sqlalchemy import Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext

from driftline.store.errors import StoreUnavailable
from driftline.store.state.leases import LEASE_SECONDS
from driftline.store.watchdog import Watchdog

T = TypeVar("T")

_ASK_AFTER_SECONDS = 2
_HANGS = "PostgreSQL does not answer"
# A commit waits only for the disk and for a standby, and no timeout of the server covers it.
_AT_WORK = """SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event_type IS DISTINCT FROM 'Client'
    AND (query <> 'COMMIT' OR query_start > clock_timestamp() - interval '15 seconds')"""
_UNLESS_GIVEN = {
    "connect_timeout": 5,
    "target_session_attrs": "read-write",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}
# A replica that freezes in a transaction loses its locks by the time that it loses its leases.
_WRITING = {"idle_in_transaction_session_timeout": LEASE_SECONDS, "lock_timeout": 3 * LEASE_SECONDS}
_READING = {"idle_in_transaction_session_timeout": 300}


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


def engines(url: str) -> tuple[Engine, Engine]:
    """One whose transactions see a single moment, and one whose every statement sees the latest commit."""
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # Its message may quote the password.
        raise StoreUnavailable("storage.state is not a URL that PostgreSQL's client can read") from None
    connector = Connector(_UNLESS_GIVEN | given | {"application_name": "driftline", "client_encoding": "utf8"})
    reader, writer = _engine(connector, "REPEATABLE READ", _READING), _engine(connector, "READ COMMITTED", _WRITING)

    def drop_idle_connections(error: ExceptionContext) -> None:
        """When the server has gone, so have the other engine's connections, and each would fail one more request."""
        if error.is_disconnect:
            (writer if error.engine is reader else reader).dispose()

    for engine in (reader, writer):
        event.listen(engine, "handle_error", drop_idle_connections)
    return reader, writer


def _engine(connector: Connector, isolation: str, timeouts: dict[str, int]) -> Engine:
    engine = create_engine(
        "postgresql+psycopg://",
        creator=connector.connect,
        isolation_level=isolation,
        max_overflow=-1,  # Transactions nest, so waiting for a free connection could deadlock.
        hide_parameters=True,
        use_native_hstore=False,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: WatchedConnection, _: Any) -> None:
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            raise StoreUnavailable("the PostgreSQL database must be created with ENCODING 'UTF8'")
        connection.adapters.register_dumper(str, _Escaping)
        connection.adapters.register_loader("text", _Unescaping)
        for name, seconds in (timeouts | {"statement_timeout": 300}).items():
            connection.execute("SELECT set_config(%s, %s, false)", (name, f"{seconds}s"))
        [(connection.backend,)] = connection.execute("SELECT pg_backend_pid()")  # A pooler gives libpq a false one.
        connection.commit()

    return engine


class _Escaping(Dumper):
    """PostgreSQL's text cannot hold NUL, and a class or a comment can. This spelling keeps the order of texts."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _Unescaping(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).replace(b"\1\1", b"\0").replace(b"\1\2", b"\1").decode()
