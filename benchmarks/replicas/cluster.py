"""Two ClickHouse shards, PostgreSQL, and any number of `driftline serve` processes on them."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

import servers
from serving import Served


class Cluster:
    def __init__(self, config: dict, stack: contextlib.ExitStack) -> None:
        self._stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.postgresql = stack.enter_context(servers.postgresql())
        self.clickhouse = stack.enter_context(servers.clickhouse())
        storage = {"events": self.clickhouse.url(), "state": self.postgresql.url()}
        self.config = config | {"storage": storage, "external_url": "https://driftline.example"}
        self.replicas: list[Served] = []

    def add(self, count: int) -> None:
        """They start together, as a Deployment's do."""
        new = [Served(Path(tempfile.mkdtemp(dir=self.folder)), self.config) for _ in range(count)]
        with ThreadPoolExecutor(count) as starting:
            self.replicas += starting.map(self._stack.enter_context, new)

    def sql(self, query: str, *values: object) -> list[tuple]:
        with psycopg.connect(self.config["storage"]["state"]) as db:
            return db.execute(query, values).fetchall()

    def seconds(self) -> list[float]:
        """The CPU time so far of ClickHouse's shards together, of PostgreSQL, and of each replica."""
        shards = sum(_cpu_seconds(shard.process.pid) for shard in self.clickhouse.shards)
        return [shards, *(_cpu_seconds(each.process.pid) for each in (self.postgresql, *self.replicas))]


@contextlib.contextmanager
def cluster(config: dict, replicas: int) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        running = Cluster(config, stack)
        if replicas:
            running.add(replicas)
        yield running


def items(served: Served, route: str, **params: str) -> list[dict]:
    return served.client.get(route, params=params | {"limit": 10_000}).raise_for_status().json()["items"]


def _cpu_seconds(pid: int) -> float:
    """Of a process and its children, living or dead, in the kernel too."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(_cpu_seconds(int(child)) for child in children)
    return 0
