"""Opens the state store, brings its format up to date, and hands out transactions."""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, delete, event, exc, text

from driftline.domain.sources import Source
from driftline.store.errors import LimitReached, StoreCorrupt, StoreUnavailable
from driftline.store.state import tables
from driftline.store.state.actions import Actions, Silences
from driftline.store.state.alerts import Alerts
from driftline.store.state.kserve_events import KServeEvents
from driftline.store.state.leases import Lease, Leases
from driftline.store.state.maintenance import Maintenance
from driftline.store.state.notification_log import NotificationLog
from driftline.store.state.outbox import Outbox
from driftline.store.state.reviews import Reviews
from driftline.store.state.sources import Artifacts, Sources, Uptime
from driftline.store.state.timelines import PointTable, Timeline

T = TypeVar("T")

_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError)
_KEY_TOO_LONG = "54000"
_LOCK = text("SELECT pg_advisory_xact_lock(:key), txid_current()")  # With an id, it shows as a writer if it freezes.


class _Shared(Generic[T]):
    """An attribute of `State` for tables that all sources share. Using it takes their lock."""

    def __init__(self, queries: Callable[[Connection], T]) -> None:
        self._queries = queries

    def __get__(self, state: "State", _: type) -> T:
        state.lock("alerts")
        return self._queries(state.connection)


class State:
    """Every table, within one transaction.

    SQLite has one writer at a time, and PostgreSQL many. There, a source's own tables are written under its lease, and
    a writer's first use of those that all sources share waits until no other writer is using them.
    """

    alerts = _Shared(Alerts)
    outbox = _Shared(Outbox)
    notification_log = _Shared(NotificationLog)
    actions = _Shared(Actions)
    silences = _Shared(Silences)
    reviews = _Shared(Reviews)
    maintenance = _Shared(Maintenance)

    def __init__(self, connection: Connection, locking: bool = False) -> None:
        self.connection, self._locking = connection, locking
        self._locks: set[str] = set()
        self.sources = Sources(connection)
        self.checkpoints = Timeline(connection, tables.checkpoints)
        self.summaries = Timeline(connection, tables.summaries)
        self.label_totals = Timeline(connection, tables.label_totals)
        self.points = PointTable(connection)
        self.uptime = Uptime(connection)
        self.artifacts = Artifacts(connection)
        self.kserve_events = KServeEvents(connection)
        self.leases = Leases(connection)

    def lock(self, name: str) -> None:
        """Waits for any other writer that has locked this name, and keeps the next waiting until this one ends."""
        if self._locking and name not in self._locks:
            key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)
            self.connection.execute(_LOCK, {"key": key})
            self._locks.add(name)

    def forget(self, source: Source) -> None:
        """Messages still waiting stay, so that whoever was notified of an alert learns of its end."""
        self.outbox.forget(source)  # This takes the lock on the shared tables.
        for table in (table for table in tables.metadata.tables.values() if "source" in table.c):
            self.connection.execute(delete(table).where(table.c.source == source.key))


class StateStore:
    def __init__(self, where: Path | str, durable: bool = True) -> None:
        """`where` is an SQLite file's path, or as text a PostgreSQL URL."""
        self.shared = isinstance(where, str)
        """Whether other processes may be using it too."""
        self.held: ContextVar[tuple[Lease, ...]] = ContextVar("held", default=())
        """The leases of the running thread or task. Every write that it makes fails once one of them is lost."""
        self._one_writer = contextlib.nullcontext() if self.shared else threading.Lock()
        self._reader, self._writer = _postgresql(where) if isinstance(where, str) else _sqlite(where, durable)
        self._unsynced_writer = self._writer.execution_options(synchronous="NORMAL") if durable else self._writer
        try:
            self._migrate("PostgreSQL" if self.shared else str(where))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    @contextlib.contextmanager
    def read(self) -> Iterator[State]:
        with _transaction(self._reader) as connection:
            yield State(connection)

    @contextlib.contextmanager
    def write(self, synced: bool = True) -> Iterator[State]:
        """Unless `synced`, SQLite does not wait for the disk. A power cut before the next synced write may undo it."""
        with self._one_writer, _transaction(self._writer if synced else self._unsynced_writer) as connection:
            state = State(connection, self.shared)
            for lease in self.held.get():
                state.leases.confirm(lease)
            yield state

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        """For the writer of tables that `State` does not know. No lease is checked."""
        with self._one_writer, _transaction(self._writer) as connection:
            yield connection

    def _migrate(self, name: str) -> None:
        with self.write() as state:
            if self.shared:  # Replicas start together. The first migrates, for however long that takes.
                state.connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0")
            state.lock("format")
            config = Config(attributes={"connection": state.connection})
            config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise StoreUnavailable(f"{name}: written by a newer release of Driftline; upgrade to open it") from None
            except exc.ProgrammingError as error:
                reason = str(error.orig).splitlines()[0]
                raise StoreUnavailable(f"{name}: the tables cannot be made: {reason}") from None


@contextlib.contextmanager
def _transaction(engine: Engine) -> Iterator[Connection]:
    try:
        with engine.begin() as connection:
            yield connection
    except _OUTAGES as error:
        if getattr(error.orig, "sqlstate", None) == _KEY_TOO_LONG:
            raise LimitReached("on PostgreSQL, an id and its model's name may together take 2,600 bytes") from error
        raise StoreUnavailable(f"the state store failed: {' '.join(str(error.orig).split())}") from error
    except exc.DatabaseError as error:
        if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise StoreCorrupt(engine.url.database, error.orig) from error
        raise


def _sqlite(path: Path, durable: bool) -> tuple[Engine, Engine]:
    engine = create_engine(URL.create("sqlite", database=str(path)), max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.isolation_level = None  # Left alone, the driver would run reads and DDL outside transactions.
        connection.execute("PRAGMA journal_mode = WAL")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        level = connection.get_execution_options().get("synchronous")
        if level and level != connection.info.get("synchronous"):
            connection.exec_driver_sql(f"PRAGMA synchronous = {level}")
            connection.info["synchronous"] = level
        connection.exec_driver_sql("BEGIN")

    return engine, engine.execution_options(synchronous="FULL" if durable else "OFF")


def _postgresql(url: str) -> tuple[Engine, Engine]:
    try:
        from driftline.store.state.postgresql import engines
    except ImportError:
        message = "PostgreSQL needs an extra: pip install -e '.[postgresql]' in Driftline's folder"
        raise StoreUnavailable(message) from None
    return engines(url)
