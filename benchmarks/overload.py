"""Flood the real server with large bodies at once, and see what it refuses, how much it holds, and if probes answer.

python benchmarks/overload.py [--senders N]
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from feeding import JSON, body, driftline, rows
from harness import print_table, use_one_thread

ROWS, MOST_MEGABYTES = 50_000, 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--senders", type=int, default=64)
    senders = parser.parse_args().senders
    use_one_thread()
    content = body(rows(0, np.full(ROWS, time.time_ns() // 1000)).drop_columns("id"), JSON)
    with (
        tempfile.TemporaryDirectory() as folder,
        driftline(Path(folder)) as server,
        ThreadPoolExecutor(senders) as pool,
    ):
        url, options = f"{server.url}/v1/models/m/predictions", {"timeout": 600, "trust_env": False, "verify": False}
        posts = [
            pool.submit(httpx.post, url, content=content, headers={"content-type": JSON}, **options)
            for _ in range(senders)
        ]
        waits = []
        while not all(post.done() for post in posts):
            for route in ("/healthz", "/readyz", "/metrics"):
                waits.append(server.client.get(route).raise_for_status().elapsed.total_seconds())
            time.sleep(0.2)
        statuses, most = Counter(post.result().status_code for post in posts), server.megabytes("VmHWM")
        assert server.client.get("/v1/models/m/summary").json()["predictions"] == statuses[200] * ROWS
    offered = f"{senders} x {len(content) / 1e6:.0f} MB"
    line = [offered, statuses[200], statuses[429], f"{most:.0f}", len(waits), f"{max(waits):.2f}"]
    print_table(["Offered", "Stored", "429", "Most memory, MB", "Probes and scrapes", "Slowest, s"], [line])
    return int(most > MOST_MEGABYTES or set(statuses) != {200, 429})


if __name__ == "__main__":
    sys.exit(main())
