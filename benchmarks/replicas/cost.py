"""What a prediction of 25 columns costs a replica, ClickHouse and PostgreSQL: to take in, to evaluate, and on disk."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pyarrow as pa

from benchmarks.feeding import ARROW, JSON, body, rows
from benchmarks.replicas.cluster import Cluster, cluster
from driftline.domain.times import DAY, HOUR, SECOND

# The format, the rows in a request, the requests, and how many are under way at once.
WAYS = [(ARROW, 10_000, 40, 1), (ARROW, 1000, 100, 1), (JSON, 1000, 100, 1), (JSON, 1, 3000, 32)]
EVALUATED_ROWS = 400_000
_DISK = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database != 'system'"


@contextlib.contextmanager
def measured(running: Cluster, what: str, count: int) -> Iterator[None]:
    before, began = running.seconds(), time.perf_counter()
    yield
    shards, postgresql, replica = np.subtract(running.seconds(), before) / count * 1e6
    clock = (time.perf_counter() - began) / count * 1e6
    print(f"| {what} | {replica:,.1f} | {shards:,.1f} | {postgresql:,.1f} | {clock:,.1f} |", flush=True)


def bodies(table: pa.Table, size: int, media: str = ARROW) -> list[bytes]:
    return [body(table[start : start + size], media) for start in range(0, len(table), size)]


def send(client: httpx.Client, model: str, contents: list[bytes], media: str = ARROW, senders: int = 1) -> None:
    def one(content: bytes) -> None:
        answer = client.post(f"/v1/models/{model}/predictions", content=content, headers={"content-type": media})
        assert answer.raise_for_status().json()["rejected"] == answer.json()["duplicates"] == 0

    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(one, contents))


def ingest(running: Cluster, start: int) -> int:
    """Gives how many rows it sent."""
    client, sent = running.replicas[0].client, 1000
    client.put("/v1/models/stored", json={"archived": True}).raise_for_status()
    send(client, "stored", bodies(rows(0, start + np.arange(sent)), sent))
    for media, size, requests, senders in WAYS:
        contents = bodies(rows(sent, start + sent + np.arange(size * requests)), size, media)
        with measured(running, f"Storing {'JSON' if media == JSON else 'Arrow'}, {size:,} a request", size * requests):
            send(client, "stored", contents, media, senders)
        sent += size * requests
    return sent


def evaluating(running: Cluster, start: int) -> None:
    client, reference = running.replicas[0].client, body(rows(10**9, start - DAY + np.arange(10_000) * SECOND), ARROW)
    client.put("/v1/models/evaluated/reference", content=reference, headers={"content-type": ARROW}).raise_for_status()
    for hour, size in enumerate([10_000, EVALUATED_ROWS]):  # The first pays for the reference.
        contents = bodies(rows(hour * 10**6, start + hour * HOUR + np.arange(size) * (HOUR // size)), 10_000)
        with (
            measured(running, "Storing and evaluating Arrow, 10,000 a request", size)
            if hour
            else contextlib.nullcontext()
        ):
            send(client, "evaluated", contents)
            assert client.post("/v1/evaluate", timeout=3600).json() == {"failed": []}


def main() -> None:
    start = time.time_ns() // 1000 // HOUR * HOUR - 3 * DAY  # As history, which is evaluated once it is all there.
    print("| Microseconds a row | Replica | ClickHouse | PostgreSQL | On the clock |\n|---|---|---|---|---|")
    with cluster({}, replicas=1) as running:
        sent = ingest(running, start)
        disk = sum(running.clickhouse.ask(shard, _DISK)[0][0] for shard in range(2))
        evaluating(running, start)
    print(f"{disk / sent:.0f} bytes a row on ClickHouse's disks")


if __name__ == "__main__":
    main()
