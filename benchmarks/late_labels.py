"""What 1,000 late labels cost as the stored history grows tenfold: `late_labels.py [ROWS]`.

ROWS is the size of the larger stores, 10,000,000 by default. One of them has ten times the rows in each window, and
the other ten times the windows. Every other prediction came with its label, so the windows' totals are large. The late
labels go to predictions from all over the history, and are timed from their write to the end of the evaluation.
"""

import gc
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import MODEL, print_table, send, use_one_thread

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.times import FOREVER

LABELS, ROUNDS, WINDOWS, ROWS_AT_ONCE = 1000, 3, 720, 500_000
WINDOW, END = pd.Timedelta(hours=1), pd.Timestamp("2025-03-05", tz="UTC")


def predictions(first: int, last: int, start: pd.Timestamp, every: pd.Timedelta) -> pd.DataFrame:
    numbers, random = np.arange(first, last), np.random.default_rng(first)
    score = random.random(len(numbers))
    label = pd.Series(1 * (random.random(len(numbers)) < score), dtype="Int8").where(numbers % 2 == 0)
    return pd.DataFrame({"id": numbers, "timestamp": start + every * numbers, "score": score, "label": label})


def labelled(core: Driftline) -> int:
    [rows], [share] = (core.series(MODEL, (-FOREVER, FOREVER), name) for name in ("volume", "label_coverage"))
    return round(rows.values[:, 0] @ share.at(rows.times))


def costs(rows: int, windows: int, folder: Path) -> list[float]:
    """The median CPU seconds of labels that are stamped with the present, and of those stamped in the past."""
    now, start, every = END + WINDOW, END - windows * WINDOW, (windows * WINDOW / rows).floor("us")
    config = Config.model_validate({"models": {MODEL.name: {"task": "binary", "positive_class": 1}}})
    core, spent = Driftline(config, folder, lambda: now), {False: [], True: []}
    # Five weeks, so that nothing is learned from live traffic. Going back across a stage of learning repeats it.
    send(core, "reference", predictions(0, 8400, start - 840 * WINDOW, WINDOW / 10), now)
    for first in range(0, rows, ROWS_AT_ONCE):
        send(core, "predictions", predictions(first, min(first + ROWS_AT_ONCE, rows), start, every), now)
    assert not core.monitor.evaluate(now)
    random = np.random.default_rng(0)
    for turn, ids in enumerate(2 * random.choice(rows // 2, (2 * ROUNDS, LABELS), replace=False) + 1):
        now, backdated = now + WINDOW, turn >= ROUNDS
        known = start + every * ids + WINDOW if backdated else now
        labels = pd.DataFrame({"id": ids, "label": random.integers(0, 2, LABELS), "timestamp": known})
        began = time.process_time()
        send(core, "labels", labels, now)
        assert not core.monitor.evaluate(now)
        spent[backdated].append(time.process_time() - began)
    assert labelled(core) == rows // 2 + 2 * ROUNDS * LABELS
    core.close()
    return [statistics.median(seconds) for seconds in spent.values()]


if __name__ == "__main__":
    use_one_thread()
    gc.freeze()  # As the server does.
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    found = {}
    for size in ((most // 10, WINDOWS), (most, WINDOWS), (most, 10 * WINDOWS)):
        with tempfile.TemporaryDirectory() as place:
            found[size] = costs(*size, Path(place))
    least = next(iter(found.values()))
    print_table(
        ["rows", "windows", "stamped now: CPU seconds", "ratio", "stamped in the past: CPU seconds", "ratio"],
        [
            [
                f"{rows:,}",
                f"{windows:,}",
                *(f"{x:.2f}" for s, base in zip(own, least, strict=True) for x in (s, s / base)),
            ]
            for (rows, windows), own in found.items()
        ],
    )
