"""A round of evaluation over many wide models, as a share of their window: `fleet.py [MODELS] [--json]`.

Every model has a labelled reference, so all its checks and auxiliary models are at work, and enough history to fill
the pool of windows that the checks look back over. Each round brings a window of rows, and the labels of older ones.

`against_release.py` runs this file against older code too, so it imports only what has not moved since.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ingested, print_table, use_one_thread

from driftline.config import Config
from driftline.core import Driftline
from driftline.store.events import ReferencePart, Write

FEATURES, ROWS, HISTORY, LABEL_DELAY = 50, 100, 180, 6
WARM_UP = 2
"""Rounds that are not counted. With the next, the models are live."""
ROUNDS = 3
"""They span the time from one stored checkpoint to the next, so their mean counts that cost in full."""
WINDOW, START = pd.Timedelta(minutes=5), pd.Timestamp("2025-03-05", tz="UTC")


def traffic(start: pd.Timestamp, rows: int, every: pd.Timedelta) -> pd.DataFrame:
    random = np.random.default_rng(rows)
    numbers = {f"x{n}": random.normal(size=rows).round(3) for n in range(FEATURES * 4 // 5)}
    categories = {f"c{n}": random.choice(list("abcdefgh"), rows) for n in range(FEATURES // 5)}
    score = 1 / (1 + np.exp(numbers["x0"] * 2 - numbers["x1"] + 0.5 * numbers["x2"]))
    outputs = {"score": score, "prediction": (score > 0.5) * 1, "label": (random.random(rows) < score) * 1}
    identity = {"id": [f"p-{n}" for n in range(rows)], "timestamp": start + every * np.arange(rows)}
    return pd.DataFrame(identity | outputs | numbers | categories)


def copy_evaluation(core: Driftline, original: str) -> None:
    """Stores for every other source what evaluating its history would have, which saves most of the set-up's time."""
    tables = "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.name = 'source'"
    newest = core.events.newest()
    [first] = (source.key for source in newest if source.name == original)
    others = [(source.key, seq) for source, seq in newest.items() if source.name != original]
    with core.state.transaction() as connection:
        run = connection.exec_driver_sql
        for table in run(tables).scalars().all():
            run(f"CREATE TEMP TABLE copied AS SELECT * FROM {table} WHERE source = ?", (first,))
            for key, _ in others:
                run("UPDATE copied SET source = ?", (key,))
                run(f"INSERT INTO {table} SELECT * FROM copied")
            run("DROP TABLE copied")
        for key, seq in others:
            run("UPDATE sources SET progress = json_set(progress, '$.cursor', ?) WHERE source = ?", (seq, key))


def rounds(models: int, folder: Path) -> list[tuple[float, float]]:
    """Each round's seconds, of CPU and on the clock."""
    names, now = [f"model-{n}" for n in range(models)], START + HISTORY * WINDOW
    config = Config.model_validate({"models": {name: {"window": "5m"} for name in names}})
    core = Driftline(config, folder, lambda: now)
    reference = ingested(traffic(START - pd.Timedelta(days=14), 6720, pd.Timedelta(minutes=3)), "reference", START)
    rows = traffic(START, (HISTORY + WARM_UP + ROUNDS) * ROWS, WINDOW / ROWS)
    labels = rows[["id", "label"]].assign(timestamp=rows.timestamp + LABEL_DELAY * WINDOW)

    def send(some: list[str], since: pd.Timestamp) -> None:
        for name in some if since == START else ():
            core.events.write(
                Write("reference", name, reference, START.value // 1000, part=ReferencePart("one"))
            ).result()
        for kind, frame in (("predictions", rows.drop(columns="label")), ("labels", labels)):
            table = ingested(frame[frame.timestamp.between(since, now, "left")], kind, now)
            for written in [core.events.write(Write(kind, name, table, now.value // 1000)) for name in some]:
                written.result()

    send(names[:1], START)
    assert not core.monitor.evaluate(now + WINDOW / 2)
    send(names[1:], START)
    copy_evaluation(core, names[0])
    spent = []
    for _ in range(WARM_UP + ROUNDS):
        now += WINDOW
        send(names, now - WINDOW)
        began = time.process_time(), time.perf_counter()
        assert not core.monitor.evaluate(now + WINDOW / 2)
        spent.append((time.process_time() - began[0], time.perf_counter() - began[1]))
    first, *copies = core.statuses().values()
    assert first.judged_until == now.value // 1000
    assert {first.checks[c].status for c in ("estimated_performance", "model_change", "performance")} == {"ok"}
    assert all((copy.checks, copy.latest) == (first.checks, first.latest) for copy in copies)
    core.close()
    return spent[WARM_UP:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int, nargs="?", default=200)
    parser.add_argument("--json", action="store_true", help="print only the CPU seconds of a round")
    arguments = parser.parse_args()
    use_one_thread()
    with tempfile.TemporaryDirectory() as place:
        cpu, wall = map(statistics.mean, zip(*rounds(arguments.models, Path(place)), strict=True))
    if arguments.json:
        print(json.dumps(cpu))
    else:
        print_table(
            ["models", "CPU seconds a round", "of a window", "seconds on the clock", "of a window"],
            [[arguments.models, *(t for s in (cpu, wall) for t in (f"{s:.2f}", f"{s / WINDOW.total_seconds():.3f}"))]],
        )
