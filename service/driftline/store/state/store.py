"""Opens the state store, brings its format up to date, and hands out transactions."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, delete, event, select
from sqlalchemy.exc import OperationalError

from driftline.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.state import tables
from driftline.store.state.actions import Actions
from driftline.store.state.alerts import Alerts
from driftline.store.state.fits import Fits
from driftline.store.state.halves import Halves
from driftline.store.state.keeping import Keeping
from driftline.store.state.outbox import Outbox
from driftline.store.state.reviews import Reviews
from driftline.store.state.silences import Silences
from driftline.store.state.sources import Sources, Uptime
from driftline.store.state.timelines import PointTable, Timeline
from driftline.store.state.told import Tellings


class State:
    """Every table, within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.sources = Sources(connection)
        self.checkpoints = Timeline(connection, tables.checkpoints)
        self.summaries = Timeline(connection, tables.summaries)
        self.points = PointTable(connection)
        self.alerts = Alerts(connection)
        self.outbox = Outbox(connection)
        self.told = Tellings(connection)
        self.actions = Actions(connection)
        self.silences = Silences(connection)
        self.uptime = Uptime(connection)
        self.fits = Fits(connection)
        self.reviews = Reviews(connection)
        self.halves = Halves(connection)
        self.keeping = Keeping(connection)

    def forget(self, source: Source) -> None:
        """Messages still waiting stay, so that whoever was told of an alert hears of its end."""
        alerts = select(tables.alerts.c.id).where(tables.alerts.c.source == source.key)
        sent = delete(tables.outbox).where(tables.outbox.c.alert.in_(alerts), tables.outbox.c.state != "pending")
        self._connection.execute(sent)
        for table in (table for table in tables.metadata.tables.values() if "source" in table.c):
            self._connection.execute(delete(table).where(table.c.source == source.key))


class StateStore:
    def __init__(self, path: Path, durable: bool = True) -> None:
        self._engine = create_engine(URL.create("sqlite", database=str(path)), max_overflow=-1, hide_parameters=True)
        self._one_writer = threading.Lock()

        @event.listens_for(self._engine, "connect")
        def configure(connection: Any, _: Any) -> None:
            connection.isolation_level = None  # Left alone, the driver would run reads and DDL outside transactions.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")

        event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        with self._engine.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise StoreUnavailable(f"{path}: written by a newer release of Driftline; upgrade to open it") from None

    def close(self) -> None:
        self._engine.dispose()

    @contextlib.contextmanager
    def read(self) -> Iterator[State]:
        try:
            with self._engine.begin() as connection:
                yield State(connection)
        except OperationalError as error:
            raise StoreUnavailable(f"the state store failed: {error.orig}") from error

    @contextlib.contextmanager
    def write(self) -> Iterator[State]:
        with self._one_writer, self.read() as state:
            yield state
