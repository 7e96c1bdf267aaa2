"""Connections to PostgreSQL, made so that neither side can keep the other waiting for ever."""

from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext

from driftline.store.errors import StoreUnavailable
from driftline.store.state.leases import LEASE_SECONDS
from driftline.store.state.watched_connection import Connector, WatchedConnection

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
