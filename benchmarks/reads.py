"""Ask the real server for many summaries and charts at once, and watch its memory, its probes and its ingest.

python benchmarks/reads.py [--rows N] [--summaries N] [--charts N] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, cycle, islice
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
from feeding import ARROW, Server, body, driftline, ids, rows
from harness import print_table, use_one_thread

from driftline.domain.times import DAY, HOUR, SECOND

ROUTE = "/v1/models/model"
AN_HOUR, PART, POSTED = 2500, 50_000, 100
MOST_MEGABYTES, MOST_SECONDS = 1000, 2
IDLE_ROUNDS, PAUSE_SECONDS = 20, 0.2
OTHER_READS = [
    "/v1/charts/models/model/distributions",
    f"{ROUTE}/versions/compare",
    f"{ROUTE}/importance",
    f"{ROUTE}/explanations",
    f"{ROUTE}/review",
    f"{ROUTE}/export",
]


def now() -> int:
    return time.time_ns() // 1000


def fill(server: Server, total: int) -> None:
    """Steady traffic up to three days ago, in two versions. Every row was labelled half an hour later."""
    start = now() - 3 * DAY - total * HOUR // AN_HOUR
    reference = rows(10**9, start - DAY + np.arange(10_000) * SECOND).drop_columns("version")
    server.send(f"{ROUTE}/reference", body(reference, ARROW), ARROW, "PUT")
    for first in range(0, total, PART):
        numbers = np.arange(first, min(first + PART, total))
        table = rows(first, times := start + numbers * HOUR // AN_HOUR)
        table = table.set_column(2, "version", pa.array(np.where(numbers % 4, "v1", "v2")))
        truth = np.random.default_rng(first + 1).random(len(numbers)) < table["score"].to_numpy()
        known = pa.array(times + HOUR // 2, pa.timestamp("us"))
        labels = pa.table({"id": ids(numbers), "timestamp": known, "label": 1 * truth})
        server.send(f"{ROUTE}/predictions", body(table, ARROW), ARROW)
        server.send(f"{ROUTE}/labels", body(labels, ARROW), ARROW)
    server.evaluate()


def urgent_requests(server: Server) -> dict[str, Callable[[], object]]:
    """What must never wait for a read."""
    numbers = count(now(), POSTED)

    def post() -> None:
        server.send("/v1/models/live/predictions", body(rows(next(numbers), np.full(POSTED, now())), ARROW), ARROW)

    def get(route: str) -> Callable[[], object]:
        return lambda: server.client.get(route).raise_for_status()

    return {route: get(route) for route in ("/healthz", "/readyz", "/metrics")} | {f"{POSTED} predictions": post}


def timed(requests: dict[str, Callable[[], object]], going_on: Callable[[int], bool]) -> np.ndarray:
    """Seconds, with a line for each round and a column for each request."""
    rounds: list[list[float]] = []
    while going_on(len(rounds)):
        rounds.append([])
        for request in requests.values():
            began = time.perf_counter()
            request()
            rounds[-1].append(time.perf_counter() - began)
        time.sleep(PAUSE_SECONDS)
    return np.array(rounds)


def read(client: httpx.Client, route: str) -> float:
    """When its answer was complete."""
    with client.stream("GET", route) as response:
        for _ in response.raise_for_status().iter_raw():
            pass
    return time.perf_counter()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--summaries", type=int, default=12)
    parser.add_argument("--charts", type=int, default=48)
    parser.add_argument("--keep", type=Path, help="where to keep the filled store, for the next run")
    options = parser.parse_args()
    use_one_thread()
    groups = {
        "summaries": [f"{ROUTE}/summary?from={second}" for second in range(options.summaries)],
        "charts": [f"/v1/charts/models/model?last=all&points={600 + n}" for n in range(options.charts)],
        "other reads": list(islice(cycle(OTHER_READS), 2 * len(OTHER_READS))),
    }
    with ExitStack() as stack:
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))) / str(options.rows)
        with driftline(folder) as server:  # A process of its own, so that filling does not count towards memory.
            if server.client.get(ROUTE).status_code == 404:
                fill(server, options.rows)
            server.client.delete("/v1/models/live")
            server.evaluate()
        server = stack.enter_context(driftline(folder))
        server.evaluate()
        requests = urgent_requests(server)
        idle = timed(requests, lambda rounds: rounds <= IDLE_ROUNDS)[1:]  # The first round only warms up.

        limits = httpx.Limits(max_connections=None)
        client = stack.enter_context(httpx.Client(base_url=server.url, timeout=3600, trust_env=False, limits=limits))
        pool = stack.enter_context(ThreadPoolExecutor(sum(map(len, groups.values()))))
        began, cpu = time.perf_counter(), server.cpu()
        asked: dict[str, list[Future[float]]] = {
            name: [pool.submit(read, client, route) for route in routes] for name, routes in groups.items() if routes
        }
        busy = timed(requests, lambda _: not all(each.done() for group in asked.values() for each in group))
        ends = {name: [each.result() - began for each in group] for name, group in asked.items()}
        most, cpu = server.megabytes("VmHWM"), server.cpu() - cpu
        assert server.client.get(f"{ROUTE}/summary").json()["labelled"] == options.rows

    figures = zip(requests, np.median(idle, axis=0), np.median(busy, axis=0), busy.max(axis=0), strict=True)
    print_table(
        ["", "Idle, median ms", "Busy, median ms", "Ratio", "Busy, slowest ms"],
        [[name, f"{a * 1e3:.1f}", f"{b * 1e3:.1f}", f"{b / a:.1f}", f"{c * 1e3:,.0f}"] for name, a, b, c in figures],
    )
    print_table(
        ["Asked at once", "First answer, s", "Last answer, s"],
        [[f"{len(times)} {name}", f"{min(times):.1f}", f"{max(times):.1f}"] for name, times in ends.items()],
    )
    print_table(["Labelled rows", "Most memory, MB", "CPU, s"], [[f"{options.rows:,}", f"{most:.0f}", f"{cpu:.0f}"]])
    return int(most > MOST_MEGABYTES or busy.max() > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
