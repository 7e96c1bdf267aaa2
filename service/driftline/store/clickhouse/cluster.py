"""The servers that hold the rows: one, or the shards of a cluster."""

from collections.abc import Callable, Mapping
from typing import Any

from driftline.store.clickhouse.address import Address
from driftline.store.clickhouse.server import ClickHouseServer
from driftline.store.errors import StoreUnavailable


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
