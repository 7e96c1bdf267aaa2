"""The servers that hold the rows, one or the shards of a cluster, and the connections to them."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_driver
import pyarrow as pa

from driftline.store.errors import StoreUnavailable
from driftline.store.watchdog import Watchdog

_SWITCHES = ("replicated", "discard_newer")
_OURS = ("cluster", "timeout", *_SWITCHES)
_OF_TLS = ("ca_certs", "certfile", "keyfile", "server_hostname")

# It warns, with a traceback, of each failure that it also raises.
logging.getLogger("clickhouse_driver").setLevel(logging.ERROR)

_FAILURES = (clickhouse_driver.errors.Error, OSError, EOFError, UnicodeDecodeError)
_TIMEOUTS = (TimeoutError, clickhouse_driver.errors.SocketTimeoutError)
_SET_TYPES = {pa.int64(): "Int64", pa.uint64(): "UInt64", pa.string(): "String"}
_IDLE_CONNECTIONS = 8
_BRIEF_SECONDS = 3
"""For what any server that runs does at once, such as taking a connection."""


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    secure: bool
    cluster: str | None
    replicated: bool
    discard_newer: bool
    timeout: float
    """Seconds for which a server may be silent."""
    credentials: dict[str, Any] = field(repr=False)


def read_url(url: str) -> Address:
    """Of `storage.events`. No error quotes it, since it holds a password.

    >>> read_url("clickhouses://ann:p%40ss@warehouse/ml?cluster=main")  # doctest: +ELLIPSIS
    Address(host='warehouse', port=9440, database='ml', secure=True, cluster='main', ..., timeout=10.0)
    """
    try:
        parts = urlsplit(url)
        options, secure = dict(parse_qsl(parts.query, keep_blank_values=True)), parts.scheme == "clickhouses"
        port, timeout = parts.port or (9440 if secure else 9000), float(options.get("timeout", 10))
    except ValueError:
        raise StoreUnavailable("storage.events has a host, port or timeout that cannot be read") from None
    database, cluster = parts.path[1:] or "driftline", options.get("cluster")
    replicated, discard_newer = (options.get(name) == "true" for name in _SWITCHES)
    tls = {name: options[name] for name in _OF_TLS if name in options}
    for wrong, advice in (
        (not parts.hostname, "needs a host"),
        (set(options) - {*_OURS, *_OF_TLS}, f"takes only the options {', '.join(_OURS + _OF_TLS)}"),
        (tls and not secure, "has an option for TLS, so it must start with clickhouses://"),
        (not re.fullmatch(r"[A-Za-z_]\w*", database, re.A), "needs a database named with letters, digits and _"),
        (cluster is not None and not re.fullmatch(r"[\w.-]+", cluster, re.A), "needs a cluster's plain name"),
        ({options.get(name) for name in _SWITCHES} - {None, "true", "false"}, "takes true or false for a switch"),
        (replicated and not cluster, "needs a cluster for replicated=true"),
        (not 1 <= timeout <= 600, "takes a timeout of 1 to 600 seconds"),
    ):
        if wrong:
            raise StoreUnavailable(f"storage.events {advice}")
    credentials = {"user": unquote(parts.username or "default"), "password": unquote(parts.password or "")} | tls
    host = parts.hostname or ""
    return Address(host, port, database, secure, cluster, replicated, discard_newer, timeout, credentials)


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
        tables, settings = [_external(name, table[0]) for name, table in (sets or {}).items()], self._settings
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


def _external(name: str, values: pa.ChunkedArray) -> dict[str, Any]:
    """A table that travels beside the query, so that its values are never part of the text."""
    return {"name": name, "structure": [("v", _SET_TYPES[values.type])], "data": list(zip(values.to_pylist()))}


class Cluster:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.entry = ClickHouseServer(address, address.host, address.port)
        """It takes every query and insert, and passes them on to the shards."""
        self._members: dict[tuple[str, int], ClickHouseServer] = {}
        replicas = max(map(len, self.shards()))
        if replicas > 1 and not address.replicated:
            raise StoreUnavailable("the cluster's shards have replicas, so storage.events needs replicated=true")
        # Once every replica has a row, a read gives the same from any of them.
        self._quorum = {"insert_quorum": replicas} if replicas > 1 else {}

    def shards(self) -> list[list[ClickHouseServer]]:
        """Each with its replicas. They are reached directly only to make tables and to remove rows."""
        if not (name := self.address.cluster):
            return [[self.entry]]
        shards: dict[int, list[ClickHouseServer]] = {}
        query = f"SELECT shard_num, host_name, port FROM system.clusters WHERE cluster = '{name}' ORDER BY replica_num"
        for shard, host, port in self.entry.rows(query):
            # A cluster often lists the plain port for its own traffic.
            place = host, self.address.port if self.address.secure else port
            shards.setdefault(shard, []).append(self._members.setdefault(place, ClickHouseServer(self.address, *place)))
        if not shards:
            raise StoreUnavailable(f"ClickHouse at {self.entry} knows no cluster named {name}")
        return list(shards.values())

    def local(self, table: str) -> str:
        return f"{self.address.database}.{table}"

    def whole(self, table: str) -> str:
        return self.local(f"{table}_all" if self.address.cluster else table)

    def insert(self, table: str, columns: Mapping[str, list[Any]]) -> None:
        self.entry.insert(self.whole(table), columns, **self._quorum)

    def insert_everywhere(self, table: str, columns: Mapping[str, list[Any]], progress: Callable[[], None]) -> None:
        for first, *_ in self.shards():
            first.insert(self.local(table), columns, **self._quorum)
            progress()

    def close(self) -> None:
        for server in (self.entry, *self._members.values()):
            server.close()
