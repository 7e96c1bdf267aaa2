"""What logging one prediction of 25 columns costs its caller, beside posting it and beside merely encoding it.

python benchmarks/client_cost.py
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in ("client", "tests"))

from driftline_client import Client
from serving import Served

ROUNDS = 7


def per_call(call: Callable[[int], object], calls: int) -> tuple[float, float]:
    """The calling thread's CPU time, and the time that it waits, in microseconds."""
    cpu, wall = time.thread_time(), time.perf_counter()
    for number in range(calls):
        call(number)
    return (time.thread_time() - cpu) * 1e6 / calls, (time.perf_counter() - wall) * 1e6 / calls


def main() -> None:
    numbers = np.random.default_rng(0).normal(size=17).round(4)
    features = {f"n{at}": float(value) for at, value in enumerate(numbers)} | {f"c{at}": "east" for at in range(4)}
    frame = pd.DataFrame([features] * 1000)
    one_row, scores = frame.iloc[:1], np.full(1000, 0.83)

    def row(number: int) -> dict:
        return {"id": number, "timestamp": time.time(), "prediction": 1, "score": 0.83, "features": features}

    with tempfile.TemporaryDirectory() as folder, Served(Path(folder)) as served, Client(served.url) as client:
        http: httpx.Client = served.client
        ways = {
            "json.dumps alone": (lambda n: json.dumps(row(n)), 2000, 1),
            "log, a dict": (lambda n: client.log("m", 1, id=n, score=0.83, features=features), 2000, 1),
            "log, a one-row DataFrame": (lambda n: client.log("m", 1, id=n, score=0.83, features=one_row), 200, 1),
            "log_batch, per row of 1,000": (lambda n: client.log_batch("m", score=scores, features=frame), 2, 1000),
            "POST with httpx": (lambda n: http.post("/v1/models/m/predictions", json=row(n)).raise_for_status(), 30, 1),
        }
        spent: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, (call, calls, rows) in ways.items():
                spent[name].append(tuple(value / rows for value in per_call(call, calls)))
                assert client.flush(120)
        assert client.counts.sent == ROUNDS * 4200, client.counts
    medians = {name: [statistics.median(side) for side in zip(*runs, strict=True)] for name, runs in spent.items()}
    print("| Way | CPU, µs | Of json.dumps | Of the POST's CPU | Elapsed, µs |\n|---|---|---|---|---|")
    for name, (cpu, wall) in medians.items():
        ratios = f"{cpu / medians['json.dumps alone'][0]:.1f} | {cpu / medians['POST with httpx'][0]:.3f}"
        print(f"| {name} | {cpu:.0f} | {ratios} | {wall:.0f} |")


if __name__ == "__main__":
    main()
