"""Compare ingest and late labels with 10 million rows stored against 1 million, and watch the server's memory.

python benchmarks/growth.py [--rows N] [--rounds N] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from feeding import ARROW, Server, body, driftline, ids, rows
from harness import print_table, use_one_thread

from driftline.domain.times import DAY, HOUR

ROUTE = "/v1/models/model"
AN_HOUR, LABELLED, LATE = 2500, 0.1, 1000
PART, ROUND_ROWS, BATCH = 50_000, 60_000, 1000
IDLE_SECONDS = 30


def now() -> int:
    return time.time_ns() // 1000


def labels(numbers: np.ndarray, times: np.ndarray) -> bytes:
    truth = np.random.default_rng(numbers[0]).random(len(numbers)) < 0.1
    return body(
        pa.table({"id": ids(numbers), "timestamp": pa.array(times, pa.timestamp("us")), "label": 1 * truth}), ARROW
    )


def fill(server: Server, count: int) -> None:
    """Steady traffic up to three hours ago, of which a tenth was labelled within the hour."""
    start = now() - 3 * HOUR - count * HOUR // AN_HOUR
    server.send(f"{ROUTE}/reference", body(rows(10**9, start - DAY + np.arange(10_000) * 10**6), ARROW), ARROW, "PUT")
    for first in range(0, count, PART):
        numbers = np.arange(first, first + PART)
        times, some = start + numbers * HOUR // AN_HOUR, slice(None, None, round(1 / LABELLED))
        server.send(f"{ROUTE}/predictions", body(rows(first, times), ARROW), ARROW)
        server.send(f"{ROUTE}/labels", labels(numbers[some], times[some] + HOUR // 2), ARROW)
    server.evaluate()


def ingest(server: Server) -> float:
    """CPU seconds. Every other batch has no timestamps, so that its ids are looked for in a whole day."""
    table = rows(now(), np.full(ROUND_ROWS, now()))
    parts = [table[start : start + BATCH] for start in range(0, ROUND_ROWS, BATCH)]
    bodies = [body(part.drop_columns("timestamp") if n % 2 else part, ARROW) for n, part in enumerate(parts)]
    began = server.cpu()
    assert sum(server.send(f"{ROUTE}/predictions", content, ARROW) for content in bodies) == ROUND_ROWS
    server.evaluate()
    return server.cpu() - began


def late_labels(server: Server, first: int, end: int) -> float:
    """CPU seconds to store them and evaluate again. They became known in a window that was already evaluated."""
    numbers = first + np.random.default_rng(now()).choice(end - first, LATE, replace=False)
    content, began = labels(numbers, np.full(LATE, now() - 2 * HOUR)), server.cpu()
    assert server.send(f"{ROUTE}/labels", content, ARROW) == LATE
    server.evaluate()
    return server.cpu() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--keep", type=Path, help="where to keep the filled stores, for the next run")
    options = parser.parse_args()
    use_one_thread()
    sizes = options.rows // 10, options.rows
    with ExitStack() as stack:
        folder, servers = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for size in sizes:
            servers.append(server := stack.enter_context(driftline(folder / str(size))))
            if server.client.get(ROUTE).status_code == 404:
                fill(server, size)
        jobs = {
            f"{ROUND_ROWS:,} predictions": (lambda server, _: ingest(server), 1 / 0.8),
            f"{LATE:,} labels, of the last week": (lambda s, size: late_labels(s, size - 7 * 24 * AN_HOUR, size), 2),
            f"{LATE:,} labels, of any time": (lambda server, size: late_labels(server, 0, size), 2),
        }
        lines, missed = [], False
        for name, (job, most) in jobs.items():
            # In turns, so that a busy machine weighs on both alike. The first turn only warms up.
            turns = [list(map(job, servers, sizes)) for _ in range(options.rounds + 1)]
            small, large = np.mean(turns[1:], axis=0)
            lines.append([f"{name}, CPU s", f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}", f"{most} times"])
            missed |= large / small > most
        time.sleep(IDLE_SECONDS)
        for name, which, most in (("Most memory", "VmHWM", 1000), ("Memory once idle", "VmRSS", 400)):
            small, large = (server.megabytes(which) for server in servers)
            lines.append([f"{name}, MB", f"{small:.0f}", f"{large:.0f}", "", most])
            missed |= large > most
    print_table(["", *(f"{size:,} rows" for size in sizes), "Ratio", "At most"], lines)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
