"""A round of evaluation over many wide models, as a share of their window: `fleet.py [MODELS]`.

Every model has a labelled reference, so all its checks and secondary models are at work, and enough history to fill
the pool of windows that the checks look back over. Each round brings a window of rows, and the labels of older ones.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import ingested, print_table, use_one_thread

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.times import micros
from driftline.store.events import ReferencePart, Write

FEATURES, ROWS, HISTORY, ROUNDS, LABEL_DELAY = 50, 100, 180, 3, 6
WINDOW, START = pd.Timedelta(minutes=5), pd.Timestamp("2025-03-05", tz="UTC")


def traffic(start: pd.Timestamp, rows: int, every: pd.Timedelta) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    numbers = {f"x{n}": random.normal(size=rows).round(3) for n in range(FEATURES * 4 // 5)}
    words = {f"c{n}": random.choice(list("abcdefgh"), rows) for n in range(FEATURES // 5)}
    score = 1 / (1 + np.exp(numbers["x0"] * 2 - numbers["x1"] + 0.5 * numbers["x2"]))
    outputs = {"score": score, "prediction": (score > 0.5) * 1, "label": (random.random(rows) < score) * 1}
    identity = {"id": [f"p-{n}" for n in range(rows)], "timestamp": start + every * np.arange(rows)}
    return pd.DataFrame(identity | outputs | numbers | words)


def rounds(models: int, folder: Path) -> list[tuple[float, float]]:
    """Each round's seconds, of CPU and on the clock."""
    names, now = [f"model-{n}" for n in range(models)], START
    config = Config.model_validate({"models": {name: {"window": "5m"} for name in names}})
    core, rows, spent = (
        Driftline(config, folder, lambda: now),
        traffic(START, (HISTORY + ROUNDS) * ROWS, WINDOW / ROWS),
        [],
    )
    labels = rows[["id", "label"]].assign(timestamp=rows.timestamp + LABEL_DELAY * WINDOW)

    def send(kind: str, table: pa.Table) -> None:
        part = ReferencePart("one") if kind == "reference" else None
        for name in names:
            core.events.write(Write(kind, name, table, micros(now), part=part)).result()

    send("reference", ingested(traffic(START - pd.Timedelta(days=14), 6720, pd.Timedelta(minutes=3)), "reference", now))
    for windows in (HISTORY, *[1] * ROUNDS):
        since, now = now, now + windows * WINDOW
        for kind, table in (("predictions", rows.drop(columns="label")), ("labels", labels)):
            send(kind, ingested(table[table.timestamp.between(since, now, "left")], kind, now))
        began = time.process_time(), time.perf_counter()
        assert not core.monitor.evaluate(now + WINDOW / 2)
        spent.append((time.process_time() - began[0], time.perf_counter() - began[1]))
    for status in core.statuses().values():
        assert status.judged_until == micros(now)
        assert {status.checks[c].status for c in ("estimated_performance", "model_change", "performance")} == {"ok"}
    core.close()
    return spent[1:]


if __name__ == "__main__":
    use_one_thread()
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with tempfile.TemporaryDirectory() as place:
        cpu, wall = map(statistics.median, zip(*rounds(count, Path(place)), strict=True))
    print_table(
        ["models", "CPU seconds a round", "of a window", "seconds on the clock", "of a window"],
        [[count, *(text for s in (cpu, wall) for text in (f"{s:.2f}", f"{s / WINDOW.total_seconds():.3f}"))]],
    )
