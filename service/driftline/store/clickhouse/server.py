"""Connections to one ClickHouse server."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import clickhouse_driver
import pyarrow as pa

from driftline.store.clickhouse.address import Address
from driftline.store.errors import StoreUnavailable
from driftline.store.watchdog import Watchdog

# It warns, with a traceback, of each failure that it also raises.
logging.getLogger("clickhouse_driver").setLevel(logging.ERROR)

_FAILURES = (clickhouse_driver.errors.Error, OSError, EOFError, UnicodeDecodeError)
_TIMEOUTS = (TimeoutError, clickhouse_driver.errors.SocketTimeoutError)
_SET_TYPES = {pa.int64(): "Int64", pa.uint64(): "UInt64", pa.string(): "String"}
_IDLE_CONNECTIONS = 8
_BRIEF_SECONDS = 3
"""For what any server that runs does at once, such as taking a connection."""


class ClickHouseServer:
    def __init__(self, address: Address, host: str, port: int) -> None:
        self._address, self._host, self._port = address, host, port
        self._idle: list[Any] = []
        self._watchdog = Watchdog(self._times_out)

    def __str__(self) -> str:
        return f"{self._host}:{self._port}"

    def run(
        self, statement: str, sets: Mapping[str, Any] | None = None, progress: Callable[[], None] = lambda: None
    ) -> list[tuple[str, Any]]:
        """Gives each column's type and values. `progress` is called whenever the server says that it is working."""
        tables, settings = [_external(name, values) for name, values in (sets or {}).items()], self._settings
        with self._client() as client:
            result = client.execute_with_progress(
                statement, external_tables=tables, settings=settings, with_column_types=True, columnar=True
            )
            for _ in result:
                progress()
            columns, types = result.get_result()
        return [(type_, columns[place] if columns else ()) for place, (_, type_) in enumerate(types)]

    def rows(self, query: str) -> list[Any]:
        return list(zip(*(values for _, values in self.run(query)), strict=True))

    def insert(self, table: str, columns: Mapping[str, list[Any]], **settings: int) -> None:
        statement, settings = f"INSERT INTO {table} ({', '.join(columns)}) VALUES", self._settings | settings
        with self._client() as client:
            client.execute(statement, list(columns.values()), settings=settings, columnar=True)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().disconnect()

    @cached_property
    def _settings(self) -> dict[str, int]:
        """Whatever the user's profile says. A release that lacks one of them behaves in that way already."""
        seconds = round(self._address.timeout)
        wanted = {
            # An insert is answered once every shard has its rows, and a query has every shard's or fails.
            "insert_distributed_sync": 1,
            "async_insert": 0,
            "insert_quorum_parallel": 1,
            "skip_unavailable_shards": 0,
            "connect_timeout_with_failover_ms": 2000,
            "receive_timeout": seconds,
            "insert_quorum_timeout": 1000 * seconds,
            # A read must see every acknowledged row. In ClickHouse Cloud another server may have taken the insert.
            # Replicas of our own have all confirmed it, and do not support this beside parallel quorum inserts.
            "select_sequential_consistency": int(not self._address.replicated),
            "use_query_cache": 0,
            # A query names every removal that is yet to be carried out.
            "max_query_size": 1 << 24,
            "max_ast_elements": 1 << 20,
            "max_expanded_ast_elements": 1 << 22,
            "max_partitions_per_insert_block": 0,
            "allow_nondeterministic_mutations": 1,  # Their subqueries read rows that no longer change.
        }
        with self._client() as client:
            known = client.execute(f"SELECT name FROM system.settings WHERE name IN {tuple(wanted)}")
        return {name: wanted[name] for (name,) in known}

    @contextlib.contextmanager
    def _client(self) -> Iterator[Any]:
        if self._watchdog.is_hung():
            raise StoreUnavailable(f"ClickHouse at {self} does not answer")
        try:
            client = self._idle.pop()  # The driver checks it, and connects again if the server has restarted.
        except IndexError:
            client = self._connect(self._address.timeout)
        try:
            yield client
        except BaseException as error:
            client.disconnect()
            if isinstance(error, _TIMEOUTS):
                self._watchdog.probe()  # One slow query is no reason to refuse the others.
            if isinstance(error, _FAILURES):
                words = str(getattr(error, "message", None) or error).partition("Stack trace")[0].split()
                reason = " ".join(words)[:300]
                raise StoreUnavailable(f"ClickHouse at {self} failed: {reason or type(error).__name__}") from None
            raise
        if len(self._idle) < _IDLE_CONNECTIONS:
            self._idle.append(client)
        else:
            client.disconnect()

    def _times_out(self) -> bool:
        client = self._connect(min(self._address.timeout, _BRIEF_SECONDS))
        try:
            client.execute("SELECT 1")
        except _FAILURES as error:
            return isinstance(error, _TIMEOUTS)
        finally:
            client.disconnect()
        return False

    def _connect(self, timeout: float) -> Any:
        address, brief = self._address, min(timeout, _BRIEF_SECONDS)
        return clickhouse_driver.Client(
            self._host,
            self._port,
            database="system",  # Ours may not exist yet, so every statement names it.
            client_name="driftline",
            secure=address.secure,
            connect_timeout=brief,
            sync_request_timeout=brief,
            send_receive_timeout=timeout,
            **address.credentials,
        )


def _external(name: str, values: Any) -> dict[str, Any]:
    """A table that travels beside the query, so that its values are never part of the text."""
    column = pa.table({"v": values})[0]
    return {"name": name, "structure": [("v", _SET_TYPES[column.type])], "data": list(zip(column.to_pylist()))}
