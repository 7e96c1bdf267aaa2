"""The CPU time of storing one prediction, and of reading a window, after a model has met many feature names once.

    python benchmarks/one_off_features.py [--names 1980]

Exits with 1 if storing costs more than twice what it does for a model that never met them.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from harness import print_table

from driftline.domain.times import FOREVER, micros, wall_clock
from driftline.ingest import Dialect, read_body
from driftline.store.events import EventStore, Write

USUAL = {"prediction": 1} | {f"f{n}": n / 2 for n in range(20)}
REPEATS = 100
Requests = Iterator[list[dict[str, float]]]


def histories(names: int) -> dict[str, Requests]:
    return {
        "No such names": iter([[USUAL] * names]),
        "A name for each row, in one request": iter([[USUAL | {f"once{n}": 1} for n in range(names)]]),
        "All names in one row": iter([[USUAL | {f"once{n}": 1 for n in range(names)}]]),
        "A name for each request of one row": ([USUAL | {f"once{n}": 1}] for n in range(names)),
        "A name for each request of 25 rows": ([USUAL | {f"once{n}": 1}] * 25 for n in range(names)),
    }


def milliseconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    for _ in range(REPEATS):
        work()
    return (time.process_time() - began) / REPEATS * 1000


def costs(requests: Requests) -> tuple[float, float]:
    def post(rows: list[dict[str, float]]) -> None:
        now = wall_clock()
        table = read_body(json.dumps(rows).encode(), "application/json", None, "predictions", Dialect(), now).table
        store.write(Write("predictions", "model", table, micros(now))).result()

    with tempfile.TemporaryDirectory() as folder, closing(EventStore(Path(folder, "events.duckdb"))) as store:
        post([USUAL])
        for rows in requests:
            post(rows)
        window = [(micros(wall_clock()), FOREVER)]
        return milliseconds(lambda: post([USUAL])), milliseconds(lambda: list(store.predictions("model", window)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--names", type=int, default=1980)
    found = {name: costs(requests) for name, requests in histories(parser.parse_args().names).items()}
    post, read = found["No such names"]
    lines = [(name, f"{p:.1f}", f"{p / post:.1f}", f"{r:.1f}", f"{r / read:.1f}") for name, (p, r) in found.items()]
    print_table(["Earlier", "Storing a row, CPU ms", "Ratio", "Reading 100 rows, CPU ms", "Ratio"], lines)
    return int(max(cost for cost, _ in found.values()) > 2 * post)


if __name__ == "__main__":
    sys.exit(main())
